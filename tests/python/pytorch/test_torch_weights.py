"""Under `torch.compile`, weights are packed as constants, and results still follow each change."""

import copy

import pytest
import torch
from torch import nn
from torch.testing import assert_close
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
