"""Reductions, scans, sorts and scatters of large tensors, which all the threads share."""

import re

import cinter
import numpy as np
import pytest
from numpy_ops import whole
from onnx_text import model_bytes

RANDOM = np.random.default_rng(0)


def load(body, shape, outputs="y", constants=None, dtype="float", **options):
    text = f"({dtype}[{','.join(map(str, shape))}] x) => ({outputs}) {{ {body} }}"
    return cinter.load(model_bytes(text, constants or {}), **options)


def on_any_threads(x, body, shape=None, **settings):
    """The outputs, which must not differ in a bit."""
    first, *others = (
        load(body, shape or x.shape, threads=threads, **settings).run({"x": x})
        for threads in (1, 2, 5)
    )
    for other in others:
        np.testing.assert_equal(other, first)
    return first


def most_tasks(model):
    return max(map(int, re.findall(r"tasks (\d+)", model.explain("plan"))))


@pytest.mark.parametrize("shape", [(300_007,), (640, 500)], ids=str)
def test_a_sum_of_everything(shape):
    x = RANDOM.random(shape, np.float32)
    y = on_any_threads(x, "y = ReduceSum(x)")["y"]
    np.testing.assert_allclose(y.item(), x.sum(dtype=np.float64), rtol=1e-6)
    assert most_tasks(load("y = ReduceSum(x)", shape)) >= 16


def test_the_first_of_equal_maxima_wins_across_chunks():
    x = np.zeros(300_007, np.float32)
    x[[70_001, 299_999]] = 1
    assert on_any_threads(x, "y = ArgMax(x)")["y"].item() == 70_001


@pytest.mark.parametrize("length", [0, 5, 16_384, 16_385, 300_007, 5_000_011])
def test_a_long_scan_is_exact_in_integers_and_never_falls(length):
    axis = {"axis": np.array(0)}
    steps = RANDOM.integers(-9, 9, length)
    y = on_any_threads(steps, "y = CumSum(x, axis)", ["n"], constants=axis, dtype="int64")["y"]
    np.testing.assert_array_equal(y, steps.cumsum())
    x = RANDOM.random(length, np.float32) * (RANDOM.random(length) < 0.5)
    y = on_any_threads(x, "y = CumSum(x, axis)", ["n"], constants=axis)["y"]
    assert (np.diff(y) >= 0).all()
    np.testing.assert_allclose(y, x.cumsum(dtype=np.float64), rtol=1e-5)


@pytest.mark.parametrize("target", ["cpu", "c", "opencl"])
@pytest.mark.parametrize("inner", [1, 7, 513, 1100])
def test_a_scan_down_columns(inner, target):
    x = RANDOM.random((3, 9, inner), np.float32)
    axis = {"axis": np.array(1)}
    for shape in x.shape, ("a", "b", "c"):
        model = load("y = CumSum(x, axis)", shape, constants=axis, target=target)
        np.testing.assert_array_equal(model.run({"x": x})["y"], x.cumsum(1))


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize("share", [0.0001, 0.1, 0.6, 1])
@pytest.mark.parametrize("shape", [(1, 50_001), (2, 30_000), (700, 129), (900, 43)], ids=str)
def test_top_k_is_stable_however_rows_are_shared_out(shape, share, largest):
    x = RANDOM.integers(-300, 300, shape).astype(np.float32)
    x[:, ::37] = np.nan
    count = max(int(share * shape[1]), 3)
    body = f"y, i = TopK <largest = {largest}> (x, k)"
    outputs = on_any_threads(x, body, outputs="y, i", constants={"k": np.array([count])})
    keys = np.nan_to_num(x, nan=1000) * (-1 if largest else 1)
    order = np.argsort(keys, 1, kind="stable")[:, :count]
    np.testing.assert_array_equal(outputs["i"], order)
    np.testing.assert_array_equal(outputs["y"], np.take_along_axis(x, order, 1))


@pytest.mark.parametrize("target", ["cpu", "c", "opencl"])
@pytest.mark.parametrize(
    ("columns", "width", "by_rows"), [(1, 40, True), (1, 9, False), (40, 40, False)]
)
def test_one_index_for_a_whole_row_scatters_that_row(columns, width, by_rows, target):
    graph = f"""(float[7,40] x, int64[n,{columns}] i, float[n,{width}] u) => (y) {{
        s = Shape(u)  j = Expand(i, s)  y = ScatterElements <reduction = "add"> (x, j, u) }}"""
    model = cinter.load(model_bytes(graph), target=target)
    assert bool(re.search(r"scatter\(%\d+, %\d+, %\d+, axis", model.explain("groups"))) == by_rows
    x, u = whole(7, 40), whole(50, width)
    i = RANDOM.integers(-7, 7, (50, columns))
    y = model.run({"x": x, "i": i, "u": u})["y"]
    np.add.at(x, (i, np.arange(width)), u)
    np.testing.assert_array_equal(y, x)
    with pytest.raises(cinter.Error, match="out of range"):
        model.run({"x": x, "i": i + 7, "u": u})


