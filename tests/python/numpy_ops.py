"""Plain float64 definitions of the ops that numpy lacks, for tests' expected values."""

import itertools

import numpy as np


def softmax(x):
    x = np.float64(x)
    weights = np.exp(x - np.max(x, axis=-1, keepdims=True))
    return weights / np.sum(weights, axis=-1, keepdims=True)


def pad_image(x, rows, columns, value=0.0):
    """Pads an NCHW array by (before, after) pairs."""
    return np.pad(x, ((0, 0), (0, 0), rows, columns), constant_values=value)


def taps(x, size, stride=1, dilation=1):
    """For each cell of a square window, its position and the pixels that it passes over."""
    height, width = (extent - (size - 1) * dilation for extent in x.shape[2:])
    for i, j in itertools.product(range(size), repeat=2):
        shifted = np.float64(x[:, :, i * dilation :, j * dilation :])
        yield (i, j), shifted[:, :, :height:stride, :width:stride]


def conv2d(x, w, stride=1, dilation=1):
    return sum(
        np.einsum("oc,nchw->nohw", w[:, :, i, j], pixels)
        for (i, j), pixels in taps(x, w.shape[2], stride, dilation)
    )


def max_pool2d(x, size, stride=1):
    return np.max([pixels for _, pixels in taps(x, size, stride)], axis=0)


def whole(*shape):
    """Small whole numbers, whose sums are exact in any order."""
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(np.float32)
