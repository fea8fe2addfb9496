"""Writes a derivative as a person would, by identities that hold for ordinary inputs.

An array is a polynomial in indexed *atoms*, summed over some indices as in Einstein's notation. So
transposes and broadcasts vanish, and products, sums, traces and diagonals are one thing.
`translation` turns a graph into that form, `shortening` looks for its shortest arrangement, and
`writing` turns that into matrix notation.
"""
