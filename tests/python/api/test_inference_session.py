"""Each script here runs under Cinter and under ONNX Runtime, and must see the same."""

import os
import pickle
import queue
import subprocess
import sys
import warnings
from pathlib import Path

import cinter
import numpy as np
import onnx
import onnxruntime
import pytest
from command import python
from onnx_text import model_bytes

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
X = np.arange(6, dtype=np.float32).reshape(2, 3)
FEEDS = {"x": X, "ids": np.int64([7, 8]), "flag": np.array(True)}


def example():
    graph = """(float[batch,3] x, int64[?] ids, bool flag, float[3] gain)
        => (float[batch,3] y, int64[count] doubled, double[?,columns] wide, bool unset) {
        y = Mul(x, gain)
        doubled = Add(ids, ids)
        wide = Cast<to = 11>(x)
        unset = Not(flag)
    }"""
    model = onnx.load_from_string(model_bytes(graph, {"gain": np.float32([1, 2, 3])}))
    model.producer_name, model.domain, model.model_version = "maker", "org.example", 3
    model.doc_string, model.graph.doc_string = "Of the model", "Of the graph"
    onnx.helper.set_model_props(model, {"labels": "süß"})
    return model.SerializeToString()


MODEL = example()


def assert_alike(script):
    def plain(value):
        if isinstance(value, np.ndarray):
            return value.dtype, value.shape, value.tolist()
        return [plain(part) for part in value] if isinstance(value, list | tuple) else value

    assert plain(list(script(cinter))) == plain(list(script(onnxruntime)))


@pytest.fixture(scope="module")
def session():
    return cinter.InferenceSession(MODEL)


@pytest.mark.parametrize("overrides", [{}, {"batch": 2}])
def test_descriptions(overrides):
    def script(ort):
        options = ort.SessionOptions()
        options.intra_op_num_threads = 1
        for name, size in overrides.items():
            options.add_free_dimension_override_by_name(name, size)
        s = ort.InferenceSession(MODEL, options, providers=[CPU])
        for ports in s.get_inputs(), s.get_outputs(), s.get_overridable_initializers():
            yield [(port.name, port.type, port.shape) for port in ports]
        meta = s.get_modelmeta()
        yield meta.producer_name, meta.graph_name, meta.domain, meta.version
        yield meta.description, meta.graph_description, meta.custom_metadata_map
        yield s.get_providers(), s.get_provider_options(), s.end_profiling()
        yield s.get_session_options().intra_op_num_threads

    assert_alike(script)


def test_a_file_with_no_version():
    model = model_bytes("(float x) => (float y) { y = Neg(x) }")
    assert_alike(lambda ort: [ort.InferenceSession(model).get_modelmeta().version])


def test_defaults_and_constants():
    def script(ort):
        for kind in "SessionOptions", "RunOptions":
            options = getattr(ort, kind)()
            for name in dir(getattr(onnxruntime, kind)):
                if name[0] != "_" and isinstance(vars(getattr(onnxruntime, kind))[name], property):
                    value = getattr(options, name)
                    yield name, getattr(value, "value", value)
        for enum in ort.GraphOptimizationLevel, ort.ExecutionMode, ort.ExecutionOrder:
            yield {name: int(member) for name, member in enum.__members__.items()}
        yield CPU in ort.get_available_providers(), CUDA in ort.get_all_providers()

    assert_alike(script)


