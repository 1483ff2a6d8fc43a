"""`cmake --install`, and a project outside that finds the result."""

import subprocess
from pathlib import Path

import cinter
import numpy as np
from small_models import layer, rows

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(cinter._core.__file__).parents[2]


def shell(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_another_project_runs_a_model_from_a_moved_installation(here):
    shell("cmake", "--install", BUILD, "--prefix", here / "first")
    prefix = (here / "first").rename(here / "moved")
    assert sorted(path.name for path in prefix.iterdir()) == ["bin", "include", "lib"]
    assert "f32" in shell(prefix / "bin/cinter", "explain", ROOT / "examples/encoder_block.cir")
    shell("cmake", "-S", ROOT / "tests/outside", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    shell("cmake", "--build", "build")
    np.save("x.npy", rows(3)["x"])
    expected = cinter.summarize(cinter.load(layer()).run(rows(3))["y"])
    assert shell("build/outside", "layer.onnx", "x.npy") == expected
