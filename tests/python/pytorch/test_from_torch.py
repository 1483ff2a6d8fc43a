"""`cinter.from_torch`."""

import cinter
import numpy as np
import pytest
import torch
from torch import nn
from torch.export import Dim

from bench.workloads.definition import Formula


def assert_matches(actual, expected):
    np.testing.assert_allclose(actual, expected.detach().numpy(), rtol=1e-4, atol=1e-5, strict=True)


class Scorer(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)

    def forward(self, x, padding, scale=1):
        hidden = self.layer(x, src_key_padding_mask=padding) * scale
        return {"hidden": hidden, "ends": (hidden[:, 0], hidden[:, -1])}


def test_a_module_becomes_a_model_with_a_copy_of_its_weights():
    module = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)).eval()
    x = torch.randn(2, 3, 10, 10)
    model, expected = cinter.from_torch(module, x, threads=1), module(x)
    module[0].weight.data.zero_()
    assert [(port.name, port.shape) for port in model.inputs] == [("input", (2, 3, 10, 10))]
    assert_matches(model.run({"input": x})["output"], expected)
    assert model.check({"input": x}).ok


def test_dynamic_shapes_become_named_symbols():
    def inputs(batch, length):
        padding = torch.arange(length) > torch.randint(length, (batch, 1))
        return {"x": torch.randn(batch, length, 16), "padding": padding}

    module, sizes = Scorer().eval(), {0: Dim("batch"), 1: Dim("length", max=100)}
    shapes = {"x": sizes, "padding": sizes, "scale": None}
    model = cinter.from_torch(module, inputs(3, 5) | {"scale": 2}, dynamic_shapes=shapes)
    assert [port.shape for port in model.inputs] == [("batch", "length", 16), ("batch", "length")]
    assert [port.name for port in model.outputs] == ["hidden", "ends_0", "ends_1"]
    for feeds in inputs(1, 1), inputs(4, 33):
        actual, expected = model.run(feeds), module(**feeds, scale=2)
        assert_matches(actual["hidden"], expected["hidden"])
        assert_matches(actual["ends_1"], expected["ends"][1])
    assert model.stats.compilations == 1
    with pytest.raises(cinter.Error, match="'x'"):
        model.run(inputs(1, 101))


def test_an_exported_program_is_taken_as_it_is():
    module, x = Formula(lambda x: (x.exp(), x.argmax(1), x)), torch.randn(3, 4)
    outputs = cinter.from_torch(torch.export.export(module, (x,))).run({"inputs_0": x})
    assert list(outputs) == ["output_0", "output_1", "output_2"]
    for actual, expected in zip(outputs.values(), module(x), strict=True):
        assert_matches(actual, expected)


@pytest.mark.parametrize(
    ("module", "inputs", "message"),
    [
        (Formula(torch.lgamma), torch.ones(2), r"can't compile aten\.lgamma"),
        (nn.BatchNorm1d(3), torch.ones(2, 3), r"changes '\w+'.*eval\(\)"),
        (torch.exp, torch.ones(2), "expected a torch.nn.Module"),
        (nn.ReLU(), None, "example_inputs: expected"),
        (nn.Linear(3, 3), torch.ones(2), "torch.export refuses the module"),
    ],
)
def test_what_is_refused(module, inputs, message):
    with pytest.raises(cinter.Error, match=message):
        cinter.from_torch(module, inputs)
