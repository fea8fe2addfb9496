"""Convolution, pooling and patches, by SciPy and plain loops."""

import itertools

import numpy as np
from scipy import signal


def conv2d(
    x, w, border_mode="valid", subsample=(1, 1), filter_flip=True, filter_dilation=(1, 1),
    num_groups=1,
):  # fmt: skip
    spans = (np.array(w.shape[2:]) - 1) * filter_dilation + 1
    spread = np.zeros((*w.shape[:2], *spans), w.dtype)
    spread[:, :, :: filter_dilation[0], :: filter_dilation[1]] = w
    named = {"valid": 0 * spans, "full": spans - 1, "half": spans // 2}
    pads = named[border_mode] if isinstance(border_mode, str) else np.broadcast_to(border_mode, 2)
    x = np.pad(x, [(0, 0), (0, 0), *((pad, pad) for pad in pads)])
    slide = signal.convolve2d if filter_flip else signal.correlate2d
    maps = np.zeros((len(x), len(w), *(x.shape[2:] - spans + 1)), np.result_type(x, w))
    for image, output, channel in np.ndindex(len(x), *w.shape[:2]):
        first = output // (len(w) // num_groups) * w.shape[1]
        maps[image, output] += slide(x[image, first + channel], spread[output, channel], "valid")
    return maps[:, :, :: subsample[0], :: subsample[1]]


def conv2d_transpose(y, w, output_shape, input_dilation=(1, 1), **options):
    """By the definition of an adjoint."""
    units = np.eye(np.prod(output_shape)).reshape(-1, *output_shape)
    items = [(conv2d(unit, w, subsample=input_dilation, **options) * y).sum() for unit in units]
    return np.reshape(items, output_shape)


def pool_2d(x, ws, ignore_border=False, stride=None, pad=(0, 0), mode="max"):
    def runs(total, size, step, margin):
        for start in range(-margin, total + margin, step):
            if start + size > total + margin and ignore_border:
                return
            yield max(start, 0), min(start + size, total)
            if start + size >= total + margin:
                return

    rows, columns = (
        list(runs(*side)) for side in zip(x.shape[-2:], ws, stride or ws, pad, strict=True)
    )
    result = np.zeros((*x.shape[:-2], len(rows), len(columns)), x.dtype)
    for (i, row), (j, column) in itertools.product(enumerate(rows), enumerate(columns)):
        part = x[..., slice(*row), slice(*column)]
        count = (
            np.prod(ws) if mode == "average_inc_pad" and ignore_border else np.prod(part.shape[-2:])
        )
        total = part.sum((-2, -1))
        result[..., i, j] = {"max": part.max((-2, -1)), "sum": total}.get(mode, total / count)
    return result


def images2neibs(x, shape, step=None, mode="valid"):
    (height, width), step = shape, shape if step is None else step
    if mode == "wrap_centered":
        starts = [range(0, total, gap) for total, gap in zip(x.shape[2:], step, strict=True)]
        x = np.pad(x, [(0, 0), (0, 0), *((n // 2, n // 2) for n in shape)], "wrap")
    else:
        pads = [{"half": n // 2, "full": n - 1}.get(mode, 0) for n in shape]
        x = np.pad(x, [(0, 0), (0, 0), *((pad, pad) for pad in pads)])
        starts = [
            range(0, n - k + 1, gap) for n, k, gap in zip(x.shape[2:], shape, step, strict=True)
        ]
    patches = [
        x[image, channel, i : i + height, j : j + width]
        for image, channel, i, j in itertools.product(*map(range, x.shape[:2]), *starts)
    ]
    return np.array(patches, x.dtype).reshape(-1, height * width)


def neibs2images(patches, shape, original_shape, mode="valid"):
    result = np.zeros(np.prod(original_shape), patches.dtype)
    result[images2neibs(np.arange(result.size).reshape(original_shape), shape, mode=mode)] = patches
    return result.reshape(original_shape)
