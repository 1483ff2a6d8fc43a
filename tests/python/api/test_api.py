"""Loading a model from Python, and what it says about itself."""

import ast
import pickle
import re
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import cinter
import numpy as np
import onnx
import pytest
from onnx_text import model_bytes

WEIGHTS = np.arange(12, dtype=np.float32).reshape(4, 3)
ONNX = model_bytes(
    "(float[n,4] x) => (float[n,3] z, int64[n,4] a) { z = MatMul (x, w)  a = Cast <to = 7> (x) }",
    {"w": WEIGHTS},
)
X = np.arange(8, dtype=np.float32).reshape(2, 4)


@pytest.fixture(scope="module")
def model():
    return cinter.load(ONNX, threads=2)


def assert_right(outputs):
    assert list(outputs) == ["z", "a"]
    np.testing.assert_array_equal(outputs["z"], X @ WEIGHTS, strict=True)
    np.testing.assert_array_equal(outputs["a"], X.astype(np.int64), strict=True)


def test_only_the_interface_is_public():
    public = {name for name in dir(cinter) if not name.startswith("_")}
    # `from cinter import *` must not need onnx.
    assert public - {"onnx_backend"} | {"__version__"} == set(cinter.__all__)
    assert re.fullmatch(r"\d+\.\d+\.\d+", cinter.__version__)


@pytest.mark.parametrize("module", ["_core", "ops", "te"])
def test_the_stubs_list_just_what_is_there(module):
    def compare(stub, thing):
        named = {n.name: n for n in stub.body if isinstance(n, ast.ClassDef | ast.FunctionDef)}
        there = {name for name, x in vars(thing).items() if not isinstance(x, ModuleType)}
        assert {name for name in there ^ named.keys() if not name.startswith("_")} == set()
        for name, node in named.items():
            if isinstance(node, ast.ClassDef) and name not in ("_DLPack", "Options"):
                compare(node, getattr(thing, name))

    def text_of(name):
        return Path(cinter.__file__).with_name(f"{name}.pyi").read_text()

    text = text_of(module).replace("from cinter._functions import *", text_of("_functions"))
    compare(ast.parse(text), getattr(cinter, module))


def test_an_error_crosses_to_another_process():
    copy = pickle.loads(pickle.dumps(cinter.Error("why")))
    assert (type(copy), str(copy)) == (cinter.Error, "why")


@pytest.mark.parametrize("spell", [str, Path])
@pytest.mark.parametrize("name", ["my modèle.onnx", "latin\udce8.onnx"])
def test_loads_a_path(spell, name, tmp_path):
    (tmp_path / name).write_bytes(ONNX)
    assert_right(cinter.load(spell(tmp_path / name)).run({"x": X}))


@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview])
@pytest.mark.parametrize("target", ["cpu", "c", "reference"])
def test_loads_bytes(kind, target):
    assert_right(cinter.load(kind(ONNX), target=target, cache=False).run({"x": X}))


def test_finds_the_external_data_of_bytes(tmp_path):
    path = tmp_path / "model.onnx"
    onnx.save(onnx.load_from_string(ONNX), path, save_as_external_data=True, size_threshold=0)
    assert_right(cinter.load(path.read_bytes(), data_dir=tmp_path).run({"x": X}))


def test_signature(model):
    ports = [(port.name, port.dtype, port.shape) for port in model.inputs + model.outputs]
    assert ports == [
        ("x", np.float32, ("n", 4)),
        ("z", np.float32, ("n", 3)),
        ("a", np.int64, ("n", 4)),
    ]
    assert isinstance(model.inputs[0].dtype, np.dtype)
    assert repr(model.inputs[0]) == "TensorInfo(name='x', dtype=float32, shape=('n', 4))"


@pytest.mark.parametrize(
    "option", [{"dims": {"n": 2}}, {"dims": {"n": np.int64(2)}}, {"shapes": {"x": X.shape}}]
)
def test_fixed_sizes(option):
    model = cinter.load(ONNX, **option)
    assert model.outputs[0].shape == (2, 3)
    assert_right(model.run({"x": X}))
    with pytest.raises(cinter.Error, match=r"input 'x': expected f32\[2, 4\], got f32\[1, 4\]"):
        model.run({"x": X[:1]})


