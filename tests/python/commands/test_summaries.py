"""Arrays as text, on the host and on a device."""

import cinter
import numpy as np
import pytest

CASES = [
    (np.arange(8, dtype=np.float32) / 2, "f32[8] sum 14, mean 1.75, range [0, 3.5], 0 NaN, "
     "{0, 0.5, 1, ..., 2.5, 3, 3.5}"),
    (np.float16([np.nan, 3, -1]), "f16[3] sum 2, mean 1, range [-1, 3], 1 NaN, {nan, 3, -1}"),
    (np.float64([np.nan]), "f64[1] 1 NaN, {nan}"),
    (np.zeros((0, 3), np.float32), "f32[0, 3] 0 NaN, {}"),
    (np.array(-7, np.int8), "i8[] sum -7, mean -7, range [-7, -7], {-7}"),
    (np.array([True, False]), "bool[2] sum 1, mean 0.5, range [false, true], {true, false}"),
]  # fmt: skip


@pytest.mark.parametrize(("array", "text"), CASES)
def test_a_summary_is_the_same_wherever_the_array_lies(array, text):
    there = cinter.open_device("opencl").put(array)
    assert cinter.summarize(array) == cinter.summarize(there) == str(there) == text


@pytest.mark.parametrize(("dtype", "top"), [(np.int64, 2**63 - 1), (np.uint64, 2**64 - 1)])
def test_the_range_of_wide_integers_is_exact(dtype, top):
    there = cinter.open_device("opencl").put(np.array([top, top - 2, top - 1], dtype))
    assert f"range [{top - 2}, {top}], {{{top}, {top - 2}, {top - 1}}}" in str(there)


def test_in_full():
    array = np.arange(8, dtype=np.int32).reshape(4, 2).T
    text = "i32[2, 4] {\n  0, 2, 4, 6,\n  1, 3, 5, 7,\n}"
    assert cinter.summarize(array, full=True) == text
    assert cinter.summarize(cinter.open_device("opencl").put(array), full=True) == text
