"""The operator tests run on OpenCL, and their CUDA compiles."""

import pytest
from nvrtc import spills
from onnx_cases import CASES_FOR_SLOW_TARGETS, check_case


@pytest.mark.parametrize("case", CASES_FOR_SLOW_TARGETS, ids=lambda case: case.name)
def test_node_on_opencl(case):
    check_case(case, "opencl")


@pytest.mark.parametrize("case", CASES_FOR_SLOW_TARGETS, ids=lambda case: case.name)
def test_node_compiles_for_cuda_with_no_spill(case):
    for model in check_case(case, "reference"):
        assert spills(model.program) == {}