@pytest.mark.parametrize("names", [["a"], ("a", "z")])
def test_chosen_outputs(names):
    assert list(cinter.load(ONNX, outputs=names).run({"x": X})) == list(names)


def test_stats(model):
    for rows in (1, 7, 0, 300):
        model.run({"x": np.ones((rows, 4), np.float32)})
    stats = model.stats
    assert stats.compilations == 1
    assert 1 <= stats.kernels <= 2
    assert stats.compile_seconds > 0
    assert repr(stats).startswith(f"Stats(kernels={stats.kernels}, arena_bytes={stats.arena_bytes}")


@pytest.mark.parametrize(
    ("stage", "word"),
    [
        ("graph", "dot("),
        ("groups", "fusion("),
        ("loops", "for "),
        ("llvm", "define "),
        ("asm", "ret"),
        ("c", "(cinter_kernel_call *call) {"),
        ("plan", "launch"),
        ("dot", "digraph"),
    ],
)
def test_explain(model, stage, word):
    assert word in model.explain(stage)


def test_the_graph_loads_back(model, tmp_path):
    path = tmp_path / "model.cir"
    path.write_text(model.explain("graph"))
    assert_right(cinter.load(path).run({"x": X}))


@pytest.mark.parametrize(("stage", "cause"), [("ir", "no stage 'ir'"), (None, "expected a str")])
def test_bad_stage(model, stage, cause):
    with pytest.raises(cinter.Error, match=cause):
        model.explain(stage)


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ({"threads": 0}, "threads: expected a positive int, got 0"),
        ({"threads": -1}, "threads: expected a positive int"),
        ({"threads": 1.5}, "threads: expected a positive int"),
        ({"threads": "2"}, "threads: expected a positive int"),
        ({"threads": 2**40}, "threads: expected a positive int"),
        ({"target": "tpu"}, "'tpu'"),
        ({"target": 3}, "target: expected a str"),
        ({"dims": [2]}, "dims: expected a dict"),
        ({"dims": {"n": 2.5}}, "dims: expected a dict"),
        ({"dims": {"n": -2}}, "-2"),
        ({"dims": {"m": 2}}, "'m'"),
        ({"shapes": {"x": 2}}, "shapes: expected a dict"),
        ({"shapes": {"x": (2, 5)}}, "'x'"),
        ({"shapes": {"w2": (2, 4)}}, "'w2'"),
        ({"outputs": "z"}, "outputs: expected a list"),
        ({"outputs": []}, "outputs: expected a list"),
        ({"outputs": ["y"]}, "no output 'y'"),
        ({"data_dir": 3}, "data_dir: expected a path"),
        ({"cache": "no"}, "cache: expected a bool"),
    ],
    ids=str,
)
def test_bad_option(option, cause):
    with pytest.raises(cinter.Error, match=cause):
        cinter.load(ONNX, **option)


@pytest.mark.parametrize("source", [None, 3, ["model.onnx"], "a\0b"], ids=repr)
def test_bad_source(source):
    with pytest.raises(cinter.Error, match="model: expected a path, or an ONNX model or its bytes"):
        cinter.load(source)


def test_an_error_with_a_path_that_is_not_utf8(tmp_path):
    with pytest.raises(cinter.Error, match=r"latin\\xe8.onnx: can't open it"):
        cinter.load(tmp_path / "latin\udce8.onnx")


def test_importing_needs_only_numpy():
    code = "import sys, cinter; print(*{'onnx', 'torch', 'ml_dtypes'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_a_plan_that_was_refused_is_refused_again():
    graph = "(float[2,3] x, int64[1] axes) => (float[?,?] y) { y = ReduceSum (x, axes) }"
    plan = cinter.load(model_bytes(graph), target="reference").plan()
    plan.bind("x", np.ones((2, 3), np.float32))
    plan.bind("axes", np.int64([0]))
    for _ in range(2):
        with pytest.raises(cinter.Error, match="reference"):
            plan.run()
