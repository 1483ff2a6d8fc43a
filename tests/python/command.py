"""Runs the `cinter` command as a user does, in the current folder."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np


def start(*arguments):
    command = [sys.executable, "-m", "cinter", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def output_of(*arguments):
    done = start(*arguments)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def json_of(*arguments):
    return json.loads(output_of(*arguments, "--json"))


def results_of(*arguments):
    """The arrays that `cinter run` writes, by their outputs' names."""
    return {out["name"]: np.load(out["file"]) for out in json_of("run", *arguments)["outputs"]}


def error_of(*arguments):
    """The one line of a refusal, which must leave no file behind."""
    before = files_here()
    done = start(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("error: ")
    assert done.stderr.count("\n") == 1
    assert files_here() == before
    return done.stderr


def files_here():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def program(text):
    Path("program.cir").write_text(text)
    return "program.cir"


def python(code, *arguments, **environment):
    """What `code` prints in a process of its own, which can import the tests' helpers."""
    environment = os.environ | environment
    environment["PYTHONPATH"] = os.pathsep.join(sys.path)
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)],
        env=environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
