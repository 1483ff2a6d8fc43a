"""The field cases."""

import pytest
from field_cases import CASES
from onnx_import import test_field_cases


@pytest.mark.parametrize("build", CASES, ids=lambda build: build.__name__)
def test_field_case(build):
    test_field_cases.test_field_case(build, "cuda")
