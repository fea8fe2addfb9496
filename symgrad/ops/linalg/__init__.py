"""Linear algebra: a few factorisations, and the ops that are built from them."""
