"""Whole networks under `torch.compile`, with no fallback."""

import itertools

import cinter
import pytest
import torch
from torch import nn
from torch_cases import compiled

from bench import store
from bench.answers import mismatch
from bench.workloads import SUITES, learners
from bench.workloads.definition import build

QUICK = ["minilm_16", "resnet18"]


@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=() if n in QUICK else pytest.mark.large) for n in SUITES["models"]],
)
def test_a_model_matches_eager_mode_in_the_kernels_of_its_onnx_file(name, models):
    workload, export = build(name), store.load(name)
    with torch.inference_mode():
        y = compiled(workload.module, threads=2)(*workload.inputs.values())
    assert mismatch({"y": y.numpy()}, export.expected()) is None
    (model,) = models
    assert len(model.inputs) == len(workload.inputs), "a weight is not packed"
    assert model.stats.kernels <= cinter.load(export.model, threads=2).stats.kernels


@pytest.mark.parametrize("make", [learners.transformer, learners.convnet])
def test_fifty_steps_follow_eager_mode(make, models):
    ours, theirs = make(8, 16, 32), make(8, 16, 32)
    actual = list(itertools.islice(ours.steps(compiled(ours.loss)), 50))
    expected = list(itertools.islice(theirs.steps(theirs.loss), 50))
    assert expected[-1] < 0.9 * expected[4], "it learns nothing"
    assert actual == pytest.approx(expected, rel=0, abs=1e-3)
    assert len(models) == 2


@pytest.mark.parametrize("make", [learners.transformer, learners.convnet])
def test_one_compilation_trains_on_all_batch_sizes(make, models):
    learner = make(9, 12, 8)
    learner.network.double()
    loss, weights = compiled(learner.loss, dynamic=None), list(learner.network.parameters())
    for size in 7, 2, 9:
        batch = [x[:size].clone() for x in learner.batches[0]]
        batch = [x.double() if x.is_floating_point() else x for x in batch]
        for x in batch:
            torch._dynamo.maybe_mark_dynamic(x, 0)
        actual, expected = (torch.autograd.grad(f(*batch), weights) for f in (loss, learner.loss))
        torch.testing.assert_close(actual, expected)
    assert len(models) == 2


@pytest.mark.parametrize(("norm_first", "activation"), [(False, "relu"), (True, "gelu")])
def test_an_encoder_layer_that_pytorch_makes_one_op_of(norm_first, activation):
    layer = nn.TransformerEncoderLayer(16, 2, 32, 0, activation, 1e-3, True, norm_first).eval()
    for weights in layer.parameters():
        nn.init.normal_(weights, std=0.3)
    later, padding = torch.ones(5, 5).triu(1).bool(), torch.arange(5) > torch.tensor([[4], [2]])

    def function(x):
        return layer(x), layer(x, None, padding), layer(x, later, padding)

    x = torch.randn(2, 5, 16)
    with torch.no_grad():
        torch.testing.assert_close(compiled(function)(x), function(x))


def test_one_compilation_serves_all_sizes_of_images(models):
    module = nn.Sequential(
        *(nn.Conv2d(3, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.MaxPool2d(3, 2, 1, ceil_mode=True)),
        *(nn.Upsample(scale_factor=2), nn.Conv2d(8, 8, 3), nn.Upsample(None, 2, "bilinear")),
    )
    ours = compiled(module.eval(), dynamic=True)
    with torch.no_grad():
        for x in torch.randn(2, 3, 20, 24), torch.randn(5, 3, 31, 17):
            torch.testing.assert_close(ours(x), module(x))
    assert len(models) == 1
