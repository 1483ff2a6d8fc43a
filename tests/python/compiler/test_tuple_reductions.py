"""Reductions of tuples: argmax, variance, and a combiner of one's own."""

import cinter
import numpy as np
import pytest
from cinter import ops
from single_nodes import normal

TARGETS = ["cpu", "c", "opencl", "reference"]


def compiled(function, x, **options):
    builder = cinter.Builder()
    builder.output("y", function(builder.input("x", x.dtype, x.shape)))
    return cinter.compile(builder.build(), **options)


def run(function, x, **options):
    return compiled(function, x, **options).run({"x": x})["y"]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("shape", "axis"), [((9, 1031), 1), ((77, 35), 0), ((1, 40_001), 1)])
def test_argmax_and_argmin_take_ties_zeros_and_nans_as_numpy_does(shape, axis, target):
    rng = np.random.default_rng(0)
    model = compiled(
        lambda x: ops.concat(
            [f(x, axis, last=last) for f in (ops.argmax, ops.argmin) for last in (False, True)], 0
        ),
        np.zeros(shape, "f"),
        target=target,
    )
    for values in [0.0, -0.0], [-np.inf], [np.inf, -2, 1e-45], [np.nan, -np.nan, *range(-50, 50)]:
        x = rng.choice(np.float32(values), shape)
        ends = [
            (f(x, axis), shape[axis] - 1 - f(np.flip(x, axis), axis))
            for f in (np.argmax, np.argmin)
        ]
        np.testing.assert_array_equal(model.run({"x": x})["y"], np.concatenate(sum(ends, ())))


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i4", "u8", "i8", "f2", "f8"])
def test_argmin_takes_every_dtype(dtype):
    x = np.random.default_rng(0).integers(-100, 100, (5, 70)).astype(dtype)
    np.testing.assert_array_equal(run(lambda x: ops.argmin(x, 1), x), x.argmin(1))


@pytest.mark.parametrize("function", [ops.argmax, ops.variance])
def test_it_is_one_kernel_with_no_scratch_for_a_row(function):
    x = normal(8, 100_000)
    model = compiled(lambda x: function(x, 1), x)
    model.run({"x": x})
    assert (model.stats.kernels, model.stats.arena_bytes, model.stats.scratch_bytes) == (1, 0, 0)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("offset", [0, 1e4, -3e6])
@pytest.mark.parametrize("axis", [0, 2, (0, 2), None])
def test_a_variance_is_accurate_far_from_zero(axis, offset, target):
    x = normal(33, 5, 301) + np.float32(offset)
    y = run(lambda x: ops.variance(x, axis), x, target=target)
    np.testing.assert_allclose(y, np.float64(x).var(axis), rtol=4e-6)


def test_a_variance_of_more_terms_than_a_float_can_count():
    x = np.tile(np.float32([1, 3, 8]), 2**23)
    np.testing.assert_allclose(run(ops.variance, x), 26 / 3, rtol=1e-5)


@pytest.mark.parametrize(
    ("row", "variance"),
    [
        ([], np.nan),
        ([5], 0),
        ([np.nan], np.nan),
        ([np.inf], np.nan),
        ([1, np.inf, 2], np.nan),
        ([1, 2, np.nan], np.nan),
        ([3e38] * 40, 0),
        ([3e38, -3e38] * 20, np.inf),
    ],
)
def test_a_variance_at_the_edges(row, variance):
    np.testing.assert_array_equal(run(ops.variance, np.float32(row)), np.float32(variance))


def test_the_check_holds_them_and_raises_no_alarm():
    def both(x):
        y = x @ ops.transpose(x, [1, 0])
        return ops.cast(ops.argmax(y, 1), "f32") + ops.variance(y, 1)

    x = normal(70, 33)
    y = np.float64(x) @ x.T
    np.testing.assert_allclose(run(both, x, check="deep=true"), y.argmax(1) + y.var(1), rtol=1e-5)


ONLINE_SOFTMAX = """
    input %x: f32[n, m]
    %ones = full(f32[] {1}, [n, m])
    %top, %total = reduce_tuple(%x, %ones, axes=[1], identity=[f32[] {-3e38}, f32[] {0}], combiner={
      input %a: f32[]  input %s: f32[]  input %b: f32[]  input %t: f32[]
      %top = max(%a, %b)
      %da = sub(%a, %top)  %ea = exp(%da)  %left = mul(%s, %ea)
      %db = sub(%b, %top)  %eb = exp(%db)  %right = mul(%t, %eb)
      %total = add(%left, %right)
      output %top  output %total
    })
    output %top  output %total"""


@pytest.mark.parametrize("options", [*({"target": x} for x in TARGETS), {"check": True}], ids=str)
def test_a_combiner_of_ones_own(options):
    x = 30 * normal(7, 1003)
    top, total = cinter.compile(cinter.parse(ONLINE_SOFTMAX), **options).run({"x": x}).values()
    np.testing.assert_array_equal(top, x.max(1))
    np.testing.assert_allclose(total, np.exp(np.float64(x) - top[:, None]).sum(1), rtol=1e-5)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (", f32[] {0}]", "]", "an element for each operand"),
        ("f32[] {0}]", "i32[] {0}]", "operand 1 must be i32"),
        ("output %top  output %total\n", "output %top\n", "take two tuples"),
        ("exp(%da)", "reshape(%da, [])", "can't hold 'reshape'"),
        ("%da = sub", "%half = cast(%a, f16)  %da = sub", "can't hold f16"),
    ],
)
def test_a_bad_combiner_is_refused(old, new, message):
    with pytest.raises(cinter.Error, match=message):
        cinter.parse(ONLINE_SOFTMAX.replace(old, new))
