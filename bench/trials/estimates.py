"""The cost model's estimate of each kernel, beside its measured time."""

import json
import subprocess
import sys
from collections.abc import Iterator

from bench import store
from bench.trials.remote import THREADS
from bench.workloads import SUITE_OF

CLOSE = 1.5


def beside_measurements() -> Iterator[str]:
    """How much of a model's time is in kernels that the cost model gets within 1.5 times."""
    for export in (store.load(name) for name, suite in SUITE_OF.items() if suite == "models"):
        command = [sys.executable, "-m", "cinter", "bench", str(export.model), "--profile"]
        command += ["--json", "--threads", str(THREADS), "--no-tuning"]
        for name in export.inputs:
            command += ["--input", f"{name}={export.model.with_name(f'{name}.npy')}"]
        report = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
        rows = [row for row in report["profile"]["kernels"] if row["estimated_seconds"]]
        ratios = [row["estimated_seconds"] / row["seconds"] for row in rows]
        close = sum(
            row["share"] for row, x in zip(rows, ratios, strict=True) if 1 / CLOSE <= x <= CLOSE
        )
        whole = sum(row["estimated_seconds"] for row in rows) / sum(row["seconds"] for row in rows)
        yield f"{export.name}: {close:.0%} of the time, and {whole:.2f}x the measured total"
