"""The lessons, each of which checks its own results. CTest runs those in C++."""

import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).resolve().parents[3] / "examples"
LESSONS = sorted(path.stem for path in EXAMPLES.glob("python/*.py"))


def test_each_lesson_is_in_both_languages_and_is_listed():
    assert LESSONS
    assert sorted(path.stem for path in EXAMPLES.glob("cpp/*.cc")) == LESSONS
    assert all(f"`{name}`" in (EXAMPLES / "README.md").read_text() for name in LESSONS)


@pytest.mark.parametrize("name", LESSONS)
def test_lesson(name):
    subprocess.run([sys.executable, EXAMPLES / "python" / f"{name}.py"], check=True)
