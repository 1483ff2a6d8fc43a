"""Runs the heats: all compile at once, and then each is timed while the others are idle."""

import json
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from time import monotonic, sleep
from typing import Any

from bench.gpu import standings
from bench.gpu.heats import HEATS
from bench.gpu.jobs import POLL_SECONDS, Job, Keep, Setup, as_they_end

# Of the race's time. A heat that takes more leaves the rest to the others.
COMPILING_SHARE = 0.65
TURN_SHARE = 0.12


def race(setup: Setup, deadline: float, keep: Keep, names: Sequence[str]) -> dict[str, Any]:
    start = monotonic()
    seconds = deadline - start
    results: dict[str, standings.Result] = {}
    faults: list[str] = []
    with ExitStack() as stack:
        folders, jobs = {}, {}
        for name in names:
            folders[name] = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            command = [sys.executable, "-m", "bench.gpu.racer", name, folders[name]]
            command += ["--rehearse"] if setup.mock else []
            jobs[name] = stack.enter_context(Job(setup, name, command))

        def compiling() -> list[Job]:
            unready = (jobs[name] for name in names if not (folders[name] / "ready").exists())
            return [job for job in unready if job.is_running]

        while compiling() and monotonic() < start + COMPILING_SHARE * seconds:
            sleep(POLL_SECONDS)
        for job in compiling():
            job.stop()

        print(f"Compiling took {monotonic() - start:.0f} s.\n{standings.HEADER}")
        for name, job in jobs.items():
            job.resume()
            next(as_they_end([job], min(deadline, monotonic() + TURN_SHARE * seconds)))
            if job.fault:
                found = [job.explain(job.fault)]
            else:
                result = json.loads((folders[name] / "result.json").read_text())
                results[name] = {"sizes": HEATS[name].sizes, **result}
                print(standings.row(name, result))
                found = standings.faults(name, result)
            for fault in found:
                print(f"FAILED {fault}")
            faults += found
            keep({"heats": results, "faults": faults})

    summary = standings.summarize(results, HEATS[names[0]].race)
    print(standings.describe(summary, HEATS[names[0]].race))
    return {"heats": results, **summary, "faults": faults}
