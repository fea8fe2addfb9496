"""The handwritten digits that classify_digits.py and read_digit_lines.py learn from.

They are the 1,797 images in scikit-learn's copy of "Optical Recognition of Handwritten Digits"
(E. Alpaydin, 1998), from the UCI Machine Learning Repository: 8 by 8 pixels, by 13 writers.
The last 450 are held out, so the split is not by writer.
"""

from sklearn.datasets import load_digits

HELD_OUT = 450


def load():
    """(images, labels) for training, and the same for testing. Pixels run from 0 to 1."""
    digits = load_digits()
    images, labels = (digits.images / 16).astype("float32"), digits.target
    return (images[:-HELD_OUT], labels[:-HELD_OUT]), (images[-HELD_OUT:], labels[-HELD_OUT:])
