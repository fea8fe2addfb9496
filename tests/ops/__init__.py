"""One table of every public op (`rows/`), and the tests that run over it."""
