"""A part that the compiler fails on runs in PyTorch, unless the error is for the user to mend."""

import cinter
import pytest
import torch
from cinter._torch import call
from cinter._torch.rules import RULES, aten
from torch import nn
from torch._dynamo.exc import BackendCompilerFailed
from torch.testing import assert_close
from torch_cases import compiled, our_warnings

pytestmark = pytest.mark.filterwarnings("error:PyTorch runs")


def error_of(kind):
    error = cinter.Error("the cause,\n" + "at length " * 100)
    error.kind = kind
    return error


@pytest.fixture
def fail_with(monkeypatch):
    """Has the compiler raise an error for every part, and lists its attempts."""

    def install(error):
        attempts = []

        def fail(program, **_):
            attempts.append(program)
            raise error

        monkeypatch.setattr(call, "compile", fail)
        return attempts

    return install


@pytest.mark.parametrize("kind", ["bad_input", "internal"])
def test_a_part_that_fails_runs_in_pytorch_with_one_short_warning(kind, fail_with):
    attempts, layer = fail_with(error_of(kind)), nn.Linear(4, 4)

    def function(x, count, rate):
        y = layer(x).T * torch.tensor([[1.0], [2], [3], [4]]) * rate
        return y.flatten()[1:] / (2 * x.shape[0]), y, *y.max(0), torch.arange(count + 1)

    ours = compiled(function, dynamic=True, fallback=True)
    cases = (torch.randn(3, 4), 5, 0.5), (torch.randn(6, 4), 9, 0.25)
    with torch.no_grad():
        (warning,) = our_warnings(
            lambda: [assert_close(ours(*x), function(*x), check_stride=True) for x in cases]
        )
    assert "the cause, at length" in warning
    assert len(warning) < 220
    assert len(attempts) == 1


def test_gradients_fall_back_too(fail_with):
    attempts, x = fail_with(error_of("internal")), torch.rand(5, requires_grad=True)
    ours = compiled(lambda x: x.sin().sum(), dynamic=True, fallback=True)
    assert len(our_warnings(lambda: ours(x).backward())) == len(attempts) == 2
    assert_close(x.grad, x.cos())


def test_an_int_past_the_limit_of_sizes():
    def function(x, time):
        return x + time if time > 1 else x

    x = torch.arange(3)
    ours, strict = (compiled(function, dynamic=True, fallback=each) for each in (True, False))
    assert_close(ours(x, 5), x + 5)
    (warning,) = our_warnings(lambda: [assert_close(ours(x, n), x + n) for n in (2**40, 2**41)])
    assert "2147483647" in warning
    assert_close(strict(x, 5), x + 5)
    with pytest.raises(cinter.Error, match="2147483647"):
        strict(x, 2**40)


def test_a_fault_in_a_translation_costs_only_its_op(monkeypatch, models):
    monkeypatch.setitem(RULES, aten.sin.default, lambda *_: [][0])
    ours, x = compiled(lambda x: x.sin() + 1, fallback=True), torch.rand(3)
    (warning,) = our_warnings(lambda: assert_close(ours(x), x.sin() + 1))
    assert "aten.sin.default (internal error: IndexError" in warning
    assert len(models) == 1
    with pytest.raises(BackendCompilerFailed, match=r"aten\.sin.*IndexError"):
        compiled(lambda x: x.sin())(x)


@pytest.mark.parametrize(
    ("error", "fallback"),
    [
        (error_of("internal"), False),
        (error_of("resources"), True),
        (error_of("mismatch"), True),
        (MemoryError(), True),
        (TimeoutError("from a signal handler"), True),
    ],
    ids=["no fallback", "resources", "mismatch", "memory", "cancelled"],
)
def test_errors_that_stay(error, fallback, fail_with):
    fail_with(error)
    with pytest.raises(type(error)) as caught:
        compiled(lambda x: x + 1, fallback=fallback)(torch.ones(3))
    assert caught.value is error


def refuse_large_inputs(program):
    if "f32[3]" in str(program):
        raise cinter.Error("my pass refuses")
    return program


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "tpu"}, "there is no target 'tpu'"),
        ({"skip": ["nothing"]}, "there is no pass 'nothing'"),
        ({"groups": [["nothing"]]}, "no node or value 'nothing'"),
        ({"passes": [cinter.GraphPass("mine", refuse_large_inputs)]}, "my pass refuses"),
        ({"memory_limit": 1}, "limit"),
        ({"check": "nan=true"}, "log"),
    ],
)
def test_what_the_options_cause_stays_an_error(options, message):
    with pytest.raises(cinter.Error, match=message):
        compiled(lambda x: x.log(), fallback=True, **options)(-torch.ones(3))


def test_an_index_out_of_range_stays_an_error():
    ours = compiled(nn.Embedding(5, 3), fallback=True)
    with pytest.raises(cinter.Error, match="out of range"):
        ours(torch.tensor([5]))


@torch.no_grad()
def test_layers_with_a_precision_never_fall_back(fail_with):
    fail_with(error_of("internal"))
    ours = compiled(nn.Linear(32, 32), fallback=True, precision="i8")
    with pytest.raises(cinter.Error, match=r"'precision' can't take effect: .*the cause"):
        ours(torch.ones(32))
