"""Models of real size, for which the wait for the compiler is what matters."""
