"""`cinter check` on a folder of samples: the errors, a reference of the user's, and a budget."""

import json
import os
import pickle
import pty
import shlex
import subprocess
import sys
from pathlib import Path

import cinter
import numpy as np
import pytest
from command import error_of, json_of, output_of, start
from onnx_text import model_bytes

pytestmark = pytest.mark.usefixtures("here")

NETWORK = """(float[n, 64] x) => (float[n, 64] y) {
    [first] a = MatMul (x, u)  b = Relu (a)
    ["it's, second"] c = MatMul (b, v)  d = Tanh (c)
    [third] y = MatMul (d, w)
}"""
CHECK = ["check", "m.onnx", "--input-dir", "in"]


@pytest.fixture
def exact(here):
    """Writes the model, samples, and float64's outputs. The second layer bears i8 badly."""
    rng = np.random.default_rng(0)
    u, v, w = rng.standard_normal((3, 64, 64), np.float32) / 8
    u[:, 0] *= 60
    v[0] /= 60
    Path("m.onnx").write_bytes(model_bytes(NETWORK, {"u": u, "v": v, "w": w}))
    for folder in "in", "out":
        Path(folder).mkdir()
    values = []
    for i in range(10):
        x = rng.standard_normal((3 + i, 64), np.float32)
        b = np.maximum(x.astype(float) @ u, 0)
        d = np.tanh(b @ v)
        values.append({"x": x, "b": b, "d": d, "y": d @ w})
        np.save(f"in/{i}_x.npy", x)
        np.save(f"out/{i}_y.npy", values[-1]["y"])
    return values


def test_the_errors_are_those_of_all_samples(exact):
    result = json_of(*CHECK, "--precision", "i8")
    model = cinter.load("m.onnx", precision="i8")
    ours = np.concatenate([model.run({"x": x["x"]})["y"] for x in exact])
    theirs = np.concatenate([x["y"] for x in exact])
    norms = [np.linalg.norm(x, axis=1) for x in (ours - theirs, ours, theirs)]
    cosines = (ours * theirs).sum(1) / norms[1] / norms[2]
    (y,) = result["outputs"]
    assert (result["samples"], result["precision"], y["rows"]) == (10, "i8", len(ours))
    assert y["rms"] == pytest.approx(np.linalg.norm(norms[0]) / np.linalg.norm(theirs), 1e-3)
    assert y["row_error"]["median"] == pytest.approx(np.median(norms[0] / norms[2]), 1e-3)
    assert y["row_cosine"]["least"] == pytest.approx(cosines.min(), 1e-6)
    assert y["row_cosine"]["mean"] == pytest.approx(cosines.mean(), 1e-6)
    assert result["layers"][0]["name"] == "it's, second"


@pytest.mark.usefixtures("exact")
def test_a_budget_fails_the_check_and_finds_options_that_meet_it():
    flags = ["--expected-dir", "out", "--max-error", "0.02"]
    done = start(*CHECK, *flags, "--precision", "i8")
    assert done.returncode == 1
    advice = shlex.split(done.stdout.splitlines()[-1])
    assert advice == ["--precision", "i8", "--keep-f32", "it's*"]
    assert json_of(*CHECK, *flags, *advice)["ok"]
    hopeless = start(*CHECK, "--expected-dir", "out", "--precision", "i8", "--max-error", "1e-12")
    assert (hopeless.returncode, "No choice of layers" in hopeless.stdout) == (1, True)


def test_the_first_intermediate_that_parts_is_named(exact):
    for i, values in enumerate(exact):
        for name, factor in ("b", 1), ("d", 1.1), ("y", 1.1):
            np.save(f"out/{i}_{name}.npy", values[name] * factor)
    done = start(*CHECK, "--expected-dir", "out", "--max-error", "1e-4", "--json")
    result = json.loads(done.stdout)
    assert (done.returncode, result["ok"], result["first_to_part"]) == (1, False, "d")
    assert [x["name"] for x in result["intermediates"]] == ["b", "d"]


