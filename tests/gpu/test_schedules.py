"""Each GPU schedule and library call, against the interpreter. No size is a whole number of tiles.

These are few and need no PyTorch, so they are also what the sanitizer watches.
"""

import pytest
from gpu_schedules import CASES, MATMULS, check


@pytest.mark.parametrize("sizes", ["fixed", "symbolic"])
@pytest.mark.parametrize("name", CASES)
def test_schedule(name, sizes):
    for skip in [[], ["call-library"]] if CASES[name].library else [[]]:
        # The first run launches, the second records a graph, and the third only replays it.
        check(name, sizes, runs=3, target="cuda", skip=skip)


@pytest.mark.parametrize("skip", [[], ["call-library"]], ids=["library", "generated"])
@pytest.mark.parametrize("name", MATMULS)
def test_experimental(name, skip, monkeypatch):
    monkeypatch.setenv("CINTER_CUDA_EXPERIMENTAL", "1")
    check(name, "symbolic", target="cuda", skip=skip, tf32=CASES[name].dtype == "float")
