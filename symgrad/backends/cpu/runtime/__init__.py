"""What native code needs of the process: linking, CPython's objects and the thread pool."""
