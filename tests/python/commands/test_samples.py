"""`cinter run --input-dir`."""

import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from command import error_of, json_of, program, start

SUM = 'input %a: f32[n]\ninput %b: f32[n]\n%y = add(%a, %b)\noutput %y as "sum/0"'
RUN = ("run", "program.cir", "--input-dir", "in", "--output-dir", "out")


@pytest.fixture(autouse=True)
def _three_samples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    program(SUM)
    Path("in").mkdir()
    for n in (2, 10, 1):
        for name in "ab":
            np.save(f"in/{n}_{name}.npy", np.full(n, n, np.float32))
    for stray in (".7_a.npy", "notes.txt"):
        Path("in", stray).write_text("no sample")


def results():
    return {path.name: np.load(path).tolist() for path in Path("out").iterdir()}


def expected(*samples):
    return {f"{n}_sum%2F0.npy": [2 * n] * n for n in samples}


def test_every_sample_runs_on_one_compilation():
    summary = json_of(*RUN)
    assert results() == expected(1, 2, 10)
    assert [summary[key] for key in ("samples", "finished", "compilations")] == [3, 3, 1]
    assert 0 < summary["median_seconds"] <= summary["p95_seconds"] <= summary["max_seconds"]
    assert summary["samples_per_second"] > 0


def test_bad_samples_are_reported_in_order_and_the_rest_go_on():
    Path("in/10_b.npy").unlink()
    np.save("in/2_b.npy", np.ones(3, np.float32))
    done = start(*RUN, "--json")
    assert (done.returncode, json.loads(done.stdout)["failed"]) == (2, ["2", "10"])
    first, second = done.stderr.splitlines()
    assert first.startswith("error: sample 2: inputs 'a' [2] and 'b' [3] disagree")
    assert second.startswith("error: sample 10: in/10_b.npy")
    assert results() == expected(1)


def test_a_rerun_skips_what_is_finished():
    json_of(*RUN)
    Path("out/2_sum%2F0.npy").unlink()
    Path("in/1_a.npy").write_text("never read")
    summary = json_of(*RUN, "--skip-finished")
    assert (summary["finished"], summary["skipped"]) == (1, 2)
    assert results() == expected(1, 2, 10)


def test_a_flag_gives_what_a_sample_lacks():
    Path("in/2_b.npy").rename("b.npy")
    json_of(*RUN, "--input", "b=b.npy")
    assert results() == expected(1, 2, 10)


def test_an_output_replaces_its_file_and_never_writes_into_it():
    Path("out").mkdir()
    Path("old").write_text("kept")
    os.link("old", "out/1_sum%2F0.npy")
    json_of(*RUN)
    assert (Path("old").read_text(), results()) == ("kept", expected(1, 2, 10))


def test_refusals():
    assert "there are no samples" in error_of("run", "program.cir", "--input-dir", ".")
    assert "can't list this folder" in error_of("run", "program.cir", "--input-dir", "absent")
    program('input %a: f32[n]\n%y = neg(%a)\noutput %y as "a"')
    assert "would overwrite" in error_of(*RUN[:-1], "in")


def test_a_terminal_shows_progress():
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "cinter", *RUN]
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=theirs, check=True)
    assert "running [" in os.read(ours, 4096).decode()
