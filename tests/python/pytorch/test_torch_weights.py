"""Under `torch.compile`, weights are packed as constants, and results still follow each change."""

import copy

import numpy as np
import pytest
import safetensors.torch
import torch
from cinter._torch import weights
from torch import nn
from torch.testing import assert_close
from torch.utils.dlpack import to_dlpack
from torch_cases import compiled


def network():
    return nn.Sequential(nn.Linear(24, 32), nn.BatchNorm1d(32), nn.Linear(32, 8)).eval()


def assert_follows(ours, module):
    x = torch.randn(4, 24)
    with torch.no_grad():
        # Eager mode runs second, and on a copy, so that it is not what gives a change away.
        assert_close(ours(x), copy.deepcopy(module)(x))


def step_by(**settings):
    def step(module):
        module(torch.randn(4, 24)).square().sum().backward()
        torch.optim.AdamW(module.parameters(), 0.1, **settings).step()

    return step


def replace_data(module):
    module[0].weight.data = torch.randn(32, 24)


def replace_data_twice(module):
    """The second may well get the address that the first had."""
    module[0].weight.data = torch.empty(0)
    replace_data(module)


@torch.no_grad()
def edit_in_place(module):
    module[0].weight[3, 5] += 1


def edit_through_numpy(module):
    module[0].weight.detach().numpy()[3] += 1


def swap_two(module):
    module[0].bias.data, module[1].bias.data = module[1].bias.data, module[0].bias.data


CHANGES = {
    "step": step_by(),
    "foreach step": step_by(foreach=True),
    "fused step": step_by(fused=True),
    "load_state_dict": lambda module: module.load_state_dict(network().state_dict()),
    "assigned state": lambda module: module.load_state_dict(network().state_dict(), assign=True),
    "new parameter": lambda module: setattr(module[2], "bias", nn.Parameter(torch.randn(8))),
    "new data": replace_data,
    "new data at the old address": replace_data_twice,
    "in place": edit_in_place,
    "through data": lambda module: module[2].weight.data.mul_(2),
    "through numpy": edit_through_numpy,
    "statistics": lambda module: module.train()(torch.randn(4, 24)) is module.eval(),
    "swap": swap_two,
}


@pytest.mark.parametrize("change", CHANGES)
def test_results_follow_the_weights(change, models):
    module = network()
    ours = compiled(module)
    assert_follows(ours, module)
    assert [len(model.inputs) for model in models] == [1]
    for _ in range(3):
        CHANGES[change](module)
        assert_follows(ours, module)


def test_results_follow_weights_made_in_inference_mode():
    with torch.inference_mode():
        module = network()
        ours = compiled(module)
        for _ in range(2):
            assert_follows(ours, module)
            module[0].weight.mul_(2)


def test_reading_the_weights_costs_no_compilation(models):
    module = network()
    ours = compiled(module)
    for _ in range(3):
        assert_follows(ours, module)
        module(torch.randn(4, 24)).sum().backward()
        module.load_state_dict(copy.deepcopy(module.state_dict()))
    assert len(models) == 1


def test_weights_that_keep_changing_become_inputs(models):
    module = network()
    ours = compiled(module)
    for _ in range(10):
        assert_follows(ours, module)
        edit_in_place(module)
    assert [len(model.inputs) for model in models] == [1, 1, 2]


def test_modules_of_one_class_keep_their_own_weights(models):
    modules = [network() for _ in range(3)]
    for module in modules * 2:
        assert_follows(compiled(module), module)
    assert len(models) == 3


def test_a_change_reaches_each_compilation_that_holds_the_weight():
    module = network()
    ours = [compiled(module), compiled(lambda x: module(x + 0))]
    for each in ours * 2:
        assert_follows(each, module)
        if each is ours[-1]:
            edit_in_place(module)


def test_weights_that_numpy_shares_are_not_packed():
    module = nn.Linear(600, 600)
    array, x = module.weight.detach().numpy(), torch.ones(600)
    ours = compiled(module)
    with torch.no_grad():
        with pytest.warns(UserWarning, match="can't pack 1 MiB of weights"):
            ours(x)
        array[:] = 1
        assert_close(ours(x), 600 + module.bias)


@pytest.fixture
def checksums(monkeypatch):
    """The bytes of each pass over a weight."""
    sizes, checksum = [], weights._checksum
    monkeypatch.setattr(weights, "_checksum", lambda at, n: sizes.append(n) or checksum(at, n))
    return sizes


def assert_calls_read_no_weight(ours, checksums):
    with torch.no_grad():
        ours(torch.randn(4, 24))
        checksums.clear()
        ours(torch.randn(4, 24))
    assert checksums == []


