"""Runs every field case, compiled and interpreted."""

import itertools

import cinter
import numpy as np
import onnx
import pytest
from field_cases import CASES
from onnx_text import model_bytes


@pytest.mark.parametrize("target", ["cpu", "c", "opencl", "reference"])
@pytest.mark.parametrize("build", CASES, ids=lambda build: build.__name__)
def test_field_case(build, target):
    case = build(np.random.default_rng(0))
    source = model_bytes(case.graph, case.constants, case.opset)
    onnx.checker.check_model(source, full_check=True)
    dtypes = {
        output.name: onnx.helper.tensor_dtype_to_np_dtype(output.type.tensor_type.elem_type)
        for output in onnx.load_from_string(source).graph.output
    }

    feeds = {name: array.copy() for name, array in case.feeds.items()}
    outputs = cinter.load(source, target=target).run(feeds)

    assert list(outputs) == list(case.expected)
    for name, actual in outputs.items():
        expected = np.asarray(case.expected[name]).astype(dtypes[name])
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(
                actual, expected, rtol=1e-4, atol=1e-5, equal_nan=True, strict=True, err_msg=name
            )
        else:
            np.testing.assert_array_equal(actual, expected, strict=True, err_msg=name)

    for name, original in case.feeds.items():
        np.testing.assert_array_equal(feeds[name], original, err_msg=f"input '{name}' was written")
    # A caller who writes to one result must not change another, or an input.
    for a, b in itertools.combinations([*outputs.values(), *feeds.values()], 2):
        assert not np.shares_memory(a, b)
