"""Convolutions whose taps are taken apart, on whole numbers, whose sums are exact."""

import cinter
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy_ops import whole
from onnx_text import model_bytes


def convolve(x, w, pads, dilation):
    x = np.pad(x, [(0, 0), (0, 0), pads[::2], pads[1::2]])
    windows = sliding_window_view(x, (2 * dilation + 1,) * 2, (2, 3))[..., ::dilation, ::dilation]
    with np.errstate(invalid="ignore"):
        return np.einsum("ncyxij,ocij->noyx", windows, w)


def load(shape, w, pads, dilation):
    conv = f"Conv <pads = {pads}, dilations = [{dilation}, {dilation}]> (x, w)"
    model = cinter.load(model_bytes(f"(float[{shape}] x) => (y) {{ y = {conv} }}", {"w": w}))
    assert "size=3" not in model.explain("groups")
    return model


@pytest.mark.parametrize(
    ("filters", "pads", "dilation"),
    [
        (128, [12, 12, 12, 12], 12),
        (128, [11, 9, 13, 12], 11),
        (2, [1, 1, 1, 1], 1),
        (2, [0, 3, 2, 0], 2),
    ],
    ids=str,
)
def test_results_are_those_of_the_direct_sum(filters, pads, dilation):
    x, w = whole(2, 320, 17, 19), whole(filters, 320, 3, 3)
    x[1, 7, 3, 15] = np.nan
    # It makes NaN of the padding, and an infinity of a pixel.
    w[1, 5, 0, 2] = np.inf
    y = load("2,320,17,19", w, pads, dilation).run({"x": x})["y"]
    np.testing.assert_array_equal(y, convolve(x, w, pads, dilation))


def test_few_filters_take_images_of_any_size():
    w, pads = whole(2, 128, 3, 3), [1, 1, 1, 1]
    model = load("n,128,height,width", w, pads, 1)
    for n, height, width in [(1, 1, 1), (0, 4, 4), (3, 9, 35)]:
        x = whole(n, 128, height, width)
        np.testing.assert_array_equal(model.run({"x": x})["y"], convolve(x, w, pads, 1))