VIEWS = {
    "numpy of detach": lambda w: np.from_dlpack(w.detach()),
    "torch of data": lambda w: torch.from_dlpack(w.data),
    "of a row": lambda w: np.from_dlpack(w.detach()[3]),
    "capsule": lambda w: torch.from_dlpack(to_dlpack(w)),
    "of the storage": lambda w: torch.empty(0).set_(w.untyped_storage()[0:96]),
}


@pytest.mark.parametrize("calls_before", [0, 1])
@pytest.mark.parametrize("view", VIEWS)
def test_results_follow_a_write_through_an_older_view(view, calls_before):
    module = network()
    ours, state = compiled(module), module.state_dict()
    for _ in range(calls_before):
        assert_follows(ours, module)
    elements = VIEWS[view](module[0].weight)
    for _ in range(3):
        assert_follows(ours, module)
        assert_follows(ours, module)
        elements += 1
    assert_follows(ours, module)
    assert state


def test_a_view_that_takes_the_place_of_another_holder_is_seen():
    module = network()
    ours, loss = compiled(module), module(torch.randn(4, 24)).sum()
    loss.backward()
    assert_follows(ours, module)
    del loss
    view = torch.from_dlpack(to_dlpack(module[0].weight))
    assert_follows(ours, module)
    view += 1
    assert_follows(ours, module)


def test_a_view_costs_nothing_once_it_is_gone(models, checksums):
    module = network()
    state = module.state_dict()
    ours, view = compiled(module), np.from_dlpack(state["0.weight"])
    assert_follows(ours, module)
    del view
    assert_calls_read_no_weight(ours, checksums)
    assert len(models) == 1


def tie(module):
    module[1].weight = module[0].bias


def after_a_step(module):
    loss = module(torch.randn(4, 24)).sum()
    loss.backward()
    return loss


HOLDERS = {
    "state_dict": nn.Module.state_dict,
    "views": lambda module: [p[1:] for p in module.parameters()],
    "tied": tie,
    "a result with its graph": lambda module: module(torch.randn(4, 24, requires_grad=True)),
    "a loss": after_a_step,
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_ordinary_holders_of_weights_cost_nothing(holder, models, checksums):
    module = network()
    _held = HOLDERS[holder](module)
    assert_calls_read_no_weight(compiled(module), checksums)
    assert [len(model.inputs) for model in models] == [1]


CHECKPOINTS = {
    "safetensors": (safetensors.torch.save_file, safetensors.torch.load_file),
    "mapped": (torch.save, lambda path: torch.load(path, mmap=True)),
    "read": (torch.save, torch.load),
}


def restored(checkpoint, path):
    module, (save, load) = network(), CHECKPOINTS[checkpoint]
    save(network().state_dict(), path)
    state = load(path)
    module.load_state_dict(state, assign=True)
    return module, state


@pytest.mark.parametrize("checkpoint", CHECKPOINTS)
def test_weights_from_a_checkpoint_are_like_any_others(checkpoint, models, checksums, tmp_path):
    module, state = restored(checkpoint, tmp_path / "weights")
    ours, before = compiled(module), copy.deepcopy(module)
    assert_calls_read_no_weight(ours, checksums)
    assert [len(model.inputs) for model in models] == [1]
    with (tmp_path / "weights").open("r+b") as file:
        file.write(bytes((tmp_path / "weights").stat().st_size))
    assert_follows(ours, before)
    state["0.weight"] += 1
    assert_follows(ours, module)
    assert not torch.equal(module[0].weight, before[0].weight)


@pytest.mark.parametrize("view", [lambda w: w.detach().numpy(), VIEWS["numpy of detach"]])
def test_weights_from_a_checkpoint_stay_where_a_view_has_them(view, tmp_path):
    module, _ = restored("safetensors", tmp_path / "weights")
    ours, elements = compiled(module), view(module[0].weight)
    assert_follows(ours, module)
    elements[:] = 1
    assert (module[0].weight == 1).all()
    assert_follows(ours, module)


def test_a_private_mapping_that_numpy_owns_stays_shared(tmp_path):
    np.save(tmp_path / "w.npy", np.zeros((32, 24), np.float32))
    module, elements = network(), np.load(tmp_path / "w.npy", mmap_mode="c")
    module[0].weight.data = torch.from_numpy(elements)
    ours = compiled(module)
    assert_follows(ours, module)
    elements[:] = 1
    assert (module[0].weight == 1).all()
    assert_follows(ours, module)
