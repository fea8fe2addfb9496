"""A build of the kernels and routines that checks every load and store.

Extents are exact to the byte, also for each thread's or task's own part of tiles, scratch and
partial results. Only live lanes count. It does not see inside LAPACK, the VM or the pool, and
it holds a loop's window only to the whole history, and a product's partial result only to their
whole block. Tasks run one at a time, so it finds no races.
"""
