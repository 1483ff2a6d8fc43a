"""A zero that the compiler adds, multiplied by an infinity, must make no NaN."""

import itertools

import numpy as np
import pytest
from single_nodes import Node, normal

TARGETS = ["cpu", "c", "opencl", "reference"]


def transposed(x, w, strides, dilations, pads, group):
    """By the definition: each input adds its products with the weights to a window of results."""
    rank, outputs = len(strides), w.shape[1]
    axes = list(zip(x.shape[2:], w.shape[2:], strides, dilations, strict=True))
    y = np.zeros((len(x), group * outputs, *((n - 1) * s + (k - 1) * d + 1 for n, k, s, d in axes)))
    for c, tap in itertools.product(range(len(w)), np.ndindex(w.shape[2:])):
        first = c // (len(w) // group) * outputs
        places = [
            slice(t * d, t * d + (n - 1) * s + 1, s)
            for t, (n, _, s, d) in zip(tap, axes, strict=True)
        ]
        factors = w[c, :, *tap].reshape(-1, *[1] * rank)
        with np.errstate(invalid="ignore"):
            y[:, first : first + outputs, *places] += np.float64(x[:, c : c + 1]) * factors
    ends = [n - high for n, high in zip(y.shape[2:], pads[rank:], strict=True)]
    return y[..., *map(slice, pads[:rank], ends)]


TRANSPOSED = {
    "taps_that_no_stride_divides": ((2, 5, 9), (5, 19, 3), [2], [1], [0, 0], 1),
    "dilated": ((1, 4, 6, 7), (4, 6, 2, 3), [2, 3], [2, 2], [1, 0, 0, 2], 1),
    "strides_past_the_window": ((1, 3, 5, 5), (3, 8, 2, 2), [3, 3], [1, 1], [0] * 4, 1),
    "depthwise": ((1, 12, 6, 6), (12, 1, 3, 3), [2, 2], [1, 1], [1] * 4, 12),
    "grouped": ((2, 6, 5, 8), (6, 5, 4, 4), [2, 2], [1, 1], [1] * 4, 2),
    "as_large_as_winograd_takes": ((1, 32, 16, 16), (32, 32, 3, 3), [1, 1], [1, 1], [1] * 4, 1),
}


@pytest.mark.parametrize(
    ("kind", "target"),
    [*itertools.product(TRANSPOSED, ["cpu"]), *itertools.product(["dilated"], TARGETS[1:])],
)
@pytest.mark.parametrize("where", ["input", "constant weights", "fed weights"])
def test_an_infinity_in_a_transposed_convolution(kind, target, where):
    shape, weights, strides, dilations, pads, group = TRANSPOSED[kind]
    x, w = 1 + abs(normal(*shape)), 1 + abs(normal(*weights))
    if where == "input":
        x[0, 1, *[2] * len(strides)] = np.inf
    else:
        w[1, 0, *[0] * len(strides)] = np.inf
    attributes = {"strides": strides, "dilations": dilations, "pads": pads, "group": group}
    is_fed = where == "fed weights"
    node = Node(
        "ConvTranspose",
        [str([*shape]).replace(" ", ""), str([*weights]).replace(" ", "") if is_fed else w],
        **attributes,
    )
    node.load(target=target)
    (y,) = node.run({"x0": x, "x1": w} if is_fed else {"x0": x})
    expected = transposed(x, w, **attributes)
    assert np.isinf(expected).any()
    np.testing.assert_allclose(y, expected, 1e-5)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_a_resized_pixel_that_lies_on_a_cell_reads_no_other(mode):
    scales = np.float32([1, 1, 2, 2])
    attributes = {"mode": mode, "coordinate_transformation_mode": "asymmetric"}
    node = Node("Resize", ["[1,2,6,6]", None, scales], opset=19, **attributes)
    node.load()
    x = normal(1, 2, 6, 6)
    x[0, 0, 3, 3], x[0, 1, 2, 2] = np.nan, np.inf
    np.testing.assert_array_equal(node.run({"x0": x})[0][..., ::2, ::2], x)
