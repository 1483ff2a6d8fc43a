"""One engine on one workload: `python -m bench.worker ENGINE WORKLOAD THREADS`.

It writes a line of JSON once it has checked its answer. After that, each line that it reads starts
a turn, which it answers with the median seconds of a call.
"""

import json
import os
import statistics
import sys
import time
import timeit
from collections.abc import Callable

from bench import store
from bench.answers import mismatch, rms_error
from bench.engines import ENGINES

WARM_SECONDS = 0.05
TURN_SECONDS = 0.25
TURN_CALLS = 3


def time_calls(call: Callable[[], object], seconds: float, at_least: int) -> list[float]:
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < at_least or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return times


def time_turn(call: Callable[[], object]) -> float:
    time_calls(call, WARM_SECONDS, 1)
    return statistics.median(time_calls(call, TURN_SECONDS, TURN_CALLS))


def time_against(
    call: Callable[[], object], other: Callable[[], object], seconds: float
) -> tuple[float, float]:
    """The median seconds of `call`, and its median ratio to those of `other`.

    A shared machine drifts from turn to turn, so the two alternate call by call.
    """
    times, ratios, end = [], [], time.perf_counter() + seconds
    while time.perf_counter() < end:
        own, theirs = (timeit.repeat(each, number=1, repeat=2)[-1] for each in (call, other))
        times.append(own)
        ratios.append(own / theirs)
    return statistics.median(times), statistics.median(ratios)


def serve(engine: str, workload: str, threads: int) -> None:
    # Replies keep the real standard output to themselves, whatever an engine prints.
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)

    export = store.load(workload)
    expected = export.expected()
    prepared = ENGINES[engine](export, threads)
    # The second call is the first to reuse buffers and compiled code, as the timed ones do.
    wrong = mismatch(prepared.call(), expected, is_coarse=export.is_coarse)
    wrong = wrong or mismatch(prepared.call(), expected, is_coarse=export.is_coarse)
    facts = prepared.facts()
    if export.is_coarse and not wrong:
        facts["rms_error"] = rms_error(prepared.call(), expected)
    print(json.dumps({"wrong": wrong, "facts": facts}), file=replies)

    for _ in sys.stdin:
        print(json.dumps({"seconds": time_turn(prepared.call)}), file=replies)


if __name__ == "__main__":
    serve(sys.argv[1], sys.argv[2], int(sys.argv[3]))
