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


def is_winograd(model):
    return " convolution(" not in model.explain("groups")


def assert_within_bound(model, x, w, pads):
    """The error is within 2^-20 of the largest sum of magnitudes."""
    assert is_winograd(model)
    bound = 2**-20 * convolve(abs(x), abs(w), pads).max(initial=0)
    y = model.run({"x": x})["y"]
    np.testing.assert_allclose(y.astype(np.float64), convolve(x, w, pads), 0, bound, strict=True)


@pytest.mark.parametrize(
    ("shape", "outputs", "pads", "target"),
    [
        ((1, 64, 56, 56), 64, [1, 1, 1, 1], "cpu"),
        ((4, 256, 7, 7), 128, [1, 1, 1, 1], "cpu"),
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
        ((8, 16, 2), "6, 4"),
        ((64, 2, 2), "4, 4"),
        ((8, 7, 7), "6, 6"),
        (("n", 7, 7), "6, 4"),
        ((8, 2, 16), "4, 6"),
    ],
    ids=str,
)
def test_the_patch_suits_the_image_and_the_batch(shape, spans):
    """These are no close calls, which would depend on the width of this CPU's vectors."""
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


@pytest.mark.parametrize("settings", ["", "deep=true"])
def test_a_check_takes_its_errors_for_rounding(settings):
    model = load("1,64,16,24", normal(64, 64, 3, 3), [1, 1, 1, 1])
    assert is_winograd(model)
    x = normal(1, 64, 16, 24)
    x[..., 2, 3] *= 40
    x[0, 5, 6, 9] = np.nan
    report = model.check({"x": x}, settings)
    assert report.ok, report


@pytest.mark.parametrize("tail", ["y = Reciprocal(a)", "b = Abs(a)  y = Log(b)", "y = Div(x, a)"])
def test_nor_does_an_op_that_magnifies_them_raise_an_alarm(tail):
    graph = f"(float[1,32,24,24] x) => (y) {{ a = Conv<pads = [1, 1, 1, 1]>(x, w)  {tail} }}"
    model = cinter.load(model_bytes(graph, {"w": normal(32, 32, 3, 3)}))
    assert is_winograd(model)
    assert model.check({"x": normal(1, 32, 24, 24)}).ok


def assert_each_within_its_own_bound(y, x, w, pads):
    """A result's error owes nothing to the inputs outside its window."""
    with np.errstate(all="ignore"):
        exact, scale = convolve(x, w, pads), convolve(abs(x), abs(w), pads)
        fits = scale < np.finfo(np.float32).max
        assert np.all(abs(y - exact)[fits] <= 2**-18 * scale[fits])
    np.testing.assert_array_equal(y[~np.isfinite(exact)], exact[~np.isfinite(exact)])


@pytest.mark.parametrize("value", [np.nan, np.inf, -3.4e38, 1e30, -9999])
@pytest.mark.parametrize(
    ("shape", "target"), [("2,64,28,30", "cpu"), ("n,64,h,w", "cpu"), ("2,64,28,30", "c")]
)
def test_a_marker_of_missing_data_reaches_only_the_windows_that_hold_it(value, shape, target):
    w, pads = normal(48, 64, 3, 3) / 8, [1, 1, 1, 1]
    model = load(shape, w, pads, target=target)
    assert is_winograd(model)
    clean = normal(2, 64, 28, 30)
    before = model.run({"x": clean})["y"]
    for place in [np.s_[0, 5, 13, 14], np.s_[0, :, 0, 0], np.s_[0, :, :, :17], np.s_[0, 63, 27]]:
        x = clean.copy()
        x[place] = value
        y = model.run({"x": x})["y"]
        assert_each_within_its_own_bound(y, x, w, pads)
        # Only the patches that need it take the direct form, which rounds otherwise.
        np.testing.assert_array_equal(y[1], before[1])


def test_one_patch_takes_the_direct_form_and_the_rest_keep_their_bits():
    x, w, pads = normal(1, 64, 32, 32), normal(64, 64, 3, 3), [1, 1, 1, 1]
    model = load("1,64,32,32", w, pads)
    before = model.run({"x": x})["y"]
    x[0, 0, 5, 5] = np.inf
    rows, columns = np.nonzero((model.run({"x": x})["y"] != before).any((0, 1)))
    assert set(rows) == set(columns) == {4, 5, 6, 7}


def test_a_blank_region_stays_exactly_zero():
    x, w, pads = normal(1, 64, 28, 28), normal(64, 64, 3, 3), [1, 1, 1, 1]
    x[..., 10:] = 0
    assert not load("1,64,28,28", w, pads).run({"x": x})["y"][..., 11:].any()


