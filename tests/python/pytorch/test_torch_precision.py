"""Under `torch.compile`, a precision takes effect or is an error."""

import copy

import pytest
import torch
import transformers
from torch import nn
from torch._dynamo.exc import BackendCompilerFailed
from torch_cases import compiled

pytestmark = pytest.mark.filterwarnings("error:Cinter")
X = torch.linspace(-1, 1, 96).view(3, 32)


@pytest.fixture(autouse=True)
def _without_gradients():
    with torch.no_grad():
        yield


def in_int8(module, **options):
    return torch.compile(module, backend="cinter", options={"precision": "i8", **options})


def assert_is_rounded(actual, exact):
    assert 1e-4 < (actual - exact).abs().max() / exact.abs().max() < 5e-2


def test_a_pretrained_model_is_lowered_as_a_copy_of_it_is(tmp_path):
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
    config = transformers.BertConfig(num_hidden_layers=1, initializer_range=0.2, **sizes)
    transformers.BertModel(config).save_pretrained(tmp_path)
    module, ids = transformers.BertModel.from_pretrained(tmp_path), torch.arange(7)[None]
    twin = copy.deepcopy(module)
    actual = in_int8(module)(ids).last_hidden_state
    assert_is_rounded(actual, twin(ids).last_hidden_state)
    assert torch.equal(actual, in_int8(twin)(ids).last_hidden_state)


@pytest.mark.parametrize("share", [lambda w: w.detach().numpy(), lambda w: w.share_memory_()])
def test_weights_that_are_shared_and_keep_changing_are_lowered(share):
    module = nn.Linear(32, 32)
    ours, elements = in_int8(module), share(module.weight)
    for row in range(6):
        assert_is_rounded(ours(X), module(X))
        elements[row] = 1


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_model_in_16_bits_is_lowered_too(dtype, models):
    module, x = nn.Linear(32, 32, dtype=dtype), X.to(dtype)
    assert_is_rounded(in_int8(module)(x), module(x))
    assert "mma vp" in models[0].explain("loops")


def test_other_weights_that_keep_changing_become_inputs(models):
    module = nn.Sequential(nn.Linear(32, 32), nn.LayerNorm(32))
    ours = in_int8(module)
    for _ in range(5):
        assert_is_rounded(ours(X), module(X))
        module[1].weight += 1
    assert [len(model.inputs) for model in models] == [1, 1, 2]


class Broken(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.norm, self.head = nn.Linear(32, 32), nn.LayerNorm(32), nn.Linear(32, 32)

    def forward(self, x):
        y = self.body(x)
        torch._dynamo.graph_break()
        z = self.norm(x)
        torch._dynamo.graph_break()
        return y, self.head(z)


def test_a_layer_is_kept_in_whichever_graph_has_it():
    module = Broken()
    body, head = in_int8(module, keep_f32=["head/*"])(X)
    assert_is_rounded(body, module(X)[0])
    torch.testing.assert_close(head, module(X)[1])


class Twins(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = Broken(), Broken()

    def forward(self, x):
        return self.first(x)[1], self.second(x)[1]


def test_a_layer_is_kept_by_its_whole_name_past_a_break_in_a_shared_graph():
    module = Twins()
    first, second = in_int8(module, keep_f32=["second.head/*"])(X)
    assert_is_rounded(first, module(X)[0])
    torch.testing.assert_close(second, module(X)[1])


def test_a_name_of_no_layer_is_refused_despite_breaks():
    with pytest.raises(BackendCompilerFailed, match="no layer 'third/"):
        in_int8(Twins(), keep_f32=["third/*"])(X)


class Activation(nn.Module):
    def __init__(self, breaks):
        super().__init__()
        self.breaks = breaks

    def forward(self, x):
        if self.breaks:
            torch._dynamo.graph_break()
        return x.tanh()


def test_a_module_without_layers_is_no_fault_in_a_model_that_has_some():
    module = nn.Sequential(Activation(True), Broken(), nn.Identity())
    module.insert(1, Activation(False))
    assert_is_rounded(in_int8(module)(X)[1], module(X)[1])


@pytest.mark.parametrize(
    ("module", "dtype", "cause"),
    [
        (nn.LayerNorm(32), torch.float32, "the model has no matmul"),
        (Activation(False), torch.float32, "the model has no matmul"),
        (lambda x: x @ x.T, torch.float32, "the model has no matmul"),
        (Broken().double(), torch.float64, "layers in float64"),
    ],
)
def test_a_model_with_nothing_to_lower_is_refused(module, dtype, cause):
    with pytest.raises(BackendCompilerFailed, match=f"'precision' can't take effect: .*{cause}"):
        in_int8(module)(X.to(dtype))


def test_training_is_refused():
    with torch.enable_grad(), pytest.raises(BackendCompilerFailed, match="gradients are wanted"):
        in_int8(nn.Linear(32, 32))(X)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"keep_f32": ["0/*"]}, "'keep_f32' can't take effect"),
        ({"keep_f32": ["1/*"], "precision": "i8"}, "has no layer '1/"),
        ({"tf32": True}, "'tf32' can't take effect"),
    ],
)
def test_idle_options_are_refused(options, cause):
    with pytest.raises(BackendCompilerFailed, match=cause):
        compiled(nn.Sequential(nn.Linear(32, 32)), **options)(X)
