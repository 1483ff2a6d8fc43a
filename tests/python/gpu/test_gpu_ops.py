"""The operator tests run on OpenCL, and their CUDA compiles."""

import pytest
from nvrtc import spills
from onnx_cases import CASES_FOR_SLOW_TARGETS, check_case


@pytest.mark.parametrize("case", CASES_FOR_SLOW_TARGETS, ids=lambda case: case.name)
def test_node_on_opencl(case):
    check_case(case, "opencl")


def batches(is_large):
    cases = [case.values[0] for case in CASES_FOR_SLOW_TARGETS if bool(case.marks) == is_large]
    marks = [pytest.mark.large] * is_large
    return [pytest.param(cases[i : i + 40], marks=marks) for i in range(0, len(cases), 40)]


@pytest.mark.parametrize("cases", batches(False) + batches(True), ids=lambda cases: cases[0].name)
@pytest.mark.parametrize("architecture", ["sm_80", pytest.param("sm_90", marks=pytest.mark.large)])
def test_nodes_compile_for_cuda_with_no_spill(cases, architecture):
    programs = {
        (case.name, i): model.program
        for case in cases
        for i, model in enumerate(check_case(case, "reference"))
    }
    assert spills(programs, [architecture]) == {}