@pytest.mark.parametrize("form", [str, Path, Path.read_bytes])
def test_runs(form, tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(MODEL)

    def script(ort):
        s = ort.InferenceSession(form(path))
        yield s.run(None, FEEDS), s.run([], FEEDS, ort.RunOptions())
        yield s.run(output_names=["unset", "y"], input_feed={**FEEDS, "gain": X[1]})
        yield s.run(None, {**FEEDS, "x": [[0.1, 2, True]], "ids": [2**60 + 1]})
        s.set_providers([CPU], [{}])
        yield s.run(None, {**FEEDS, "x": list(X), "ids": []})

    assert_alike(script)


def test_a_python_number_is_a_tensor_of_rank_zero(session):
    assert session.run(["unset"], {**FEEDS, "flag": False}) == [True]


@pytest.mark.parametrize(
    ("feed", "message"),
    [
        ({"ids": [1.5]}, "input 'ids': int64 can't hold 1.5"),
        ({"ids": [2**63]}, "int64 can't hold 9223372036854775808"),
        ({"ids": [2**60 + 1, 1.0]}, "int64 can't hold 1152921504606846977"),
        ({"ids": [float("nan")]}, "can't hold nan"),
        ({"ids": ["1"]}, "expected numbers"),
        ({"flag": 2}, "bool can't hold 2"),
        ({"x": [[1e39, 0, 0]]}, "float32 can't hold 1e\\+39"),
        ({"x": [[2**24 + 1, 0, 0]]}, "float32 can't hold 16777217"),
        ({"x": [[1, 2, 3], [4]]}, "differ in length"),
        ({"x": np.float64(X)}, "input 'x'.*f64"),
        ({"z": [1]}, "there is no input 'z'"),
    ],
)
def test_a_lossy_or_wrong_input_is_refused(session, feed, message):
    with pytest.raises(cinter.Error, match=message):
        session.run(None, {**FEEDS, **feed})


def test_wrong_calls_are_errors(session):
    stop = cinter.RunOptions()
    stop.terminate = True
    unrun = session.io_binding()
    unrun.bind_output("y")
    for call, message in [
        (lambda: session.run(["z"], FEEDS), "there is no output 'z'"),
        (lambda: session.run("y", FEEDS), "expected a list"),
        (lambda: session.run(None, [X]), "expected a dict"),
        (lambda: session.run(None, FEEDS, stop), "terminate"),
        (lambda: session.run_with_iobinding(session.io_binding()), "no output is bound"),
        (unrun.get_outputs, "'y' has no value"),
        (lambda: unrun.bind_input("x", "cpu", 0, np.float32, [2, 3], 0), "no buffer"),
        (lambda: unrun.bind_output("y", "cann"), "'cann' is not supported"),
        (lambda: unrun.bind_output("y", buffer_ptr=X.ctypes.data), "needs an element_type"),
        (lambda: cinter.InferenceSession(b"no model"), "ONNX model"),
        (lambda: cinter.InferenceSession(MODEL, onnxruntime.SessionOptions()), "sess_options"),
        (lambda: cinter.InferenceSession(MODEL, providers=CPU), "expected a list"),
        (lambda: cinter.InferenceSession(MODEL, None, [CPU], []), "one dict for each"),
        (lambda: cinter.InferenceSession(MODEL, None, [(CPU, 0)]), "expected a name"),
        (lambda: cinter.SessionOptions().get_session_config_entry("key"), "no config entry"),
        (lambda: cinter.set_default_logger_severity(5), "from 0 to 4"),
    ]:
        with pytest.raises(cinter.Error, match=message):
            call()


@pytest.mark.parametrize("ort", [cinter, onnxruntime])
def test_a_misspelled_attribute_is_an_error(ort):
    for options in ort.SessionOptions(), ort.RunOptions():
        with pytest.raises(AttributeError):
            options.log_severity = 3
    with pytest.raises(AttributeError):
        _ = ort.InferenceSessions


def test_bindings():
    def script(ort):
        s = ort.InferenceSession(MODEL)
        x, y, ids = X.copy(), np.zeros_like(X), ort.OrtValue.ortvalue_from_numpy(np.int64([1, 2]))
        doubled = ort.OrtValue.ortvalue_from_shape_and_type([2], onnx.TensorProto.INT64)
        binding = s.io_binding()
        binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
        binding.bind_ortvalue_input("ids", ids)
        binding.bind_cpu_input("flag", FEEDS["flag"])
        binding.bind_output("wide")
        binding.bind_output("y", "cpu", 0, np.float32, y.shape, y.ctypes.data)
        binding.bind_ortvalue_output("doubled", doubled)
        for _ in range(2):
            binding.synchronize_inputs()
            s.run_with_iobinding(binding)
            binding.synchronize_outputs()
            yield y.copy(), doubled.numpy().copy(), binding.copy_outputs_to_cpu()
            x += 1
            ids.update_inplace(np.int64([5, 6]))
        for value in binding.get_outputs():
            yield value.shape(), value.data_type(), value.element_type(), value.device_name()
            yield value.is_tensor(), value.has_value(), value.tensor_size_in_bytes()
        yield binding.get_outputs()[1].data_ptr() == y.ctypes.data

        # As a cache of a fixed length is bound.
        binding.clear_binding_outputs()
        binding.bind_ortvalue_output("doubled", ids)
        s.run_with_iobinding(binding)
        yield ids.numpy(), len(binding.get_outputs())
        binding.clear_binding_inputs()
        with pytest.raises(Exception, match=r"(?i)missing"):
            s.run_with_iobinding(binding)

        values = {name: ort.OrtValue.ortvalue_from_numpy(array) for name, array in FEEDS.items()}
        yield [value.numpy() for value in s.run_with_ort_values(["y", "unset"], values)]
        yield s.run(None, values)

    assert_alike(script)


def test_bindings_on_the_mock_of_cuda():
    mock = Path(cinter.__file__).parents[2] / "tests" / "devices" / "mock_cuda"
    script = Path(__file__).parents[1] / "session_on_mock.py"
    environment = os.environ | {"LD_LIBRARY_PATH": str(mock)}
    subprocess.run([sys.executable, "-W", "error", script], env=environment, check=True)


def test_external_data_of_bytes(tmp_path):
    model = onnx.load_from_string(MODEL)
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)

    def script(ort):
        options = ort.SessionOptions()
        key = "session.model_external_initializers_file_folder_path"
        options.add_session_config_entry(key, str(tmp_path))
        yield options.get_session_config_entry(key)
        yield ort.InferenceSession((tmp_path / "m.onnx").read_bytes(), options).run(None, FEEDS)

    assert_alike(script)


