"""Classify handwritten digits with convolution, pooling and dropout, trained by Adam.

The data, and their credit, are in digits.py.
"""

import argparse

import digits
import matplotlib.pyplot as plt
import numpy as np
from tqdm import trange

import symgrad
import symgrad.tensor as st
from symgrad.optimizers import adam

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--epochs", type=int, default=40, help="passes over the training images")
parser.add_argument("--plot", default="classify_digits.png", help="where to save the plot")
options = parser.parse_args()

rng = np.random.default_rng(0)
(train_images, train_labels), (test_images, test_labels) = digits.load()


def layer(shape, fan_in, units):
    weights = rng.normal(0, np.sqrt(2 / fan_in), shape).astype("float32")
    return [symgrad.shared(x, shape=x.shape) for x in (weights, np.zeros(units, "float32"))]


convolutions = [layer((16, 1, 3, 3), 9, 16), layer((32, 16, 3, 3), 16 * 9, 32)]
dense = layer((32 * 4 * 4, 10), 32 * 4 * 4, 10)
parameters = [x for pair in (*convolutions, dense) for x in pair]

images, labels = st.ftensor3("images", shape=(None, 8, 8)), st.lvector("labels")
maps = images[:, None]
for filters, bias in convolutions:
    maps = st.nnet.relu(st.nnet.conv2d(maps, filters, border_mode="half") + bias[:, None, None])
features = st.nnet.pool_2d(maps, (2, 2)).reshape((-1, 32 * 4 * 4))

# Only training drops features. The stream draws a new mask at each call.
kept = st.nnet.dropout(features, 0.5, st.random.RandomStream(0))
loss = st.nnet.categorical_crossentropy(st.nnet.softmax(kept @ dense[0] + dense[1]), labels).mean()
train = symgrad.function([images, labels], loss, updates=adam(loss, parameters, 3e-3))
classify = symgrad.function([images], (features @ dense[0] + dense[1]).argmax(axis=1))

losses = []
for _ in (progress := trange(options.epochs, unit="epoch")):
    batches = np.array_split(rng.permutation(len(train_labels)), len(train_labels) // 32)
    losses.append(np.mean([train(train_images[rows], train_labels[rows]) for rows in batches]))
    progress.set_postfix(loss=losses[-1])

guesses = classify(test_images)
mistakes = np.flatnonzero(guesses != test_labels)
print(f"held-out accuracy: {1 - len(mistakes) / len(guesses):.3f} of {len(guesses)} images")

left, right = plt.figure(figsize=(9, 3.2), layout="constrained").subfigures(1, 2)
curve = left.subplots()
curve.semilogy(range(1, len(losses) + 1), losses)
curve.set(xlabel="epoch", ylabel="cross-entropy, with dropout")
left.suptitle("Training loss")
right.suptitle(f"The first of {len(mistakes)} held-out mistakes: truth → guess")
for place, row in enumerate(mistakes[:10], 1):
    axes = right.add_subplot(2, 5, place, xticks=[], yticks=[])
    axes.imshow(test_images[row], cmap="gray_r")
    axes.set_title(f"{test_labels[row]} → {guesses[row]}")
plt.savefig(options.plot)
