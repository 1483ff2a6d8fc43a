"""`cinter compile`, and the libraries that it writes."""

import ctypes
import pickle
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cinter
import numpy as np
import pytest
from command import error_of, json_of, output_of, python, results_of, start
from onnx_text import model_bytes
from small_models import NONZERO, WIDTH, assert_is_layer, layer, rows, weights

pytestmark = pytest.mark.usefixtures("here")
EXAMPLES = Path(__file__).resolve().parents[3] / "examples"
BESIDE = "-Wl,-rpath,$ORIGIN"


def exported(graph, constants=None, **options):
    Path("m.onnx").write_bytes(model_bytes(graph, constants))
    cinter.export("m.onnx", "m.so", **options)
    return cinter.load("m.so")


def shell(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def test_a_library_stands_alone_and_is_small():
    result = json_of("compile", layer(), "-o", "out/my-layer.so")
    assert (result["library"], result["header"]) == ("out/my-layer.so", "out/my-layer.h")
    assert result["bytes"] - weights().nbytes < 1_000_000
    needed = [
        line.split()[1]
        for line in shell("objdump", "-p", "out/my-layer.so").splitlines()
        if "NEEDED" in line
    ]
    assert all(
        name.startswith(("libc.", "libm.", "libpthread.", "libdl.", "ld-")) for name in needed
    )
    symbols = shell("nm", "-D", "--defined-only", "-j", "out/my-layer.so").split()
    assert {name for name in symbols if not name.startswith("my_layer_")} == {
        "cinter_library_origin",
        "cinter_library_prefix",
        "cinter_library_run",
        "cinter_library_signature",
    }


def test_it_keeps_its_symbolic_sizes_and_gives_the_same_bits():
    cinter.export(layer(), "layer.so")
    library, model = cinter.load("layer.so", threads=2), cinter.load("layer.onnx")
    assert str([*library.inputs, *library.outputs]) == str([*model.inputs, *model.outputs])
    counts = [0, 1, 7, 300] * 8
    with ThreadPoolExecutor(8) as pool:
        for count, outputs in zip(counts, pool.map(library.run, map(rows, counts)), strict=True):
            np.testing.assert_array_equal(outputs["y"], model.run(rows(count))["y"], strict=True)
    out = np.empty((5, WIDTH), np.float32)
    assert library.run(rows(5), out={"y": out})["y"] is out
    np.testing.assert_array_equal(out, model.run(rows(5))["y"])


def test_the_c99_example():
    output_of("compile", EXAMPLES / "encoder_block.cir", "-o", "encoder.so")
    strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
    shell("cc", *strict, "-I.", EXAMPLES / "c/encoder.c", "encoder.so", BESIDE, "-o", "encoder")
    model = cinter.load(EXAMPLES / "encoder_block.cir")
    feeds = {}
    for port in model.inputs:
        shape = [3 if isinstance(size, str) else size for size in port.shape]
        feeds[port.name] = np.float32(np.arange(np.prod(shape)).reshape(shape) % 7) / 7
    (y,) = model.run(feeds).values()
    np.testing.assert_array_equal(
        np.float32(shell("./encoder").split()), y.reshape(-1, y.shape[-1])[0]
    )


def test_two_live_in_one_process_even_under_one_name_and_prefix():
    cinter.export(layer(seed=1), "layer.so")
    first = cinter.load("layer.so")
    cinter.export(layer(seed=2), "layer.so")
    assert_is_layer(cinter.load("layer.so"), seed=2)
    assert_is_layer(first, seed=1)


def test_a_library_outlives_a_write_to_its_file():
    cinter.export(layer(seed=1), "layer.so")
    cinter.export(layer(seed=2), "other.so")
    first = cinter.load("layer.so")
    Path("layer.so").write_bytes(Path("other.so").read_bytes())
    second = cinter.load("layer.so")
    Path("layer.so").write_bytes(b"")
    for model, seed in (first, 1), (second, 2), (pickle.loads(pickle.dumps(first)), 1):
        assert_is_layer(model, seed=seed)


def test_two_headers_share_a_program():
    for name in "ab":
        output_of("compile", layer(), "-o", f"{name}.so", "--prefix", f"net_{name}")
    Path("both.cc").write_text(
        '#include "a.h"\n#include "b.h"\n'
        "int main() { return net_a_api_version() - net_b_inputs(nullptr); }"
    )
    shell("c++", "both.cc", "a.so", "b.so", BESIDE, "-o", "both")
    assert subprocess.run(["./both"]).returncode == 0


def test_destroying_the_last_model_joins_the_threads():
    cinter.export(layer(), "layer.so")
    code = """
        import os, time, cinter, small_models
        def threads(): time.sleep(0.05); return len(os.listdir("/proc/self/task"))
        def copies(): return open("/proc/self/maps").read().count("(deleted)")
        before, others = threads(), copies()
        for _ in range(3):
            model = cinter.load("layer.so", threads=3)
            model.run(small_models.rows(2000))
            print(threads() - before, copies() > others, end=" ")
            del model
            print(threads() - before, copies() > others)
    """
    assert python(code) == "2 True 0 False\n" * 3


class CTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("bytes", ctypes.c_int64),
        ("rank", ctypes.c_int32),
        ("shape", ctypes.c_int64 * 16),
    )

    @classmethod
    def of(cls, array):
        return cls(array.ctypes.data, array.nbytes, array.ndim, array.shape)


