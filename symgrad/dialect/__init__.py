"""The small language that kernels are written in, and its compiler.

Kernel source is Python that Numba compiles. Its values are scalars, short vectors and raw pointers,
and arithmetic never changes a dtype. The functions it calls are *traced*: they run once, at compile
time, on `Value` objects, and leave LLVM instructions behind.
"""
