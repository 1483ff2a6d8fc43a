"""Ops on boxes, in the forms that ONNX's node tests leave out."""

import cinter
import numpy as np
import pytest
from example_runs import Runs, integers
from single_nodes import normal


def regions(count):
    corners = np.abs(normal(count, 2)) * 8 - 2
    return np.concatenate([corners, corners + np.abs(normal(2, count).T) * 12], 1)


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize(("opset", "ratio"), [(10, 0), (16, 0), (16, 2)])
def test_roi_align(mode, opset, ratio):
    runs = [[normal(2, 3, 9, n + 6), regions(n), integers(0, 2, n)] for n in (0, 1, 7)]
    attributes = {"output_height": 2, "output_width": 3, "spatial_scale": 0.75, "mode": mode}
    Runs("RoiAlign", runs, opset=opset, sampling_ratio=ratio, **attributes).check()


def test_roi_align_of_many_channels():
    runs = [[normal(2, 37, 9, n + 6), regions(n), integers(0, 2, n)] for n in (0, 1, 7)]
    Runs("RoiAlign", runs, opset=16, output_height=7, output_width=7).check()


def test_max_roi_pool():
    runs = [
        [normal(2, 3, 6, n + 6), np.hstack([integers(0, 2, n, 1, dtype=np.float32), regions(n)])]
        for n in (1, 9)
    ]
    Runs("MaxRoiPool", runs, opset=11, pooled_shape=[2, 3], spatial_scale=0.75).check()


@pytest.mark.parametrize("centred", [0, 1])
@pytest.mark.parametrize("settings", [[], [4], [2**62, np.float32(0.3), np.float32([2])]])
def test_non_max_suppression(centred, settings):
    runs = [
        [np.abs(normal(2, n, 4)), integers(0, 6, 2, 3, n, dtype=np.float32)] for n in (0, 1, 60)
    ]
    Runs("NonMaxSuppression", runs, settings, center_point_box=centred).check()


@pytest.mark.parametrize("limit", [-1, 0, 1, 7, 5000])
def test_suppression_goes_far_down_the_order_where_boxes_crowd(limit):
    """There are eight places, most of them rare, and the scores tie."""
    rng = np.random.default_rng(0)
    corners = np.add(10 * np.minimum(rng.geometric(0.55, (2, 3000, 1)), 8), [0, 0, 5, 5])
    scores = np.float32(rng.integers(0, 500, (2, 3, 3000)))
    Runs("NonMaxSuppression", [[np.float32(corners), scores]], [limit, np.float32(0.5)]).check()
    scores[:, 0, ::3], scores[1, 1] = np.nan, 0
    settings = [limit, np.float32(0.5), np.float32(100)]
    Runs("NonMaxSuppression", [[np.float32(corners), scores]], settings).check()


X = normal(1, 4, 5)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("RoiAlign", [X[None], regions(1), [1]], {}, "out of range"),
        ("RoiAlign", [X[None], regions(1), [0]], {"output_width": 0}, "can't have 0 bins"),
        ("NonMaxSuppression", [X, normal(1, 1, 4)], {}, "boxes must have the shape"),
    ],
)
def test_refusals(op, inputs, attributes, message):
    with pytest.raises(cinter.Error, match=message):
        Runs(op, [inputs], **attributes).results()


@pytest.mark.parametrize("target", ["cpu", "reference"])
def test_the_suppression_call_checks_its_operands(target, tmp_path):
    path = tmp_path / "wrong.cir"
    path.write_text("""
        input %x: f32[2, 4]
        %kept = custom_call(%x, "suppress", [bool[2]])
        output %kept
    """)
    with pytest.raises(cinter.Error, match="suppress takes"):
        cinter.load(path, target=target).run({"x": normal(2, 4)})
