"""Valid graphs that strain index arithmetic, fusion or the reading of sizes."""

import cinter
import numpy as np
import pytest
from onnx_text import model_bytes


def run(model, **feeds):
    return next(iter(model.run(feeds).values()))


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


@pytest.mark.parametrize(
    ("declared", "shape", "rounds"),
    [("a,b", (3, 100003), 5), ("3,770000", (3, 770000), 5), ("9,40", (9, 40), 100)],
)
def test_repeated_shuffles_overflow_no_index(declared, shape, rounds):
    nodes = "".join(
        f"t{i} = Transpose(x{i})\n x{i + 1} = Reshape(t{i}, shape)\n" for i in range(rounds)
    )
    graph = f"(float[{declared}] x0) => (float[?,?] x{rounds}) {{ shape = Shape(x0)\n {nodes} }}"
    expected = x = normal(*shape)
    for _ in range(rounds):
        expected = expected.T.reshape(shape)
    np.testing.assert_array_equal(run(cinter.load(model_bytes(graph)), x0=x), expected)


def test_a_value_joined_with_itself_is_computed_once():
    nodes = "".join(
        f"n{i} = Neg(x{i})\n x{i + 1} = Concat<axis=0>(x{i}, n{i})\n" for i in range(14)
    )
    model = cinter.load(model_bytes(f"(float[3] x0) => (float[?] x14) {{ {nodes} }}"))
    expected = x = normal(3)
    for _ in range(14):
        expected = np.concatenate([expected, -expected])
    np.testing.assert_array_equal(run(model, x0=x), expected)
    assert len(model.explain("loops")) < 50_000


def test_a_concat_of_a_thousand_parts():
    names = [f"x{i}" for i in range(1000)]
    inputs = ", ".join(f"float[n,3] {name}" for name in names)
    graph = f"({inputs}) => (float[?,3] y) {{ y = Concat<axis=0>({', '.join(names)}) }}"
    parts = normal(1000, 2, 3)
    model = cinter.load(model_bytes(graph))
    actual = run(model, **dict(zip(names, parts, strict=True)))
    np.testing.assert_array_equal(actual, parts.reshape(-1, 3))
    assert model.explain("loops").count("kernel ") <= 3


@pytest.mark.parametrize("declared", ["30", "n"])
@pytest.mark.parametrize(("scale", "length"), [(0.7, 21), (0.9, 27), (1.3, 39), (1 / 3, 10)])
def test_a_scale_means_the_fraction_that_it_was_written_as(declared, scale, length):
    graph = f"(float[{declared}] x) => (float[?] y) {{ y = Resize(x, , scales) }}"
    model = cinter.load(model_bytes(graph, {"scales": np.float32([scale])}))
    assert run(model, x=normal(30)).shape == (length,)


@pytest.mark.parametrize("node", ["Conv(x, w)", "MaxPool<kernel_shape=[3,3]>(x)"])
def test_an_image_smaller_than_its_window_is_refused(node):
    graph = f"(float[1,1,h,w] x) => (float[1,1,?,?] y) {{ y = {node} }}"
    model = cinter.load(model_bytes(graph, {"w": normal(1, 1, 3, 3)}))
    assert run(model, x=normal(1, 1, 3, 3)).shape == (1, 1, 1, 1)
    with pytest.raises(cinter.Error, match=r"window is larger.*input 'x'"):
        run(model, x=normal(1, 1, 2, 2))


def test_a_computed_size_of_zero_copies_the_size_of_its_axis():
    graph = """(float[a,b] x, float[n] like) => (float[?,?] y) {
        n = Shape(like)
        shape = Concat<axis=0>(n, n)
        y = Reshape(x, shape)
    }"""
    model = cinter.load(model_bytes(graph))
    assert run(model, x=normal(1, 4), like=normal(2)).shape == (2, 2)
    assert run(model, x=normal(3, 0), like=normal(0)).shape == (3, 0)


def test_a_row_of_unknown_length_has_a_tile_to_itself():
    model = cinter.load(model_bytes("(float[r,c] x) => (float[r,c] y) { y = Softmax(x) }"))
    np.testing.assert_allclose(run(model, x=normal(32, 32000)).sum(1), 1, rtol=1e-5)
    assert model.stats.scratch_bytes <= 32000 * 4


