"""Convolutions and pools, in the forms that ONNX's node tests leave out."""

import cinter
import numpy as np
import pytest
from example_runs import Runs, integers
from single_nodes import Node, normal, reference


@pytest.mark.parametrize(
    ("kernel", "attributes"),
    [
        ((16,), {"strides": [8], "pads": [4, 4]}),
        ((2,), {"strides": [5], "output_padding": [3]}),
        ((3,), {"dilations": [2], "pads": [5, 0], "group": 2}),
        ((4,), {"strides": [3], "auto_pad": "SAME_UPPER"}),
        ((4,), {"strides": [3], "auto_pad": "SAME_LOWER", "group": 4}),
        ((3, 2), {"strides": [2, 3], "dilations": [2, 2], "pads": [1, 0, 2, 1], "group": 2}),
        ((3, 3), {"strides": [2, 2], "pads": [1, 1, 1, 1], "output_padding": [1, 1]}),
        ((2, 3, 2), {"strides": [2, 1, 2], "auto_pad": "VALID"}),
    ],
)
def test_conv_transpose(kernel, attributes):
    runs = [[normal(n, 4, *range(size, size + len(kernel)))] for n, size in [(1, 2), (2, 5)]]
    constants = [normal(4, 3, *kernel), normal(3 * attributes.get("group", 1))]
    Runs("ConvTranspose", runs, constants, opset=11, **attributes).check()


@pytest.mark.parametrize("auto_pad", ["NOTSET", "SAME_UPPER", "SAME_LOWER"])
def test_conv_transpose_to_a_shape(auto_pad):
    runs = [[normal(1, 2, size), normal(2, 3, 4)] for size in (4, 5, 7)]
    Runs("ConvTranspose", runs, strides=[2], output_shape=[9], auto_pad=auto_pad).check()


@pytest.mark.parametrize("storage_order", [0, 1])
@pytest.mark.parametrize(
    "attributes",
    [
        {"kernel_shape": [3], "strides": [2], "pads": [1, 2], "dilations": [2]},
        {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 0, 1, 0], "ceil_mode": 1},
        {"kernel_shape": [2, 3, 2], "auto_pad": "SAME_LOWER"},
    ],
)
def test_max_pool_indices_are_those_of_the_first_maximum(attributes, storage_order):
    rank = len(attributes["kernel_shape"])
    runs = [[integers(-3, 0, 2, 3, *range(n, n + rank), dtype=np.float32)] for n in (4, 7)]
    Runs("MaxPool", runs, outputs=2, storage_order=storage_order, **attributes).check()


@pytest.mark.parametrize("p", [1, 2, 3])
def test_lp_pools(p):
    runs = [[normal(2, 3, n, 5)] for n in (3, 8)]
    Runs("LpPool", runs, opset=11, p=p, kernel_shape=[3, 2], pads=[1, 0, 1, 1]).check()
    Runs("GlobalLpPool", runs, opset=11, p=p).check()


@pytest.mark.parametrize(("size", "beta"), [(4, 0.75), (3, 0.6), (9, 0.5)])
def test_lrn(size, beta):
    runs = [[normal(2, channels, 5)] for channels in (1, 6)]
    Runs("LRN", runs, size=size, alpha=0.3, beta=beta, bias=2.0).check(reference)


@pytest.mark.parametrize("side", ["30", "side"])
@pytest.mark.parametrize(
    ("taps", "stride", "is_padded"), [(3, 1, False), (5, 1, True), (7, 2, True)]
)
def test_a_wide_depthwise_window_runs_along_padded_rows(side, taps, stride, is_padded):
    inputs = [f"[2,6,{side},61]", normal(6, 1, taps, taps)]
    node = Node("Conv", inputs, group=6, pads=[2, 1, 0, 3], strides=[stride] * 2).check(side=30)
    assert ("= pad(" in node.compiled.explain("groups")) == is_padded


def test_max_unpool():
    runs = [[normal(2, 3, n), integers(0, 12 * n, 2, 3, n)] for n in (1, 4)]
    Runs("MaxUnpool", runs, kernel_shape=[3], strides=[2], pads=[1, 0]).check(reference)


def test_col2im():
    runs = [[normal(n, 2 * 6, 3 * 5)] for n in (1, 3)]
    geometry = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 1, 2]}
    Runs("Col2Im", runs, [[5, 5], [3, 2]], **geometry).check()


def test_deform_conv():
    runs = [
        [normal(2, 4, n, 4), normal(6, 2, 3, 2), 2 * normal(2, 24, n, 2), normal(6), mask]
        for n in (2, 3)
        for mask in [normal(2, 12, n, 2)]
    ]
    Runs("DeformConv", runs, group=2, offset_group=2, pads=[1, 0, 1, 0], strides=[1, 2]).check()


X = normal(1, 4, 5)
W = normal(4, 2, 3)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("ConvTranspose", [X, W], {"group": 3}, "groups don't divide"),
        ("ConvTranspose", [X, W], {"group": 0}, "at least one group"),
        ("ConvTranspose", [X, W], {"kernel_shape": [2]}, "weights must have the shape"),
        ("ConvTranspose", [X, W], {"pads": [9, 9]}, "padding exceeds the result"),
        ("ConvTranspose", [X, W], {"output_shape": [4, 4]}, "has 2 values, and needs 1"),
        ("LpPool", [X], {"kernel_shape": [2], "p": 0}, "must be at least 1"),
        ("LRN", [X], {"size": 0}, "can't have 0 channels"),
        ("MaxUnpool", [X, integers(90, 99, 1, 4, 5)], {"kernel_shape": [2]}, "out of range"),
        ("GridSample", [X, normal(1, 3, 2)], {}, "one coordinate for each axis"),
    ],
)
def test_refusals(op, inputs, attributes, message):
    with pytest.raises(cinter.Error, match=message):
        Runs(op, [inputs], **attributes).results()


@pytest.mark.parametrize(
    ("op", "inputs", "constants", "attributes"),
    [
        ("ConvTranspose", [X, W], [], {"strides": [2]}),
        ("DeformConv", [X, normal(2, 4, 3), normal(1, 3, 3)], [], {}),
        ("GridSample", [X, normal(1, 9, 1)], [], {"mode": "cubic"}),
        ("LRN", [X], [], {"size": 3}),
        ("LpPool", [X], [], {"kernel_shape": [3]}),
        ("Resize", [X], [None, None, [1, 3, 2]], {"mode": "linear", "antialias": 1}),
    ],
)
def test_halves_are_rounded_once(op, inputs, constants, attributes):
    halves = [np.float16(x) for x in inputs]
    [[half]], [[single]] = (
        Runs(op, [run], constants, **attributes).results("reference")
        for run in (halves, [np.float32(x) for x in halves])
    )
    np.testing.assert_array_equal(half, np.float16(single), strict=True)
