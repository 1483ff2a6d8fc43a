"""The node tests of the `onnx` package, and how each is run and judged."""

import collections
import re
import warnings

import cinter
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto
from onnx.backend.test.case.node import collect_testcases
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun
from onnx_refusals import REFUSALS

OLDEST_OPSET = 7


def is_numeric(port):
    return port.type.tensor_type.elem_type not in (TensorProto.UNDEFINED, TensorProto.STRING)


def in_scope(case):
    """Its inputs and outputs are numeric tensors."""
    return all(map(is_numeric, [*case.model.graph.input, *case.model.graph.output]))


with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # Some cases overflow or divide by zero on purpose.
    CASES = [case for case in collect_testcases(None) if in_scope(case)]


def for_slow_targets(cases, most=3):
    """CI takes a few cases of each op, and none that is written out in simpler ops.

    The whole sweep is left to `./dev test -m large`.
    """
    seen = collections.Counter()
    for case in cases:
        ops = frozenset(node.op_type for node in case.model.graph.node)
        is_written_out = "_expanded" in case.name
        seen[ops] += not is_written_out
        is_large = is_written_out or seen[ops] > most
        yield pytest.param(case, marks=[pytest.mark.large] * is_large)


CASES_FOR_SLOW_TARGETS = list(for_slow_targets(CASES))


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.array(value)


def with_supported_opset(model):
    """A case has the opset where its op last changed, so a later one means the same."""
    model = onnx.load_from_string(model.SerializeToString())
    for opset in model.opset_import:
        if not opset.domain:
            opset.version = max(opset.version, OLDEST_OPSET)
    return model.SerializeToString()


class Softmax(OpRun):
    """Rounds once, where ONNX's own rounds to float16 after each step."""

    def _run(self, x, axis=-1):
        e = np.exp(x.astype(np.float64) - x.max(axis, keepdims=True))
        return ((e / e.sum(axis, keepdims=True)).astype(x.dtype),)


def expected_outputs(case, feeds, stored):
    """The stored outputs, but for the few cases where they don't follow from the model."""
    # These spell out log(sum(exp(x))), yet store the answers of log1p. ONNX's evaluator fails them.
    # For float16, arithmetic in float32 is close enough to those.
    if re.fullmatch(r"test_logsoftmax_small_log_probability_(?!float16).*_expanded.*", case.name):
        return ReferenceEvaluator(case.model).run(None, feeds)
    # This stores the rounding errors of a softmax in float16.
    if case.name == "test_attention_4d_causal_fp16_expanded":
        return ReferenceEvaluator(case.model, new_ops=[Softmax]).run(None, feeds)
    # This counts the overhang of ceil_mode as padding, though the node has none.
    if case.name == "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True":
        return onnxruntime.InferenceSession(case.model.SerializeToString()).run(None, feeds)
    # Before onnx 1.24, these align the corners of an output whose size was not rounded down.
    if re.fullmatch(r"test_resize_downsample_scales_(linear|cubic)_align_corners", case.name):
        return onnxruntime.InferenceSession(case.model.SerializeToString()).run(None, feeds)
    # These store the rounding errors of a transform in float32, where the answer is 0.
    if re.fullmatch(r"test_dft_inverse(_opset19)?", case.name):
        wide = {
            name: x.astype(np.float64) if x.dtype.kind == "f" else x for name, x in feeds.items()
        }
        return [y.astype(np.float32) for y in ReferenceEvaluator(case.model).run(None, wide)]
    return [as_array(output) for output in stored]


def assert_matches(actual, expected, case):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind in "biu":
        np.testing.assert_array_equal(actual, expected)
        return
    # ONNX's own runner allows bfloat16 this much, since one step of it is past the usual tolerance.
    rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol
    np.testing.assert_allclose(
        actual.astype(np.float64), expected.astype(np.float64), rtol=rtol, atol=case.atol
    )


def is_random(case):
    """It stores the numbers of numpy's generator. test_random_ops.py judges ours."""
    return re.match("test_bernoulli|test_training_dropout(?!_zero_ratio)", case.name)


def check_case(case, target):
    """It matches, or is a listed refusal. Gives the models that ran."""
    models = []
    for inputs, outputs in case.data_sets:
        model = case.model
        source = with_supported_opset(model)
        feeds = {port.name: as_array(x) for port, x in zip(model.graph.input, inputs, strict=True)}
        if case.name in REFUSALS:
            with pytest.raises(cinter.Error, match=re.escape(REFUSALS[case.name])):
                cinter.load(source, target=target).run(feeds)
            continue
        expected = expected_outputs(case, feeds, outputs)
        models.append(cinter.load(source, target=target))
        results = models[-1].run(feeds)
        for port, array in zip(model.graph.output, expected, strict=True):
            if is_random(case):
                assert (results[port.name].dtype, results[port.name].shape) == (
                    array.dtype,
                    array.shape,
                )
            else:
                assert_matches(results[port.name], array, case)
    return models
