"""The checker as users reach it: the command, the environment, and real workloads."""

import json
import os
import subprocess
import sys
from pathlib import Path

import cinter
import numpy as np
import pytest
from command import json_of, start
from huggingface_hub import hf_hub_download
from real_models import padding_mask

from bench import store
from bench.workloads import SUITES

LOG = """input %x: f32[n]
%a = neg(%x) from "flip"  %b = log(%a) from "the log"  %y = abs(%b) from "size"  output %y
"""


@pytest.fixture
def log_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("log.cir").write_text(LOG)
    np.save("x.npy", np.array([-1, 2, -3], np.float32))
    return ["log.cir", "--input", "x=x.npy"]


def test_the_command_passes_a_right_model(log_model):
    report = json_of("check", *log_model)
    assert (report["ok"], report["failures"]) == (True, [])
    assert [group["nodes"] for group in report["groups"]] == [["flip", "the log", "size"]]


def test_the_command_blames_a_node_and_writes_what_replays(log_model):
    done = start("check", *log_model, "--check", "NaN = true;", "--repro-dir", "it's", "--json")
    [failure] = json.loads(done.stdout)["failures"]
    assert (done.returncode, failure["nodes"], failure["index"]) == (1, ["the log"], [1])

    folder = Path(failure["reproducer"]).parent
    assert " = neg(" not in (folder / "repro.cir").read_text()
    np.testing.assert_array_equal(np.load(folder / "x0.npy"), [1, -2, 3])
    command = Path("cinter")
    command.write_text(f'#!/bin/sh\nexec "{sys.executable}" -m cinter "$@"\n')
    command.chmod(0o755)
    path = {"PATH": f"{Path.cwd()}:{os.environ['PATH']}"}
    replay = subprocess.run([folder / "replay.sh"], env=os.environ | path, capture_output=True)
    assert (replay.returncode, b"'the log'" in replay.stdout) == (1, True)


@pytest.mark.parametrize(
    ("variable", "value", "status", "said"),
    [
        ("CINTER_CHECK", "nan=true", 1, "first NaN"),
        ("CINTER_CHECK", "nan=true;only_warning=true", 0, "warning: check failed"),
        ("CINTER_CHECK", "nans=true", 2, "CINTER_CHECK: a check has no setting 'nans'"),
        ("FLAGS_cinn_check_fusion_accuracy_pass", "rtol=1e-5;equal_nan=false;", 1, "1 of 3"),
        ("FLAGS_cinn_self_check_accuracy", "1", 0, "1 NaN"),
    ],
)
def test_the_environment_checks_a_run(log_model, monkeypatch, variable, value, status, said):
    monkeypatch.setenv(variable, value)
    done = start("run", *log_model)
    assert (done.returncode, said in done.stderr) == (status, True), done.stderr


def test_an_option_beats_the_environment(monkeypatch):
    monkeypatch.setenv("CINTER_CHECK", "nan=true")
    feeds = {"x": np.ones(2, np.float32)}
    with pytest.raises(cinter.Error, match="the log"):
        cinter.compile(cinter.parse(LOG)).run(feeds)
    model = cinter.compile(cinter.parse(LOG), check=False)
    assert np.isnan(model.run(feeds)["y"]).all()

    report = model.check(feeds, "nan=true")
    [failure] = report.failures
    assert (report.ok, failure.kind, failure.differing) == (False, "not_finite", 2)
    assert [group.verdict for group in report.groups] == ["failed"]
    assert "of 1 groups" in str(report)
    assert failure.message in str(report)


def test_assert_true_is_an_op():
    b = cinter.Builder()
    x = b.input("x", "f32", [2])
    cinter.ops.assert_true(cinter.ops.all(cinter.ops.isclose(x, x * x)), "x is no idempotent")
    b.output("y", x + 1)
    model = cinter.compile(b.build())
    assert model.run({"x": np.array([0, 1], np.float32)})["y"].tolist() == [1, 2]
    with pytest.raises(cinter.Error, match="x is no idempotent"):
        model.run({"x": np.array([0, 2], np.float32)})


WORKLOADS = [*SUITES["kernels"], *SUITES["dense"], "resnet18"]


@pytest.mark.parametrize("name", WORKLOADS)
def test_a_workload_raises_no_alarm(name):
    store.refresh(WORKLOADS)
    export = store.load(name)
    report = cinter.load(export.model).check(export.feeds())
    assert report.ok, report
    assert "unchecked" not in {group.verdict for group in report.groups}


def test_minilm_raises_no_alarm():
    model = cinter.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    mask = padding_mask([21, 5])
    report = model.check(
        {"input_ids": mask * 2023, "attention_mask": mask, "token_type_ids": mask * 0}
    )
    assert report.ok, report
    assert len(report.groups) >= model.stats.kernels
