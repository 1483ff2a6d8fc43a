"""PyTorch's own samples of its ops, against eager mode."""

import pytest
import torch
from torch.nn import functional
from torch.utils._pytree import tree_leaves, tree_map_only
from torch_cases import compiled
from torch_op_names import DIFFERENTIATED, NAMES, USUAL

DTYPES = ["float64", "float16", "bfloat16", "int64", "int32", "int8", "uint8", "bool"]
MOST = 100  # Samples of one op. The max pools have over a thousand.
# Relative to the largest element of a result, as the rounding of a sum is.
TOLERANCES = {torch.float64: 1e-10, torch.float32: 2e-5, torch.float16: 4e-3, torch.bfloat16: 3e-2}


@pytest.fixture(scope="module")
def database():
    # Importing this freezes PyTorch's flags, so it waits until a test needs it.
    from torch.testing._internal.common_methods_invocations import op_db

    return {op.full_name: op for op in op_db}


def tensors_in(tree):
    return [x for x in tree_leaves(tree) if isinstance(x, torch.Tensor)]


def is_in_scope(name, sample):
    """Leaves out the samples that draw random numbers, or that are PyTorch's to run."""
    settings = sample.kwargs
    if settings.get("dropout_p") or settings.get("max_norm") or settings.get("antialias"):
        return False
    if name.endswith((".avg_pool2d", ".avg_pool3d")):
        return not settings.get("divisor_override") and not any(sample.args[5:])
    if name == "index_put":
        return sample.args[0][0].dtype != torch.bool
    return not any(x.is_complex() for x in tensors_in([sample.input, sample.args, settings]))


def samples_of(op, dtype, requires_grad=False):
    samples = op.sample_inputs("cpu", dtype, requires_grad=requires_grad)
    return [(s.input, s.args, s.kwargs) for s in samples if is_in_scope(op.full_name, s)]


def usual_dtype(op):
    return torch.float32 if op.supports_dtype(torch.float32, "cpu") else torch.int32


def spread(samples, count):
    """At most so many, from all over the list."""
    if len(samples) <= count:
        return samples
    full = [s for s in reversed(samples) if all(x.numel() for x in tensors_in(s))]
    return full[:: max(len(full) // count, 1)][:count]


def assert_alike(actual, expected):
    for ours, theirs in zip(tensors_in(actual), tensors_in(expected), strict=True):
        tolerance = TOLERANCES.get(theirs.dtype, 0)
        finite = theirs[theirs.isfinite()]
        scale = max(finite.abs().max().item(), 1) if tolerance and finite.numel() else 0
        torch.testing.assert_close(ours, theirs, rtol=0, atol=tolerance * scale, equal_nan=True)


def outcome(op, samples, wrap):
    """The results of all the samples as one function, and the gradients of any that want one."""
    # The database wraps those that may draw random numbers, in a way that Dynamo can't trace.
    is_wrapped = op.name.endswith("attention")
    function = functional.scaled_dot_product_attention if is_wrapped else op.get_op()
    # Some ops change their arguments.
    samples = tree_map_only(
        torch.Tensor, lambda x: x.detach().clone().requires_grad_(x.requires_grad), samples
    )
    results = wrap(lambda: [function(x, *rest, **settings) for x, rest, settings in samples])()
    if not (wanted := [x for x in tensors_in(samples) if x.requires_grad]):
        return results
    torch.manual_seed(0)
    loss = sum((y * torch.randn(y.shape)).sum() for y in tensors_in(results) if y.requires_grad)
    return results, torch.autograd.grad(loss, wanted, materialize_grads=True)


def check(op, samples, models):
    assert_alike(outcome(op, samples, compiled), outcome(op, samples, lambda function: function))
    assert models, "nothing was compiled"


def test_there_are_150_ops():
    assert len({name.removeprefix("nn.functional.").split(".")[0] for name in NAMES}) >= 150


@pytest.mark.parametrize("name", USUAL)
def test_a_few_samples(database, name, models):
    op = database[name]
    check(op, spread(samples_of(op, usual_dtype(op), name in DIFFERENTIATED), 3), models)


@pytest.mark.large
@pytest.mark.parametrize("name", NAMES)
def test_all_samples(database, name, models):
    op = database[name]
    check(op, spread(samples_of(op, usual_dtype(op)), MOST), models)


@pytest.mark.large
@pytest.mark.parametrize("name", DIFFERENTIATED)
def test_gradients(database, name, models):
    """In f64, as PyTorch's own are: in f32, one that should be 0 is all rounding."""
    op = database[name]
    check(op, spread(samples_of(op, torch.float64, requires_grad=True), MOST), models)


@pytest.mark.large
@pytest.mark.parametrize("name", NAMES)
def test_other_dtypes(database, name, models):
    op = database[name]
    dtypes = [getattr(torch, each) for each in DTYPES]
    dtypes = [dtype for dtype in dtypes if op.supports_dtype(dtype, "cpu")]
    check(op, [sample for dtype in dtypes for sample in spread(samples_of(op, dtype), 1)], models)
