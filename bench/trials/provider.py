"""Cinter inside ONNX Runtime, as its execution provider."""

import functools
import statistics
import tempfile
from collections.abc import Callable, Iterator

from bench import libraries, store
from bench.engines import environment, prepare_cinter, prepare_onnxruntime
from bench.trials.remote import THREADS, Remote, take_turns
from bench.worker import time_turn
from bench.workloads import SUITE_OF


def _turns(export: store.Export, entry: str) -> Callable[[], float]:
    if entry == "provider":
        import cinter

        cinter.patch_onnxruntime()
    prepare = prepare_cinter if entry == "cinter" else prepare_onnxruntime
    return functools.partial(time_turn, prepare(export, THREADS).call)


def beside_load() -> Iterator[str]:
    """The provider's speed on `models`, over that of `cinter.load` and of ONNX Runtime alone."""
    for name in (name for name, suite in SUITE_OF.items() if suite == "models"):
        export = store.load(name)
        remotes = [
            Remote(environment(entry, THREADS) if entry == "onnxruntime" else {}).keeping(
                _turns, export, entry
            )
            for entry in ("provider", "cinter", "onnxruntime")
        ]
        provider, own, theirs = take_turns(remotes)
        yield f"{name}: {provider * 1e3:.2f} ms, {own / provider:.2f}x and {theirs / provider:.2f}x"


def in_libraries() -> Iterator[str]:
    """Each library from end to end, on plain ONNX Runtime and under `cinter.accelerate`."""
    for name in libraries.PROGRAMS:
        with tempfile.TemporaryDirectory() as cache:
            run = functools.partial(libraries.run, name, seconds=2, CINTER_CACHE_DIR=cache)
            rounds = [(run(accelerated=False), run(accelerated=True)) for _ in range(3)]
        plain, ours = (statistics.median(x[side].call for x in rounds) for side in (0, 1))
        theirs, warm = (min(x[side].first_result for x in rounds[1:]) for side in (0, 1))
        yield (
            f"{name}: {plain * 1e3:.1f} ms, and with Cinter {ours * 1e3:.1f}, {plain / ours:.2f}x; "
            f"first result {theirs:.2f} s, {rounds[0][1].first_result:.2f} cold, {warm:.2f} warm"
        )