def test_dimensions_that_may_broadcast_still_fuse_and_still_broadcast():
    graph = """(float[?,?] a, float[?,?] b) => (float[?,?] y) {
        s = Sigmoid(a)
        p = Mul(s, b)
        y = Softmax(p)
    }"""
    model, reference = (cinter.load(model_bytes(graph), target=t) for t in ("cpu", "reference"))
    for rows, compilations in [(300, 1), (1, 2), (300, 2)]:
        feeds = {"a": normal(rows, 500), "b": normal(300, 500)[::-1]}
        np.testing.assert_allclose(run(model, **feeds), run(reference, **feeds), rtol=1e-5)
        assert model.stats.compilations == compilations
    assert model.stats.kernels == 1
    with pytest.raises(cinter.Error, match="can't broadcast"):
        run(model, a=normal(2, 500), b=normal(3, 500))


def test_a_norm_fuses_through_a_flattening():
    graph = """(float[4,64,256] x, float[4,64,256] r) => (float[4,64,256] y) {
        s = Add(x, r)
        flat = Reshape(s, rows)
        unit = LayerNormalization(flat, gain)
        back = Reshape(unit, cube)
        y = Add(back, s)
    }"""
    constants = {"rows": [256, 256], "cube": [4, 64, 256], "gain": normal(256)}
    model, reference = (
        cinter.load(model_bytes(graph, constants), target=t) for t in ("cpu", "reference")
    )
    feeds = {"x": normal(4, 64, 256), "r": normal(4, 64, 256)[::-1]}
    np.testing.assert_allclose(run(model, **feeds), run(reference, **feeds), atol=1e-5)
    assert model.stats.kernels == 1


def load_text(tmp_path, text, name="model.cir"):
    (tmp_path / name).write_text(text)
    return cinter.load(tmp_path / name)


@pytest.mark.parametrize(
    ("line", "cause"),
    [("constant(f32[3] {1, 2, 3})", "constant of several"), ("scan(%a, add, 0)", "scan can't")],
)
def test_a_written_fusion_that_is_no_kernel_is_refused(tmp_path, line, cause):
    body = f"input %a: f32[3]\n %b = {line}\n %c = add(%a, %b)\n output %c"
    with pytest.raises(cinter.Error, match=cause):
        load_text(tmp_path, f"input %x: f32[3]\n %y = fusion(%x, {{\n{body}\n}})\n output %y")


def test_a_bad_constant_index_only_fails_the_run_that_meets_it(tmp_path):
    text = """
        input %p: bool[]
        %y = if(%p, {
          %table = constant(f32[2] {1, 2})
          %at = constant(i64[] {5})
          %one = gather(%table, %at)
          output %one
        }, {
          %seven = constant(f32[] {7})
          output %seven
        })
        output %y"""
    model = load_text(tmp_path, text, "UPPER.CIR")
    assert run(model, p=np.array(False)) == 7
    with pytest.raises(cinter.Error, match="index 5 is out of range"):
        run(model, p=np.array(True))


@pytest.mark.parametrize(("width", "stride"), [(400, 320), (100, 1)])
def test_scratch_stays_small_where_a_usual_length_would_leave_no_rows(width, stride):
    graph = f"""(float[b,1,n] x) => (float[?,?,?] y) {{
        frames = Conv <strides = [{stride}]> (x, w)
        rows = Transpose <perm = [0, 2, 1]> (frames)
        y = LayerNormalization(rows, gain)
    }}"""
    model = cinter.load(model_bytes(graph, {"w": normal(96, 1, width), "gain": normal(96)}))
    run(model, x=normal(2, 1, 4000))
    assert model.stats.scratch_bytes < 1 << 20


def test_an_axis_whose_bound_takes_a_proof():
    """Its length is 9, but is written with minima and maxima of `n` whose ranges are vast."""
    graph = """(float[3,n] x) => (float[?,?] y) {
        n = Shape <start = 1> (x)
        missing = Sub(nine, n)
        pads = Concat <axis = 0> (zeros, missing)
        padded = Pad(x, pads)
        y = Transpose(padded)
    }"""
    model = cinter.load(model_bytes(graph, {"nine": [9], "zeros": [0, 0, 0]}))
    for n in (4, 9, 30):
        x = normal(3, n)
        np.testing.assert_array_equal(run(model, x=x), np.pad(x, [(0, 0), (0, 9)])[:, :9].T)


@pytest.mark.parametrize("length", [1, 2, 5])
def test_the_padding_of_a_quotient_is_not_zero_over_zero(length):
    builder = cinter.Builder()
    a, b = (builder.input(name, "f32", [length]) for name in "ab")
    cells = {"low": [6], "high": [5], "interior": [2]}
    builder.output("y", *builder.emit("pad", a / b, builder.full([], 0), **cells))
    x, expected = normal(length), np.zeros(3 * length + 9, np.float32)
    expected[6:-5:3] = 0.5
    np.testing.assert_array_equal(run(cinter.compile(builder.build()), a=x, b=2 * x), expected)
