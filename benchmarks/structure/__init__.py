"""Sparse derivatives, sparse factorisations and solvers, beside their specialist libraries."""
