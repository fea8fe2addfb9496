"""The scalar functions of kernels, such as NumPy's ufuncs, as traced functions.

Operands share one dtype, and each is a scalar or a vector. Both forms run the same instructions,
so a value that is computed twice has the same bits.
"""
