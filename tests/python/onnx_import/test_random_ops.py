"""Random ops: their distributions, and what a seed fixes."""

import cinter
import numpy as np
import pytest
from onnx_text import model_bytes
from single_nodes import Node

COUNT = 40_000
# Five standard errors, for a deviation of 1.
SLACK = 5 / np.sqrt(COUNT)


def draw(op, inputs=(), **attributes):
    node = Node(op, list(inputs), **attributes)
    return node.run(node.feeds())[0]


@pytest.mark.parametrize("dtype", [1, 11])
def test_uniform(dtype):
    x = draw("RandomUniform", shape=[200, 200], low=-1.0, high=3.0, seed=1.0, dtype=dtype)
    assert -1 <= x.min() < x.max() < 3
    np.testing.assert_allclose(np.histogram(x, 8, (-1, 3))[0] / COUNT, 1 / 8, atol=SLACK / 3)
    assert abs(np.corrcoef(x.flat[1:], x.flat[:-1])[0, 1]) < SLACK


def test_normal():
    x = (draw("RandomNormalLike", [f"[{COUNT}]"], mean=5.0, scale=2.0, seed=2.0) - 5) / 2
    np.testing.assert_allclose([x.mean(), x.std(), (abs(x) < 1).mean()], [0, 1, 0.6827], atol=SLACK)


def test_bernoulli():
    x = draw("Bernoulli", [np.tile(np.float32([0, 0.3, 1]), (COUNT, 1))], seed=3.0)
    assert (x[:, 0].max(), x[:, 2].min()) == (0, 1)
    assert abs(x[:, 1].mean() - 0.3) < SLACK / 2


def test_multinomial():
    logits = np.float32([[0, -np.inf, np.log(3)], [500, 500, 500]])
    x = draw("Multinomial", [logits], sample_size=COUNT, seed=4.0)
    shares = [np.bincount(row, minlength=3) / COUNT for row in x]
    np.testing.assert_allclose(shares, [[0.25, 0, 0.75], [1 / 3] * 3], atol=SLACK / 2)
    assert x.dtype == np.int32
    assert shares[0][1] == 0


def test_dropout_in_training():
    y, kept = Node(
        "Dropout", [np.ones(COUNT, np.float32), np.float32(0.75), np.True_], "11", seed=5
    ).run({})
    np.testing.assert_array_equal(y, 4 * kept)
    assert abs(kept.mean() - 0.25) < SLACK / 2


def test_a_seed_fixes_the_numbers_on_every_target_but_not_across_turns():
    graph = """(int64 n) => (float[?, 9] y) {
        y = Loop <body = b (int64 i, bool go) => (bool more, float[9] r) {
            more = Identity (go)  r = RandomUniform <shape = [9], seed = 7.0> ()
        }> (n, "")
    }"""
    models = [
        cinter.load(model_bytes(graph), target=target)
        for target in ("cpu", "c", "opencl", "reference")
    ]
    first, *others = [model.run({"n": np.int64(3)})["y"] for model in [*models, models[0]]]
    assert len(np.unique(first)) == 27
    for other in others:
        np.testing.assert_array_equal(other, first)


def test_without_a_seed_each_run_and_each_node_has_its_own():
    graph = """() => (float[9] a, float[9] b) {
        a = RandomNormal <shape = [9]> ()  b = RandomNormal <shape = [9]> ()
    }"""
    model = cinter.load(model_bytes(graph))
    assert len(np.unique([list(model.run({}).values()) for _ in range(2)])) > 30
    assert model.check({}).ok
