"""3x3 convolutions that take Winograd's way, against float64."""

import cinter
import numpy as np
import pytest
from onnx_text import model_bytes
from single_nodes import normal


def convolve(x, w, pads):
    x = np.pad(x.astype(np.float64), [(0, 0), (0, 0), pads[::2], pads[1::2]])
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (2, 3))
    return np.einsum("ncyxij,ocij->noyx", windows, w.astype(np.float64), optimize=True)


def load(shape, w, pads, **options):
    graph = f"(float[{shape}] x) => (float[?,?,?,?] y) {{ y = Conv <pads = {pads}> (x, w) }}"
    return cinter.load(model_bytes(graph, {"w": w}), **options)


def assert_within_bound(model, x, w, pads):
    """The error is within 2^-20 of the largest sum of magnitudes."""
    assert "convolution(" not in model.explain("groups")
    bound = 2**-20 * convolve(abs(x), abs(w), pads).max(initial=0)
    y = model.run({"x": x})["y"]
    np.testing.assert_allclose(y.astype(np.float64), convolve(x, w, pads), 0, bound, strict=True)


@pytest.mark.parametrize(
    ("shape", "outputs", "pads", "target"),
    [
        ((1, 64, 56, 56), 64, [1, 1, 1, 1], "cpu"),
        ((1, 256, 7, 7), 128, [1, 1, 1, 1], "cpu"),
        ((3, 40, 13, 30), 70, [0, 2, 1, 0], "cpu"),
        ((2, 65, 1, 41), 33, [9, 0, 6, 5], "cpu"),
        ((1, 48, 18, 19), 48, [0, 0, 0, 0], "c"),
    ],
    ids=str,
)
def test_fixed_sizes(shape, outputs, pads, target):
    w = normal(outputs, shape[1], 3, 3)
    model = load(",".join(map(str, shape)), w, pads, target=target)
    assert_within_bound(model, normal(*shape), w, pads)


@pytest.mark.parametrize(
    ("shape", "spans"),
    [
        ((1, 7, 7), "4, 4"),
        ((8, 7, 7), "6, 6"),
        (("n", 7, 7), "6, 4"),
        ((8, 2, 16), "4, 6"),
    ],
    ids=str,
)
def test_the_patch_suits_the_image_and_the_batch(shape, spans):
    n, height, width = shape
    w, pads = normal(256, 256, 3, 3), [1, 1, 1, 1]
    model = load(f"{n},256,{height},{width}", w, pads)
    assert f"f32[{spans}, {n}, " in model.explain("groups")
    assert_within_bound(model, normal(3 if n == "n" else n, 256, height, width), w, pads)


def test_one_compilation_serves_every_size():
    w, pads = normal(48, 32, 3, 3), [1, 2, 1, 0]
    model = load("n,32,height,width", w, pads)
    for n, height, width in [(1, 1, 1), (2, 2, 7), (0, 5, 5), (1, 3, 4), (3, 4, 9), (1, 37, 22)]:
        assert_within_bound(model, normal(n, 32, height, width), w, pads)
    assert model.stats.compilations == 1


def test_a_check_takes_its_errors_for_rounding():
    model = load("1,64,8,12", normal(64, 64, 3, 3), [1, 1, 1, 1])
    assert "convolution(" not in model.explain("groups")
    report = model.check({"x": normal(1, 64, 8, 12)}, "deep=true")
    assert report.ok, report


def test_an_infinity_spoils_a_patch_unless_the_pass_is_skipped():
    x, w, pads = normal(1, 64, 16, 16), normal(64, 64, 3, 3), [1, 1, 1, 1]
    x[0, 0, 5, 5] = np.inf
    for skip, side in [([], 4), (["winograd"], 3)]:
        y = load("1,64,16,16", w, pads, skip=skip).run({"x": x})["y"]
        expected = np.ones(y.shape, bool)
        expected[..., 4 : 4 + side, 4 : 4 + side] = False
        np.testing.assert_array_equal(np.isfinite(y), expected)


def test_a_layer_between_others_is_three_kernels():
    def kernels(layers):
        nodes = "".join(
            f"c{i} = Conv <pads = [1, 1, 1, 1]> (x{i}, w)  x{i + 1} = Relu (c{i})  "
            for i in range(layers)
        )
        graph = f"(float[1,64,28,28] x0) => (float[?,?,?,?] x{layers}) {{ {nodes} }}"
        return cinter.load(model_bytes(graph, {"w": normal(64, 64, 3, 3)})).stats.kernels

    assert kernels(3) - kernels(2) == 3
