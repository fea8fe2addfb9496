"""Generates Numba source from a schedule, and compiles, caches and runs it."""
