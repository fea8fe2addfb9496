"""Seeded random programs, whose kernels are held to the evaluator."""
