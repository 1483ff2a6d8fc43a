"""The lower precisions, beside our own float32 and ONNX Runtime's dynamic int8."""

import functools
import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from bench import store
from bench.engines import Call, environment, onnxruntime_session
from bench.trials.remote import THREADS, Remote, take_turns
from bench.trials.upkeep import megabytes
from bench.worker import time_turn

PEER = "ONNX Runtime's int8"
ENTRIES = {
    "mlp": ["i16", "i8"],
    "gemv": ["f16", "bf16", "i16", "i8"],
    "minilm_16": ["f16", "i16", "i8", PEER],
    "minilm_128": ["i16", "i8", PEER],
    "bert_base_128": ["f16", "i16", "i8", PEER],
    "conformer_418": ["i16", "i8"],
}


def _quantized(export: store.Export) -> Path:
    path = export.model.with_name("int8.onnx")
    if not path.exists():
        from onnxruntime.quantization import quantize_dynamic

        logging.disable(logging.WARNING)
        quantize_dynamic(export.model, path)
    return path


def _call(export: store.Export, entry: Any) -> Call:
    feeds = export.feeds()
    if entry == PEER:
        session = onnxruntime_session(_quantized(export), THREADS)
        return lambda: dict(zip(export.outputs, session.run(None, feeds), strict=True))
    import cinter

    model = cinter.load(export.model, threads=THREADS, tuning=False, precision=entry)
    return lambda: model.run(feeds)


def _turns(export: store.Export, entry: str) -> Callable[[], float]:
    return functools.partial(time_turn, _call(export, entry))


def _memory(export: store.Export, entry: str) -> str:
    before = megabytes("VmRSS")
    call = _call(export, entry)
    call()
    return f"{megabytes('VmRSS') - before:.0f} MB"


def precisions() -> Iterator[str]:
    """Speed over that of float32, and resident memory."""
    for workload, others in ENTRIES.items():
        export = store.load(workload)
        if PEER in others:
            Remote().call(_quantized, export)
        entries = ["f32", *others]
        remotes = [
            Remote(environment("onnxruntime" if entry == PEER else "cinter", THREADS))
            for entry in entries
        ]
        pairs = list(zip(remotes, entries, strict=True))
        facts = [remote.call(_memory, export, entry) for remote, entry in pairs]
        times = take_turns([remote.keeping(_turns, export, entry) for remote, entry in pairs])
        for entry, seconds, fact in zip(entries, times, facts, strict=True):
            speed = f"{seconds * 1e3:.2f} ms, {times[0] / seconds:.2f}x"
            yield f"{workload} in {entry}: {speed}, {fact}"
