"""The hunt for cliffs: many architectures, each against its fastest peer."""

import statistics
from collections.abc import Iterator

from bench import report, store
from bench.race import race
from bench.trials.remote import THREADS
from bench.workloads import ZOO

ENGINES = "cinter", "onnxruntime", "openvino"
ROUNDS = 3


def beside_peers() -> Iterator[str]:
    """Cinter's speed over the faster of ONNX Runtime and OpenVINO, and its time to compile."""
    store.refresh(ZOO)
    speedups, compiling = {}, {}
    for name in ZOO:
        result = race(store.read(name), ENGINES, THREADS, ROUNDS)
        ours, standing = result.entries["cinter"], report.standing(result)
        yield from report.faults([result])
        if ours.seconds is None or standing.speedup_over_fastest_peer is None:
            raise RuntimeError(f"{name} could not be raced")
        speedups[name] = standing.speedup_over_fastest_peer
        compiling[name] = ours.facts["compile_seconds"]
        yield (
            f"{name}: {ours.seconds * 1e3:.2f} ms, {speedups[name]:.2f}x {standing.fastest_peer}, "
            f"compiled in {compiling[name]:.2f} s"
        )
    mean = statistics.geometric_mean(speedups.values())
    quartiles = ", ".join(f"{x:.2f}" for x in statistics.quantiles(speedups.values()))
    worst = sorted(speedups, key=speedups.__getitem__)[:3]
    yield f"{len(ZOO)} models: a geometric mean of {mean:.2f}x, and quartiles of {quartiles}"
    yield "The worst: " + ", ".join(f"{name} {speedups[name]:.2f}x" for name in worst)
    yield f"The longest compilation: {max(compiling.values()):.2f} s"
