"""The CUDA target: the shared schedule, mapped to blocks of threads and generated for Numba."""
