"""The time to a first result."""

import importlib
import itertools
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bench import store
from bench.engines import ENGINES, environment
from bench.trials import exports
from bench.trials.remote import THREADS, Remote
from bench.trials.upkeep import megabytes
from bench.workloads import SUITES


def _cinter(workload: str) -> float:
    export = store.load(workload)
    importlib.import_module("cinter")
    start = time.perf_counter()
    ENGINES["cinter"](export, THREADS).call()
    return time.perf_counter() - start


def _inductor(workload: str) -> float:
    import torch

    from bench.workloads.definition import build

    built = build(workload)
    torch.set_num_threads(THREADS)
    start = time.perf_counter()
    with torch.inference_mode():
        torch.compile(built.module, options={"freezing": True})(*built.inputs.values())
    return time.perf_counter() - start


def first_results() -> Iterator[str]:
    """From empty caches to a first result, once the engine is imported and the model exists."""
    for workload in ("add_layernorm", "minilm_128", "resnet50"):
        store.refresh([workload])
        ours = Remote().call(_cinter, workload)
        with tempfile.TemporaryDirectory() as empty:
            cold = {"TMPDIR": empty, "TORCHINDUCTOR_CACHE_DIR": empty}
            theirs = Remote(environment("inductor", THREADS) | cold).call(_inductor, workload)
        yield f"{workload}: {ours:.3f} s, {theirs / ours:.0f}x sooner than torch.compile"


def _start(engine: str, export: store.Export) -> tuple[float, float]:
    """The seconds to a first result, and the peak megabytes. Both have ONNX Runtime's interface."""
    feeds, before = export.feeds(), megabytes("VmRSS")
    module = importlib.import_module(engine)
    options = module.SessionOptions()
    options.intra_op_num_threads = THREADS
    start = time.perf_counter()
    session = module.InferenceSession(str(export.model), options)
    session.run(None, feeds)
    return time.perf_counter() - start, megabytes("VmHWM") - before


def warm_loads() -> Iterator[str]:
    """A new process's first result and peak memory, with a cold cache and with a warm one."""
    for workload in [*SUITES["models"], *SUITES["deployed"]]:
        export, rounds = store.load(workload), []
        for _ in range(3):
            with tempfile.TemporaryDirectory() as cache:
                rounds.append(
                    [
                        Remote({"CINTER_CACHE_DIR": cache}).call(_start, engine, export)
                        for engine in ("cinter", "cinter", "onnxruntime")
                    ]
                )
        cold, warm, theirs = (f"{s:.2f} s and {mb:.0f} MB" for s, mb in np.median(rounds, axis=0))
        yield f"{workload}: {cold} cold, {warm} warm. ONNX Runtime takes {theirs}"


def _load(path: Path) -> float:
    import cinter

    return statistics.median(cinter.load(path, cache=False).stats.compile_seconds for _ in range(3))


def growth() -> Iterator[str]:
    """How the time to compile grows with the graph."""
    small, large = (_load(exports.exported(exports.encoder, layers, 96)) for layers in (4, 40))
    yield f"BERT of 4 layers: {small:.2f} s. Of 40: {large / small:.1f}x as long"
    small, large = (_load_chain(count) for count in (40, 400))
    yield f"40 unlike layers: {small:.2f} s. 400: {large / small:.1f}x as long"


def _load_chain(layers: int) -> float:
    """No two kernels are the same, so each is compiled. Any chain has the same range of widths."""
    import cinter

    builder = cinter.Builder()
    x = builder.input("x", "f32", [8, 32])
    for widths in itertools.pairwise(np.linspace(32, 472, layers + 1, dtype=int)):
        weights = builder.constant(np.ones(widths, np.float32))
        x = cinter.ops.softmax(cinter.ops.relu(x @ weights), [-1])
    builder.output("y", x)
    return cinter.compile(builder.build(), cache=False).stats.compile_seconds
