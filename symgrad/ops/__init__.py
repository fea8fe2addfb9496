"""The primitives, one family a file, each adjoint beside its op."""
