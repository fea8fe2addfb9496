"""Prints mapped kernels as source in the kernel dialect."""
