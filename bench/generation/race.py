"""Runs the suite: a process for each engine, and turns that never overlap."""

import json
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from contextlib import ExitStack, closing
from typing import Any

from bench import limits
from bench.generation.worker import ENGINES
from bench.race import PAUSE_SECONDS
from bench.store import ROOT

PROMPTS = 256, 2000
STEPS = 32
LONG_RUN = 1024  # The loss on 32 tokens is mostly noise.
# Each of Cinter's entries, and the peers that it is held against.
PEERS = {
    "Cinter, i4": ["ONNX Runtime GenAI", "llama.cpp"],
    "Cinter, GenAI's file": ["ONNX Runtime GenAI"],
}


class Worker:
    def __init__(self, engine: str, threads: int) -> None:
        start = time.perf_counter()
        self._process = subprocess.Popen(
            [sys.executable, "-m", "bench.generation.worker", engine, str(threads)],
            cwd=ROOT,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self._receive()
        self.first_token_seconds = time.perf_counter() - start

    def take_turn(self, length: int, steps: int) -> dict[str, float]:
        time.sleep(PAUSE_SECONDS)
        print(length, steps, file=self._process.stdin, flush=True)
        return self._receive()

    def close(self) -> None:
        with self._process:
            self._process.kill()

    def _receive(self) -> dict[str, float]:
        assert self._process.stdout
        if not (line := self._process.stdout.readline()):
            raise subprocess.CalledProcessError(self._process.wait(), self._process.args)
        return dict(json.loads(line))


def measure(threads: int, rounds: int) -> tuple[dict[str, dict[str, float]], float]:
    """Each figure for each engine, and the memory's bytes a second."""
    subprocess.run([sys.executable, "-m", "bench.generation.files"], cwd=ROOT, check=True)
    samples: Any = defaultdict(lambda: defaultdict(list))
    for engine in ENGINES:
        Worker(engine, threads).close()  # So that each start below is a second one.
    bandwidths = []
    with ExitStack() as stack:
        workers = {name: stack.enter_context(closing(Worker(name, threads))) for name in ENGINES}
        for _ in range(rounds):
            bandwidths.append(limits.measure(threads, limits.PAST_THE_CACHES).bytes_per_second)
            for length in PROMPTS:
                for name, worker in workers.items():
                    turn = worker.take_turn(length, STEPS)
                    samples[f"Reading {length} tokens, tokens/s"][name].append(turn["reading"])
                    samples[f"Decoding after {length}, tokens/s"][name].append(turn["decoding"])
                    samples[f"Loss on the {STEPS} after {length}"][name].append(turn["loss"])
        for name, worker in workers.items():
            turn = worker.take_turn(1, LONG_RUN)
            samples[f"Loss on the first {LONG_RUN}"][name].append(turn["loss"])
            samples["Peak memory, MB"][name].append(turn["peak"] / 1e6)
            samples["First token of a second start, s"][name].append(worker.first_token_seconds)
    figures = {
        figure: {name: statistics.median(values) for name, values in by_engine.items()}
        for figure, by_engine in samples.items()
    }
    return figures, statistics.median(bandwidths)


def race(threads: int, rounds: int) -> dict[str, dict[str, float]]:
    figures, bandwidth = measure(threads, rounds)
    print(f"\n| generation, with {bandwidth / 1e9:.0f} GB/s from memory | {' | '.join(ENGINES)} |")
    print("|---|" + "--:|" * len(ENGINES))
    for figure, by_engine in figures.items():
        cells = []
        for name, value in by_engine.items():
            cells.append(f"{value:.4g}")
            if figure.endswith("tokens/s") and name in PEERS:
                cells[-1] += f" ({value / max(by_engine[peer] for peer in PEERS[name]):.2f}x)"
        print(f"| {figure} | {' | '.join(cells)} |")
    return figures
