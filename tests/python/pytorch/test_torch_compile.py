"""`torch.compile` with our backend: sizes, strides, aliasing, fallback, options and threads."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cinter
import pytest
import torch
from cinter._torch import call
from torch import nn
from torch._dynamo.exc import BackendCompilerFailed
from torch.nn import functional
from torch.testing import assert_close
from torch_cases import compiled, our_warnings


def python(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_importing_cinter_leaves_torch_out():
    assert python("import sys, cinter; cinter.from_torch; print('torch' in sys.modules)") == [
        "False"
    ]


def test_torch_finds_the_backend_and_lends_it_its_threads():
    code = """if True:
        import os, pathlib, sys, time, torch

        def cpu_times():
            time.sleep(0.5)  # Until all workers sleep.
            threads = pathlib.Path("/proc/self/task").iterdir()
            return {int(t.name): (t / "schedstat").read_text().split()[0] for t in threads}

        def workers_of(call):
            before = cpu_times()
            call()
            return {t for t, _ in cpu_times().items() - before.items()} - {os.getpid()}

        torch.set_num_threads(2)
        print("cinter" in sys.modules)
        product, x = torch.compile(lambda x: x @ x, backend="cinter"), torch.ones(500, 500)
        assert (product(x) == 500).all()
        ours, theirs = workers_of(lambda: product(x)), workers_of(lambda: x + x)
        print(len(ours), ours == theirs)
    """
    assert python(code) == ["False", "1", "True"]


def test_tensors_pass_without_a_copy(monkeypatch):
    addresses = []

    def noting(convert, address):
        def noted(x):
            y = convert(x)
            addresses.append(address(x, y).const_data_ptr())
            return y

        return noted

    monkeypatch.setattr(call, "_to_dlpack", noting(call._to_dlpack, lambda x, _: x))
    monkeypatch.setattr(call, "_from_dlpack", noting(call._from_dlpack, lambda _, y: y))
    x = torch.randn(3, 4, 5, 6)[1:].permute(2, 0, 3, 1)
    y = compiled(torch.exp)(x)
    assert_close(y, x.exp(), check_stride=True)
    assert addresses == [x.data_ptr(), y.data_ptr()]


def test_one_compilation_serves_all_sizes(models):
    layer = nn.TransformerEncoderLayer(16, 2, 32, 0, batch_first=True)

    def function(x):
        return layer(x)[:, 1:].flatten(0, 1) / x.shape[1] + torch.arange(x.shape[1]).sum()

    ours = compiled(function, dynamic=True)
    with torch.no_grad():
        for x in torch.randn(5, 7, 16), torch.randn(2, 3, 16), torch.randn(9, 130, 16):
            assert_close(ours(x), function(x))
    assert [model.stats.compilations for model in models] == [1]


def test_numbers_that_vary_need_no_new_compilation(models):
    def function(x, count, rate):
        return x.repeat(count) * rate + count

    ours, x = compiled(function, dynamic=True), torch.randn(3)
    for count, rate in (2, 0.5), (5, 0.25), (7, -3.0):
        assert_close(ours(x, count, rate), function(x, count, rate))
    assert len(models) == 1


def test_a_size_that_floats_decide():
    def function(x):
        factor = min(32 / min(x.shape[-2:]), 50 / max(x.shape[-2:]))
        y = functional.interpolate(x * 2, None, factor, "bilinear", recompute_scale_factor=True)
        return y.relu() / y.shape[-1], y.shape[-2]

    ours = compiled(function, dynamic=True, fallback=True)
    images = torch.randn(1, 3, 20, 24), torch.randn(1, 3, 17, 23)
    messages = our_warnings(lambda: [assert_close(ours(x), function(x)) for x in images])
    assert max(map(len, messages)) < 200


LAYOUTS = {
    "dense": lambda x: x,
    "channels_last": lambda x: x.contiguous(memory_format=torch.channels_last),
    "transposed": lambda x: x.mT,
    "gaps": lambda x: x[:, :, 1::2, 2:],
    "repeats": lambda x: x[:1].expand(3, -1, -1, -1),
    "overlaps": lambda x: x.flatten(2).unfold(2, 5, 3),
    "empty": lambda x: x[:0],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_strides_are_those_of_eager_mode(layout):
    def function(x):
        return x.sin(), functional.conv2d(x, weights), (x + 1).mT, x.contiguous() * 2, x.sum(1)

    x, weights = LAYOUTS[layout](torch.randn(2, 3, 6, 7)), torch.randn(4, 3, 2, 2)
    assert_close(compiled(function)(x), function(x), check_stride=layout != "empty")


def test_views_share_memory_as_in_eager_mode():
    def function(x):
        y = x * 2
        return x[1], y, y.T, x.clone(), x * 2

    x = torch.ones(3, 4)
    row, y, turned, copy, twin = compiled(function)(x)
    row += 1
    turned[0] = 7
    assert x[:, 0].tolist() == [1, 2, 1]
    assert y[0].tolist() == [7, 2, 2, 2]
    assert (copy == 1).all()
    assert (twin == 2).all()


def test_a_result_outlives_later_calls():
    ours = compiled(lambda x: x + 1)
    results = [ours(torch.full((100, 100), float(i))) for i in range(4)]
    assert [y.unique().tolist() for y in results] == [[1], [2], [3], [4]]


@pytest.mark.filterwarnings("ignore:PyTorch runs")
@pytest.mark.parametrize("overlap", [False, True])
def test_inputs_change_as_in_eager_mode(overlap):
    def function(a, b, places):
        a.mul_(2)
        a[places] = 5.0
        b[:, 1::2] += 1
        return a + b

    def outcome(function):
        base = torch.arange(32.0).view(8, 4)
        a, b = (base[:4], base[2:6]) if overlap else (base[:4].T, base[4:].clone())
        return function(a, b, torch.tensor([0, -1])), base, b

    assert_close(outcome(compiled(function, fallback=overlap)), outcome(function))


def test_a_buffer_changes_with_each_call():
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.total = nn.Buffer(torch.zeros(3))

        def forward(self, x):
            self.total.add_(x)
            return self.total * 2

    counter = Counter()
    ours = compiled(counter)
    assert [ours(torch.ones(3))[0].item() for _ in range(3)] == [2, 4, 6]
    assert counter.total.tolist() == [3, 3, 3]


def partly_missing(x):
    y = torch.lgamma(x.exp() + 1).T * 2
    return torch.lgamma(y @ x + 100).sin() + torch.fft.rfft(x).abs().sum()


def test_missing_ops_run_in_pytorch_with_one_warning(models):
    ours, x = compiled(partly_missing, fallback=True), torch.rand(4, 4, dtype=torch.float64)
    (warning,) = our_warnings(lambda: [assert_close(ours(x), partly_missing(x)) for _ in range(2)])
    assert warning.count("aten.lgamma") == 1
    assert "aten._fft_r2c" in warning
    assert len(models) == 3


def test_the_one_warning_covers_the_gradients_too():
    x = torch.rand(5, requires_grad=True)
    ours = compiled(lambda x: x.exp().lgamma().sum(), fallback=True)
    (warning,) = our_warnings(lambda: ours(x).backward())
    assert "aten.lgamma" in warning
    assert "aten.digamma" in warning
    assert_close(x.grad, x.exp().digamma() * x.exp())


def test_without_fallback_a_missing_op_is_an_error():
    with pytest.raises(BackendCompilerFailed, match=r"can't compile aten\.lgamma") as caught:
        compiled(partly_missing)(torch.rand(4, 4))
    assert isinstance(caught.value.inner_exception, cinter.Error)


@torch.library.custom_op("test_cinter::double", mutates_args=["x"])
def double(x: torch.Tensor) -> None:
    x *= 2


def with_a_custom_op(x):
    y = x + 1
    double(y[1:])
    return y.sin()


def with_a_branch(x):
    return torch.cond(x.sum() > 0, torch.sin, torch.cos, (x * 2,)) + 1


def with_sizes_from_data(x):
    chosen = (x * 2)[x > 0]
    return chosen.exp().cumsum(0), x + chosen.shape[0], x * x.max().item()


@pytest.mark.filterwarnings("ignore:PyTorch runs")
@pytest.mark.parametrize("function", [with_a_custom_op, with_a_branch, with_sizes_from_data])
def test_parts_around_what_is_no_plain_op(function, models):
    ours = compiled(function, fallback=True)
    for x in torch.tensor([1.0, -2, 3]), torch.tensor([-1.0, -2, -3]):
        assert_close(ours(x), function(x))
    assert len(models) == 2


def test_an_index_out_of_range_is_an_error_that_names_the_module():
    ours = compiled(nn.Sequential(nn.Identity(), nn.Embedding(5, 3)))
    for index in 5, -1:
        with pytest.raises(cinter.Error, match=r"1/embedding.*out of range"):
            ours(torch.tensor([index]))


def test_the_seed_settles_dropout_and_its_gradient():
    x = torch.ones(100_000, requires_grad=True)
    ours = compiled(lambda x: (functional.dropout(x, 0.25), functional.dropout(x, 0.25)))
    torch.manual_seed(1)
    (first, other), (second, _) = ours(x), ours(x)
    torch.manual_seed(1)
    assert torch.equal(ours(x)[0], first)
    assert not torch.equal(first, second)
    assert not torch.equal(first, other)
    assert_close(first.unique(), torch.tensor([0, 4 / 3]))
    assert first.mean().item() == pytest.approx(1, abs=0.01)
    first.sum().backward()
    assert_close(x.grad, first)


def test_the_options_are_those_of_load(models):
    def function(x):
        return x.log().softmax(-1)

    x = torch.rand(4, 8) + 1
    for options in {}, {"fuse": False}, {"target": "reference"}:
        assert_close(compiled(function, **options)(x), function(x))
    fused, unfused, interpreted = (model.stats.kernels for model in models)
    assert interpreted == 0 < fused < unfused


def test_check_names_the_op_that_makes_a_nan():
    ours = compiled(lambda x: x.log() + 1, check="nan=true")
    assert_close(ours(torch.ones(3)), torch.ones(3))
    with pytest.raises(cinter.Error, match="log"):
        ours(-torch.ones(3))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"options": {"thread": 1}}, "there is no option 'thread'"),
        ({"options": {"threads": 0}}, "threads: expected a positive int"),
        ({"options": {"fallback": "no"}}, "fallback: expected a bool"),
        ({"options": {"outputs": ["y"]}}, "'outputs' is for cinter.from_torch"),
        ({"mode": "max-autotune"}, "there is no mode 'max-autotune'"),
    ],
)
def test_bad_options_are_refused(settings, message):
    with pytest.raises(BackendCompilerFailed, match=message):
        torch.compile(lambda x: x + 1, backend="cinter", **settings)(torch.ones(2))


def test_many_threads_call_one_function():
    ours = compiled(lambda x: (x @ x).tanh())
    inputs = list(torch.randn(6, 200, 200))
    expected = [ours(x) for x in inputs]
    with ThreadPoolExecutor(3) as pool:
        assert_close(list(pool.map(ours, inputs * 5)), expected * 5, rtol=0, atol=0)


@pytest.mark.parametrize("settings", [{"stride": 2, "padding": 1}, {"dilation": 2, "groups": 2}])
def test_the_gradient_of_a_convolutions_weights_takes_open_sizes(settings):
    layer = nn.Conv2d(4, 6, (3, 2), **settings)
    ours = compiled(lambda x: layer(x).square().sum(), dynamic=True)
    for shape in (3, 4, 11, 14), (5, 4, 16, 9):
        x = torch.randn(shape)
        (actual,) = torch.autograd.grad(ours(x), layer.weight)
        (expected,) = torch.autograd.grad(layer(x).square().sum(), layer.weight)
        assert_close(actual, expected, rtol=1e-4, atol=1e-3)