@pytest.mark.parametrize("spoil", [lambda y: y[1:], lambda y: y * np.nan])
def test_a_reference_of_another_shape_or_with_a_nan_is_past_any_budget(exact, spoil):
    np.save("out/7_y.npy", spoil(exact[7]["y"]))
    assert start(*CHECK, "--expected-dir", "out", "--max-error", "1e9").returncode == 1


@pytest.mark.usefixtures("exact")
def test_nothing_is_left_uncompared_in_silence():
    flags = [*CHECK, "--expected-dir", "out"]
    assert "such as 0_y.npy" in error_of(*CHECK, "--expected-dir", "in")
    assert "expected 0 or more" in error_of(*flags, "--max-error", "nan")
    Path("out/4_y.npy").rename("out/5_z.npy")
    assert "no output or value for the file 5_z.npy" in error_of(*flags)
    Path("out/5_z.npy").unlink()
    assert "sample 4: out/4_y.npy" in error_of(*flags)


def test_an_output_that_the_reference_lacks_is_named(exact):
    flags = [*CHECK, "--expected-dir", "out", "--outputs", "y,d"]
    assert json_of(*flags)["not_compared"] == ["d"]
    np.save("out/1_d.npy", exact[1]["d"])
    assert "sample 0: out/0_d.npy" in error_of(*flags)


def test_every_sample_is_checked_and_an_overflow_is_named():
    graph = "(float[n] x) => (float[n] y) { [grow] e = Exp (x)  y = Reciprocal (e) }"
    Path("m.onnx").write_bytes(model_bytes(graph))
    Path("in").mkdir()
    for i, x in enumerate([1, 2, 100]):
        np.save(f"in/{i}_x.npy", np.float32([0, x]))
    assert "node 'grow' of group 0 makes inf at [1]" in output_of(*CHECK)
    assert start(*CHECK, "--check", "nan=true").returncode == 1


@pytest.mark.usefixtures("exact")
def test_a_long_check_shows_progress_on_a_terminal():
    np.save("in/0_x.npy", np.ones((4096, 64), np.float32))
    for i in range(10, 2000):
        os.link("in/0_x.npy", f"in/{i}_x.npy")
    ours, theirs = pty.openpty()
    with subprocess.Popen([sys.executable, "-m", "cinter", *CHECK], stderr=theirs) as process:
        os.close(theirs)
        shown = b""
        while b"checking the samples" not in shown:
            shown += os.read(ours, 4096)
        process.kill()
    os.close(ours)


def test_python_has_the_same_reports_and_they_pickle(exact):
    model, feeds = cinter.load("m.onnx", precision="i8"), {"x": exact[0]["x"]}
    assert repr(model) == "<Model (x: float32[n, 64]) -> (y: float32[n, 64]), i8 on cpu>"
    report = model.check(feeds)
    assert (report.precision, report.outputs[0].rows) == ("i8", 3)
    failed = model.check(feeds, "rtol=0;atol=0;nan=true")
    for x in report, failed, failed.groups, model.stats, model.inputs:
        assert repr(pickle.loads(pickle.dumps(x))) == repr(x)
    profile = model.profile(feeds)
    assert sum(row["calls"] for row in profile.kernels) > 0
    assert json.loads(profile.chrome_trace())
    assert '"precision":"i8"' in model.html(feeds, check=True)


def test_an_error_about_sizes_begins_with_the_inputs():
    for sizes in ("n", "m"), ("n", "n"):
        graph = (
            "(float[{}, 2] a, float[{}, 2] b) => (float[?, 4] y) {{ y = Concat <axis = 1> (a, b) }}"
        )
        model = cinter.load(model_bytes(graph.format(*sizes)))
        with pytest.raises(cinter.Error, match=r"^inputs 'a' \[3, 2\] and 'b' \[5, 2\] disagree"):
            model.run({"a": np.ones((3, 2), "f4"), "b": np.ones((5, 2), "f4")})
