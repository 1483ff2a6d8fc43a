"""Files and feeds that bend the standard in ways that ONNX Runtime allows."""

import cinter
import numpy as np
import onnx
import onnx.parser
import pytest
from command import json_of, output_of, results_of
from onnx_text import model_bytes
from single_nodes import normal


def run(model, **feeds):
    (y,) = cinter.load(model.SerializeToString(), target="reference").run(feeds).values()
    return y


def test_nodes_may_come_in_any_order_in_subgraphs_and_functions_too():
    model = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["" : 18, "own" : 1]>
    main (bool c, float[3] x) => (float[3] y) {
        y = If (c) <
            then_branch = a () => (float[3] r) { r = Neg (sum)  sum = Add (doubled, x) },
            else_branch = b () => (float[3] r) { r = own.square_plus_one (doubled) }>
        doubled = Add (x, x)
    }
    <domain: "own", opset_import: ["" : 18]> square_plus_one (v) => (w) {
        w = Add (square, one)  square = Mul (v, v)  one = Constant <value_float = 1.0> ()
    }""")
    x = np.float32([1, 2, 3])
    assert run(model, c=np.True_, x=x).tolist() == [-3, -6, -9]
    assert run(model, c=np.False_, x=x).tolist() == [5, 17, 37]


def test_a_cycle_through_a_subgraph_is_an_error():
    graph = """(bool c) => (float y) {
        z = If (c) <then_branch = a () => (float r) { r = Neg (y) },
                    else_branch = b () => (float r) { r = Abs (y) }>
        y = Relu (z)
    }"""
    with pytest.raises(cinter.Error, match="cycle: node 'y' reads from node 'z'"):
        cinter.load(model_bytes(graph))


@pytest.mark.parametrize(
    "imports", ['"" : 11, "" : 13', '"" : 13, "" : 11', '"" : 9, "ai.onnx" : 13']
)
def test_the_highest_import_of_a_domain_counts(imports):
    """Before opset 13, Softmax worked on all axes but the first together."""
    model = onnx.parser.parse_model(f"""<ir_version: 9, opset_import: [{imports}, "own" : 1]>
    main (float[1, 2, 2] x) => (float[1, 2, 2] y) {{
        a = Softmax (x)  b = own.soft (x)  y = Add (a, b)
    }}
    <domain: "own", opset_import: [{imports}]> soft (v) => (w) {{ w = Softmax (v) }}""")
    assert run(model, x=np.zeros((1, 2, 2), np.float32)).tolist() == [[[1, 1], [1, 1]]]


@pytest.mark.parametrize("sizes", [(2, 2), (2, 50_000), (50_000, 2), (50_000, 50_000)])
def test_the_last_of_two_initializers_counts(sizes):
    """A large one stays in the file, and so takes another way through the importer."""
    model = onnx.load_from_string(model_bytes("() => (float[?] y) { y = Neg (w) }"))
    first, last = normal(sizes[0]), normal(sizes[1]) + 1
    model.graph.initializer.extend(onnx.numpy_helper.from_array(w, "w") for w in (first, last))
    np.testing.assert_array_equal(run(model), -last)


def test_a_constant_node_may_stand_again_too():
    graph = """() => (float y) {
        w = Constant <value_float = 2.0> ()  y = Neg (w)  w = Constant <value_float = 3.0> ()
    }"""
    assert run(onnx.load_from_string(model_bytes(graph, {"w": np.float32(1)}))) == -3


@pytest.mark.parametrize(("data", "count"), [([5, 6, 7, 8], 2), ([5], 0), ([], 0)])
def test_external_data_of_length_0_is_as_long_as_its_tensor(data, count, here):
    model = onnx.load_from_string(model_bytes("() => (float[?] y) { y = Neg (w) }"))
    w = model.graph.initializer.add(name="w", dims=[count], data_type=onnx.TensorProto.FLOAT)
    w.data_location = onnx.TensorProto.EXTERNAL
    for key, value in {"location": "w.bin", "offset": 4 if data else 0, "length": 0}.items():
        w.external_data.add(key=key, value=str(value))
    np.float32(data).tofile("w.bin")
    (here / "model.onnx").write_bytes(model.SerializeToString())
    y = cinter.load("model.onnx", target="reference").run({})["y"]
    np.testing.assert_array_equal(-y, data[1 : 1 + count])


SCALARS = """(float[3] x, int64 rate, float total) => (float[3] y, float sum) {
    real = Cast <to = 1> (rate)  y = Mul (x, real)  sum = Add (total, real)
}"""


def test_a_scalar_may_come_as_an_array_of_one_element():
    x = np.float32([1, 2, 3])
    feeds = {"x": x, "rate": np.int64([8]), "total": np.float32([1])}
    runtime = cinter.InferenceSession(model_bytes(SCALARS))
    model = runtime.model
    assert model.run(feeds)["sum"].tolist() == 9
    assert runtime.run(["y"], feeds | {"rate": [2]})[0].tolist() == [2, 4, 6]
    assert model.check(feeds).ok
    session = model.session(state={"sum": "total"})
    session.run(feeds)
    session.run({"x": x, "rate": np.int64([[2]])})
    assert session.state["total"].tolist() == 11
    assert model.stats.compilations == 1
    with pytest.raises(cinter.Error, match=r"input 'rate': expected i64\[\], got i64\[2\]"):
        model.run(feeds | {"rate": np.int64([8, 8])})


def test_an_input_of_no_declared_rank_keeps_its_axes():
    model = onnx.load_from_string(model_bytes("(float x) => (float[?] y) { y = Neg (x) }"))
    model.graph.input[0].type.tensor_type.ClearField("shape")
    assert run(model, x=np.float32([2])).tolist() == [-2]


def test_the_command_takes_such_a_scalar(here):
    (here / "model.onnx").write_bytes(model_bytes(SCALARS))
    np.save("rate.npy", np.int64([8]))
    np.save("total.npy", np.float32([1]))
    given = ["--input", "rate=rate.npy", "--input", "total=total.npy"]
    output_of("compile", "model.onnx", "-o", "model.so", *given[:2])
    assert json_of("check", "model.onnx", *given)["failures"] == []
    for source in ["model.onnx", *given], ["model.so", *given[2:]]:
        assert results_of(*source, "--random-inputs", "--output-dir", "out")["sum"].tolist() == 9
