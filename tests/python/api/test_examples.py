"""The lessons, each of which checks its own results. CTest runs those in C++."""

import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).resolve().parents[3] / "examples"
LESSONS = sorted(path.stem for path in EXAMPLES.glob("python/*.py"))


OF_MODELS = ["7_translate", "8_transcribe", "9_ship"]


def test_each_lesson_is_listed_and_those_of_the_compiler_are_in_both_languages():
    assert LESSONS
    assert sorted(path.stem for path in EXAMPLES.glob("cpp/*.cc")) + OF_MODELS == LESSONS
    assert all(f"`{name}`" in (EXAMPLES / "README.md").read_text() for name in LESSONS)


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.large] * (name in OF_MODELS)) for name in LESSONS],
)
def test_lesson(name):
    subprocess.run([sys.executable, EXAMPLES / "python" / f"{name}.py"], check=True)
