"""The ops that ONNX Runtime's quantiser writes, beside that runtime."""

import numpy as np
import pytest
from example_runs import integers
from onnx.helper import make_attribute
from single_nodes import Node, runtime


def operand(dtype, shape, scale=0.03):
    return [f"{dtype}[{shape}]", *result(dtype, scale)]


def result(dtype, scale):
    return [np.float32(scale), np.dtype(dtype).type(-7 if dtype == "int8" else 120)]


CASES = {
    "QLinearAdd": lambda t: ([*operand(t, "n,40"), *operand(t, "40", 0.02), *result(t, 0.037)], {}),
    "QLinearMul": lambda t: ([*operand(t, "n,40"), *operand(t, "n,1"), *result(t, 0.07)], {}),
    "QLinearSigmoid": lambda t: ([*operand(t, "n,40"), *result(t, 1 / 130)], {}),
    "QLinearLeakyRelu": lambda t: ([*operand(t, "n,40"), *result(t, 0.023)], {"alpha": 0.3}),
    "QLinearWhere": lambda t: (
        ["bool[n,40]", *operand(t, "n,40"), *operand(t, "n,40", 0.01), *result(t, 0.023)],
        {},
    ),
    "QLinearSoftmax": lambda t: (
        [*operand(t, "n,4,5"), np.float32(1 / 256), np.dtype(t).type(np.iinfo(t).min)],
        {"axis": 1},
    ),
    "QLinearConcat": lambda t: (
        [*result(t, 0.023), *operand(t, "n,9"), *operand(t, "n,20", 0.05)],
        {"axis": -1},
    ),
    "QLinearGlobalAveragePool": lambda t: (
        [*operand(t, "n,4,5,7"), *result(t, 0.0041)],
        {"channels_last": int(t == "int8")},
    ),
    "QLinearAveragePool": lambda t: (
        [*operand(t, "n,4,5,7"), *result(t, 0.0131)],
        {"kernel_shape": [3, 3], "pads": [1, 0, 1, 0]},
    ),
    "QGemm": lambda t: (
        [
            *operand(t, "n,20"),
            integers(-60, 60, 9, 20, dtype=np.int8),
            np.linspace(0.01, 0.02, 9, dtype=np.float32),
            np.zeros(9, np.int8),
            integers(-900, 900, 9, dtype=np.int32),
            *result(t, 0.09),
        ],
        {"transB": 1, "alpha": 0.5},
    ),
}


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
@pytest.mark.parametrize("op", CASES)
def test_matches_but_for_ties(op, dtype):
    inputs, attributes = CASES[op](dtype)
    node = Node(f"com.microsoft.{op}", inputs, **attributes)
    if op == "QLinearSoftmax":
        opset = make_attribute("opset", 13 if dtype == "int8" else 11)
        node.model.graph.node[0].attribute.append(opset)
    rng = np.random.default_rng(1)
    feeds = {
        name: x if x.dtype == bool else rng.integers(0, 256, x.shape).astype(x.dtype)
        for name, x in node.feeds(n=12).items()
    }
    (ours,), (theirs,) = node.run(feeds), runtime(node.model, feeds)
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    assert len(np.unique(theirs)) > 10
    # The order of multiplying by the scales decides which way a tie rounds.
    steps = np.abs(np.int32(ours) - theirs)
    assert steps.max() <= 1
    assert steps.mean() < 0.02
