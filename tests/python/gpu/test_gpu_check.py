"""`./dev gpu-check`, rehearsed on the mock of CUDA, and how it reports what goes wrong."""

import json
import os
import subprocess
import sys
from pathlib import Path

import cinter
import pytest

from bench.gpu import standings
from bench.gpu.heats import HEATS
from bench.workloads import SUITES

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(cinter.__file__).parents[2]
MOCK = BUILD / "tests" / "devices" / "mock_cuda"


@pytest.fixture
def check(tmp_path):
    """Gives the exit status, the text and the report's parts."""

    def run(*arguments, bundle=BUILD, **environment):
        flags = ["--bundle", bundle, "--json", "report.json", "--logs", "logs"]
        done = subprocess.run(
            [ROOT / "dev", "gpu-check", *arguments, *flags],
            cwd=tmp_path,
            env=os.environ | {"PYTHON": sys.executable} | environment,
            stdout=subprocess.PIPE,
            text=True,
        )
        report = json.loads((tmp_path / "report.json").read_text())
        return done.returncode, done.stdout, report["parts"]

    return run


def script(path, body):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def test_a_rehearsal_passes(check):
    status, text, parts = check("--rehearse", MOCK)
    assert status == 0, text
    assert "mean nothing" in text
    tests = ["schedules", "experimental", "programs", "operators"]
    assert list(parts) == ["device", *tests, "kernels", "kernels_f16", "sanitizer"]
    assert parts["schedules"]["passed"].keys() == {"schedules", "dlpack", "torch", "generator"}
    assert parts["operators"]["passed"].keys() == {"nodes", "field"}
    for dtype in "", "_f16":
        heat = parts[f"kernels{dtype}"]["heats"][f"rmsnorm_768{dtype}"]
        assert [entry["status"] for entry in heat["engines"].values()] == ["ok"] * 3


def test_results_are_kept_when_it_is_killed(check, tmp_path):
    (tmp_path / "python").symlink_to(BUILD / "python")
    wait = f"until grep -q automatic {tmp_path}/report.json; do sleep 0.1; done"
    body = f"[ $4 = none ] && {{ {wait}; kill -KILL $PPID; }}; echo 1 passed"
    script(tmp_path / "tests" / "program_sweep", body)
    status, _, parts = check("programs", "--rehearse", MOCK, bundle=tmp_path)
    assert status == -9
    assert parts["programs"]["passed"]["automatic-0"] == 1
    assert "finished" not in parts["programs"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("echo 'seed 0: output 1 is wrong'; seq 99; exit 1", "seed 0: output 1 is wrong"),
        ("echo '0 passed, 0 failed'", "no case passed"),
        ("kill -SEGV $$", "signal 11"),
        ("sleep 600", "ran out of time"),
    ],
)
def test_a_job_that_fails_is_named(check, tmp_path, body, cause):
    (tmp_path / "python").symlink_to(BUILD / "python")
    script(tmp_path / "tests" / "program_sweep", body)
    status, text, _ = check("programs", "--rehearse", MOCK, "--patience=0.1", bundle=tmp_path)
    assert status == 1
    assert cause in text


def test_a_warning_of_the_sanitizer_is_a_finding(check, tmp_path):
    script(
        tmp_path / "compute-sanitizer",
        """echo 1 passed
        case $2 in
          memcheck) echo '========= ERROR SUMMARY: 0 errors' ;;
          racecheck) echo '========= RACECHECK SUMMARY: 1 hazard displayed' ;;
        esac""",
    )
    path = f"{tmp_path}:{os.environ['PATH']}"
    status, text, parts = check("sanitizer", PATH=path, LD_LIBRARY_PATH=str(MOCK))
    assert status == 1
    assert "1 hazard displayed" in text
    assert {fault.split("-")[0] for fault in parts["sanitizer"]["faults"]} == {"racecheck"}


def test_no_gpu_is_a_failure(check):
    status, text, parts = check(CUDA_VISIBLE_DEVICES="")
    assert (status, list(parts)) == (1, ["device"])
    assert "needs NVIDIA's driver" in text or "no CUDA device 0" in text


def test_all_three_suites_are_raced():
    suites = {*SUITES["kernels"], *SUITES["dense"], *SUITES["models"]}
    assert {heat.workload for heat in HEATS.values() if not heat.is_f16} == suites
    assert {heat.workload for heat in HEATS.values() if heat.is_f16} == suites - {"adam"}


def test_a_heat_without_a_time_leaves_no_mean():
    def result(*seconds):
        times = zip(standings.ENGINES, seconds, strict=True)
        engines = {engine: {"median_seconds": time} for engine, time in times}
        return {"engines": engines, "bytes_moved": 18, "copy_bytes_per_second": 10}

    results = dict.fromkeys(HEATS, result(2, 10, 2.4))
    for race, verdict in ("kernels", "1.30: missed"), ("models_f16", "1.00: met"):
        summary = standings.summarize(results, race)
        assert summary["mean_over_inductor"] == pytest.approx(1.2)
        assert standings.describe(summary, race).endswith(verdict)

    summary = standings.summarize(results | {"adam": result(None, 10, 1)}, "kernels")
    assert (summary["mean_over_inductor"], summary["least_share_of_copy"]) == (None, None)
