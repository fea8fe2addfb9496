"""A build of the kernels and routines that checks every load and store."""
