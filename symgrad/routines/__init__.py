"""Single-threaded algorithms that are compiled once for each dtype, and that kernels call.

Beside each is what a GPU does in its place, unless it runs the same source. That source has no
vectors and no arithmetic on pointers, and stays in bounds whatever the data.
"""
