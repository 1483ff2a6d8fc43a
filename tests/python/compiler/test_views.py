"""A concat whose parts are written in place, judged by counting launches and bytes."""

import cinter
import numpy as np
import pytest
from numpy_ops import whole
from onnx_text import model_bytes

X, A, B = whole(300, 96), whole(96, 80), whole(96, 50)
PARTS = "p = MatMul(x, a)  r = Relu(p)  q = MatMul(x, b)  c = Concat <axis = 1> (r, q)"
JOINED = np.concatenate([np.maximum(X @ A, 0), X @ B], 1)


def load(body, outputs="c", rows=300, **options):
    source = model_bytes(f"(float[{rows},96] x) => ({outputs}) {{ {body} }}", {"a": A, "b": B})
    return cinter.load(source, **options)


@pytest.mark.parametrize("target", ["cpu", "c", "opencl"])
@pytest.mark.parametrize("rows", [300, "n"])
def test_a_concat_of_matmuls_copies_nothing(rows, target):
    model = load(PARTS, rows=rows, target=target)
    np.testing.assert_array_equal(model.run({"x": X})["c"], JOINED)
    assert (model.stats.kernels, model.stats.arena_bytes) == (2, 0)


def test_without_the_pass_it_copies():
    model = load(PARTS, skip=["concat-in-place"])
    np.testing.assert_array_equal(model.run({"x": X})["c"], JOINED)
    # The parts wait in the arena: whole, or a block of rows at a time where they fuse.
    assert model.stats.arena_bytes > 0


def test_a_concat_of_what_no_kernel_makes_stays_one_kernel():
    model = load("n = Neg(x)  m = Abs(x)  c = Concat <axis = 1> (n, x, m)")
    np.testing.assert_array_equal(model.run({"x": X})["c"], np.concatenate([-X, X, abs(X)], 1))
    assert model.stats.kernels == 1


def test_concats_nest_along_other_axes():
    again = "s = MatMul(x, a)  t = Neg(s)  n = Neg(x)  u = MatMul(n, b)"
    model = load(f"{PARTS} {again} d = Concat <axis = 1> (u, t)  y = Concat <axis = 0> (c, d)", "y")
    expected = np.concatenate([JOINED, np.concatenate([-X @ B, -X @ A], 1)])
    np.testing.assert_array_equal(model.run({"x": X})["y"], expected)
    assert "concat" not in model.explain("plan")


@pytest.mark.parametrize("options", [{}, {"check": True}, {"target": "opencl"}], ids=str)
def test_a_part_is_still_a_value_of_its_own(options):
    """A kernel reads it through its view. An output and a scan each get a copy."""
    readers = "m = ReduceMax(q)  k = Constant <value_int = 1> ()  s = CumSum(q, k)"
    outputs = load(f"{PARTS} {readers}", "c, r, m, s", **options).run({"x": X})
    expected = JOINED, JOINED[:, :80], (X @ B).max(keepdims=True), (X @ B).cumsum(1)
    np.testing.assert_equal(tuple(outputs.values()), expected)


def test_parts_that_differ_only_in_their_place_share_a_kernel():
    builder = cinter.Builder()
    x = builder.input("x", "f32", [300, 96])
    weights = [A + i for i in range(20)]
    builder.output("y", cinter.ops.concat([x @ builder.constant(w) for w in weights], 1))
    model = cinter.compile(builder.build())
    np.testing.assert_array_equal(model.run({"x": X})["y"], X @ np.concatenate(weights, 1))
    assert model.stats.kernels == 20
    assert model.explain("loops").count("_dot(") == 2


def test_a_step_shows_no_output_that_is_half_written():
    plan = load(PARTS).plan()
    plan.bind("x", X)
    assert plan.step()
    assert plan.outputs == {}
    assert not plan.step()
    np.testing.assert_array_equal(plan.outputs["c"], JOINED)
