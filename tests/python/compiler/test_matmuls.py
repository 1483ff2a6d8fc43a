"""Each schedule of a large matmul: that it is chosen, and what it gives."""

import cinter
import numpy as np
import pytest
from loop_nests import matmul_nests, serial_order
from numpy_ops import softmax, whole
from onnx_text import model_bytes


@pytest.mark.parametrize("rows", [50, "n"])
def test_very_long_sums_go_by_k_blocks_and_give_the_same_bits(rows):
    """One row never does. No cache holds a panel of these weights."""
    rng = np.random.default_rng(0)
    w, x = (rng.standard_normal(shape, np.float32) for shape in [(70_001, 70), (50, 70_001)])
    graph = "(float[{},70001] x) => (y) {{ p = MatMul(x, w)  y = Relu(p) }}"
    many, one = (cinter.load(model_bytes(graph.format(n), {"w": w})) for n in (rows, 1))
    assert serial_order(matmul_nests(many)[0])[:2] == ["terms", "rows"]
    y = many.run({"x": x})["y"]
    np.testing.assert_allclose(y, np.maximum(np.float64(x) @ w, 0), atol=2e-3)
    for row in 0, 49:
        np.testing.assert_array_equal(y[row], one.run({"x": x[row, None]})["y"][0])


@pytest.mark.parametrize("precision", ["f32", "f16", "i16", "i8"])
@pytest.mark.parametrize("columns", [2048, 2049, 2239])
@pytest.mark.parametrize("rows", [1, 2])
def test_few_rows_read_several_panels_at_once_and_give_the_same_bits(rows, columns, precision):
    rng = np.random.default_rng(0)
    w, v, x = (rng.standard_normal(s, np.float32) for s in [(777, columns)] * 2 + [(3, 777)])
    graph = "(float[{},777] x) => (y) {{ p = MatMul(x, w)  q = MatMul(x, v)  y = Mul(p, q) }}"
    few, more = (
        cinter.load(model_bytes(graph.format(n), {"w": w, "v": v}), precision=precision)
        for n in (rows, 3)
    )
    assert any(("unrolled", 4 // rows, "columns") in nest for nest in matmul_nests(few))
    np.testing.assert_array_equal(few.run({"x": x[:rows]})["y"], more.run({"x": x})["y"][:rows])


def test_a_tail_is_masked_and_does_not_branch_for_each_lane():
    model = cinter.load(model_bytes("(float[m,k] a, float[k,n] b) => (y) { y = MatMul(a, b) }"))
    a, b = np.ones((7, 3), np.float32), np.ones((3, 71), np.float32)
    np.testing.assert_array_equal(model.run({"a": a, "b": b})["y"], a @ b)
    assembly = model.explain("asm")
    assert 0 < assembly.count("\tj") < assembly.count("\tvfmadd") * 4


@pytest.mark.parametrize("symbolic", [False, True])
def test_an_unrolled_sum_takes_every_term(symbolic):
    graph = "(float[70,{0}] a, float[{0},150] b) => (y) {{ y = MatMul(a, b) }}"
    for terms in [*range(10 * symbolic), 33, 34, 35, 36, 513, 1027]:
        model = cinter.load(model_bytes(graph.format("k" if symbolic else terms)))
        loops = {loop for nest in matmul_nests(model) for loop in nest}
        assert loops & {("unrolled", 2, "terms"), ("unrolled", 4, "terms")}
        a, b = whole(70, terms), whole(terms, 150)
        np.testing.assert_array_equal(model.run({"a": a, "b": b})["y"], a @ b)


@pytest.mark.parametrize("columns", [4096, 4097, 4143])
@pytest.mark.parametrize("rows", [13, "n"])
@pytest.mark.parametrize("order", ["[0, 1]", "[1, 0]"])
def test_rows_go_through_several_copied_panels(order, rows, columns):
    """A sibling with packed weights goes along."""
    w, b = whole(37, columns), whole(columns, 37).T
    given = b if order == "[0, 1]" else b.T
    graph = f"""(float[{rows},37] a, float{list(given.shape)} b) => (y) {{
        c = Transpose <perm = {order}> (b)  p = MatMul(a, c)  q = MatMul(a, w)  y = Add(p, q)
    }}"""
    model = cinter.load(model_bytes(graph, {"w": w}))
    assert any(serial_order(nest)[:2] == ["rows", "columns"] for nest in matmul_nests(model))
    for n in [0, 1, 13, 1030] if rows == "n" else [rows]:
        a = whole(n, 37)
        np.testing.assert_array_equal(model.run({"a": a, "b": given})["y"], a @ b + a @ w)


@pytest.mark.parametrize(("queries", "keys", "width"), [(199, 77, 9), (600, 123, 70), (140, 3, 64)])
def test_a_tall_task_copies_keys_and_values_once_and_gives_the_same_bits(queries, keys, width):
    rng = np.random.default_rng(0)
    q, k, v = (rng.standard_normal((16, n, width), np.float32) for n in (queries, keys, keys))
    graph = """(float[16,{0},{2}] q, float[16,{1},{2}] k, float[16,{1},{2}] v) => (y) {{
        t = Transpose <perm = [0, 2, 1]> (k)  s = MatMul(q, t)  p = Softmax(s)  y = MatMul(p, v)
    }}"""
    tall, short = (cinter.load(model_bytes(graph.format(n, keys, width))) for n in (queries, "n"))
    for model, copies_first in (tall, True), (short, False):
        loops = model.explain("loops")
        assert (loops.rindex("scratch panel") < loops.index("scratch dot")) == copies_first
    y = tall.run({"q": q, "k": k, "v": v})["y"]
    np.testing.assert_array_equal(y, short.run({"q": q, "k": k, "v": v})["y"])
    np.testing.assert_allclose(y, softmax(np.float64(q) @ k.swapaxes(1, 2)) @ v, atol=1e-4)


@pytest.mark.parametrize(("terms", "kernels"), [(100, 1), (12_000, 2)])
def test_a_left_operand_is_made_apart_if_tiles_would_each_copy_a_large_right_one(terms, kernels):
    a, b = whole(terms, 50), whole(terms, 130)
    graph = "(float[{0},50] a, float[{0},130] b) => (y) {{ t = Transpose(a)  y = MatMul(t, b) }}"
    model = cinter.load(model_bytes(graph.format(terms)))
    assert model.stats.kernels == kernels
    np.testing.assert_array_equal(model.run({"a": a, "b": b})["y"], a.T @ b)


@pytest.mark.parametrize(("terms", "in_place"), [(300, True), (3000, False)])
def test_a_small_transposed_left_operand_is_read_where_it_lies(terms, in_place):
    a, b = whole(terms, 250), whole(terms, 130)
    graph = "(float[{0},250] a, float[{0},130] b) => (y) {{ t = Transpose(a)  y = MatMul(t, b) }}"
    model = cinter.load(model_bytes(graph.format(terms)))
    loops = model.explain("loops")
    assert (model.stats.kernels == 1 and "scratch transpose" not in loops) == in_place
    np.testing.assert_array_equal(model.run({"a": a, "b": b})["y"], a.T @ b)


@pytest.mark.parametrize("target", ["cpu", "c", "opencl"])
@pytest.mark.parametrize("batch", ["0", "b"])
@pytest.mark.parametrize(
    ("moved", "shape"),
    [
        ("transpose(%d, [0, 1, 2, 3])", (16, 3, 37)),
        ("pack(%d, [0, 1, 2, 3], [3], [3])", (16, 3, 13, 3)),
    ],
)
def test_reducing_the_empty_axis_of_a_matmul_gives_the_identity(
    tmp_path, moved, shape, batch, target
):
    path = tmp_path / "empty.cir"
    path.write_text(f"""input %x: f32[{batch}, 16, 3, 8]  input %w: f32[8, m]
        %d = dot(%x, %w)  %e = {moved}  %y = reduce(%e, max, [0])  output %y""")
    inputs = {"x": np.zeros((0, 16, 3, 8), np.float32), "w": np.ones((8, 37), np.float32)}
    y = cinter.load(path, target=target).run(inputs)["y"]
    np.testing.assert_array_equal(y, np.full(shape, -np.inf, np.float32), strict=True)
