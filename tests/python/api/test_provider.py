"""Cinter as an execution provider of ONNX Runtime."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cinter
import cinter.ep
import numpy as np
import onnx
import onnxruntime as ort
import pytest
from command import python
from onnx_text import model_bytes
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
from single_nodes import normal

pytestmark = pytest.mark.usefixtures("here")
NAME = cinter.ep.get_ep_name()
W = {"w": normal(128, 128) / 11}
LAYER = "(float[n, 128] x) => (float[n, 128] y) { h = MatMul (x, w)  y = Relu (h) }"
AROUND_ML = """(float[n, 128] x) => (float[n, 128] y) {
    a = MatMul (x, w)  b = Relu (a)
    c = ai.onnx.ml.Binarizer <threshold = 0.5> (b)
    d = MatMul (c, w)  y = Add (d, b)
}"""


@pytest.fixture(scope="module", autouse=True)
def registered():
    ort.register_execution_provider_library("cinter", cinter.ep.get_library_path())
    yield
    ort.unregister_execution_provider_library("cinter")


def model_of(graph, constants=W):
    model = onnx.load_from_string(model_bytes(graph, constants))
    model.opset_import.append(onnx.helper.make_opsetid("ai.onnx.ml", 3))
    return model.SerializeToString()


def session_of(model, *, takes_all=False, **provider_options):
    options = ort.SessionOptions()
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    options.add_session_config_entry("session.disable_cpu_ep_fallback", str(int(takes_all)))
    devices = [device for device in ort.get_ep_devices() if device.ep_name == NAME]
    options.add_provider_for_devices(devices, provider_options)
    return ort.InferenceSession(model, options, enable_fallback=False)


def ops_by_provider(session):
    ours, theirs = [], []
    for part in session.get_provider_graph_assignment_info():
        ops = sorted(node.op_type for node in part.get_nodes())
        ours.append(ops) if part.ep_name == NAME else theirs.extend(ops)
    return ours, sorted(theirs)


def assert_agrees(session, model, feeds):
    expected = ort.InferenceSession(model, providers=["CPUExecutionProvider"]).run(None, feeds)
    for actual, wanted in zip(session.run(None, feeds), expected, strict=True):
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(actual, wanted, rtol=1e-4, atol=1e-4, strict=True)
        else:
            np.testing.assert_array_equal(actual, wanted, strict=True)


@pytest.mark.parametrize("options", [{}, {"threads": "2"}, {"check": "true"}], ids=str)
def test_a_whole_model_has_the_bits_of_load_at_every_size(options):
    model = model_of(LAYER)
    session, own = session_of(model, **options), cinter.load(model)
    assert session.get_providers()[0] == NAME
    assert ops_by_provider(session) == ([["MatMul", "Relu"]], [])
    feeds = [{"x": normal(n, 128)} for n in [0, 1, 7, 600] * 4]
    with ThreadPoolExecutor(4) as pool:
        for x, (y,) in zip(feeds, pool.map(lambda x: session.run(None, x), feeds), strict=True):
            np.testing.assert_array_equal(y, own.run(x)["y"], strict=True)


def test_an_unsupported_op_parts_two_subgraphs():
    model = model_of(AROUND_ML)
    session = session_of(model)
    assert ops_by_provider(session) == ([["MatMul", "Relu"], ["Gemm"]], ["Binarizer"])
    assert_agrees(session, model, {"x": normal(300, 128)})


def test_strings_are_left_even_in_ops_that_are_supported():
    graph = """(string[n, 128] text) => (float[n, 128] y, string[n, 128] back) {
        x = Cast <to = 1> (text)  h = MatMul (x, w)  y = Relu (h)
        sign = Greater (y, h)  back = Where (sign, text, word)
    }"""
    model = model_of(graph, W | {"word": np.array(["no"], object)})
    session = session_of(model)
    assert ops_by_provider(session) == ([["Greater", "MatMul", "Relu"]], ["Cast", "Where"])
    assert_agrees(session, model, {"text": normal(3, 128).astype(str).astype(object)})


def test_a_node_that_would_compile_for_each_value_is_left():
    graph = """(float[n, 128] x, int64[2] to) => (float[a, b] y) {
        h = MatMul (x, w)  r = Relu (h)  y = Reshape (r, to)
    }"""
    model = model_of(graph)
    session = session_of(model)
    assert ops_by_provider(session) == ([["MatMul", "Relu"]], ["Reshape"])
    assert_agrees(session, model, {"x": normal(4, 128), "to": np.int64([-1, 16])})


def test_what_is_too_small_is_left_unless_nothing_else_may_run_it():
    model = model_of("(float[4] x) => (float[4] y) { y = Relu (x) }", {})
    assert ops_by_provider(session_of(model)) == ([], ["Relu"])
    session = session_of(model, takes_all=True)
    assert ops_by_provider(session) == ([["Relu"]], [])
    assert_agrees(session, model, {"x": normal(4)})


@pytest.mark.parametrize("inner", ["Tanh", "ai.onnx.ml.Binarizer"])
def test_control_flow_is_taken_whole_or_else_within(inner):
    graph = f"""(float[n, 128] x, int64 count) => (float[n, 128] y) {{
        bias = Sigmoid (x)
        y = Loop (count, , x) <body = step (int64 i, bool go, float[n, 128] h) =>
            (bool again, float[n, 128] next) {{
            again = Identity (go)  a = MatMul (h, w)  b = Add (a, bias)  next = {inner} (b)
        }}>
    }}"""
    model = model_of(graph)
    session = session_of(model)
    ours, theirs = ops_by_provider(session)
    assert ("Loop" in theirs, "MatMul" in theirs, bool(ours)) == (inner != "Tanh", False, True)
    assert_agrees(session, model, {"x": normal(5, 128), "count": np.array(3)})


def test_data_may_decide_an_outputs_size():
    graph = """(float[n, 128] x) => (int64[2, k] at, float[n, 128] y) {
        h = MatMul (x, w)  y = Floor (h)  at = NonZero (y)
    }"""
    model = model_of(graph, {"w": np.eye(128, dtype=np.float32)})
    session = session_of(model)
    assert ops_by_provider(session)[1] == []
    for x in normal(3, 128), np.zeros((2, 128), np.float32):
        assert_agrees(session, model, {"x": x})


def test_a_stale_shape_inside_the_file_is_forgiven():
    model = onnx.load_from_string(model_of(AROUND_ML))
    model.graph.value_info.append(onnx.helper.make_tensor_value_info("c", 1, [64, 128]))
    model = model.SerializeToString()
    session = session_of(model)
    assert len(ops_by_provider(session)[0]) == 2
    for rows in 64, 5:
        assert_agrees(session, model, {"x": normal(rows, 128)})


def test_external_data_and_bound_buffers():
    onnx.save(onnx.load_from_string(model_of(LAYER)), "m.onnx", save_as_external_data=True)
    session, x, y = session_of("m.onnx"), normal(9, 128), np.empty((9, 128), np.float32)
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_output("y", "cpu", 0, np.float32, y.shape, y.ctypes.data)
    session.run_with_iobinding(binding)
    np.testing.assert_allclose(y, np.maximum(x @ W["w"], 0), atol=1e-4)


def test_an_initializer_that_the_session_replaces_counts():
    options, x = ort.SessionOptions(), normal(9, 128)
    replacement = ort.OrtValue.ortvalue_from_numpy(np.eye(128, dtype=np.float32))
    options.add_initializer("w", replacement)
    session = ort.InferenceSession(model_of(LAYER), options, [NAME])
    assert "took 2 nodes" in cinter._core.take_provider_report()
    np.testing.assert_array_equal(session.run(None, {"x": x})[0], np.maximum(x, 0))


def test_a_precision_applies_where_there_are_layers():
    model, x = model_of(LAYER), {"x": normal(9, 128)}
    (y,) = session_of(model, precision="i8").run(None, x)
    np.testing.assert_array_equal(y, cinter.load(model, precision="i8").run(x)["y"])
    plain = model_of("(float[4] x) => (float[4] y) { y = Relu (x) }", {})
    assert_agrees(session_of(plain, takes_all=True, precision="i8"), plain, {"x": normal(4)})


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"threads": "two"}, "not a number"),
        ({"threads": "-3"}, "from 1 to 256"),
        ({"precision": "i7"}, "i7"),
        ({"speed": "1"}, "has no option 'speed'"),
    ],
)
def test_a_bad_option_is_a_status(options, words):
    with pytest.raises(Exception, match=words):
        session_of(model_of(LAYER), **options)


def test_a_failed_run_is_a_status():
    graph = "(int64[n] i) => (float[n, 128] y) { x = Gather (w, i)  y = MatMul (x, w) }"
    session = session_of(model_of(graph))
    with pytest.raises(InvalidArgument, match="index 128 is out of range for an axis"):
        session.run(None, {"i": np.int64([128])})
    assert session.run(None, {"i": np.int64([1])})[0].shape == (1, 128)


def test_a_cpp_program_needs_no_python():
    root = Path(__file__).resolve().parents[3]
    (host,) = Path(ort.__file__).parent.glob("capi/libonnxruntime.so.*")
    program = root / "build/dev/tests/provider_host"
    Path("m.onnx").write_bytes(model_of(AROUND_ML))
    x = normal(3, 128)
    done = subprocess.run(
        [program, host, cinter.ep.get_library_path(), "m.onnx"],
        input=x.tobytes(),
        capture_output=True,
        check=True,
    )
    (expected,) = ort.InferenceSession("m.onnx").run(None, {"x": x})
    np.testing.assert_allclose(np.frombuffer(done.stdout, "f4"), expected.ravel(), atol=1e-4)
    assert b"Cinter took 3 nodes in 2 subgraphs" in done.stderr


def test_the_patch_reaches_every_way_of_making_a_session():
    Path("m.onnx").write_bytes(model_of(LAYER))
    code = """
        import warnings, cinter
        from onnxruntime import InferenceSession, SessionOptions, get_available_providers
        warnings.simplefilter("ignore")
        class Own(InferenceSession): pass
        cinter.patch_onnxruntime()
        cinter.patch_onnxruntime()
        cpu, shared, saving = "CPUExecutionProvider", SessionOptions(), SessionOptions()
        saving.optimized_model_filepath = "saved.onnx"
        again = Own("m.onnx", shared)
        again.set_providers([cpu])
        for session in [
            again,
            InferenceSession("m.onnx", shared, [cpu], [{}]),
            InferenceSession("m.onnx", providers=["CUDAExecutionProvider", (cpu, {})]),
            InferenceSession(path_or_bytes=open("m.onnx", "rb").read()),
            InferenceSession("m.onnx", providers=get_available_providers()),
            InferenceSession("m.onnx", provider_options=[]),
            InferenceSession("m.onnx", saving),
        ]:
            print(session.get_providers()[0][:3])
    """
    assert python(code) == "Cin\n" * 6 + "CPU\n"


@pytest.mark.parametrize("program", [["app.py"], ["-m", "app"]])
def test_accelerate_runs_a_program_as_python_would(program):
    Path("m.onnx").write_bytes(model_of(AROUND_ML))
    Path("beside.py").write_text("import onnxruntime")
    Path("app.py").write_text(
        "import sys, beside\n"
        "sessions = [beside.onnxruntime.InferenceSession('m.onnx') for _ in range(2)]\n"
        "print(__name__, sys.argv[1:], sessions[0].get_providers()[0])\n"
        "class Own: pass\n"
        "import atexit, pickle; atexit.register(pickle.dumps, Own())\n"
        "sys.exit(7)"
    )
    arguments = ["--threads", "x", "--", "-m"]
    command = [sys.executable, "-m", "cinter.accelerate", *program, *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (7, f"__main__ {arguments} {NAME}\n")
    assert done.stderr == (
        "cinter: m.onnx: took 3 nodes in 2 subgraphs, and left 1 to ONNX Runtime: "
        "ai.onnx.ml.Binarizer (not supported)\n"
    )
