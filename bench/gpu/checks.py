"""The parts that judge right and wrong. Each is many jobs, which all run at once."""

import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from bench.gpu.jobs import Job, Keep, Setup, as_they_end

Commands = Mapping[str, Sequence[object]]

FUSIONS = ("automatic", "given", "none")

# What each of compute-sanitizer's tools ends with, if it did its work and found nothing.
ALL_CLEAR = {"memcheck": "ERROR SUMMARY: 0 errors", "racecheck": "RACECHECK SUMMARY: 0 hazards"}


def _sweeps(setup: Setup, fusion: str, jobs: int, each: int) -> dict[str, list[object]]:
    jobs, each = (1, 1) if setup.mock else (jobs, each)
    return {
        f"{fusion}-{first}": [setup.bundle / "tests/program_sweep", first, each, "cuda", fusion]
        for first in range(0, jobs * each, each)
    }


def _tests(setup: Setup, name: str, jobs: int, *flags: str) -> dict[str, list[object]]:
    pytest = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider"]
    command: list[object] = [*pytest, f"tests/gpu/test_{name}.py", *flags]
    if setup.mock:
        return {name: [*command, "--rehearse", "--shard=0/1000"]}
    return {f"{name}-{i}": [*command, f"--shard={i}/{jobs}"] for i in range(jobs)}


def _verdict(output: str, all_clear: str = "") -> tuple[int, str | None]:
    """How many cases a job passed, and why its exit status of 0 would not do."""
    counts = re.findall(r"(\d+) passed", output)
    passed = int(counts[-1]) if counts else 0
    if all_clear not in output:
        return passed, f"the sanitizer did not say '{all_clear}'"
    return passed, None if passed else "no case passed"


def _run(setup: Setup, commands: Commands, deadline: float, keep: Keep) -> dict[str, Any]:
    passed, faults = {}, []
    with ExitStack() as stack:
        jobs = [stack.enter_context(Job(setup, *named)) for named in commands.items()]
        for job in as_they_end(jobs, deadline):
            tool = job.name.split("-")[0]
            passed[job.name], doubt = _verdict(job.output, ALL_CLEAR.get(tool, ""))
            if fault := job.fault or doubt:
                faults.append(job.explain(fault))
                print(f"FAILED {faults[-1]}")
            keep({"passed": passed, "faults": faults})
    print(f"{sum(passed.values())} cases passed, in {len(jobs)} jobs")
    return {"passed": passed, "faults": faults}


def programs(setup: Setup, deadline: float, keep: Keep) -> dict[str, Any]:
    """Random programs against the interpreter, however they are fused."""
    commands: dict[str, list[object]] = {}
    for fusion in FUSIONS:
        commands |= _sweeps(setup, fusion, jobs=5, each=20)
    return _run(setup, commands, deadline, keep)


def schedules(setup: Setup, deadline: float, keep: Keep) -> dict[str, Any]:
    """Each schedule and library call, and PyTorch's tensors, streams and graphs."""
    commands = _tests(setup, "schedules", 9, "-k", "not experimental")
    for name, jobs in {"dlpack": 1, "torch": 4, "generator": 2}.items():
        commands |= _tests(setup, name, jobs)
    return _run(setup, commands, deadline, keep)


def experimental(setup: Setup, deadline: float, keep: Keep) -> dict[str, Any]:
    """Tensor cores and the libraries' ReLU, which stay off until this has passed on hardware."""
    return _run(setup, _tests(setup, "schedules", 12, "-k", "experimental"), deadline, keep)


def operators(setup: Setup, deadline: float, keep: Keep) -> dict[str, Any]:
    """ONNX's node tests, and the field cases."""
    return _run(setup, _tests(setup, "nodes", 14) | _tests(setup, "field", 2), deadline, keep)


def sanitizer(setup: Setup, deadline: float, keep: Keep) -> dict[str, Any]:
    """Each GPU schedule and some random programs, under memcheck and racecheck."""
    # A large matmul would take racecheck minutes, and mostly in NVIDIA's own kernels.
    sample = _tests(setup, "schedules", 5, "-k", "not large_")
    sample |= _sweeps(setup, "automatic", jobs=3, each=5)
    if setup.mock:
        print("The sanitizer needs a GPU, so the rehearsal runs the sample without it.")
        return _run(setup, {f"bare-{name}": line for name, line in sample.items()}, deadline, keep)
    if not shutil.which("compute-sanitizer"):
        raise FileNotFoundError("compute-sanitizer, of the CUDA toolkit, is not on the PATH")
    flags = ["--error-exitcode", "1", "--report-api-errors", "explicit"]
    commands = {
        f"{tool}-{name}": ["compute-sanitizer", "--tool", tool, *flags, *line]
        for tool in ALL_CLEAR
        for name, line in sample.items()
    }
    return _run(setup, commands, deadline, keep)
