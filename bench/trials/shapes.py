"""One compilation for all sizes, beside one for just the size at hand."""

import functools
import time
import timeit
from collections.abc import Iterator

import numpy as np

from bench.trials import exports
from bench.trials.remote import THREADS

SECONDS = 6


def symbolic_beside_exact() -> Iterator[str]:
    """How much longer a model takes when its batch and length are symbols."""
    import cinter

    minilm, base = (exports.exported(exports.encoder, *size) for size in [(6, 384), (12, 768)])
    cases = [("minilm", minilm, shape) for shape in [(1, 16), (1, 128), (3, 77), (8, 256)]]
    cases += [("bert_base", base, (1, 128))]
    resnet = exports.exported(exports.resnet18)
    for name, path, shape in [*cases, *(("resnet18", resnet, (n, 3, 224, 224)) for n in (1, 4))]:
        symbolic = cinter.load(path, threads=THREADS, tuning=False)
        feeds = {port.name: np.ones(shape, port.dtype) for port in symbolic.inputs}
        exact = cinter.load(path, threads=THREADS, tuning=False, shapes=dict.fromkeys(feeds, shape))
        calls = [functools.partial(model.run, feeds) for model in (symbolic, exact)]
        # A shared machine drifts by more than they differ, so they alternate call by call.
        times, end = [], time.perf_counter() + SECONDS
        while time.perf_counter() < end:
            times.append([timeit.repeat(call, number=1, repeat=2)[-1] for call in calls])
        any_size, ratio = np.median([(ours, ours / fixed) for ours, fixed in times], axis=0)
        yield f"{name} {shape}: {any_size * 1e3:.2f} ms, {ratio:.2f}x the exact one"
