"""symgrad against PyTensor, JAX and PyTorch. Start with `python -m benchmarks --help`."""
