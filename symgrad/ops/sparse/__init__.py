"""The sparse Cholesky factorisation: its analysis, its numeric ops, and what has gradients."""