def warnings_of(call):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        call()
    assert all(warning.filename == __file__ for warning in caught)
    return [str(warning.message) for warning in caught]


def test_an_option_with_no_meaning_warns_by_name():
    options, run_options = cinter.SessionOptions(), cinter.RunOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = cinter.GraphOptimizationLevel.ORT_ENABLE_ALL

    def script():
        cinter.InferenceSession(MODEL, options, [(CPU, given)]).run(None, FEEDS, run_options)

    given = {}
    assert warnings_of(script) == []

    options.execution_mode = cinter.ExecutionMode.ORT_PARALLEL
    options.add_session_config_entry("session.disable_prepacking", "1")
    options.add_free_dimension_override_by_denotation("DATA_BATCH", 1)
    given = {"use_arena": 0}
    options.add_free_dimension_override_by_name("length", 1)
    run_options.logid = "first"
    names = ["execution_mode", "disable_prepacking", "DATA_BATCH", "use_arena", "length", "logid"]
    for name, message in zip(names, warnings_of(script), strict=True):
        assert name in message

    cinter.set_default_logger_severity(3)
    try:
        assert warnings_of(script) == []
        options.log_severity_level = 2
        assert len(warnings_of(script)) == len(names)
    finally:
        cinter.set_default_logger_severity(2)
    options.log_severity_level = 3
    assert warnings_of(script) == []


def test_a_skipped_provider_is_always_named():
    options = cinter.SessionOptions()
    options.log_severity_level = 4
    providers = ["TensorrtExecutionProvider", (CUDA, {"device_id": 99})]
    with pytest.warns(UserWarning) as caught:
        session = cinter.InferenceSession(MODEL, options, providers)
    assert [str(warning.message).split("'")[1] for warning in caught] == [providers[0], CUDA]
    assert session.get_providers() == [CPU] and session.model.device is None


TWO_OUTPUTS = """(float[?, 2] x, int64[k] i) => (float[?, 2] y, float[k] picked) {
    y = Mul (x, w)  picked = Gather (w, i)
}"""


def two_outputs():
    model = onnx.load_from_string(model_bytes(TWO_OUTPUTS, {"w": np.float32([1, 2])}))
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "?"
    return model


