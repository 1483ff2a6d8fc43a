"""The node tests of the `onnx` package, on the CPU."""

import pytest
from onnx_cases import CASES, CASES_FOR_SLOW_TARGETS, check_case
from onnx_refusals import REFUSALS


@pytest.mark.parametrize("target", ["cpu", "reference"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_node(case, target):
    check_case(case, target)


@pytest.mark.parametrize("case", CASES_FOR_SLOW_TARGETS, ids=lambda case: case.name)
def test_node_in_c(case):
    check_case(case, "c")


def test_every_refusal_is_a_case():
    assert REFUSALS.keys() <= {case.name for case in CASES}
