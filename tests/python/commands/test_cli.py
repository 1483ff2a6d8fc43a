"""The `cinter` command."""

import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import cinter
import numpy as np
import pytest
from command import error_of, json_of, output_of, program, results_of
from onnx_text import model_bytes

WEIGHTS = np.arange(12, dtype=np.float32).reshape(4, 3)
X = np.arange(8, dtype=np.float32).reshape(2, 4)
GRAPH = "(float[n,4] x) => (float[n,3] y, float[n,4] z) { y = MatMul (x, w)  z = Neg (x) }"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m.onnx").write_bytes(model_bytes(GRAPH, {"w": WEIGHTS}))
    np.save("x.npy", X)


def test_version_and_help():
    assert output_of("--version") == f"cinter {cinter.__version__}\n"
    assert "explain" in output_of("--help")
    assert "--output-dir" in output_of("run", "--help")


@pytest.mark.parametrize(
    "flags", [[], ["--target", "reference"], ["--threads", 1, "--no-cache"], ["--shape", "x=2x4"]]
)
def test_run(flags):
    text = output_of("run", "--input", "x=x.npy", *flags, "m.onnx", "--output-dir", "new/out")
    assert "y: f32[2, 3] -> new/out/y.npy" in text
    assert sorted(path.name for path in Path("new/out").iterdir()) == ["y.npy", "z.npy"]
    np.testing.assert_array_equal(np.load("new/out/y.npy"), X @ WEIGHTS, strict=True)
    np.testing.assert_array_equal(np.load("new/out/z.npy"), -X, strict=True)


def test_run_writes_the_chosen_outputs_to_the_current_folder():
    output_of("run", "--outputs", "z", "m.onnx", "--input", "x=x.npy")
    assert sorted(path.name for path in Path().glob("*.npy")) == ["x.npy", "z.npy"]
    assert list(results_of("m.onnx", "--input", "x=x.npy", "--outputs", "z,y")) == ["z", "y"]


@pytest.mark.parametrize("x", [np.asfortranarray(X), X.astype(">f4")], ids=["fortran", "swapped"])
def test_any_layout_of_file(x):
    np.save("x.npy", x)
    np.testing.assert_array_equal(results_of("m.onnx", "--input", "x=x.npy")["y"], X @ WEIGHTS)


def test_odd_input_names_and_paths():
    names = ["a", "a=b", "in:0", "[x,y]"]
    lines = [f'input %{i}: i64[] as "{name}"\noutput %{i} as "{i}"' for i, name in enumerate(names)]
    flags = []
    for i, name in enumerate(names):
        np.save(f"lr={i}, [1].npy", np.int64(i))
        flags += ["--input", f"{name}=lr={i}, [1].npy"]
    assert results_of(program("\n".join(lines)), *flags) == {"0": 0, "1": 1, "2": 2, "3": 3}


def test_odd_output_names_stay_in_the_folder_and_apart():
    names = ["../x", "a/b", "a%2Fb", "a_b", "/abs", ".", "..", "é:0", "é" * 200, "é" * 200 + "2"]
    lines = [
        f"%{i} = constant(i64[] {{{i}}})\noutput %{i} as {json.dumps(name, ensure_ascii=False)}"
        for i, name in enumerate(names)
    ]
    results = results_of(program("\n".join(lines)), "--output-dir", "out")
    assert results == {name: i for i, name in enumerate(names)}
    assert len(list(Path("out").glob("[!.]*.npy"))) == len(list(Path("out").iterdir())) == 10
    assert Path("out/é:0.npy").exists()
    np.testing.assert_array_equal(np.load("x.npy"), X)


def test_an_initializer_can_be_fed():
    graph = "(float[n,4] x, float[4,3] w) => (float[n,3] y) { y = MatMul (x, w) }"
    Path("m.onnx").write_bytes(model_bytes(graph, {"w": WEIGHTS}))
    np.save("w.npy", 2 * WEIGHTS)
    assert [port["name"] for port in json_of("inspect", "m.onnx")["optional_inputs"]] == ["w"]
    results = results_of("m.onnx", "--input", "x=x.npy", "--input", "w=w.npy")
    np.testing.assert_array_equal(results["y"], 2 * X @ WEIGHTS)


