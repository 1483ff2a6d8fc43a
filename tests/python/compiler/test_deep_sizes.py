"""Open sizes that build on each other, layer after layer, stay small."""

import cinter
import numpy as np
import onnx
import pytest
from onnx_text import model_bytes
from single_nodes import normal, runtime

CONSTANTS = {"zero": [0], "one": [1], "two": [2], "last": [-1], "end": [2**63 - 1]}
JOIN = "c# = Concat<axis = 1>(h#, t#)  p# = MatMul(c#, w)  x@ = Add(x#, p#)"
LAYERS = {
    "roll": f"h# = Slice(x#, last, end, one)  t# = Slice(x#, zero, last, one)  {JOIN}",
    "class token": f"h# = Slice(x#, zero, one, one)  t# = Slice(x#, one, end, one)  {JOIN}",
    "evens first": "h# = Slice(x#, zero, end, one, two)  t# = Slice(x#, one, end, one, two)"
    f"  {JOIN}",
    "tail": "x@ = Slice(x#, one, end, one)",
}


def chain(kind, layers):
    nodes = [LAYERS[kind].replace("#", str(i)).replace("@", str(i + 1)) for i in range(layers)]
    graph = f"(float[b,n,8] x0) => (float[b,m,8] x{layers}) {{ {' '.join(nodes)} }}"
    return model_bytes(graph, {**CONSTANTS, "w": normal(8, 8) / 16})


@pytest.mark.parametrize(
    ("kind", "layers", "size"),
    [
        ("roll", 12, "n"),
        ("class token", 12, "n"),
        ("tail", 250, "max(n - 250, 0)"),
        ("evens first", 12, None),
    ],
)
def test_a_chain_compiles_once_and_is_right(kind, layers, size):
    source = chain(kind, layers)
    model = cinter.load(source)
    assert size in (None, model.outputs[0].shape[1])
    for length in (1, 2, 7, 260):
        feeds = {"x0": normal(2, length, 8)}
        (expected,) = runtime(onnx.load_from_string(source), feeds)
        np.testing.assert_allclose(*model.run(feeds).values(), expected, 1e-4, 1e-5)
    assert model.stats.compilations == 1


@pytest.mark.parametrize("kind", LAYERS)
def test_the_program_grows_as_the_graph_does(kind, tmp_path):
    def read(source):
        (tmp_path / "model.onnx").write_bytes(source)
        return cinter.read(tmp_path / "model.onnx")

    few, many = (len(str(read(chain(kind, layers)))) for layers in (12, 120))
    assert many < 15 * few


def of_many(count, op, shape):
    inputs = ", ".join(f"float[{shape.replace('#', str(i))}] x{i}" for i in range(count))
    names = ", ".join(f"x{i}" for i in range(count))
    return cinter.load(model_bytes(f"({inputs}) => (y) {{ y = {op}({names}) }}"))


def test_a_sum_of_many_inputs_with_no_sizes():
    feeds = {f"x{i}": np.full((2, 3), i, "f") for i in range(300)}
    assert np.all(of_many(300, "Sum", "?,?").run(feeds)["y"] == sum(range(300)))


def test_a_concat_of_many_lengths():
    feeds = {f"x{i}": np.full((i % 3, 2), i, "f") for i in range(100)}
    y = of_many(100, "Concat<axis = 0>", "n#,2").run(feeds)["y"]
    np.testing.assert_array_equal(y, np.concatenate(list(feeds.values())))


def test_a_chain_built_in_code_grows_as_its_layers_do():
    def build(layers):
        builder = cinter.Builder()
        x = builder.input("x", "i64", ["n"])
        for _ in range(layers):
            x = x - cinter.ops.concat([x[::2], x[1::2]], 0)
        builder.output("y", x)
        return builder.build()

    assert len(str(build(300))) < 15 * len(str(build(30)))
    x = y = np.arange(11) ** 2
    for _ in range(12):
        y = y - np.concatenate([y[::2], y[1::2]])
    np.testing.assert_array_equal(cinter.compile(build(12)).run({"x": x})["y"], y)
