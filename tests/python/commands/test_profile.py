"""`bench --profile` and `--trace`. No test depends on how long anything takes."""

import itertools
import json
from pathlib import Path

import pytest
from command import error_of, json_of, output_of, program
from report_cases import BLOCK, CONTROL, ODD_NAMES, oddly_named


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def kernels_of(*arguments):
    """The rows of the groups, by the last of their nodes."""
    rows = json_of("bench", *arguments, "--profile")["profile"]["kernels"]
    return {row["nodes"][-1]: row for row in rows if row["group"] is not None}


@pytest.mark.parametrize(
    ("target", "clock"), [("cpu", "host"), ("c", "host"), ("opencl", "device_events")]
)
def test_every_launch_is_timed_and_traced(target, clock):
    flags = ["--target", target, "--dim", "n=32", "--profile", "--trace", "t.json"]
    result = json_of("bench", BLOCK, *flags)
    assert result["profile"]["clock"] == clock
    rows = result["profile"]["kernels"]
    groups = [row for row in rows if row["group"] is not None]
    assert sorted(row["group"] for row in groups) == list(range(result["kernels"]))
    assert [row["seconds"] for row in rows] == sorted((r["seconds"] for r in rows), reverse=True)
    assert sum(row["share"] for row in rows) == pytest.approx(1)
    for row in groups:
        assert row["gflops_per_second"] == pytest.approx(row["flops"] / row["seconds"] / 1e9)
        assert row["gbytes_per_second"] == pytest.approx(row["bytes"] / row["seconds"] / 1e9)

    events = json.loads(Path("t.json").read_text())["traceEvents"]
    spans = [event for event in events if event["ph"] == "X"]
    assert all({"name", "cat", "ts", "dur", "pid", "tid"} <= set(span) for span in spans)
    launches = [(s["args"]["group"], s["name"]) for s in spans if s["cat"] == "kernel"]
    assert launches == sorted((row["group"], row["kernel"]) for row in groups)
    for earlier, later in itertools.pairwise(spans):
        assert 0 <= earlier["ts"] <= earlier["ts"] + earlier["dur"] <= later["ts"] + 1e-3


def test_work_is_counted_from_the_sizes_of_the_run():
    text = """
    input %a: f32[n, 16]
    input %b: f32[16, 24]
    input %image: f32[1, 6, 6, 4]
    input %filters: f32[3, 3, 2, 8]
    input %table: f32[1000, 8]
    input %ids: i64[5]
    input %v: f16[7, 9]
    %p = dot(%a, %b) from "product"
    %c = convolution(%image, %filters, [{size=3}, {size=3}], groups=2) from "conv"
    %g = gather(%table, %ids) from "lookup"
    %e = exp(%v) from "sum"
    %s = reduce(%e, add, [1]) from "sum"
    output %p
    output %c
    output %g
    output %s
    """
    rows = kernels_of(program(text))
    assert {name: (row["flops"], row["bytes"]) for name, row in rows.items()} == {
        "product": (2 * 16 * 24, 4 * (16 + 16 * 24 + 24)),
        "conv": (2 * 4 * 4 * 8 * 3 * 3 * 2, 4 * (6 * 6 * 4 + 3 * 3 * 2 * 8 + 4 * 4 * 8)),
        "lookup": (0, 8 * 5 + 2 * 4 * 5 * 8),
        "sum": (2 * 7 * 9, 2 * (7 * 9 + 7)),
    }


@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_control_flow_has_the_ids_of_a_check(target):
    rows = kernels_of(program(CONTROL), "--target", target)
    calls = {name: row["calls"] for name, row in rows.items()}
    assert calls == {"shift": 1, "order": 1, "total": 1, "else": 1, "count": 3, "square": 3}
    assert rows["square"]["flops"] == 3 * 8
    checked = json_of("check", "program.cir", "--target", target)["groups"]
    for row in rows.values():
        group = checked[row["group"]]
        assert (group["kernel"], group["nodes"]) == (row["kernel"], row["nodes"])


def test_the_table_has_a_line_for_each_kernel_whatever_its_name():
    model = program(oddly_named(ports=[b"%d" % i for i in range(len(ODD_NAMES))]))
    text = output_of("bench", model, "--profile", "--trace", "t.json")
    heading, *lines, total = text[text.index("\ngroup ") + 1 :].splitlines()
    assert heading.split()[2:] == ["calls", "time", "share", "GFLOP/s", "GB/s", "nodes"]
    assert len(lines) == len(ODD_NAMES)
    assert total.endswith("by the host's clock")
    events = json.loads(Path("t.json").read_text())["traceEvents"]
    names = [event["args"]["nodes"][0] for event in events if event["ph"] == "X"]
    assert names == [name.decode(errors="replace") for name in ODD_NAMES]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--profile", "--target", "reference"], "has no plan"),
        (["--profile", "--check", "true"], "can't be profiled: give --check false"),
        (["--trace", "no/such/t.json"], "no/such/t.json"),
        (["--trace", ""], "expected the name of a file"),
    ],
)
def test_refusals(flags, cause):
    assert cause in error_of("bench", program("input %x: f32[2]\n%y = neg(%x)\noutput %y"), *flags)