def test_bench():
    result = json_of("bench", "m.onnx", "--dim", "n=5")
    assert result["inputs"] == [{"name": "x", "dtype": "float32", "shape": [5, 4]}]
    assert 0 < result["min_seconds"] <= result["median_seconds"] <= result["max_seconds"]
    assert result["kernels"] >= 1
    text = output_of("bench", "m.onnx", "--input", "x=x.npy")
    assert "x: f32[2, 4]" in text
    assert "median" in text


def test_explain():
    assert "fusion(" in output_of("explain", "m.onnx")
    text = output_of("explain", "m.onnx", "--stage", "graph")
    assert json_of("explain", "m.onnx", "--stage", "graph") == {"stage": "graph", "text": text}
    np.testing.assert_array_equal(results_of(program(text), "--input", "x=x.npy")["y"], X @ WEIGHTS)


def test_inspect_a_model():
    assert output_of("inspect", "m.onnx").splitlines() == [
        "input        x: f32[n, 4]",
        "output       y: f32[n, 3]",
        "output       z: f32[n, 4]",
    ]
    assert json_of("inspect", "m.onnx")["inputs"][0]["shape"] == ["n", 4]
    assert json_of("inspect", "m.onnx", "--dim", "n=7")["outputs"][0]["shape"] == [7, 3]


def test_inspect_a_tensor():
    np.save("ids.npy", np.arange(10, dtype=np.int32).reshape(2, 5))
    summary = "i32[2, 5] sum 45, mean 4.5, range [0, 9], {0, 1, 2, ..., 7, 8, 9}"
    assert output_of("inspect", "ids.npy") == f"ids: {summary}\n"
    assert output_of("inspect", "ids.npy", "--full").splitlines() == [
        "ids: i32[2, 5] {",
        "  0, 1, 2, 3, 4,",
        "  5, 6, 7, 8, 9,",
        "}",
    ]
    (tensor,) = json_of("inspect", "ids.npy", "--full")["tensors"]
    assert (tensor["summary"], tensor["values"]) == (summary, list("0123456789"))
    assert "is no .npy file" in error_of("inspect", "m.onnx", "--full")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "expected run, check, bench, tune, explain, compile, inspect or generate"),
        ("rnu m.onnx", "rnu"),
        ("run", "MODEL is required"),
        ("run m.onnx --fast", "--fast"),
        ("run lost.onnx", "lost.onnx: can't open it"),
        ("run x.npy", "x.npy: "),
        ("inspect lost.npy", "lost.npy: can't open it"),
        ("inspect .", "folder"),
        ("run m.onnx", "missing input 'x': give --input NAME=FILE.npy, or --random-inputs"),
        ("run m.onnx --input x.npy", "expected NAME=FILE.npy, where NAME is one of 'x'"),
        ("run m.onnx --input q=x.npy", "--input q=x.npy: expected NAME=FILE.npy"),
        ("run m.onnx --input x=", "expected a .npy file"),
        ("run m.onnx --input x=x.npy --input x=x.npy", "--input gives 'x' twice"),
        ("run m.onnx --input x=lost.npy", "input 'x': lost.npy: can't open it"),
        ("run m.onnx --input x=m.onnx", "input 'x': m.onnx: "),
        ("run m.onnx --input x=x.npy --dim n=3", "input 'x': expected f32[3, 4], got f32[2, 4]"),
        ("run m.onnx --input x=x.npy --output-dir x.npy", "x.npy: can't write in this folder"),
        ("bench m.onnx --threads 0", "--threads"),
        ("bench m.onnx --threads two", "--threads"),
        ("bench m.onnx --target tpu", "'tpu'"),
        ("bench m.onnx --dim n", "--dim n: expected a name and a size"),
        ("bench m.onnx --dim n=-1", "--dim n=-1: expected a name and a size"),
        ("bench m.onnx --dim n=1 --dim n=2", "--dim gives 'n' twice"),
        ("bench m.onnx --dim rows=2", "'rows'"),
        ("bench m.onnx --shape x=2,4", "--shape x=2,4: expected an input and its sizes"),
        ("bench m.onnx --shape x=2x", "--shape x=2x: expected an input and its sizes"),
        ("bench m.onnx --outputs q", "no output 'q'"),
        ("explain m.onnx --stage ir", "no stage 'ir'"),
    ],
)
def test_bad_usage(line, cause):
    assert cause in error_of(*line.split())


