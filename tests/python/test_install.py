"""`cmake --install`, and a project outside that finds the result."""

import subprocess
from pathlib import Path

import cinter

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(cinter._core.__file__).parents[2]


def shell(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_another_project_builds_a_lesson_from_a_moved_installation(here):
    shell("cmake", "--install", BUILD, "--prefix", here / "first")
    prefix = (here / "first").rename(here / "moved")
    assert sorted(path.name for path in prefix.iterdir()) == ["bin", "include", "lib"]
    assert "f32" in shell(prefix / "bin/cinter", "explain", ROOT / "examples/encoder_block.cir")
    settings = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DLESSON={ROOT}/examples/cpp/1_builder.cc"]
    shell("cmake", "-S", ROOT / "tests/outside", "-B", "build", *settings)
    shell("cmake", "--build", "build")
    assert "input %x: f32[batch, 2]" in shell("build/outside")
