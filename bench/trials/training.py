"""Training under `torch.compile`."""

import itertools
import math
from collections.abc import Callable, Iterator

from bench.engines import environment
from bench.trials.remote import THREADS, Remote, take_turns
from bench.worker import time_turn

BACKENDS = {"cinter_torch": "cinter", "eager": None, "inductor": "inductor"}


def _steps(name: str, backend: str | None) -> Iterator[float]:
    import torch

    from bench.workloads import learners

    torch.set_num_threads(THREADS)
    learner: learners.Learner = getattr(learners, name)()
    if backend is None:
        return learner.steps(learner.loss)
    options = {"fallback": False, "tuning": False} if backend == "cinter" else None
    return learner.steps(
        torch.compile(learner.loss, backend=backend, fullgraph=True, options=options)  # type: ignore[arg-type]
    )


def _fifth_loss(name: str, backend: str | None) -> float:
    return next(itertools.islice(_steps(name, backend), 4, None))


def _turns(name: str, backend: str | None) -> Callable[[], float]:
    step = _steps(name, backend).__next__
    step()
    return lambda: time_turn(step)


def steps() -> Iterator[str]:
    """A step's time: the loss and its gradients, compiled, and then PyTorch's own optimiser."""
    for name in "transformer", "convnet":
        remotes = {way: Remote(environment(engine, THREADS)) for engine, way in BACKENDS.items()}
        loss, expected = (remotes[way].call(_fifth_loss, name, way) for way in ("cinter", None))
        if not math.isclose(loss, expected, abs_tol=1e-3):
            raise RuntimeError(f"Cinter's loss is {loss}, and eager mode's is {expected}")
        ours, eager, inductor = take_turns(
            [remote.keeping(_turns, name, way) for way, remote in remotes.items()]
        )
        yield (
            f"{name}: {ours * 1e3:.2f} ms, {eager / ours:.2f}x eager mode's speed, "
            f"{inductor / ours:.2f}x Inductor's"
        )