@pytest.mark.parametrize(
    ("x", "cause"),
    [
        (X.astype(np.float64), "the dtype is float64, not float32"),
        (X[0], "expected f32[n, 4], got f32[4]"),
        (X.T, "expected f32[n, 4], got f32[4, 2]"),
        (X.astype(np.complex64), "x.npy: "),
        (X.astype(object), "x.npy: "),
    ],
    ids=["dtype", "rank", "size", "complex", "pickle"],
)
def test_wrong_array(x, cause):
    np.save("x.npy", x)
    error = error_of("run", "m.onnx", "--input", "x=x.npy", "--output-dir", "out")
    assert "input 'x': " in error
    assert cause in error


@pytest.mark.parametrize("size", [0, 20, -1])
def test_truncated_array(size):
    Path("x.npy").write_bytes(Path("x.npy").read_bytes()[:size])
    assert "input 'x': x.npy: " in error_of("run", "m.onnx", "--input", "x=x.npy")


def test_one_output_that_cannot_be_written_stops_all():
    Path("y.npy").write_text("from an earlier run")
    Path("z.npy").mkdir()
    assert "z.npy: this is a folder" in error_of("run", "m.onnx", "--input", "x=x.npy")

    text = 'input %x: f32[2, 4]\n%b = cast(%x, bf16)\noutput %x as "y"\noutput %b'
    assert "output 'b': " in error_of("run", program(text), "--input", "x=x.npy")


SUMS = "(float[n,3] x, int64[1] axes) => (float[?,?] y) { y = ReduceSum (x, axes) }"


def test_an_input_that_decides_the_shapes_is_all_that_need_be_given():
    Path("sums.onnx").write_bytes(model_bytes(SUMS))
    np.save("axes.npy", np.int64([1]))
    given = ["sums.onnx", "--input", "axes=axes.npy"]
    assert "give --input" in error_of("explain", "sums.onnx")
    assert "axes=[1]" in output_of("explain", *given)
    assert results_of(*given, "--random-inputs", "--dim", "n=5")["y"].shape == (5, 1)


def test_a_result_goes_down_a_pipe_and_never_over_the_model():
    model = program("input %x: f32[2]\n%y = neg(%x)\noutput %y")
    assert "traceEvents" in output_of("bench", model, "--trace", "/proc/self/fd/1")
    assert "is the model" in error_of("explain", model, "--html", f"./{model}")
    assert "asked for twice" in error_of("run", model, "--random-inputs", "--outputs", "y,y")


def test_a_slow_compilation_shows_progress_on_a_terminal_alone():
    program = """
import time, cinter
def slow(program):
    time.sleep(1.1)
    return program
text = "input %x: f32[4]  %y = neg(%x)  output %y"
cinter.compile(cinter.parse(text), passes=[cinter.GraphPass("slow", slow)])
"""
    screen, terminal = pty.openpty()
    subprocess.run([sys.executable, "-c", program], stderr=terminal, check=True)
    os.close(terminal)
    shown = os.read(screen, 1 << 16)
    os.close(screen)
    assert b"cinter: compiling" in shown
    assert shown.endswith(b"\r\x1b[K")
    assert subprocess.run([sys.executable, "-c", program], capture_output=True).stderr == b""
