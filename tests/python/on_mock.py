"""Runs a test in a process whose CUDA is the mock."""

import ctypes
import functools
import os
import subprocess
import sys
from pathlib import Path

import cinter

MOCK = Path(cinter.__file__).parents[2] / "tests" / "devices" / "mock_cuda"
ROOT = Path(__file__).resolve().parents[2]


def python(*arguments, libraries=MOCK, **environment):
    """Gives what it prints, and fails with what it says on failing."""
    folders = [ROOT, ROOT / "tests" / "python", *environment.pop("path", ()), *sys.path]
    own = {"LD_LIBRARY_PATH": str(libraries), "PYTHONPATH": os.pathsep.join(map(str, folders))}
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=os.environ | own | environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, (done.stdout + done.stderr)[-8000:]
    return done.stdout


@functools.cache
def driver():
    return ctypes.CDLL("libcuda.so.1")


def calls(function):
    driver().mock_calls.restype = ctypes.c_long
    return driver().mock_calls(function.encode())
