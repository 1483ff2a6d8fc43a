"""How much of ONNX's own tests passes, beside ONNX Runtime, and its whole models."""

from pathlib import Path

import cinter
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx_cases import (
    CASES,
    as_array,
    assert_matches,
    expected_outputs,
    is_random,
    with_supported_opset,
)
from onnx_refusals import REFUSALS

LIGHT = Path(onnx.__file__).parent / "backend" / "test" / "data" / "light"
LIGHT_MODELS = [
    *("bvlc_alexnet", "densenet121", "inception_v1", "inception_v2", "resnet50"),
    *("shufflenet", "squeezenet", "vgg19", "zfnet512"),
]


def passes_in_onnx_runtime(case):
    """It is called plainly from Python, and may give the stored outputs or the mended ones."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    inputs, stored = case.data_sets[0]
    feeds = {port.name: as_array(x) for port, x in zip(case.model.graph.input, inputs, strict=True)}
    for expected in map(as_array, stored), expected_outputs(case, feeds, stored):
        try:
            session = onnxruntime.InferenceSession(with_supported_opset(case.model), options)
            for actual, array in zip(session.run(None, feeds), expected, strict=True):
                assert_matches(actual, array, case)
        except Exception:  # Its errors have no other base in common.
            continue
        return True
    return False


def test_more_node_tests_pass_than_in_onnx_runtime():
    """test_onnx_ops.py shows that each case passes, unless it is a listed refusal."""
    cases = [case for case in CASES if not is_random(case)]
    ours = sum(case.name not in REFUSALS for case in cases)
    theirs = sum(map(passes_in_onnx_runtime, cases))
    print(f"of {len(cases)} cases, Cinter passes {ours} and ONNX Runtime {theirs}")
    assert len(cases) - ours <= 43
    assert ours > theirs > 0.5 * len(cases)


@pytest.mark.parametrize("name", LIGHT_MODELS)
def test_light_model(name):
    """The input and the tolerances are those of ONNX's runner."""
    model = cinter.load(LIGHT / f"light_{name}.onnx")
    (port,) = model.inputs
    count = np.prod(port.shape)
    (actual,) = model.run(
        {port.name: np.float32(np.arange(count) / count).reshape(port.shape)}
    ).values()
    expected = as_array(onnx.load_tensor(LIGHT / f"light_{name}_output_0.pb"))
    rtol = 2e-3 if name == "densenet121" else 1e-3
    np.testing.assert_allclose(actual, expected, rtol=rtol, atol=1e-7, strict=True)
