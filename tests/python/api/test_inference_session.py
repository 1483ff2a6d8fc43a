"""Each script here runs under Cinter and under ONNX Runtime, and must see the same."""

import os
import subprocess
import sys
import warnings
from pathlib import Path

import cinter
import numpy as np
import onnx
import onnxruntime
import pytest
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
