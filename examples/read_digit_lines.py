"""Read lines of handwritten digits with a recurrent network, trained by CTC.

The network is told which digits a line holds, but not where. The lines are composed here, by
setting the images of digits.py side by side with uneven gaps. Test lines use held-out images only.
"""

import argparse
import itertools

import digits
import matplotlib.pyplot as plt
import numpy as np
from tqdm import trange

import symgrad
import symgrad.tensor as st
from symgrad.optimizers import adam

MOST_DIGITS, WIDEST_GAP, UNITS = 5, 3, 64

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=2000, help="batches of 16 lines to train on")
parser.add_argument("--plot", default="read_digit_lines.png", help="where to save the plot")
options = parser.parse_args()
rng = np.random.default_rng(0)


def compose(images, classes, count):
    """Padded lines, their labels and their widths. Digit d has label d + 1, as 0 is the blank."""
    lines = np.zeros((count, 8, MOST_DIGITS * (8 + WIDEST_GAP)), "float32")
    labels, widths = np.full((count, MOST_DIGITS), -1), np.zeros(count, int)
    for row in range(count):
        for place, pick in enumerate(rng.integers(len(images), size=rng.integers(MOST_DIGITS) + 1)):
            start = widths[row] + rng.integers(WIDEST_GAP + 1)
            lines[row, :, start : start + 8] = images[pick]
            labels[row, place], widths[row] = classes[pick] + 1, start + 8
    return lines, labels, widths


def weights(*shape, scale):
    return symgrad.shared(rng.normal(0, scale, shape).astype("float32"), shape=shape)


filters, bias = weights(UNITS, 1, 8, 7, scale=0.2), weights(UNITS, scale=0)
entering, recurring = weights(UNITS, UNITS, scale=0.1), weights(UNITS, UNITS, scale=0.05)
leaving = weights(UNITS, 11, scale=0.1)
# Most columns are blank. Starting so spares hundreds of steps in which nothing else is learnt.
offset = symgrad.shared(np.array([4] + [0] * 10, "float32"), shape=(11,))
parameters = [filters, bias, entering, recurring, leaving, offset]

# Each column of pixels is a step in time: features and states are (column, line, unit).
lines, labels, widths = st.ftensor3(shape=(None, 8, None)), st.lmatrix(), st.lvector()
windows = st.nnet.conv2d(lines[:, None], filters, border_mode=(0, 3))[:, :, 0]
features = st.nnet.relu(windows.transpose(2, 0, 1) + bias) @ entering
states, _ = symgrad.scan(
    lambda column, state: st.tanh(column + state @ recurring),
    sequences=features,
    outputs_info=st.zeros_like(features[0]),
)
scores = st.nnet.dropout(states, 0.3, st.random.RandomStream(0)) @ leaving + offset
loss, rate = st.nnet.ctc(scores, labels, widths).mean(), st.dscalar("rate")
train = symgrad.function([lines, labels, widths, rate], loss, updates=adam(loss, parameters, rate))
predict = symgrad.function([lines], st.nnet.softmax(states @ leaving + offset).transpose(1, 0, 2))

training, held_out = digits.load()
for step in (progress := trange(options.steps, unit="step")):
    value = train(*compose(*training, 16), 0.01 * (1 - step / options.steps))
    progress.set_postfix(loss=float(value), refresh=False)


def decode(chances):
    """The likeliest label of each column, less repeats and then blanks."""
    return "".join(str(label - 1) for label, _ in itertools.groupby(chances.argmax(1)) if label)


test_lines, test_labels, test_widths = compose(*held_out, 500)
chances = [line[:width] for line, width in zip(predict(test_lines), test_widths, strict=True)]
truths = ["".join(str(label - 1) for label in row if label > 0) for row in test_labels]
right = [decode(line) == truth for line, truth in zip(chances, truths, strict=True)]
print(f"held-out accuracy: {np.mean(right):.3f} of {len(right)} whole lines")

figure, panels = plt.subplots(2, 2, figsize=(9, 3), sharex="col", layout="constrained")
longest = [row for row, truth in enumerate(truths) if len(truth) == MOST_DIGITS]
for (top, bottom), row in zip(panels.T, longest, strict=False):
    top.imshow(test_lines[row, :, : test_widths[row]], cmap="gray_r")
    top.set(title=f"{truths[row]}, read as {decode(chances[row])}", yticks=[])
    bottom.plot(chances[row][:, 0], ":", color="gray", label="blank")
    bottom.plot(chances[row][:, 1:], label=list("0123456789"))
    bottom.set(xlabel="column", ylabel="probability")
figure.legend(*bottom.get_legend_handles_labels(), loc="outside lower center", ncols=11)
figure.savefig(options.plot)
