"""The option `precision`, against float64."""

import re

import cinter
import numpy as np
import onnx
import pytest
from command import json_of, output_of
from onnx_text import model_bytes
from single_nodes import Node, normal, reference, runtime

# Of the largest result.
BOUNDS = {"f16": 1e-3, "bf16": 8e-3, "i16": 1e-3, "i8": 3e-2}
INTEGERS = ["i16", "i8"]


def linear(w, **options):
    graph = f"(float[n,{len(w)}] x) => (y) {{ y = MatMul(x, w) }}"
    return cinter.load(model_bytes(graph, {"w": w}), threads=2, **options)


def error_in(actual, exact, axis=None):
    assert actual.dtype == np.float32
    return np.max(abs(actual - exact).max(axis) / abs(exact).max(axis))


def prepared_bytes(model):
    """What the plan holds of weights, once they are packed."""
    main = model.explain("plan").split("main:")[1]
    held = re.findall(r"[a-z]+(\d+)\[([\d, ]+)\] in (?:prepared|constant)", main)
    return sum(int(bits) // 8 * np.prod([*map(int, shape.split(","))]) for bits, shape in held)


@pytest.mark.parametrize("target", ["cpu", "c", "opencl", "reference"])
@pytest.mark.parametrize("precision", BOUNDS)
def test_a_product_is_near_and_not_equal(precision, target):
    w = normal(203, 75)
    model = linear(w, precision=precision, target=target)
    for rows in (1, 7, 50):
        x = normal(rows, 203)
        assert 1e-5 < error_in(model.run({"x": x})["y"], np.float64(x) @ w) < BOUNDS[precision]
    assert model.run({"x": normal(0, 203)})["y"].shape == (0, 75)
    assert model.stats.compilations == 1


@pytest.mark.parametrize("precision", INTEGERS)
def test_each_row_and_each_column_has_a_scale_of_its_own(precision):
    rows, columns = np.float32([1e-15, 1, 1e15])[:, None], np.logspace(-12, 12, 70, dtype="f")
    x, w = normal(3, 100) * rows, normal(100, 70) * columns
    y = linear(w, precision=precision).run({"x": x})["y"]
    assert error_in(y / rows / columns, np.float64(x / rows) @ (w / columns), 1) < BOUNDS[precision]


@pytest.mark.parametrize("terms", [8, 9, 768, 4097, 133_200, 300_001])
@pytest.mark.parametrize("precision", INTEGERS)
def test_all_maximum_operands_neither_overflow_nor_saturate(precision, terms):
    """Equal terms have the largest norm, and round alike. Each is then exact."""
    signs = np.where(normal(terms) > 0, 1, -1)
    lines = np.float32([np.ones(terms), -np.ones(terms), signs])
    y = linear(lines.T * 5, precision=precision).run({"x": lines * 3})["y"]
    np.testing.assert_allclose(y, 15 * np.float64(lines) @ lines.T, rtol=1e-6)


@pytest.mark.parametrize("terms", [64, 3072, 100_000])
def test_the_norm_bound_holds_after_rounding(terms):
    """One large term sets the scale, and the others cross every fraction of a step together."""
    lines = np.repeat(np.linspace(0.2, 1, 300, dtype=np.float32)[:, None], terms, 1)
    lines[:, 0] = 1
    y = linear(lines.T, precision="i16").run({"x": lines})["y"]
    half_a_step = 0.5 * terms**0.5 / 2**15.5
    np.testing.assert_allclose(y, np.float64(lines) @ lines.T, rtol=2.1 * half_a_step)


@pytest.mark.parametrize("precision", BOUNDS)
def test_zeros_stay_and_a_nan_spoils_only_its_row(precision):
    x, w = normal(4, 64), normal(64, 40)
    x[0], x[1, 5], x[2, 9], w[:, 3] = 0, np.nan, np.inf, 0
    y = linear(w, precision=precision).run({"x": x})["y"]
    assert not y[0].any()
    assert not np.isfinite(y[1:3]).any()
    assert y[3, 3] == 0
    assert error_in(y[3], np.float64(x[3]) @ w) < BOUNDS[precision]


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_f16_holds_weights_of_any_magnitude(scale):
    x, w = normal(3, 100), normal(100, 70) * np.float32(scale)
    y = linear(w, precision="f16").run({"x": x})["y"]
    assert error_in(y, np.float64(x) @ w) < BOUNDS["f16"]


CONVOLUTIONS = {
    "pointwise": ("n,24,9,w", (40, 24, 1, 1), {}),
    "padded": ("n,33,9,w", (20, 33, 3, 3), {"pads": [1, 2, 1, 0]}),
    "strided": ("n,16,w", (70, 16, 5), {"strides": [2], "dilations": [2]}),
    "grouped": ("n,30,6,w", (48, 10, 3, 3), {"group": 3}),
}


@pytest.mark.parametrize("kind", CONVOLUTIONS)
@pytest.mark.parametrize("precision", BOUNDS)
def test_convolutions(precision, kind):
    shape, weights, attributes = CONVOLUTIONS[kind]
    node = Node("Conv", [f"[{shape}]", normal(*weights), normal(weights[0])], **attributes)
    model = node.load(precision=precision)
    assert ("mma vp" in model.explain("loops")) == (precision in INTEGERS)
    feeds = node.feeds(n=2, w=23)
    assert 1e-5 < error_in(*node.run(feeds), *runtime(node.model, feeds)) < BOUNDS[precision]


@pytest.mark.parametrize("target", ["cpu", "c", "opencl"])
@pytest.mark.parametrize(
    ("weights", "attributes"),
    [
        ((20, 32, 3), {"strides": [2]}),
        ((20, 32, 5), {"pads": [3, 1], "dilations": [2]}),
    ],
)
@pytest.mark.parametrize("precision", INTEGERS)
def test_a_signal_keeps_its_quiet_stretches(precision, weights, attributes, target):
    node = Node("Conv", ["[n,32,w]", normal(*weights)], **attributes)
    node.load(precision=precision, target=target)
    feeds = {"x0": normal(2, 32, 301) * np.logspace(0, -8, 301, dtype="f")}
    assert error_in(*node.run(feeds), *runtime(node.model, feeds), 1) < 2 * BOUNDS[precision]


@pytest.mark.parametrize(("weights", "group"), [((20, 16, 3), 2), ((20, 32, 40), 1)])
def test_a_signal_whose_windows_are_no_rows_is_not_lowered(weights, group):
    with pytest.raises(cinter.Error, match="'precision' can't take effect"):
        Node("Conv", ["[n,32,w]", normal(*weights)], group=group).load(precision="i8")


@pytest.mark.parametrize(
    ("shape", "window", "attributes"),
    [
        ((2, 32, 1, 301), (1, 5), {"pads": [0, 2, 0, 2]}),
        ((2, 32, 301, 1), (3, 1), {"strides": [2, 2]}),
        ((2, 32, 1, 301), (3, 3), {"pads": [1, 1, 1, 1]}),
        ((2, 32, 3, 301), (1, 3), {"dilations": [1, 2]}),
    ],
    ids=str,
)
@pytest.mark.parametrize("precision", INTEGERS)
def test_so_does_one_that_is_held_as_an_image(precision, shape, window, attributes):
    node = Node("Conv", ["[n,{},{},{}]".format(*shape[1:]), normal(20, 32, *window)], **attributes)
    model = node.load(precision=precision)
    assert "mma vp" in model.explain("loops")
    assert "convolution(" not in model.explain("groups")
    fading = np.logspace(0, -8, 301, dtype="f").reshape(-1, *[1] * (shape[3] == 1))
    feeds = {"x0": normal(*shape) * fading}
    assert error_in(*node.run(feeds), *runtime(node.model, feeds), 1) < 2 * BOUNDS[precision]


@pytest.mark.parametrize("value", [np.nan, np.inf, -1e30, -9999, 150])
@pytest.mark.parametrize("precision", INTEGERS)
def test_a_marker_of_missing_data_spoils_only_the_windows_that_hold_it(precision, value):
    node = Node("Conv", ["[n,16,12,12]", normal(20, 16, 3, 3)], pads=[1] * 4)
    model = node.load(precision=precision)
    feeds = node.feeds(n=2)
    feeds["x0"][0, 3, 5, 6] = value
    (y,), (exact,) = node.run(feeds), runtime(node.model, feeds)
    np.testing.assert_array_equal(np.isfinite(y), np.isfinite(exact))
    y[0, :, 4:7, 5:8] = exact[0, :, 4:7, 5:8] = 0
    assert error_in(y, exact) < BOUNDS[precision]
    assert model.check(feeds).ok


@pytest.mark.parametrize("weights", [(512, 512, 3), (512, 256, 3, 3)])
def test_a_check_finds_weights_rounded_alike_in_any_order(weights):
    node = Node("Conv", [f"[1,{weights[1]}{',5' * (len(weights) - 2)}]", normal(*weights)])
    assert node.load(precision="i16").check(node.feeds()).ok


def test_a_check_divides_as_a_quantiser_does():
    """Among so many, some quotients round to a half in f32 and not in f64."""
    assert linear(normal(512, 512), precision="i16").check({"x": normal(64, 512)}, "deep=true").ok


def test_a_check_takes_no_step_of_rounding_for_a_fault():
    """The fused kernel sums each row in another order than the norm does on its own."""
    graph = """(float[512,n] x) => (y) { t = Transpose(x)  z = LayerNormalization(t, gain)
        scaled = Mul(z, levels)  whole = Round(scaled)  y = Cast<to = 6>(whole) }"""
    model = model_bytes(graph, {"gain": normal(512), "levels": np.float32(4096)})
    feeds = {"x": normal(512, 300)}
    fused, unfused = (cinter.load(model, fuse=fuse).run(feeds)["y"] for fuse in (True, False))
    assert abs(fused - unfused).max() == 1
    assert cinter.load(model).check(feeds).ok


def test_a_check_passes_a_layer_that_follows_the_norm_of_a_transpose():
    graph = """(float[512,n] x) => (y) {
        t = Transpose(x)  z = LayerNormalization(t, gain)  y = MatMul(z, w) }"""
    weights = {"gain": normal(512), "w": normal(512, 64)}
    assert (
        cinter.load(model_bytes(graph, weights), precision="i16").check({"x": normal(512, 300)}).ok
    )


@pytest.mark.parametrize("precision", INTEGERS)
def test_an_all_maximum_convolution(precision):
    node = Node("Conv", ["[1,512,5,5]", np.full((16, 512, 3, 3), -2, "f")], pads=[1] * 4)
    node.load(precision=precision)
    node.check(x0=np.full((1, 512, 5, 5), 3))


@pytest.mark.parametrize(("precision", "share"), [("f16", 2), ("bf16", 2), ("i16", 2), ("i8", 4)])
def test_weights_are_held_narrow(precision, share):
    w = normal(1024, 512)
    assert prepared_bytes(linear(w)) == w.nbytes
    model = linear(w, precision=precision)
    if "mma vpmaddwd" in model.explain("loops"):  # Without VNNI, i8 too multiplies 16 bits.
        share = 2
    assert w.nbytes <= prepared_bytes(model) * share < w.nbytes * 1.02


@pytest.mark.parametrize("precision", INTEGERS)
def test_integers_use_the_multiply_add_of_the_cpu(precision):
    assembly = linear(normal(256, 128), precision=precision).explain("asm")
    assert re.search("pmaddwd|vpdpwssd|vpdpbusd", assembly)
    assert not re.search("pmaddubsw|vpdp[a-z]+ds\t", assembly)  # These saturate.


def test_a_tied_table_is_held_once_in_f16():
    table = normal(3008, 96)
    graph = """(int64[n] ids) => (y) {
        rows = Gather(table, ids)  turned = Transpose(table)  y = MatMul(rows, turned)
    }"""
    model = cinter.load(model_bytes(graph, {"table": table}), precision="f16")
    y = model.run({"ids": np.int64([5, 3007])})["y"]
    assert error_in(y, np.float64(table[[5, 3007]]) @ table.T) < BOUNDS["f16"]
    assert prepared_bytes(model) < table.nbytes * 0.51


def test_a_gpu_halves_activations_but_not_softmax():
    graph = "(float[n,64] x) => (y) { s = MatMul(x, w)  y = Softmax(s) }"
    source = model_bytes(graph, {"w": normal(64, 80)})
    for target, halves in (("cpu", False), ("opencl", True)):
        text = cinter.load(source, precision="f16", target=target).explain("graph")
        assert ("f16[n, 64]" in text) == halves
        assert "f16[n, 80]" not in text
        assert re.search(r"f32\[n, 80\] = exp", text)


# ---- Choosing layers ----

FIRST, SECOND = normal(64, 96), normal(96, 48)
# One large channel takes the whole range of the second layer's rows, and counts for nothing.
FIRST[:, 0] *= 300
SECOND[0] = 0
X = {"x": normal(9, 64)}
EXACT = np.maximum(np.float64(X["x"]) @ FIRST, 0) @ SECOND


def two_layers():
    graph = """(float[n,64] x) => (y) {
        [first] a = MatMul(x, w1)  b = Relu(a)  [second] y = MatMul(b, w2)
    }"""
    return model_bytes(graph, {"w1": FIRST, "w2": SECOND})


def test_a_check_ranks_the_layers():
    model = cinter.load(two_layers(), precision="i8")
    report = model.check(X)
    assert report.ok
    assert [layer.name for layer in report.layers] == ["second", "first"]
    assert report.layers[0].rms > 10 * report.layers[1].rms > 0
    (output,) = report.outputs
    assert output.worst == pytest.approx(error_in(model.run(X)["y"], EXACT), rel=1e-3)
    assert not cinter.load(two_layers()).check(X).layers


@pytest.mark.parametrize("name", ["second", "w2", "sec*"])
def test_a_layer_is_kept_by_its_node_or_its_weights(name):
    rough = error_in(cinter.load(two_layers(), precision="i8").run(X)["y"], EXACT)
    model = cinter.load(two_layers(), precision="i8", keep_f32=[name])
    assert 1e-4 < error_in(model.run(X)["y"], EXACT) < BOUNDS["i8"] < rough
    assert [layer.name for layer in model.check(X).layers] == ["first"]


def test_unknown_names_are_refused():
    with pytest.raises(cinter.Error, match="no layer 'third'"):
        cinter.load(two_layers(), precision="i8", keep_f32=["third"])
    with pytest.raises(cinter.Error, match="no precision 'i3'"):
        cinter.load(two_layers(), precision="i3")


def test_the_command_ranks_and_keeps(tmp_path):
    path = tmp_path / "m.onnx"
    path.write_bytes(two_layers())
    text = output_of("check", path, "--precision", "i8")
    assert 0 < text.index("second") < text.rindex("first")
    kept = json_of("check", path, "--precision", "i8", "--keep-f32", "second")
    assert [layer["name"] for layer in kept["layers"]] == ["first"]
    assert [output["name"] for output in kept["outputs"]] == ["y"]


def test_a_layer_in_a_group_must_be_kept():
    options = {"precision": "i8", "groups": [["second"]]}
    with pytest.raises(cinter.Error, match="'second' is in a group"):
        cinter.load(two_layers(), **options)
    report = cinter.load(two_layers(), keep_f32=["second"], **options).check(X)
    assert [layer.name for layer in report.layers] == ["first"]


def test_verbose_loading_summarises_each_weight_before_and_after(capfd):
    cinter.load(two_layers(), precision="i8", verbose=True)
    lines = capfd.readouterr().err.splitlines()
    assert [line.split()[0] for line in lines if re.match(r"w|  a", line)] == [
        *("w1", "as", "after"),
        *("w2", "as", "after"),
    ]
    assert cinter.summarize(FIRST).splitlines()[0] in lines[1]
    assert lines[1].split("f32")[1] != lines[2].split("f32")[1]


# ---- Files that are quantised already ----

W = (normal(512, 256) * 40).clip(-127, 127).astype(np.int8)
QUANTISED = {
    "QDQ": """
        q = QuantizeLinear(x, step, zero)  a = DequantizeLinear(q, step, zero)
        b = DequantizeLinear<axis = 1>(w, steps)  y = MatMul(a, b)""",
    "weights alone": "b = DequantizeLinear<axis = 1>(w, steps)  y = MatMul(x, b)",
    "MatMulInteger": """
        q, s, z = DynamicQuantizeLinear(x)  sums = MatMulInteger(q, w, z)
        floats = Cast<to = 1>(sums)  y = Mul(floats, s)""",
    "QLinearMatMul": """
        q = QuantizeLinear(x, step, zero)
        sums = QLinearMatMul(q, step, zero, w, step, none, one, zero)
        y = Cast<to = 1>(sums)""",
}


@pytest.mark.parametrize("form", QUANTISED)
def test_quantised_files_stay_narrow(form):
    constants = {"w": W, "steps": np.linspace(0.01, 0.02, 256, dtype="f"), "none": np.int8(0)}
    constants |= {"step": np.float32(1 / 32), "one": np.float32(1), "zero": np.uint8(121)}
    source = model_bytes(f"(float[n,512] x) => (y) {{ {QUANTISED[form]} }}", constants, 21)
    model = cinter.load(source)
    feeds = {"x": normal(11, 512)}
    assert error_in(model.run(feeds)["y"], *reference(onnx.load_from_string(source), feeds)) < 1e-5
    loops = model.explain("loops")
    assert ("mma vp" in loops) == (form != "weights alone")
    assert prepared_bytes(model) < W.size * (2.05 if "mma vpmaddwd" in loops else 1.05)


@pytest.mark.parametrize("bits", [4, 8])
def test_matmul_n_bits_stays_packed(bits):
    packed = np.random.default_rng(0).integers(0, 256, (256, 16, 32 * bits // 8), np.uint8)
    inputs = ["[n,512]", packed, normal(256 * 16) / 2**bits / 8]
    node = Node("com.microsoft.MatMulNBits", inputs, K=512, N=256, bits=bits, block_size=32)
    node.check(n=1).check(n=19)
    assert prepared_bytes(node.compiled) == packed.nbytes + inputs[2].nbytes


def test_a_quantised_convolution_multiplies_integers():
    w = (normal(40, 24, 3, 3) * 40).clip(-127, 127).astype(np.int8)
    x = np.random.default_rng(0).integers(0, 256, (2, 24, 7, 9))
    for pads in ([0] * 4, [1] * 4):
        node = Node("ConvInteger", ["uint8[n,24,7,9]", w, np.uint8(131)], pads=pads)
        node.check(reference, x0=x)
        assert "mma vp" in node.compiled.explain("loops")
