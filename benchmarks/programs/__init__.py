"""Turn a workload into a function from NumPy arrays to NumPy arrays, in one module per library.

Each module has `build(workload, **options)`. It imports its library at the top, so that the import
is over before the clock starts. With the option `on_gpu`, the function takes and returns arrays on
the GPU, and waits for them. The module's `upload` and `download` move those.
"""
