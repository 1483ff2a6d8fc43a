"""One compilation for all sizes, beside one for just the size at hand."""

import functools
from collections.abc import Iterator

import numpy as np

from bench.trials import exports
from bench.trials.remote import THREADS
from bench.worker import time_against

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
        ours, fixed = (functools.partial(model.run, feeds) for model in (symbolic, exact))
        any_size, ratio = time_against(ours, fixed, SECONDS)
        yield f"{name} {shape}: {any_size * 1e3:.2f} ms, {ratio:.2f}x the exact one"