def test_the_c_functions_refuse_bad_calls(here):
    cinter.export(layer(), "layer.so")
    c, model = ctypes.CDLL(here / "layer.so"), ctypes.c_void_p()
    c.layer_last_error.restype = ctypes.c_char_p

    def run(x, y):
        return c.layer_run(model, ctypes.byref(x), ctypes.byref(y)), c.layer_last_error().decode()

    x, y = rows(4)["x"], np.empty((4, WIDTH), np.float32)
    assert run(CTensor.of(x), CTensor.of(y)) == (1, "the model is null")
    assert c.layer_create(-1, ctypes.c_int64(0), ctypes.byref(model)) == 1
    assert c.layer_create(1, ctypes.c_int64(0), ctypes.byref(model)) == 0
    short, flat = CTensor.of(x), CTensor.of(x.ravel())
    short.bytes -= 1
    for given, into, status, words in [
        (short, CTensor.of(y), 1, "its buffer lacks the 3072 bytes"),
        (flat, CTensor.of(y), 1, "the rank is 1, not 2"),
        (CTensor.of(x.reshape(8, -1)), CTensor.of(y), 1, "axis 1 is 96, not 192"),
        (CTensor.of(x), CTensor.of(x), 1, "overlaps"),
        (CTensor.of(x), CTensor.of(y[:3]), 5, "output 'y' is f32[4, 192]"),
    ]:
        got, message = run(given, into)
        assert (got, words in message) == (status, True), message
    assert run(CTensor.of(x), CTensor.of(y))[0] == 0
    c.layer_destroy(model)
    c.layer_destroy(None)


def test_data_may_decide_an_outputs_size():
    library = exported(NONZERO)
    for x in np.float32([0, 3, 0, 1]), np.zeros(3, np.float32), np.ones(50_000, np.float32):
        np.testing.assert_array_equal(library.run({"x": x})["y"], np.nonzero(x))


def test_errors_keep_their_words_and_kinds():
    library = exported(
        "(int64[n] i) => (float[n] y) { y = Gather (t, i) }", {"t": np.float32([1, 2])}
    )
    with pytest.raises(cinter.Error, match="index 2 is out of range"):
        library.run({"i": np.int64([2])})
    with pytest.raises(cinter.Error, match="the dtype is int32, not int64"):
        library.run({"i": np.int32([0])})
    cinter.export(
        cinter.parse("input %x: f32[n]\n%s = scan(%x, add, 0)\n%y = scan(%s, max, 0)\noutput %y"),
        "m.so",
    )
    with pytest.raises(cinter.Error, match="its memory limit is 1000") as caught:
        cinter.load("m.so", memory_limit=1000).run({"x": np.ones(1000, np.float32)})
    assert caught.value.kind == "resources"


def test_names_stay_text():
    name = 'x"*/ ??/\\ \n#error é'
    builder = cinter.Builder()
    builder.output(name + "!", -builder.input(name, "f32", [name]))
    cinter.export(builder.build(), "a,b 'c.so")
    assert cinter.load("a,b 'c.so").run({name: np.float32([2])}) == {name + "!": -2}


