"""A pickled model carries all that it was read from."""

import pickle
from pathlib import Path

import cinter
import numpy as np
import pytest
from command import python
from onnx_text import model_bytes
from small_models import assert_is_layer, layer, rows

pytestmark = pytest.mark.usefixtures("here")


def from_library():
    cinter.export(layer(), "layer.so")
    return cinter.load("layer.so")


SOURCES = {
    "file": lambda: cinter.load(layer()),
    "external data": lambda: cinter.load(layer(external=True)),
    "bytes": lambda: cinter.load(Path(layer(external=True)).read_bytes(), data_dir="."),
    "program": lambda: cinter.compile(cinter.read(layer())),
    "library": from_library,
}


@pytest.mark.parametrize("source", SOURCES)
def test_it_runs_in_another_process_once_its_files_are_gone(source):
    model = SOURCES[source]()
    for path in Path().iterdir():
        path.unlink()
    Path("pickle").write_bytes(pickle.dumps(pickle.loads(pickle.dumps(model))))
    code = """
        import pickle, small_models
        small_models.assert_is_layer(pickle.load(open("pickle", "rb")))
        print("right")
    """
    assert python(code) == "right\n"


def test_the_options_travel_as_they_were_at_the_load():
    dims = {"n": 5}
    model = cinter.load(layer(), dims=dims, precision="bf16")
    dims["n"] = 6
    twin = pickle.loads(pickle.dumps(model))
    assert twin.inputs[0].shape[0] == 5
    np.testing.assert_array_equal(twin.run(rows(5))["y"], model.run(rows(5))["y"])


def test_a_model_that_its_runs_compile():
    graph = "(float[6] x, int64[2] to) => (float[a,b] y) { y = Reshape (x, to) }"
    twin = pickle.loads(pickle.dumps(cinter.load(model_bytes(graph))))
    assert twin.run({"x": np.zeros(6, np.float32), "to": np.int64([-1, 2])})["y"].shape == (3, 2)


def test_a_file_that_has_been_written_to_is_refused():
    model = cinter.load(layer())
    Path("layer.onnx").write_bytes(b"")
    with pytest.raises(cinter.Error, match="has been written to"):
        pickle.dumps(model)
    assert_is_layer(model)


def test_programs_sessions_and_errors():
    program = cinter.read(layer())
    assert pickle.loads(pickle.dumps(program)) == program
    assert_is_layer(pickle.loads(pickle.dumps(cinter.InferenceSession("layer.onnx"))).model)
    with pytest.raises(cinter.Error) as caught:
        cinter.compile(program).run(rows(1), timeout=0)
    assert pickle.loads(pickle.dumps(caught.value)).kind == "resources"
