"""PyMC models on symgrad, beside PyTensor's default back end."""
