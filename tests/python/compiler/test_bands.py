"""Chains of convolutions and pools that run band by band, and padding that copies nothing."""

import cinter
import numpy as np
import onnxruntime
import pytest
from onnx_text import model_bytes

RANDOM = np.random.default_rng(0)


def small(*shape):
    """Sums of these are exact in any order."""
    return RANDOM.integers(-2, 3, shape).astype(np.float32)


WEIGHTS = {
    "stem": small(96, 8, 3, 3),
    "up": small(96, 8, 1, 1),
    "bias": small(96),
    "dw": small(96, 1, 3, 3),
    "down": small(8, 96, 1, 1),
    "dense": small(8, 96, 3, 3),
}
EXPAND = "a = Conv(x, up, bias)  b = Relu(a)"
CHAINS = {
    "an inverted residual": f"""{EXPAND}  c = Conv <group = 96, pads = [1,1,1,1]> (b, dw, bias)
        d = Relu(c)  e = Conv(d, down)  y = Add(e, x)""",
    "a stride, and padding at one end": f"""{EXPAND}
        c = Conv <group = 96, pads = [0,0,1,1], strides = [2,2]> (b, dw)  y = Conv(c, down)""",
    "a dilated window": f"""{EXPAND}
        y = Conv <group = 96, pads = [2,2,2,2], strides = [3,2], dilations = [2,2]> (b, dw)""",
    "a padded stem and a pool": """a = Conv <pads = [1,1,1,1]> (x, stem, bias)
        y = MaxPool <kernel_shape = [3,3], strides = [2,2], pads = [1,1,1,1], ceil_mode = 1> (a)""",
}


def source(body, shape):
    sizes = ",".join(map(str, shape))
    weights = {name: w for name, w in WEIGHTS.items() if f" {name}" in body}
    return model_bytes(f"(float[{sizes}] x) => (y) {{ {body} }}", weights)


def expect_as_onnxruntime(model, file, shape):
    feeds = {"x": small(*shape)}
    (expected,) = onnxruntime.InferenceSession(file).run(None, feeds)
    np.testing.assert_array_equal(model.run(feeds)["y"], expected)


@pytest.mark.parametrize("shape", [(1, 8, 251, 83), (3, 8, 97, 64)], ids=str)
@pytest.mark.parametrize("chain", CHAINS)
def test_the_large_image_never_lies_in_memory(chain, shape):
    file = source(CHAINS[chain], shape)
    model = cinter.load(file, threads=1)
    expect_as_onnxruntime(model, file, shape)
    assert "parallel band" in model.explain("loops")
    assert model.stats.arena_bytes < 4 * 96 * shape[0] * shape[2] * shape[3] / 2


@pytest.mark.parametrize("options", [{}, {"target": "c"}, {"check": True}], ids=str)
def test_bands_of_open_sizes_serve_any_image(options):
    file = source(CHAINS["an inverted residual"], ("n", 8, "h", "w"))
    model = cinter.load(file, likely_shapes={"x": (1, 8, 400, 80)}, **options)
    assert "parallel band" in model.explain("loops")
    for shape in (1, 8, 1, 1), (2, 8, 2, 300), (1, 8, 131, 17):
        expect_as_onnxruntime(model, file, shape)
    assert model.run({"x": small(0, 8, 5, 5)})["y"].shape == (0, 8, 5, 5)


def test_an_image_that_is_an_output_or_stays_cached_is_in_no_band():
    chain = CHAINS["an inverted residual"]
    assert "parallel band" not in cinter.load(source(chain, (1, 8, 14, 14))).explain("loops")
    kept = cinter.load(source(chain, (1, 8, 251, 83)), keep=["b", "d"])
    assert "parallel band" not in kept.explain("loops")


def test_a_likely_shape_must_be_one_that_the_input_can_have():
    file = source(CHAINS["an inverted residual"], ("n", 8, "h", "w"))
    with pytest.raises(cinter.Error, match="so it can't be"):
        cinter.load(file, likely_shapes={"x": (1, 3, 40, 40)})
    with pytest.raises(cinter.Error, match="no input 'z'"):
        cinter.load(file, likely_shapes={"z": (1,)})


@pytest.mark.parametrize("options", [{}, {"check": True}], ids=str)
@pytest.mark.parametrize("sizes", [(2, 8, 21, 17), ("n", 8, "h", "w")], ids=str)
def test_a_convolution_writes_into_the_padding_of_the_next(sizes, options):
    """Another layer reads the same image where it lies."""
    body = f"""{EXPAND}  c = Conv <pads = [1,2,1,0]> (b, dense)  d = Conv(b, down)  y = Add(c, d)"""
    file = source(body, sizes)
    model = cinter.load(file, **options)
    for _ in range(2):
        expect_as_onnxruntime(model, file, (2, 8, 21, 17))
    assert "_border" in model.explain("plan")
    assert "check" in options or "_pad(" not in model.explain("plan")


def test_a_weight_that_meets_only_padding_still_passes_on_its_nan():
    weights = small(4, 8, 3, 3)
    weights[1, 0, 0, 2] = np.inf
    body = "y = Conv <pads = [6,6,6,6], dilations = [6,6]> (x, w)"
    file = model_bytes(f"(float[1,8,5,6] x) => (y) {{ {body} }}", {"w": weights})
    feeds = {"x": small(1, 8, 5, 6)}
    y = cinter.load(file).run(feeds)["y"]
    np.testing.assert_array_equal(y, cinter.load(file, target="reference").run(feeds)["y"])
    assert np.isnan(y).all((0, 2, 3)).tolist() == [False, True, False, False]


@pytest.mark.parametrize("columns", [5, 16, 24, 33, 34, 48, 112])
@pytest.mark.parametrize("rows", [131, "n"])
def test_a_panel_is_only_as_wide_as_it_must_be(rows, columns):
    x, w = small(131, 70), small(70, columns)
    model = cinter.load(
        model_bytes(f"(float[{rows},70] x) => (y) {{ y = MatMul(x, w) }}", {"w": w})
    )
    np.testing.assert_array_equal(model.run({"x": x})["y"], x @ w)
    width = int(model.explain("groups").split("tiles=[")[1].split("]")[0])
    assert width < max(2 * columns, 17)