@pytest.mark.parametrize("cpu", ["x86-64", "x86-64-v2", "haswell"])
def test_older_cpus(cpu):
    cinter.export(layer(), "layer.so", cpu=cpu)
    assert_is_layer(cinter.load("layer.so"))
    assert ("ymm" in shell("objdump", "-d", "layer.so")) == (cpu == "haswell")


def test_cuda_is_exported_without_a_gpu_and_runs_on_the_mock():
    cinter.export(layer(), "layer.so", target="cuda")
    mock = Path(cinter.__file__).parents[2] / "tests" / "devices" / "mock_cuda"
    code = """
        import cinter, small_models
        small_models.assert_is_layer(cinter.load("layer.so"))
        print(1)
    """
    assert python(code, LD_LIBRARY_PATH=str(mock)) == "1\n"


def test_the_commands_open_one():
    output_of("compile", layer(), "-o", "layer.so")
    np.save("x.npy", rows(3)["x"])
    expected = results_of("layer.onnx", "--input", "x=x.npy")
    np.testing.assert_array_equal(results_of("layer.so", "--input", "x=x.npy")["y"], expected["y"])
    assert json_of("inspect", "layer.so").items() > json_of("inspect", "layer.onnx").items()
    assert json_of("bench", "layer.so", "--dim", "n=9")["inputs"][0]["shape"] == [9, WIDTH]
    assert "kernels" not in json_of("bench", "layer.so")
    for command, *flags in [
        ["check"],
        ["explain"],
        ["explain", "--html", "page.html"],
        ["bench", "--profile"],
        ["bench", "--precision", "i8"],
        ["bench", "--target", "cuda"],
    ]:
        assert "exported library" in error_of(command, "layer.so", *flags)
    assert "input 'x'" in error_of("run", "layer.so", "--input", "x=x.npy", "--dim", "n=9")
    assert "no program for --dim" in error_of("inspect", "layer.so", "--dim", "n=9")


def test_no_limit_is_dropped_in_silence():
    for options, words in ({"memory_limit": 9}, "when it is opened"), ({"check": True}, "check"):
        with pytest.raises(cinter.Error, match=words):
            cinter.export(layer(), "layer.so", **options)
    cinter.export(layer(), "layer.so", check=False)
    with pytest.raises(cinter.Error, match="deadline"):
        cinter.load("layer.so").run(rows(3), timeout=0)
    assert cinter.InferenceSession("layer.so").get_modelmeta().producer_name == ""


def test_a_shape_from_an_inputs_value_must_be_fixed():
    graph = "(float[6] x, int64[2] to) => (float[a,b] y) { y = Reshape (x, to) }"
    Path("m.onnx").write_bytes(model_bytes(graph))
    assert "give a value for the input 'to'" in error_of("compile", "m.onnx", "-o", "m.so")
    np.save("to.npy", np.int64([3, -1]))
    output_of("compile", "m.onnx", "-o", "m.so", "--input", "to=to.npy")
    x = np.arange(6, dtype=np.float32)
    np.testing.assert_array_equal(
        cinter.load("m.so").run({"x": x})["y"], x.reshape(3, 2), strict=True
    )


def test_what_cannot_be_exported_says_why(monkeypatch):
    model = layer()
    for flags, words in [
        (["-o", "m.h"], "must end in .so"),
        (["-o", "m.so", "--prefix", "a b"], "not a C identifier"),
        (["-o", "m.so", "--cpu", "z80"], "there is no CPU 'z80'"),
        (["-o", "m.so", "--target", "opencl"], "only the targets"),
    ]:
        assert words in error_of("compile", model, *flags)
    monkeypatch.setenv("PATH", "")
    assert "can't run the C compiler 'cc'" in error_of("compile", model, "-o", "m.so")


def test_a_file_that_is_no_whole_library_is_not_loaded():
    cinter.export(layer(), "layer.so")
    whole = Path("layer.so").read_bytes()
    for content in (
        b"",
        b"text",
        whole[: len(whole) // 2],
        Path(cinter._core.__file__).read_bytes()[:70_000],
    ):
        Path("bad.so").write_bytes(content)
        done = start("inspect", "bad.so")
        assert (done.returncode, done.stderr.startswith("error: bad.so: ")) == (2, True)
