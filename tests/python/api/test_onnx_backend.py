"""`cinter.onnx_backend`, also under ONNX's own test runner."""

import subprocess
import sys
import unittest
import warnings

import cinter
import numpy as np
import onnx
import onnx.backend.test
import pytest
from onnx.helper import make_node
from onnx_text import model_bytes

backend = cinter.onnx_backend
X = np.float32([[1, -2], [3, 4]])


def model(nodes, opset=18):
    graph = f"(float[n,2] a, float[n,2] b) => (float[n,2] y) {{ {nodes} }}"
    return onnx.load_from_string(model_bytes(graph, opset=opset))


def test_onnx_is_imported_only_for_the_backend():
    script = """if True:
        import sys
        from cinter import *
        import cinter
        assert "onnx" not in sys.modules
        assert cinter.onnx_backend.supports_device("CPU") and "onnx" in sys.modules
    """
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("form", [backend, backend.Backend], ids=["module", "class"])
def test_onnxs_runner_passes(form):
    names = ["add_bcast", "not_2d", "attention_4d_gqa", "split_equal_parts_2d", "sign_model"]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Some cases overflow on purpose.
        runner = onnx.backend.test.BackendTest(form, test_kwargs={"test_add_bcast": {"atol": 0}})
    cases = runner.tests
    suite = unittest.TestSuite(cases(f"test_{name}_cpu") for name in names)
    result = suite.run(unittest.TestResult())
    assert (result.testsRun, result.errors, result.failures, result.skipped) == (5, [], [], [])


def test_inputs_and_outputs_go_by_place_or_name():
    prepared = backend.prepare(model("y = Sub(a, b)"), threads=1)
    for inputs in [X, 2 * X], {"b": 2 * X, "a": X}:
        outputs = prepared.run(inputs)
        np.testing.assert_array_equal([outputs[0], outputs["y"], outputs.y], [-X] * 3)
    with pytest.raises(cinter.Error, match="expected 2 inputs"):
        prepared.run(X)


def test_run_node():
    (y,) = backend.run_node(make_node("Clip", ["x", "", "high"], ["y"]), [X, np.float32(2)])
    np.testing.assert_array_equal(y, np.minimum(X, 2), strict=True)
    (y,) = backend.run_node(make_node("Unsqueeze", ["x"], ["y"], axes=[0]), [X], opset_version=11)
    np.testing.assert_array_equal(y, X[None], strict=True)
    node = make_node("FusedMatMul", ["x", "x"], ["y"], domain="com.microsoft", transB=1)
    np.testing.assert_array_equal(backend.run_node(node, {"x": X}).y, X @ X.T)


def test_compatibility():
    assert backend.is_compatible(model("y = Sub(a, b)"))
    assert not backend.is_compatible(model("y = Sub(a, b)"), "TPU")
    assert not backend.is_compatible(model("y = Unheard(a, b)"))
    assert not backend.supports_device("CUDA:99")
    # Sum is the same in opsets 6 and 7, and Sub is not.
    np.testing.assert_array_equal(backend.run_model(model("y = Sum(a, b)", 6), [X, X]).y, 2 * X)
    with pytest.raises(cinter.Error, match="opset 6 is not supported"):
        backend.prepare(model("y = Sub(a, b)", 6))
