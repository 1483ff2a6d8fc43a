"""Resizing and sampling, in the forms that ONNX's node tests leave out."""

import numpy as np
import pytest
from example_runs import Runs, formula
from single_nodes import normal, reference

IMAGES = [[normal(1, 2, *size)] for size in [(9, 14), (3, 4), (25, 6)]]


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize(
    ("constants", "attributes"),
    [
        ([None, None, [4, 5]], {"exclude_outside": 1}),
        ([None, np.float32([0.375, 1.5])], {"coordinate_transformation_mode": "asymmetric"}),
        ([None, None, [5, 4]], {"keep_aspect_ratio_policy": "not_larger"}),
        ([None, None, [5, 4]], {"keep_aspect_ratio_policy": "not_smaller"}),
    ],
)
def test_resize_with_antialiasing(mode, constants, attributes):
    cases = Runs("Resize", IMAGES, constants, mode=mode, axes=[2, 3], antialias=1, **attributes)
    cases.check(reference)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resize_crops_to_a_region_that_is_an_input(mode):
    regions = np.float32([[0.1, 0.2, 0.8, 0.9], [-0.4, 0.9, 0.7, 0.2], [0.35, 0, 1.6, 1]])
    runs = [[x, region] for (x,), region in zip(IMAGES, regions, strict=True)]
    attributes = {"coordinate_transformation_mode": "tf_crop_and_resize", "axes": [3, 2]}
    cases = Runs("Resize", runs, [None, [6, 1]], mode=mode, extrapolation_value=7.0, **attributes)
    cases.check(reference)


@pytest.mark.parametrize("rounding", ["floor", "round_prefer_ceil"])
def test_resize_tf_half_pixel_for_nn(rounding):
    constants = [np.float32([]), np.float32([1, 1, 2, 0.5])]
    attributes = {"coordinate_transformation_mode": "tf_half_pixel_for_nn"}
    Runs("Resize", IMAGES, constants, opset=11, nearest_mode=rounding, **attributes).check()


@pytest.mark.parametrize("scale", [0.4, 0.6, 0.2, 1.2, 2.5])
@pytest.mark.parametrize("opset", [10, 11])
def test_nearest_cells_at_a_scale_that_float32_rounds(opset, scale):
    runs = [[np.arange(n, dtype=np.float32)] for n in (10, 15)]
    scales = np.float32([scale])
    if opset == 10:
        Runs("Resize", runs, [scales], opset=10).check()
    else:
        attributes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        Runs("Resize", runs, [np.float32([]), scales], opset=11, **attributes).check()


def test_resized_bytes_round_and_saturate():
    x = np.uint8([0, 0, 255, 255, 3, 90])
    Runs("Resize", [[x]], [None, None, [17]], mode="cubic").check(reference)


def test_center_crop_pad():
    Runs("CenterCropPad", IMAGES, [[7, 6]], axes=[-1, 2]).check(reference)


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
def test_grid_sample(mode, padding_mode, align_corners):
    runs = [[normal(2, 3, n, 5), 2 * normal(2, 4, n + 1, 2)] for n in (2, 6)]
    attributes = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    Runs("GridSample", runs, opset=16, **attributes).check(tolerance=1e-4)


@pytest.mark.parametrize("space", [(5,), (2, 3, 2, 3)])
def test_grid_sample_at_other_ranks(space):
    runs = [[normal(1, 2, *space), normal(1, *[2] * len(space), len(space))]]
    Runs("GridSample", runs, mode="cubic").check(reference)


def test_grid_sample_gives_zero_far_outside():
    runs = [[np.full((1, 1, 2), np.inf, np.float32), np.float32([[[3], [1e30], [-np.inf]]])]]
    Runs("GridSample", runs).check(formula(lambda *_: [np.zeros((1, 1, 3), np.float32)]))
