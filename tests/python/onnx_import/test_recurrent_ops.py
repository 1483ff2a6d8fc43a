"""RNN, GRU and LSTM, beside ONNX Runtime."""

import cinter
import numpy as np
import pytest
from single_nodes import Node, normal

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
HIDDEN, FEATURES = 5, 3


def layer(op, direction="forward", optional=False, **attributes):
    ways = 2 if direction == "bidirectional" else 1
    rows = GATES[op] * HIDDEN
    inputs = [
        f"[steps,batch,{FEATURES}]",
        normal(ways, rows, FEATURES),
        normal(ways, rows, HIDDEN) / 2,
    ]
    if optional:
        state = f"[{ways},batch,{HIDDEN}]"
        inputs += [normal(ways, 2 * rows), "int32[batch]", state]
        inputs += [state, normal(ways, 3 * HIDDEN)] if op == "LSTM" else []
    outputs = "111" if op == "LSTM" else "11"
    return Node(op, inputs, outputs, 14, hidden_size=HIDDEN, direction=direction, **attributes)


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("op", GATES)
def test_every_input_with_rows_of_different_lengths(op, direction):
    node = layer(op, direction, optional=True)
    node.check(steps=6, batch=3, x4=[6, 2, 5]).check(steps=1, batch=1, x4=[1])
    assert node.compiled.stats.compilations == 1


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("GRU", {"linear_before_reset": 1}),
        ("GRU", {"clip": 0.5}),
        ("LSTM", {"input_forget": 1}),
        ("LSTM", {"clip": 0.5}),
        ("RNN", {"activations": ["Relu"], "clip": 2.0}),
        (
            "GRU",
            {
                "activations": ["HardSigmoid", "Softsign"],
                "activation_alpha": [0.3],
                "activation_beta": [0.4],
            },
        ),
        (
            "LSTM",
            {
                "activations": ["Sigmoid", "LeakyRelu", "ScaledTanh"],
                "activation_alpha": [0.1, 0.9],
                "activation_beta": [0.8],
            },
        ),
    ],
)
def test_attributes(op, attributes):
    layer(op, optional=True, **attributes).check(steps=4, batch=2, x4=[4, 4])


def test_a_step_of_an_lstm_launches_few_kernels_and_no_steps_give_the_first_state():
    node = layer("LSTM")
    node.check(steps=100, batch=2)
    assert node.compiled.stats.kernels <= 410
    y, h, _ = node.run(node.feeds(steps=0, batch=2))
    assert y.shape == (0, 1, 2, HIDDEN)
    np.testing.assert_array_equal(h, np.zeros((1, 2, HIDDEN)))


@pytest.mark.parametrize("op", GATES)
def test_a_length_out_of_range_is_refused(op):
    node = layer(op, "bidirectional", optional=True)
    for length in -1, 7, 2**31 - 1:
        with pytest.raises(cinter.Error, match="out of range") as caught:
            node.run(node.feeds(steps=6, batch=2, x4=[3, length]))
        assert caught.value.kind == "bad_input"
    node.check(steps=6, batch=2, x4=[3, 6])
