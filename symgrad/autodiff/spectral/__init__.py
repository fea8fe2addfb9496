"""Finds the functions of a matrix that a graph builds from eigenvectors or singular vectors.

At a tie the vectors have no derivatives, though `(V * f(w)) @ V.T` has. So `tracking` follows the
*spectral axis*, which counts the eigenvalues, from each factorisation through the graph, and keeps
a normal form for each variable that has it (`forms`). Where that axis is summed away, `closing`
computes the result from a `MatrixFunction`. Any other use keeps the factorisation's own rule.
"""
