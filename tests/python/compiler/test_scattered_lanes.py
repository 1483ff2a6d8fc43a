"""Vectors whose lanes lie apart in memory, and what keeps them from taking a load each."""

import cinter
import numpy as np
import pytest
from numpy_ops import whole
from onnx_text import model_bytes


def load(inputs, body, **constants):
    constants = {name: np.int64(value) for name, value in constants.items()}
    return cinter.load(model_bytes(f"({inputs}) => (y) {{ {body} }}", constants))


def assert_moves_whole_vectors(model):
    assert "vector<" in model.explain("loops")
    ir = model.explain("llvm")
    assert "masked.gather" not in ir
    assert "masked.scatter" not in ir


@pytest.mark.parametrize("channels", [32, 116, 250])
def test_a_shuffle_of_channels_loads_two_runs(channels):
    body = """a = Reshape(x, apart)  b = Transpose <perm = [0, 2, 1]> (a)
        c = Reshape(b, joined)  y = Add(c, bias)"""
    inputs = f"float[9,{channels}] x, float[{channels}] bias"
    model = load(inputs, body, apart=[9, 2, -1], joined=[9, -1])
    x, bias = whole(9, channels), whole(channels)
    assert_moves_whole_vectors(model)
    expected = x.reshape(9, 2, -1).swapaxes(1, 2).reshape(9, -1) + bias
    np.testing.assert_array_equal(model.run({"x": x, "bias": bias})["y"], expected)


@pytest.mark.parametrize("size", [8, 32])
def test_heads_that_are_narrower_than_a_vector_are_joined_and_split_by_runs(size):
    inputs = f"float[8,5,{size}] x, float[5,{8 * size}] w"
    body = "t = Transpose <perm = [1, 0, 2]> (x)  r = Reshape(t, joined)  y = Add(r, w)"
    joining = load(inputs, body, joined=[5, -1])
    x, w = whole(8, 5, size), whole(5, 8 * size)
    assert_moves_whole_vectors(joining)
    y = joining.run({"x": x, "w": w})["y"]
    np.testing.assert_array_equal(y, x.swapaxes(0, 1).reshape(5, -1) + w)

    body = "p = MatMul(a, w)  r = Reshape(p, apart)  y = Transpose <perm = [1, 0, 2]> (r)"
    splitting = load(f"float[7,5] a, float[5,{8 * size}] w", body, apart=[7, 8, size])
    a = whole(7, 5)
    assert_moves_whole_vectors(splitting)
    y = splitting.run({"a": a, "w": w})["y"]
    np.testing.assert_array_equal(y, (a @ w).reshape(7, 8, size).swapaxes(0, 1))


@pytest.mark.parametrize(("length", "fetches"), [(200_003, True), (2003, False)])
def test_masked_loads_of_large_parts_of_a_concat_come_with_prefetches(length, fetches):
    model = load(f"float[{length}] a, float[{length}] b", "y = Concat <axis = 0> (a, b)")
    a, b = whole(length), -whole(length)
    assert ("llvm.prefetch" in model.explain("llvm")) == fetches
    np.testing.assert_array_equal(model.run({"a": a, "b": b})["y"], np.concatenate([a, b]))