def test_a_large_channel_with_small_weights_hides_no_marker():
    x, w, pads = normal(1, 64, 28, 28), normal(64, 64, 3, 3), [1, 1, 1, 1]
    x[:, 0] *= 1e6
    w[:, 0] /= 1e6
    x[0, 1, 13, 14] = -1e6
    assert_each_within_its_own_bound(load("1,64,28,28", w, pads).run({"x": x})["y"], x, w, pads)


def test_an_infinite_weight_gives_infinities():
    x, w, pads = 1 + abs(normal(1, 64, 28, 28)), normal(64, 64, 3, 3), [1, 1, 1, 1]
    w[7, 3, 1, 2] = np.inf
    assert_each_within_its_own_bound(load("1,64,28,28", w, pads).run({"x": x})["y"], x, w, pads)


def test_weights_may_change_from_run_to_run():
    x, pads = normal(4, 64, 28, 28), [1, 1, 1, 1]
    inputs = "float[4,64,28,28] x, float[48,64,3,3] w"
    model = cinter.load(model_bytes(f"({inputs}) => (y) {{ y = Conv <pads = {pads}> (x, w) }}"))
    assert is_winograd(model)
    x[1, 5, 13, 14] = -1e30
    w = normal(48, 64, 3, 3)
    for place, factor in [(np.s_[:], 1), (np.s_[:, 5], 1e-9), (np.s_[7, 3, 1, 2], np.inf)]:
        w[place] *= factor
        assert_each_within_its_own_bound(model.run({"x": x, "w": w})["y"], x, w, pads)


def test_a_layer_between_others_is_at_most_five_kernels():
    """The two transforms, the products, and two small ones that find the patches to mend."""

    def kernels(layers):
        nodes = "".join(
            f"c{i} = Conv <pads = [1, 1, 1, 1]> (x{i}, w)  x{i + 1} = Relu (c{i})  "
            for i in range(layers)
        )
        graph = f"(float[1,64,28,28] x0) => (float[?,?,?,?] x{layers}) {{ {nodes} }}"
        return cinter.load(model_bytes(graph, {"w": normal(64, 64, 3, 3)})).stats.kernels

    assert 3 <= kernels(3) - kernels(2) <= 5


@pytest.mark.parametrize("level", [1e4, 1e6, 1e20])
@pytest.mark.parametrize("loud", [np.s_[:1], np.s_[:63]], ids=str)
def test_nor_does_one_that_only_some_filters_ignore(level, loud):
    x, w, pads = normal(1, 64, 28, 28), normal(64, 64, 3, 3), [1, 1, 1, 1]
    x[:, loud] = level
    w[:5, loud] = 0
    x[0, 63, 13, 14] = -level
    model = load("1,64,28,28", w, pads)
    assert is_winograd(model)
    error = abs(model.run({"x": x})["y"] - convolve(x, w, pads))
    scale = convolve(abs(x), abs(w), pads)
    assert np.all(error[:, 5:] <= 2**-18 * scale[:, 5:])
    # Such a filter's results are kept down to 2^-10 of the patch's peak, and not just to 2^-6.
    assert np.all(error[:, :5] <= 2**-14 * scale[:, :5])


def is_one_kernel(model):
    groups = model.explain("groups").split(" = fusion(")
    return any(" dot(" in group and " masked_convolution(" in group for group in groups)


@pytest.mark.parametrize("shape", ["2,32,45,139", "n,32,height,width"])
def test_a_large_image_goes_through_both_transforms_in_one_kernel(shape):
    body = """a = Conv <pads = [1, 1, 1, 1]> (x, w)  b = Relu(a)
        c = Conv <pads = [1, 1, 1, 1]> (b, w)  y = Add(c, x)"""
    x, w, pads = normal(2, 32, 45, 139), normal(32, 32, 3, 3) / 16, [1, 1, 1, 1]
    model = cinter.load(model_bytes(f"(float[{shape}] x) => (y) {{ {body} }}", {"w": w}))
    assert is_one_kernel(model)
    exact = convolve(np.maximum(convolve(x, w, pads), 0), w, pads) + x
    np.testing.assert_allclose(model.run({"x": x})["y"], exact, rtol=0, atol=2e-5)
    assert model.check({"x": x}).ok


def test_short_rows_do_not_each_read_large_weights():
    model = load("8,192,8,8", normal(192, 192, 3, 3), [1, 1, 1, 1])
    assert is_winograd(model)
    assert not is_one_kernel(model)