def test_a_run_computes_only_the_outputs_that_it_asks_for(tmp_path):
    session = cinter.InferenceSession(two_outputs().SerializeToString())
    feeds = {"x": [[3, 4]], "i": [9]}
    assert session.run(["y", "y"], feeds)[1].tolist() == [[3, 8]]
    with pytest.raises(cinter.Error, match="index 9 is out of range"):
        session.run(None, feeds)
    assert pickle.loads(pickle.dumps(session)).run(["y"], feeds)[0].tolist() == [[3, 8]]
    cinter.export(session.model, tmp_path / "m.so")
    assert cinter.InferenceSession(tmp_path / "m.so").run(["picked"], feeds | {"i": [1]}) == [2]


def test_run_async_gives_outputs_or_an_error_to_its_callback():
    session, calls = cinter.InferenceSession(two_outputs().SerializeToString()), queue.Queue()
    for index in 1, 9:
        session.run_async(["picked"], {"x": [[3, 4]], "i": [index]}, lambda *x: calls.put(x), index)
    good, bad = sorted((calls.get(timeout=60) for _ in range(2)), key=lambda call: call[1])
    assert good == ([2], 1, "")
    assert (bad[0], "index 9 is out of range" in bad[2]) == ([], True)


def test_initializers_take_the_place_of_the_files(tmp_path):
    path = tmp_path / "m.onnx"
    onnx.save(two_outputs(), path, save_as_external_data=True, location="w", size_threshold=0)
    (tmp_path / "w").unlink()

    def run(name, array):
        options = cinter.SessionOptions()
        options.add_external_initializers([name], [cinter.OrtValue.ortvalue_from_numpy(array)])
        return cinter.InferenceSession(path, options).run(None, {"x": [[3, 4]], "i": [0]})

    assert run("w", np.float32([5, 6]))[0].tolist() == [[15, 24]]
    with pytest.raises(cinter.Error, match=r"'w' is f32\[2\], but was given f32\[1\]"):
        run("w", np.float32([5]))
    onnx.save(two_outputs(), path)
    with pytest.warns(UserWarning, match="'v', which is no initializer"):
        assert run("v", np.float32([5]))[0].tolist() == [[3, 8]]


def test_a_model_keeps_its_own_copy_of_an_initializer():
    w = np.float32([5, 6])
    model = cinter.load(two_outputs(), initializers={"w": w})
    w[:] = 0
    feeds = {"x": np.float32([[3, 4]]), "i": np.int64([0])}
    assert pickle.loads(pickle.dumps(model)).run(feeds)["y"].tolist() == [[15, 24]]


def test_a_seed_repeats_random_ops():
    code = """
        import cinter, onnx_text
        graph = "() => (float[4] y) { y = RandomUniform <shape = [4]> () }"
        session = cinter.InferenceSession(onnx_text.model_bytes(graph))
        draws = []
        for seed in 1, 1, 2:
            cinter.set_seed(seed)
            draws += [session.run(None, {})[0].tobytes() for _ in range(2)]
        print([draws.index(x) for x in draws])
    """
    assert python(code) == "[0, 1, 0, 1, 4, 5]\n"


def test_it_is_as_onnx_runtime_where_libraries_look(tmp_path):
    onnx.save(two_outputs(), path := tmp_path / "m.onnx")
    for module in onnxruntime, cinter:

        class Own(module.InferenceSession):
            def __init__(self, *arguments):
                super().__init__(*arguments)
                self.model = "its own"

        module.preload_dlls()
        options = module.SessionOptions()
        options.intra_op_num_threads = -1
        session = Own(path, options, ["CPUExecutionProvider"])
        assert (session._model_path, session.model) == (str(path), "its own")
        assert session._provider_options == {"CPUExecutionProvider": {}}
        assert session._providers == ["CPUExecutionProvider"]
        assert session.get_inputs()[0].shape == ["?", 2]
        x = np.float32([[1, 2]])
        value = module.OrtValue.ortvalue_from_numpy(x)
        assert np.asarray(value).tolist() == x.tolist()
        assert np.shares_memory(np.from_dlpack(value), x)
