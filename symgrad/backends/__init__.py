"""Print a schedule as Numba source, build it, cache it and run it."""
