"""One heat, for all engines: `python -m bench.gpu.racer HEAT FOLDER [--rehearse]`.

It compiles while the others do, makes the file FOLDER/ready, and waits for a line. Then it has the
machine to itself, and writes FOLDER/result.json.
"""

import copy
import functools
import json
import statistics
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench.gpu import rehearsal

IS_REHEARSAL = "--rehearse" in sys.argv
if TYPE_CHECKING or not IS_REHEARSAL:
    from torch import cuda
else:
    cuda = rehearsal.stand_in()

import cinter  # noqa: E402
import torch  # noqa: E402
from torch import Tensor  # noqa: E402
from torch._inductor import config  # noqa: E402

from bench.answers import mismatch, rms_error  # noqa: E402
from bench.export import weight_bytes, write_onnx  # noqa: E402
from bench.gpu.heats import HEATS  # noqa: E402
from bench.race import Entry  # noqa: E402
from bench.store import Array  # noqa: E402
from bench.workloads.definition import Workload, build  # noqa: E402

DEVICE, COMPILER, BALLAST_BYTES, ROUNDS, CALLS = (
    ("cpu", "aot_eager", 2**16, 1, 1) if IS_REHEARSAL else ("cuda", "inductor", 2**30, 3, 7)
)

F16_RMS = 0.05  # Of a network with seeded weights, whose layers magnify each rounding.

Call = Callable[[], Tensor | Sequence[Tensor]]


def as_tuple(result: Tensor | Sequence[Tensor]) -> tuple[Tensor, ...]:
    return (result,) if isinstance(result, Tensor) else tuple(result)


def median_seconds(call: Callable[[], object], ballast: Tensor) -> float:
    """Reading the ballast empties the GPU's cache, and lets the host queue the call meanwhile."""
    pairs: list[list[Any]] = [
        [cuda.Event(enable_timing=True) for _ in range(2)]  # type: ignore[no-untyped-call]
        for _ in range(CALLS)
    ]
    for start, end in pairs:
        ballast.sum()
        start.record()
        call()
        end.record()
    cuda.synchronize()
    return statistics.median(float(start.elapsed_time(end)) for start, end in pairs) / 1e3


class Racer:
    def __init__(self, workload: Workload, folder: Path, dtype: torch.dtype) -> None:
        self.dtype = dtype
        self.folder = folder
        self.names = workload.outputs
        self.module = workload.module.to(DEVICE)
        self.feeds = {name: x.to(DEVICE) for name, x in workload.inputs.items()}
        self.entries: dict[str, Entry] = {}
        self.calls: dict[str, Call] = {}
        self.await_turn = functools.cache(self._await_turn)

        wide = [x.double() if x.is_floating_point() else x for x in self.feeds.values()]
        exact = as_tuple(copy.deepcopy(self.module).double()(*wide))
        self.expected = self._on_host(exact)

    def enter_cinter(self, stream: int) -> None:
        with self._attempt("cinter") as entry:
            model = cinter.load(self.folder / "model.onnx", target="cuda")
            out = {
                name: torch.empty(y.shape, dtype=self.dtype, device=DEVICE)
                for name, y in self.expected.items()
            }
            targets = {name: y if y.is_cuda else y.numpy() for name, y in out.items()}

            def call() -> list[Tensor]:
                model.run(self.feeds, out=targets, stream=stream)
                return list(out.values())

            # The first run launches, the second records a graph, and the third only replays it.
            for _ in range(3):
                for y in out.values():
                    y.fill_(torch.nan)
                self._admit("cinter", call)
            stats = model.stats
            entry.facts = {"kernels": stats.kernels, "compile_seconds": stats.compile_seconds}

    def enter_peers(self) -> None:
        """Returns in this heat's turn."""

        # Inductor and cuDNN time their variants in the first run, and would choose badly on a GPU
        # that is in use. So the wait comes between compiling and running.
        def compile_and_wait(graph: torch.fx.GraphModule, examples: list[Tensor]) -> Any:
            compiled = torch._dynamo.lookup_backend(COMPILER)(graph, examples)
            self.await_turn()
            return compiled

        inputs = self.feeds.values()
        torch.backends.cudnn.benchmark = True
        with self._attempt("inductor"):
            config.freezing = True
            compiled = torch.compile(
                self.module, backend=compile_and_wait, fullgraph=True, dynamic=False
            )
            self._admit("inductor", lambda: compiled(*inputs))
        self.await_turn()
        with self._attempt("eager"):
            self._admit("eager", lambda: self.module(*inputs))

    def race(self) -> dict[str, Any]:
        ballast = torch.rand(BALLAST_BYTES // 4, device=DEVICE)
        spare = torch.empty_like(ballast)
        copies = []
        for _ in range(ROUNDS):
            copies.append(median_seconds(lambda: spare.copy_(ballast), ballast))
            for engine, call in self.calls.items():
                if self.entries[engine].status == "ok":
                    self.entries[engine].turns.append(median_seconds(call, ballast))
        moved = sum(x.nbytes for x in self.feeds.values())
        moved += sum(y.size for y in self.expected.values()) * self.dtype.itemsize
        return {
            "bytes_moved": weight_bytes(self.module) + moved,
            "copy_bytes_per_second": 2 * BALLAST_BYTES / statistics.median(copies),
            "engines": {
                engine: {"median_seconds": entry.seconds, **asdict(entry)}
                for engine, entry in self.entries.items()
            },
        }

    def _on_host(self, result: Tensor | Sequence[Tensor]) -> dict[str, Array]:
        return {
            name: y.float().cpu().numpy()
            for name, y in zip(self.names, as_tuple(result), strict=True)
        }

    def _admit(self, engine: str, call: Call) -> None:
        self.calls[engine] = call
        actual, is_f16 = self._on_host(call()), self.dtype == torch.float16
        wrong = mismatch(actual, self.expected, is_coarse=is_f16)
        if is_f16 and not wrong and (error := rms_error(actual, self.expected)) > F16_RMS:
            wrong = f"its rms error is {error:.3g}"
        if wrong:
            self.entries[engine].status, self.entries[engine].reason = "wrong", wrong

    @contextmanager
    def _attempt(self, engine: str) -> Iterator[Entry]:
        """The others go on without an engine that fails."""
        entry = self.entries[engine] = Entry()
        print(f"{engine}: starting")
        try:
            yield entry
        except Exception as error:
            traceback.print_exc()
            entry.status, entry.reason = "failed", f"{type(error).__name__}: {error}"[:1000]
        # If the process ends early, its log shows how far it came.
        print(f"{engine}: {entry.status} {entry.reason}")

    def _await_turn(self) -> None:
        cuda.synchronize()
        cuda.empty_cache()
        (self.folder / "ready").touch()
        if not sys.stdin.readline():
            sys.exit("the race is over")


def main(name: str, folder: Path) -> None:
    heat = HEATS[name]
    workload = build(heat.workload, **(heat.tiny_sizes() if IS_REHEARSAL else heat.sizes))
    dtype = torch.float16 if heat.is_f16 else torch.float32
    inputs = {
        name: x.to(dtype) if x.is_floating_point() else x for name, x in workload.inputs.items()
    }
    workload = replace(workload, module=workload.module.to(dtype), inputs=inputs)
    write_onnx(workload, folder / "model.onnx")

    torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.allow_tf32 = False
    stream = cuda.Stream()  # type: ignore[no-untyped-call]
    with cuda.stream(stream), torch.no_grad():
        racer = Racer(workload, folder, dtype)
        racer.enter_cinter(stream.cuda_stream)
        racer.enter_peers()
        (folder / "result.json").write_text(json.dumps(racer.race()))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
