"""A bad model file gets one error, which names the file and the cause."""

import io

import cinter
import numpy as np
import onnx
import pytest
from onnx_text import model_bytes

WEIGHTS = np.arange(12, dtype=np.float32).reshape(4, 3)
GOOD = model_bytes("(float[n,4] x) => (float[n,3] y) { y = MatMul (x, w) }", {"w": WEIGHTS})


def with_nodes(nodes, opset=18):
    graph = f"(float[n,4] x, int64[2] s) => (float[n,3] y) {{ {nodes} }}"
    return model_bytes(graph, {"w": WEIGHTS}, opset)


def changed(change):
    model = onnx.load_from_string(GOOD)
    change(model.graph)
    return model.SerializeToString()


def npy_bytes():
    file = io.BytesIO()
    np.save(file, WEIGHTS)
    return file.getvalue()


def error_of(source):
    with pytest.raises(cinter.Error) as raised:
        cinter.load(source)
    return str(raised.value)


BAD_FILES = {
    "empty": (b"", "the file is empty"),
    "truncated": (GOOD[: len(GOOD) // 2], "truncated"),
    "web page": (b"<!DOCTYPE html>\n<title>Sign in</title>\n", "not an ONNX model"),
    "array": (npy_bytes(), "not an ONNX model"),
    "lfs pointer": (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "Git LFS"),
    "old opset": (with_nodes("y = MatMul (x, w)", opset=6), "opset 6 is not supported"),
    "future opset": (with_nodes("y = MatMul (x, w)", opset=999), "opset 999 is not supported"),
    "unsupported ops": (
        with_nodes("a = Foo (x)  b = Bar (a)  c = Foo (b)  y = com.acme.Baz (c)"),
        "Bar (1 node), Foo (2 nodes), com.acme.Baz (1 node)",
    ),
    "unknown attribute": (
        with_nodes("y = MatMul <transB = 1> (x, w)"),
        "node 'y' (MatMul): attribute 'transB' is not supported",
    ),
    "unknown mode": (with_nodes('y = Gelu <approximate = "fast"> (x)', 20), "is 'fast'"),
    "missing attribute": (with_nodes("y = Concat (x, x)"), "attribute 'axis' is missing"),
    "too few operands": (with_nodes("y = MatMul (x)"), "input 1 is missing"),
    "too many operands": (with_nodes("y = MatMul (x, w, w)"), "input 2 ('w') is not supported"),
    "wrong sizes": (with_nodes("y = MatMul (w, w)"), "inner sizes differ: f32[4, 3] x f32[4, 3]"),
    "wrong axis": (with_nodes("y = Softmax <axis = 2> (x)"), "axis 2 is out of range for rank 2"),
    "undefined value": (with_nodes("y = MatMul (x, v)"), "'v' is not defined"),
    "cycle": (with_nodes("y = Relu (z)  z = MatMul (y, w)"), "cycle: node 'z' reads from node 'y'"),
    "short weights": (
        changed(lambda graph: setattr(graph.initializer[0], "raw_data", bytes(40))),
        "initializer 'w': f32[4, 3] takes 48 bytes, but its data has 40",
    ),
    "string input": (
        changed(lambda graph: setattr(graph.input[0].type.tensor_type, "elem_type", 8)),
        "input 'x': element type string is not supported",
    ),
}


@pytest.mark.parametrize("kind", BAD_FILES)
def test_bad_file(kind, tmp_path):
    contents, cause = BAD_FILES[kind]
    path = tmp_path / "my model.onnx"
    path.write_bytes(contents)
    assert error_of(path).startswith(f"{path}: ")
    assert cause in error_of(path)
    assert cause in error_of(contents)


def test_missing_file(tmp_path):
    path = tmp_path / "lost.onnx"
    assert error_of(path).startswith(f"{path}: can't open it")


def test_every_truncation_is_refused():
    for size in range(1, len(GOOD)):
        assert "truncated" in error_of(GOOD[:size])


@pytest.fixture
def split_model(tmp_path):
    """A model whose weights are in the file `weights.bin` beside it."""
    path = tmp_path / "model.onnx"
    model = onnx.load_from_string(GOOD)
    onnx.save(model, path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    return path


def test_whole_external_data_loads(split_model):
    outputs = cinter.load(split_model).run({"x": np.eye(4, dtype=np.float32)})
    np.testing.assert_array_equal(outputs["y"], WEIGHTS)


def test_missing_external_data(split_model):
    split_model.with_name("weights.bin").unlink()
    assert "weights.bin: can't open it" in error_of(split_model)


def test_truncated_external_data(split_model):
    split_model.with_name("weights.bin").write_bytes(bytes(10))
    assert "past the end of 'weights.bin'" in error_of(split_model)


def test_external_data_of_bytes_needs_a_folder(split_model):
    assert "give the data's folder" in error_of(split_model.read_bytes())
