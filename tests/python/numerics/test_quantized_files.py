"""Files that are quantised already: their results, and the bytes that they keep in memory."""

import re
from pathlib import Path

import cinter
import ml_dtypes
import numpy as np
import onnxruntime
import pytest
from onnx_text import model_bytes
from quantized_nets import Net, convnet, images

DTYPES = [np.uint8, np.int8]


def as_the_standard_has_it(model, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options).run(None, feeds)[0]


@pytest.mark.parametrize("target", ["cpu", "c", "opencl"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_a_convnet_gives_the_standards_results(dtype, target):
    source, feeds = convnet(dtype), {"x": images(2, 3, 37, 45)}
    expected = as_the_standard_has_it(source, feeds)
    assert len(np.unique(expected)) > 10
    np.testing.assert_array_equal(cinter.load(source, target=target).run(feeds)["y"], expected)


def test_so_it_does_at_open_sizes():
    source = convnet(shape="n,3,h,w")
    model = cinter.load(source)
    for n, height, width in [(1, 1, 1), (3, 9, 70), (1, 64, 33)]:
        feeds = {"x": images(n, 3, height, width)}
        np.testing.assert_array_equal(model.run(feeds)["y"], as_the_standard_has_it(source, feeds))
    assert model.stats.compilations == 1


@pytest.mark.parametrize("dtype", DTYPES)
def test_its_activations_lie_in_memory_as_bytes(dtype):
    groups = cinter.load(convnet(dtype)).explain("groups").split("output %y")[0]
    results = re.findall(r"^(%.*) = fusion\(", groups, re.MULTILINE)
    images_in_memory = re.findall(r"(\w+)\[2, \d+, \d+, \d+\]", " ".join(results))
    # Fusion in bands decides how many there are. Those of each resolution are among them.
    assert all(f"[2, {size}, " in " ".join(results) for size in ("19, 23", "10, 12", "5, 6"))
    # Without VNNI, a matmul reads pairs of 16 bits.
    has_vnni = re.search(r"avx(512)?_vnni", Path("/proc/cpuinfo").read_text())
    assert set(images_in_memory) <= ({"u8", "i8"} if has_vnni else {"u8", "i8", "i16"})
    assert set(re.findall(r"accumulator=(\w+)", groups)) == {"i32"}


@pytest.mark.parametrize("settings", ["", "deep=true"])
def test_a_check_raises_no_alarm_where_scales_round(settings):
    net = Net(np.uint8)
    x = net.rounded(net.node("Relu", net.conv(net.rounded("x", 0.11), 16, 32, 3)), 0.07, zero=0)
    x = net.rounded(net.node("Add", x, net.rounded(net.conv(x, 32, 32, 3, groups=32), 0.03)), 0.09)
    model = cinter.load(net.model("1,16,30,30", net.node("Flatten", x)))
    report = model.check({"x": images(1, 16, 30, 30)}, settings)
    assert report.ok, report


def test_a_check_holds_the_folding_of_a_scale():
    def add_one(node, builder, operands):
        return cinter.ops.fma(*operands) + 1 if node.op == "fma" else None

    net = Net(np.uint8)
    last = net.node("Flatten", net.rounded(net.conv(net.rounded("x"), 16, 32), 0.07))
    wrong = cinter.GraphPass("wrong", lambda p: cinter.rewrite(p, add_one), "fold-requantization")
    model = cinter.load(net.model("1,16,9,9", last), passes=[wrong])
    assert not model.check({"x": images(1, 16, 9, 9)}).ok


@pytest.mark.parametrize("last", ["q = Div(f, d)  y = Floor(q)", "y = QuantizeLinear(f, e)"])
def test_what_follows_integer_sums_that_a_model_spells_out_is_exact(last):
    graph = f"(uint8[255,1] x) => (y) {{ s = MatMulInteger(x, w)  f = Cast <to = 1> (s)  {last} }}"
    constants = {"w": np.full((1, 8), 41, np.int8), "d": np.float32(41), "e": np.float32(82)}
    source, feeds = model_bytes(graph, constants), {"x": np.arange(255, dtype=np.uint8)[:, None]}
    expected = feeds["x"] if "Floor" in last else np.rint(feeds["x"] / 2)
    np.testing.assert_array_equal(cinter.load(source).run(feeds)["y"], expected.repeat(8, 1))


@pytest.mark.parametrize("target", ["cpu", "c", "opencl"])
@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint16, np.int16])
def test_quantize_rounds_halves_to_even_and_saturates(dtype, target):
    x = np.float32(
        [*np.arange(-300, 300, 0.25), 4e4, -4e4, 7e4, 3e9, -3e9, np.inf, -np.inf, np.nan]
    )
    graph = "(float[n] x) => (y) { y = QuantizeLinear(x, s, z) }"
    source = model_bytes(graph, {"s": np.float32(0.5), "z": dtype(3)}, opset=21)
    steps = np.nan_to_num(np.clip(np.rint(x * 2) + 3, np.iinfo(dtype).min, np.iinfo(dtype).max))
    y = cinter.load(source, target=target).run({"x": x})["y"]
    np.testing.assert_array_equal(y, steps.astype(dtype), strict=True)


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize(
    ("op", "axis"), [("MatMul(x, w)", 0), ("Gemm <transB = 1> (x, w)", 1), ("Gather(w, i)", 1)]
)
def test_int4_weights_take_half_a_byte(op, axis, dtype, has_zeros):
    random, limits = np.random.default_rng(0), ml_dtypes.iinfo(dtype)
    blocks = (16, 512) if axis == 0 else (512, 16)
    q = random.integers(limits.min, limits.max + 1, (512, 512))
    z = random.integers(limits.min, limits.max + 1, blocks) * has_zeros
    s = np.float32(2.0 ** random.integers(-2, 2, blocks))
    inputs = "q, s, z" if has_zeros else "q, s"
    body = f"w = DequantizeLinear <axis = {axis}, block_size = 32> ({inputs})  y = {op}"
    constants = {"q": q.astype(dtype), "s": s, "z": z.astype(dtype)}
    model = cinter.load(
        model_bytes(f"(float[n,512] x, int64[n] i) => (y) {{ {body} }}", constants, 21)
    )

    x, i = np.float32(random.integers(-3, 4, (7, 512))), random.integers(0, 512, 7)
    w = (q - z.repeat(32, axis)) * s.repeat(32, axis)
    expected = w[i] if op.startswith("Gather") else x @ (w if axis == 0 else w.T)
    np.testing.assert_array_equal(model.run({"x": x, "i": i})["y"], expected)
    plan = model.explain("plan")
    assert not re.search(r"[iu]4\[512, 512\]", plan)
    held = re.findall(r"u8\[([\d, ]+)\] in (?:prepared|constant)", plan.split("main:")[1])
    assert max(np.prod([*map(int, shape.split(","))]) for shape in held) == q.size // 2
