"""Random programs, whose kernels, rewrites and gradients are held to the evaluator."""
