"""Shapes that depend on the values of inputs, and on data."""

import cinter
import numpy as np
import onnx
import pytest
from command import output_of, start
from onnx_text import model_bytes
from single_nodes import normal
from test_control_flow import check, every_target


@every_target
def test_sizes_from_inputs_need_one_compilation(target):
    graph = """(float[n, 6] x, int64[1] k, int64[2] end, int64[4] pads)
        => (float[?, ?] y, int64[?, ?] i, float[?, ?] z) {
        y, i = TopK (x, k)
        starts = Constant <value_ints = [0, 1]> ()  part = Slice (x, starts, end)
        z = Pad (part, pads)
    }"""
    runs = [
        ([2], [2, -1], [0, 1, 2, 0]),
        ([6], [2**63 - 1, 4], [1, -1, 0, 3]),
        ([0], [-1, 9], [0] * 4),
    ]
    check(
        graph,
        [{"x": normal(3, 6), "k": k, "end": end, "pads": pads} for k, end, pads in runs],
        target,
    )


@every_target
def test_a_length_that_data_decides_shapes_all_that_follows(target):
    graph = """(float[n] x) => (float[?, 4] y, float[?, ?] z) {
        a = Abs (x)  c = Ceil (a)  total = ReduceSum <keepdims = 0> (c)
        length = Cast <to = 7> (total)
        steps = Range (zero, length, one)  f = Cast <to = 1> (steps)
        rows = Unsqueeze (length, first)  width = Constant <value_ints = [1]> ()
        shape = Concat <axis = 0> (rows, width)  column = Reshape (f, shape)
        row = Gather (w, zero)  wide = Mul (column, row)  y = MatMul (wide, w)
        z = Expand (x, shape)
    }"""
    check(graph, [{"x": normal(n)} for n in (5, 1, 60)], target)


def test_an_output_takes_a_shape_that_is_found_after_its_elements():
    graph = """(float[12] x, int64[1] k) => (float[?, ?] y) {
        e = Softmax (x)  rows = Abs (k)  rest = Constant <value_ints = [-1]> ()
        shape = Concat <axis = 0> (rows, rest)  y = Reshape (e, shape)
    }"""
    model = check(graph, [{"x": normal(12), "k": [k]} for k in (3, -2)])
    with pytest.raises(cinter.Error, match="can't reshape"):
        model.run({"x": normal(12), "k": np.int64([5])})


RESHAPE = "(float[n, 6] x, int64[2] shape) => (float[a, b] y) { y = Reshape (x, shape) }"


def test_a_shape_that_is_an_input_is_compiled_for_each_value():
    runs = [(2, [3, -1]), (4, [3, -1]), (2, [0, 6]), (1, [3, -1])]
    model = check(
        RESHAPE, [{"x": normal(n, 6), "shape": shape} for n, shape in runs], compilations=2
    )
    assert model.check({"x": normal(2, 6), "shape": np.int64([3, -1])}).ok


def test_such_a_model_describes_itself_before_a_run():
    model = cinter.load(model_bytes(RESHAPE))
    assert [(port.name, port.shape) for port in model.outputs] == [("y", ("a", "b"))]
    assert model.stats.compilations == 0
    with pytest.raises(cinter.Error, match="depends on the value of input 'shape'"):
        model.explain("plan")
    plan = model.plan()
    plan.bind("x", normal(2, 6))
    plan.bind("shape", np.int64([4, 3]))
    plan.run()
    np.testing.assert_array_equal(plan.outputs["y"], normal(2, 6).reshape(4, 3))


def test_the_compilations_that_are_kept_are_bounded():
    model = cinter.load(model_bytes(RESHAPE), target="reference")
    for rows in [*range(1, 18), 17, 2, 1]:
        model.run({"x": normal(rows, 6), "shape": np.int64([rows, 6])})
    assert model.stats.compilations == 18


def test_a_value_that_was_compiled_in_may_change_in_place():
    model = cinter.load(
        model_bytes(
            "(float[2, 2] x, int64[1] a) => (float[2] y) { y = ReduceSum <keepdims = 0> (x, a) }"
        )
    )
    feeds = {"x": np.float32([[1, 2], [3, 4]]), "a": np.int64([0])}
    np.testing.assert_array_equal(model.run(feeds)["y"], [4, 6])
    feeds["a"][0] = 1
    np.testing.assert_array_equal(model.run(feeds)["y"], [3, 7])


def test_an_input_of_no_declared_rank():
    check(
        "(float[] x) => (float[] y) { y = Softmax (x) }",
        [{"x": normal(*s)} for s in ((3,), (2, 5), (4,))],
        compilations=2,
    )


def test_squeezing_with_no_axes():
    check(
        "(float[a, b] x) => (float[] y) { y = Squeeze (x) }",
        [{"x": normal(*s)} for s in ((1, 3), (2, 5), (1, 4))],
        compilations=2,
    )


def test_an_axis_that_depends_on_much_data_is_refused():
    graph = "(float[999] x) => (float[] y) { a = ArgMax (x)  y = Unsqueeze (x, a) }"
    with pytest.raises(cinter.Error, match=r"input 1 \('a'\).* before the run.*\[999\] of"):
        cinter.load(model_bytes(graph))


def test_stale_declared_shapes_are_not_believed():
    graph = "(float[n, 4] x) => (float[1, 7] y) <float[1, 9] t> { t = Relu (x)  y = Transpose (t) }"
    assert cinter.load(model_bytes(graph)).run({"x": normal(3, 4)})["y"].shape == (4, 3)


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_a_sparse_initializer(indices):
    model = onnx.load_from_string(model_bytes("() => (float[2, 3] y) { y = Neg (s) }"))
    parts = [onnx.numpy_helper.from_array(x, "s") for x in (np.float32([7, 8]), np.int64(indices))]
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(*parts, [2, 3]))
    np.testing.assert_array_equal(
        cinter.load(model.SerializeToString()).run({})["y"], [[0, -7, 0], [0, 0, -8]]
    )


def test_the_command_line_runs_such_a_model_or_asks_for_the_input(tmp_path):
    path = tmp_path / "m.onnx"
    path.write_bytes(model_bytes(RESHAPE))
    np.save(tmp_path / "shape.npy", np.int64([-1, 2]))
    given = ["--input", f"shape={tmp_path}/shape.npy", "--input", f"x={tmp_path}/x.npy"]
    np.save(tmp_path / "x.npy", normal(3, 6))
    output_of("run", path, "--output-dir", tmp_path, *given)
    assert np.load(tmp_path / "y.npy").shape == (9, 2)
    assert "value of input 'shape'" in start("bench", path).stderr
    assert "[a, b]" in output_of("inspect", path)
