"""Schedule a matmul step by step, and race each step against the compiler's own kernel."""

import time
from collections.abc import Callable

import cinter
import numpy as np
from cinter import te

SIZE = 512
STEPS = ["plain loops", "reordered", "vectorized", "register tile", "packed panel", "parallel"]


def matmul(last_step: str, width: int) -> te.Function:
    """c = a b, scheduled as far as `last_step`, in panels of `width` columns."""
    a = te.placeholder("a", "f32", [SIZE, SIZE])
    b = te.placeholder("b", "f32", [SIZE, SIZE])
    k = te.reduce_axis("k", SIZE)
    c = te.compute("c", [SIZE, SIZE], lambda i, j: te.sum(a[i, k] * b[k, j], k))
    schedule = te.Schedule(c)
    stage = schedule[c]
    i, j = c.axes

    steps = STEPS[: STEPS.index(last_step) + 1]
    if "reordered" in steps:
        # Plain loops walk down a column of b. With j innermost, they read along its rows.
        stage.reorder(k, j)
    if "vectorized" in steps:
        panels, columns = stage.split(j, width)
        stage.vectorize(columns)
    if "register tile" in steps:
        # Six rows of sums stay in registers for all of k, so each load of b serves six of them.
        tiles, rows = stage.split(i, 6)
        stage.reorder(panels, tiles, k, rows, columns).unroll(rows).cache_write(k)
    if "packed panel" in steps:
        # A panel's rows lie far apart, and evict each other from the cache. A dense copy stays.
        panel = schedule.cache_read(b, c)
        copy = schedule[panel].compute_at(stage, panels)
        copy.vectorize(copy.split(panel.axes[1], width)[1])
    if "parallel" in steps:
        stage.parallel(panels)
    return te.lower(schedule, "matmul", [a, b, c])


# Small integers, so that every order of summing gives the same bits.
A, B, C = np.random.default_rng(0).integers(-3, 4, (3, SIZE, SIZE)).astype(np.float32)
Run = Callable[[], object]


def scheduled(last_step: str, width: int) -> Run:
    engine = cinter.ExecutionEngine()
    engine.link(cinter.Module([matmul(last_step, width)]))
    kernel = engine.function("matmul")
    return lambda: kernel(A, B, C)


def compiled(threads: int | None) -> Run:
    b = cinter.Builder()
    b.output("c", b.input("a", "f32", A.shape) @ b.input("b", "f32", B.shape))
    model = cinter.compile(b.build(), threads=threads)
    return lambda: model.run({"a": A, "b": B}, out={"c": C})


def race(*runs: Run) -> list[float]:
    """The best GFLOP/s of each. They take turns, so that a busy spell slows them all alike."""
    speeds = [0.0] * len(runs)
    for _ in range(10):
        for i, run in enumerate(runs):
            end = time.perf_counter() + 0.01
            while (start := time.perf_counter()) < end:
                run()
                speeds[i] = max(speeds[i], 2e-9 * SIZE**3 / (time.perf_counter() - start))
    return speeds


# A tile should fill the registers: 6 by 16 does on AVX2, and 6 by 64 on AVX-512. Try both.
narrow, wide = race(scheduled("packed panel", 16), scheduled("packed panel", 64))
width = 16 if narrow > wide else 64

runs = [*(scheduled(step, width) for step in STEPS), compiled(threads=1), compiled(threads=None)]
expected = np.einsum("ik,kj->ij", A, B)
for run in runs:
    C.fill(np.nan)
    run()
    assert np.array_equal(C, expected)

*speeds, own_alone, own_in_parallel = race(*runs)
print(f"tiles of 6 by {width:<2}  GFLOP/s  of the compiler's kernel, on as many threads")
for step, speed in zip(STEPS, speeds, strict=True):
    own = own_in_parallel if step == "parallel" else own_alone
    print(f"{step:<16} {speed:8.1f}  {speed / own:4.0%} of {own:.1f}")