def scattering_loop(late_read, **options):
    """Each iteration writes the row before, plus one. It may also keep a row that it overwrites."""
    old = "Gather(all, at)" if late_read else "Gather(next, at)"
    body = f"""y, rows = Loop(count, , x) <body = step (int64 i, bool go, float[40,600] all) =>
        (bool more, float[40,600] next, float[1,1,600] row) {{
          more = Identity(go)  at = Reshape(i, pair)  back = Sub(at, one)
          before = GatherND(all, back)  step = Cast <to = 1> (one)  update = Add(before, step)
          next = ScatterND(all, at, update)
          kept = {old}  again = Gather(next, at)  row = Add(kept, again) }}>"""
    constants = {"count": np.array(40), "pair": np.array([1, 1]), "one": np.array(1)}
    return load(body, (40, 600), "y, rows", constants, **options)


@pytest.mark.parametrize("options", [{}, {"check": True}, {"target": "opencl"}], ids=str)
@pytest.mark.parametrize("late_read", [False, True])
def test_a_loop_scatters_in_place_unless_it_still_reads_the_old_tensor(late_read, options):
    x = RANDOM.integers(9, size=(40, 600)).astype(np.float32)
    given = x.copy()
    model = scattering_loop(late_read, **options)
    outputs = model.run({"x": given})
    expected = x[-1] + np.arange(1, 41, dtype=np.float32)[:, None]
    np.testing.assert_array_equal(outputs["y"], expected)
    np.testing.assert_array_equal(
        outputs["rows"].reshape(40, 600), expected + (x if late_read else expected)
    )
    np.testing.assert_array_equal(given, x)
    if "check" not in options:
        assert ("scatter_copy" in model.explain("plan")) == late_read


def test_steps_that_differ_only_in_their_slice_share_a_kernel():
    builder = cinter.Builder()
    x = builder.input("x", "f32", [60, 500])
    for i in range(60):
        builder.output(f"y{i}", cinter.ops.cumsum(cinter.ops.slice(x, 0, i, 1) * 2, 1))
    model = cinter.compile(builder.build())
    feed = RANDOM.integers(9, size=(60, 500)).astype(np.float32)
    rows = np.concatenate(list(model.run({"x": feed}).values()))
    np.testing.assert_array_equal(rows, (2 * feed).cumsum(1))
    assert model.explain("loops").count("kernel ") <= 4


def test_pow_is_within_four_ulp_and_has_the_edge_cases_of_c():
    x = np.exp(RANDOM.uniform(-80, 80, 400_000) * RANDOM.random(400_000) ** 8).astype(np.float32)
    y = (RANDOM.uniform(-100, 100, x.size) / np.maximum(abs(np.log(x)), 1e-7)).astype(np.float32)
    edges = [0, -0.0, 1, -1, -2, 0.5, 3, 1e-40, np.inf, -np.inf, np.nan]
    x[:121], y[:121] = (each.ravel() for each in np.meshgrid(edges, edges))
    model = cinter.load(model_bytes("(float[n] x, float[n] y) => (z) { z = Pow(x, y) }", {}))
    z = model.run({"x": x, "y": y})["z"]
    with np.errstate(all="ignore"):
        exact = x.astype(np.float64) ** y
        rounded = exact.astype(np.float32)
    usual = np.isfinite(rounded)
    np.testing.assert_array_equal(z[~usual], rounded[~usual])
    assert (abs(z[usual] - exact[usual]) <= 4 * np.spacing(abs(rounded[usual]))).all()


def test_a_power_that_float32_can_hold_is_exact():
    pairs = [(x, y) for x in range(1, 4097) for y in range(25) if x**y < 2**24]
    x, y = np.float32(pairs).T
    model = cinter.load(model_bytes("(float[n] x, float[n] y) => (z) { z = Pow(x, y) }", {}))
    np.testing.assert_array_equal(model.run({"x": x, "y": y})["z"], [x**y for x, y in pairs])


@pytest.mark.parametrize("late", [1, -np.inf, np.nan])
def test_a_chunk_of_a_scan_overflows_only_where_the_whole_does(late):
    x = np.zeros(100_000, np.float32)
    x[[0, 20_000, 20_001, 70_000]] = -3e38, 3e38, 3e38, late
    y = on_any_threads(x, "y = CumSum(x, axis)", constants={"axis": np.array(0)})["y"]
    np.testing.assert_array_equal(y, x.cumsum())


@pytest.mark.parametrize("rank", [4, 6, 12])
def test_a_sum_over_many_open_sizes(rank):
    sizes, axes = ", ".join(f"n{i}" for i in range(rank)), list(range(rank))
    text = f"input %x: f32[{sizes}]\n%y = reduce(%x, add, {axes})\noutput %y"
    x = np.ones([2] * rank, np.float32)
    assert cinter.compile(cinter.parse(text)).run({"x": x})["y"] == x.size
