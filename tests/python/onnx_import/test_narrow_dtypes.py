"""The dtypes of 8 bits and fewer, against `ml_dtypes`."""

import cinter
import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper
from single_nodes import Node

TARGETS = ["cpu", "c", "opencl", "reference"]
FLOATS = [
    *("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"),
    *("float6_e2m3fn", "float6_e3m2fn", "float4_e2m1fn"),
]
INTEGERS = ["int4", "uint4", "int2", "uint2"]


def cast(x, dtype, target):
    b = cinter.Builder()
    b.output("y", cinter.ops.cast(b.input("x", x.dtype, ["n"]), dtype))
    return cinter.compile(b.build(), target=target).run({"x": x})["y"]


def every_value(name):
    bits = (ml_dtypes.iinfo if name in INTEGERS else ml_dtypes.finfo)(getattr(ml_dtypes, name)).bits
    return np.arange(1 << bits, dtype=np.uint8).view(name)


def assert_same(actual, expected):
    """The two zeros differ, and all NaNs are alike."""
    assert actual.dtype == expected.dtype
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(
        np.signbit(actual[actual == 0]), np.signbit(expected[actual == 0])
    )


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", [*FLOATS, *INTEGERS, "float8_e8m0fnu"])
def test_every_code_widens(name, target):
    x = every_value(name)
    assert_same(cast(x, np.float32, target), x.astype(np.float32))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("name", FLOATS)
def test_every_tie_and_its_neighbours_round(name, target):
    values = np.unique(every_value(name).astype(np.float32))
    values = values[np.isfinite(values)]
    beyond = 2 * values[-1] - values[-2]
    values = np.concatenate([[-beyond], values, [beyond]])
    ties = (values[:-1] + values[1:]) / 2
    edges = np.float32([-0.0, 1e-42, -1e-30, 3e38, -3e38, np.inf, -np.inf, np.nan])
    x = np.concatenate(
        [values, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf), edges]
    )
    assert_same(cast(x, name, target), x.astype(name))


@pytest.mark.parametrize("name", INTEGERS)
def test_integers_wrap_and_floats_saturate(name):
    x = np.arange(-20, 20)
    limits = ml_dtypes.iinfo(getattr(ml_dtypes, name))
    assert_same(cast(x, name, "cpu"), x.astype(name))
    assert_same(cast(x * 0.75, name, "cpu"), np.clip(x * 0.75, limits.min, limits.max).astype(name))


def test_arithmetic_on_them_is_refused():
    x = cinter.Builder().input("x", "float8_e5m2", [2])
    with pytest.raises(cinter.Error, match="add does not take f8e5m2"):
        x + x


@pytest.mark.parametrize("raw", [True, False])
@pytest.mark.parametrize("name", ["int4", "uint2", "float4_e2m1fn", "float6_e3m2fn", "float8_e5m2"])
def test_an_initializer_of_an_odd_length_is_unpacked(name, raw):
    values = np.resize(every_value(name)[::-1], (3, 7))
    element = helper.np_dtype_to_tensor_dtype(values.dtype)
    node = Node("Transpose", [values], opset=25)
    if not raw:
        node.model.graph.initializer[0].CopyFrom(helper.make_tensor("x0", element, (3, 7), values))
    assert_same(node.run({})[0], onnx.numpy_helper.to_array(node.model.graph.initializer[0]).T)


@pytest.mark.parametrize(
    ("dtype", "axis", "block"), [("int8", 0, 0), ("uint8", -1, 0), ("int16", 1, 4), ("uint8", 0, 2)]
)
def test_quantising_by_channel_and_by_block(dtype, axis, block):
    shape = [5, 11]
    scales = (
        [-(-n // block) if i == axis else n for i, n in enumerate(shape)]
        if block
        else [shape[axis]]
    )
    rng = np.random.default_rng(0)
    parameters = [
        rng.uniform(0.005, 0.05, scales).astype(np.float32),
        rng.integers(0, 99, scales, dtype),
    ]
    attributes = {"axis": axis, "block_size": block, "opset": 21}
    Node("QuantizeLinear", ["[5,11]", *parameters], **attributes).check()
    back = Node("DequantizeLinear", [f"{dtype}[5,11]", *parameters], **attributes)
    back.check(x0=rng.integers(0, 127, shape))
