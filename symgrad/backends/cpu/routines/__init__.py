"""Single-threaded algorithms that are compiled once per dtype, and that kernels call."""
