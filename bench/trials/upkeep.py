"""What a loaded model costs beside its arithmetic: calls, memory and threads."""

import functools
import importlib
import json
import re
import resource
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from bench import store
from bench.engines import ENGINES, environment, onnxruntime_session
from bench.trials.remote import THREADS, Remote, take_turns
from bench.worker import time_against, time_turn

RIVALS = ("cinter", "onnxruntime")
TINY = '<ir_version: 10, opset_import: ["": 18]> g (float[8] x) => (float[8] y) { y = Relu(x) }'


def calls() -> Iterator[str]:
    """The cost of a call that computes next to nothing, and the page faults of a large one."""
    import cinter
    import onnx

    def microseconds(call: Callable[[], object]) -> float:
        return min(timeit.repeat(call, number=10_000, repeat=9)) * 100

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "tiny.onnx"
        onnx.save(onnx.parser.parse_model(TINY), path)
        feeds = {"x": np.ones(8, np.float32)}
        ours = microseconds(functools.partial(cinter.load(path).run, feeds))
        theirs = microseconds(functools.partial(onnxruntime_session(path, 1).run, None, feeds))
        yield f"from Python: {ours:.2f} us, where ONNX Runtime takes {theirs:.2f}"
        output = subprocess.check_output([sys.executable, "-m", "cinter", "bench", path, "--json"])
        yield f"from C++: {json.loads(output)['median_seconds'] * 1e6:.2f} us"

    call = ENGINES["cinter"](store.load("adam"), THREADS).call
    faults = []
    for _ in range(2):
        for _ in range(100):
            call()
        faults.append(resource.getrusage(resource.RUSAGE_SELF).ru_minflt)
    yield f"adam: {faults[1] - faults[0]} page faults in 100 steady calls"


def megabytes(key: str) -> float:
    """Of this process, by a line of its status."""
    (kilobytes,) = re.findall(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kilobytes) * 1024e-6


def _megabytes(engine: str, workload: str) -> tuple[float, float]:
    """Resident after some runs, and at the peak, beyond what Python and numpy take."""
    export = store.load(workload)
    before = megabytes("VmRSS")
    importlib.import_module(engine)
    call = ENGINES[engine](export, THREADS).call
    for _ in range(3):
        call()
    return megabytes("VmRSS") - before, megabytes("VmHWM") - before


def _resident_without_winograd(workload: str) -> float:
    export = store.load(workload)
    before = megabytes("VmRSS")
    import cinter

    model = cinter.load(export.model, threads=THREADS, tuning=False, cache=False, skip=["winograd"])
    feeds = export.feeds()
    for _ in range(3):
        model.run(feeds)
    return megabytes("VmRSS") - before


def memory() -> Iterator[str]:
    """Megabytes, with the engine's own code."""
    for workload in ("minilm_128", "bert_base_128", "distilgpt2_64", "resnet50", "mobilenet_v2"):
        weights = store.load(workload).model.stat().st_size * 1e-6
        ours, theirs = (Remote().call(_megabytes, engine, workload) for engine in RIVALS)
        yield (
            f"{workload}, a file of {weights:.0f}: {ours[0]:.0f} resident and {ours[1]:.0f} at the "
            f"peak, where ONNX Runtime has {theirs[0]:.0f} and {theirs[1]:.0f}"
        )
    direct = Remote().call(_resident_without_winograd, "resnet50")
    yield f"resnet50, without Winograd's larger weights: {direct:.0f} resident"


def _turns(engine: str, workload: str, busy: bool) -> Callable[[], float]:
    call = ENGINES[engine](store.load(workload), THREADS).call

    def beside_a_busy_process() -> float:
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as neighbour:
            seconds = time_turn(call)
            neighbour.kill()
        return seconds

    return beside_a_busy_process if busy else functools.partial(time_turn, call)


def _gain_from_threads(workload: str) -> float:
    one, many = (ENGINES["cinter"](store.load(workload), count).call for count in (1, THREADS))
    return time_against(one, many, seconds=25)[1]


def _idle_seconds() -> float:
    call = ENGINES["cinter"](store.load("mlp"), THREADS).call
    call()
    time.sleep(0.1)
    start = time.process_time()
    time.sleep(1)
    return time.process_time() - start


def threads() -> Iterator[str]:
    """Two threads beside one, and beside a busy process."""
    for workload in ("bert_base_128", "resnet50"):
        gain = Remote().call(_gain_from_threads, workload)
        ours, ours_busy, theirs, theirs_busy = take_turns(
            [
                Remote(environment(engine, THREADS)).keeping(_turns, engine, workload, busy)
                for engine in RIVALS
                for busy in (False, True)
            ]
        )
        yield (
            f"{workload}: {gain:.2f}x the speed of one thread. A busy process makes it take "
            f"{ours_busy / ours:.2f}x as long, and ONNX Runtime {theirs_busy / theirs:.2f}x"
        )
    yield f"an idle model: {Remote().call(_idle_seconds) * 1e3:.1f} ms of CPU time in a second"
