"""Schedules for the edges of images, and for where they turn channels-first."""

import re

import cinter
import numpy as np
import pytest
from loop_nests import contiguous_output_lanes, statements
from numpy.lib.stride_tricks import sliding_window_view
from numpy_ops import whole
from onnx_text import model_bytes


def load(shape, body, weights):
    sizes = ",".join(map(str, shape))
    return cinter.load(model_bytes(f"(float[{sizes}] x) => (y) {{ {body} }}", weights))


@pytest.mark.parametrize("height", [29, "h"])
def test_a_channels_first_result_is_written_in_whole_vectors(height):
    w, x = whole(70, 21, 1, 1), whole(1, 21, 29, 31)
    model = load([1, 21, height, 31], "y = Conv(x, w)", {"w": w})
    assert {8, 16, 32} & {*contiguous_output_lanes(model)}
    expected = np.einsum("oc,nchw->nohw", w[:, :, 0, 0], x)
    np.testing.assert_array_equal(model.run({"x": x})["y"], expected)


@pytest.mark.parametrize("stride", [2, 3])
def test_interleaved_phases_are_transposed_in_blocks(stride):
    w, x = whole(9, 37, stride, stride), whole(2, 9, 5, 43)
    model = load(x.shape, f"y = ConvTranspose <strides = [{stride}, {stride}]> (x, w)", {"w": w})
    assert re.search(r"unrolled \w+ < 4:\n *vector.*\n *out.* = .*floordiv", model.explain("loops"))
    expected = np.einsum("copq,nchw->nohpwq", w, x).reshape(2, 37, 5 * stride, 43 * stride)
    np.testing.assert_array_equal(model.run({"x": x})["y"], expected)


@pytest.mark.parametrize("channels", [7, 72, 88])
def test_a_depthwise_sum_reads_its_padding_from_memory(channels):
    w, x = whole(channels, 1, 5, 5), whole(2, 9, 11, channels)
    body = f"""t = Transpose <perm = [0, 3, 1, 2]> (x)
        c = Conv <group = {channels}, pads = [2, 2, 2, 2]> (t, w)
        y = Transpose <perm = [0, 2, 3, 1]> (c)"""
    model = load(x.shape, body, {"w": w})
    assert re.search(r"select i1 \S+ ptr", model.explain("llvm"))
    padded = np.pad(x, [(0, 0), (2, 2), (2, 2), (0, 0)])
    expected = np.einsum("nhwcpq,cpq->nhwc", sliding_window_view(padded, (5, 5), (1, 2)), w[:, 0])
    np.testing.assert_array_equal(model.run({"x": x})["y"], expected)


def test_a_row_of_taps_in_padding_is_skipped_but_still_meets_an_infinite_weight():
    w, x = whole(64, 1, 3, 3), np.ones((1, 9, 16, 64), np.float32)
    w[5, 0, 0, 1] = np.inf
    body = """t = Transpose <perm = [0, 3, 1, 2]> (x)
        c = Conv <group = 64, pads = [1, 1, 1, 1]> (t, w)
        y = Transpose <perm = [0, 2, 3, 1]> (c)"""
    model = load(x.shape, body, {"w": w})
    assert re.search(r"else:\n( *unrolled.*\n)+ *vector.*\n.*add= mul\(0, ", model.explain("loops"))
    y = model.run({"x": x})["y"]
    assert np.isnan(y[0, 0, :, 5]).all()
    assert np.isposinf(y[0, 1:, :, 5]).all()
    assert np.isfinite(np.delete(y, 5, 3)).all()


def test_a_row_that_vectors_do_not_divide_still_has_several_sums_under_way():
    w, x = whole(3, 1, 7), whole(1, 3, 78)
    model = load(x.shape, "y = Conv <group = 3> (x, w)", {"w": w})
    assert re.search(r"registers convolution_tile: f32\[(16|32|64)\]", model.explain("loops"))
    expected = np.einsum("ncwp,cp->ncw", sliding_window_view(x, 7, 2), w[:, 0])
    np.testing.assert_array_equal(model.run({"x": x})["y"], expected)


@pytest.mark.parametrize("width", [1, 5, 7, 9, 30])
@pytest.mark.parametrize("stride", [1, 2])
def test_neighbouring_windows_are_summed_together(stride, width):
    w, x = whole(40, 1, 3, 3), whole(2, 6, width, 40)
    body = f"""t = Transpose <perm = [0, 3, 1, 2]> (x)
        c = Conv <group = 40, pads = [1, 1, 1, 1], strides = [{stride}, {stride}]> (t, w)
        y = Transpose <perm = [0, 2, 3, 1]> (c)"""
    model = load(x.shape, body, {"w": w})
    around_sums = [loops[-2] for line, loops in statements(model) if "add=" in line]
    assert width == 1 or any(kind == "unrolled" and extent > 2 for kind, _, extent in around_sums)
    windows = sliding_window_view(np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)]), (3, 3), (1, 2))
    expected = np.einsum("nhwcpq,cpq->nhwc", windows[:, ::stride, ::stride], w[:, 0])
    np.testing.assert_array_equal(model.run({"x": x})["y"], expected)


@pytest.mark.parametrize("width", [77, "w"])
@pytest.mark.parametrize("channels", [2, 3, 4])
def test_a_few_planes_are_interleaved_in_registers(channels, width):
    x = whole(channels, 5, 77)
    model = load([channels, 5, width], "t = Transpose <perm = [1, 2, 0]> (x)  y = Neg(t)", {})
    assert not re.search("gather|scatter", model.explain("llvm"))
    np.testing.assert_array_equal(model.run({"x": x})["y"], -x.transpose(1, 2, 0))


def test_no_vector_runs_across_an_open_batch():
    model = load(["n", 4, "h", "w"], "d = DepthToSpace <blocksize = 2> (x)  y = Sigmoid(d)", {})
    assert "scatter" not in model.explain("llvm")


def test_a_norm_over_all_of_a_convolutions_rows_is_shared_out_by_channels():
    w, x = whole(256, 1, 10), whole(1, 1, 4000)
    model = load(
        x.shape,
        """c = Conv(x, w)  top = ReduceMax(c, axes)  y = Sub(c, top)""",
        {"w": w, "axes": np.int64([2])},
    )
    kernel = next(k for k in model.explain("loops").split("kernel ") if "add= mul" in k)
    assert "parallel" in kernel
    c = np.einsum("nwp,op->now", sliding_window_view(x[:, 0], 10, 1), w[:, 0])
    np.testing.assert_array_equal(model.run({"x": x})["y"], c - c.max(2, keepdims=True))


@pytest.mark.parametrize("dilation", [2, 4])
def test_dilated_windows_are_summed_together_too(dilation):
    w, x = whole(48, 1, 3), whole(2, 37, 48)
    body = f"""t = Transpose <perm = [0, 2, 1]> (x)
        c = Conv <group = 48, dilations = [{dilation}]> (t, w)
        y = Transpose <perm = [0, 2, 1]> (c)"""
    model = load(x.shape, body, {"w": w})
    assert re.search(r"unrolled tap\w* < 3:\n *unrolled", model.explain("loops"))
    windows = sliding_window_view(x, 2 * dilation + 1, 1)[..., ::dilation]
    np.testing.assert_array_equal(
        model.run({"x": x})["y"], np.einsum("nwcp,cp->nwc", windows, w[:, 0])
    )
