"""f16 and bf16 are for storage: arithmetic on them neither rounds nor overflows."""

import cinter
import ml_dtypes
import numpy as np
import onnx
import pytest
import torch
from onnx_text import model_bytes
from single_nodes import normal, runtime

NORM = """(float16[n,4] x) => (float16[n,4] y) {
    squares = Mul(x, x)  mean = ReduceMean<axes = [-1]>(squares)
    root = Sqrt(mean)  y = Div(x, root) }"""
LARGE = np.float16([[512, 0, 0, 0], [300, 300, 300, 300]])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"fuse": False},
        {"groups": [["squares", "mean"]]},
        {"target": "c"},
        {"target": "opencl"},
        {"target": "reference"},
    ],
    ids=str,
)
def test_a_square_does_not_overflow_however_it_is_fused(options):
    model = cinter.load(model_bytes(NORM, opset=17), **options)
    expected = np.float16([[2, 0, 0, 0], [1, 1, 1, 1]])
    np.testing.assert_array_equal(model.run({"x": LARGE})["y"], expected, strict=True)


def test_nor_in_a_program_that_was_saved_as_text(tmp_path):
    graph = "(float16[n,4] x) => (y) { p = MatMul(x, w)  y = Div(p, x) }"
    path = tmp_path / "model.cir"
    path.write_text(str(cinter.load(model_bytes(graph, {"w": np.eye(4, dtype="e") * 512})).program))
    assert np.all(cinter.load(path).run({"x": LARGE[1:]})["y"] == 512)


def test_an_output_rounds_but_its_readers_get_it_whole():
    graph = "(float16[n,4] x) => (squares, y) { squares = Mul(x, x)  y = Sqrt(squares) }"
    outputs = cinter.load(model_bytes(graph)).run({"x": LARGE})
    assert np.isinf(outputs["squares"][1]).all()
    np.testing.assert_array_equal(outputs["y"], LARGE, strict=True)


@pytest.mark.parametrize(("code", "dtype"), [(10, np.float16), (16, ml_dtypes.bfloat16)])
def test_an_explicit_cast_rounds_and_nothing_else_does(code, dtype):
    graph = f"""(float[n] x) => (y) {{
        a = Cast<to = {code}>(x)  b = Mul(a, a)  c = Sub(b, a)  y = Cast<to = 1>(c) }}"""
    x = normal(100)
    a = x.astype(dtype).astype(np.float32)
    np.testing.assert_array_equal(cinter.load(model_bytes(graph)).run({"x": x})["y"], a * a - a)


def test_the_casts_that_a_converter_puts_around_an_op_that_picks_lose_nothing():
    graph = """(float16[n,4] x) => (is_top, y) {
        s = Mul(x, x)  wide = Cast<to = 1>(s)
        top, place = TopK(wide, one)  narrow = Cast<to = 10>(top)  is_top = Equal(s, narrow)
        most = Max(wide, least)  back = Cast<to = 10>(most)  y = Sqrt(back) }"""
    model = cinter.load(model_bytes(graph, {"one": [1], "least": np.float32(0)}))
    x = np.float16(300 * normal(50, 4))
    outputs = model.run({"x": x})
    assert outputs["is_top"].any(1).all()
    np.testing.assert_array_equal(outputs["y"], abs(x))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_under_pytorch_each_op_rounds_as_in_eager_mode(dtype):
    """The gradient of a maximum looks for the saved one among elements that it computes again."""

    def gradient(function):
        x = torch.tensor(normal(4, 8), dtype=dtype, requires_grad=True)
        function(x).sum().backward()
        return x.grad

    def peak(x):
        return (x * 1.1).abs().amax(-1)

    torch.testing.assert_close(gradient(torch.compile(peak, backend="cinter")), gradient(peak))
    is_clamped = torch.compile(lambda x: x.clamp(max=0.1) == 0.1, backend="cinter")
    assert is_clamped(torch.tensor([-0.7, 0.7], dtype=dtype)).tolist() == [False, True]


def test_a_loop_and_a_branch_carry_values_whole():
    graph = """(float16[2] x, bool test) => (float16[2] y) {
        large = If(test) <
            then_branch = a () => (float16[2] p) { p = Mul(x, x) },
            else_branch = b () => (float16[2] q) { q = Neg(x) }>
        total = Loop(count, , large) <
            body = c (int64 i, bool go, float16[2] sum) => (bool more, float16[2] next) {
            more = Identity(go)  next = Add(sum, large) }>
        y = Div(total, x) }"""
    model = cinter.load(model_bytes(graph, {"count": np.int64(2)}))
    y = model.run({"x": np.float16([300, 1000]), "test": np.array(True)})["y"]
    np.testing.assert_array_equal(y, np.float16([900, 3000]), strict=True)


def test_an_attribute_keeps_its_digits():
    graph = "(float16[1] x) => (y) { a = LeakyRelu<alpha = 1e-9>(x)  b = Mul(a, x)  y = Mul(b, x) }"
    assert cinter.load(model_bytes(graph)).run({"x": np.float16([-1000])})["y"] == -1


def test_layers_are_as_accurate_as_on_onnx_runtime_and_their_weights_stay_in_16_bits():
    layers = "".join(
        f"""p{i} = MatMul(x{i}, w{i})  r{i} = Add(p{i}, x{i})  s{i} = Softmax(r{i})
        t{i} = Add(s{i}, r{i})  x{i + 1} = LayerNormalization(t{i}, gain)  """
        for i in range(4)
    )
    weights = {f"w{i}": np.float16(w / 8) for i, w in enumerate(normal(4, 128, 128))}
    weights["gain"] = np.float16(1 + normal(128) / 8)
    x = np.float16(normal(40, 128))

    def model_in(name, dtype):
        constants = {key: value.astype(dtype) for key, value in weights.items()}
        return model_bytes(f"({name}[n,128] x0) => ({name}[n,128] x4) {{ {layers} }}", constants)

    (exact,) = runtime(onnx.load_from_string(model_in("double", "d")), {"x0": np.float64(x)})
    (theirs,) = runtime(onnx.load_from_string(model_in("float16", "e")), {"x0": x})
    model = cinter.load(model_in("float16", "e"))
    ours = model.run({"x0": x})["x4"]
    assert np.linalg.norm(ours - exact) <= 1.001 * np.linalg.norm(theirs - exact)
    assert model.check({"x0": x}).ok
    packed = [
        line
        for line in model.explain("plan").split("main:")[1].splitlines()
        if "in prepared" in line
    ]
    assert sum("f16[" in line for line in packed) == 4


def test_a_cache_is_still_appended_to_in_place():
    graph = """(float16[t,4] past, float16[1,4] x) => (float16[u,4] present, y) {
        third = Div(x, three)  present = Concat<axis = 0>(past, third)  y = ReduceSum(present) }"""
    model = cinter.load(model_bytes(graph, {"three": np.float16(3)}))
    assert "append" in model.explain("plan")
    session = model.session(state={"present": "past"})
    for _ in range(3):
        y = session.run({"x": np.ones((1, 4), "e")})["y"]
    assert y == np.float16(12 * np.float32(np.float16(1 / 3)))


def test_a_convolution_takes_the_fast_form_that_it_has_in_f32():
    graph = "(float16[1,64,28,28] x) => (y) { y = Conv<pads = [1, 1, 1, 1]>(x, w) }"
    model = cinter.load(model_bytes(graph, {"w": np.float16(normal(64, 64, 3, 3))}))
    assert " convolution(" not in model.explain("groups")
