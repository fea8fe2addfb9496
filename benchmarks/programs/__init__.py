"""Turn a workload into a function from NumPy arrays to NumPy arrays, in one module per library.

Each module has `build(workload, **options)`. It imports its library at the top, so that the import
is over before the clock starts.
"""
