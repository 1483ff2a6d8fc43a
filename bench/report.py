"""Turns races' results into a table, and into JSON."""

import statistics
import textwrap
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from bench.engines import OURS
from bench.race import Entry, Result
from bench.workloads import SUITE_OF, SUITES

LEGEND = """\
Times are median milliseconds. The ratios are Cinter's speed over the peer's: above 1, it is faster.
Means are geometric.
The limit is the FMA rate, or the read bandwidth for as many bytes as the workload moves, whichever
binds. The last two columns are for cinter_torch, which is Cinter under torch.compile: its speed
over that of our ONNX path, and over Inductor's. Only figures from one run can be compared."""

STANDING_TITLES = ("vs ORT", "vs fastest", "of limit", "limit", "compile s", "kernels")
TORCH_TITLES = ("torch: ONNX", "Inductor")


@dataclass(frozen=True)
class Standing:
    """Where Cinter stands in a race. A figure is None if an engine that it needs has no time."""

    speedup_over_onnxruntime: float | None
    speedup_over_fastest_peer: float | None
    fastest_peer: str | None
    share_of_limit: float | None
    bound_by: str
    torch_speedup_over_onnx_path: float | None
    torch_speedup_over_inductor: float | None


def standing(result: Result) -> Standing:
    peers = {name: entry.seconds for name, entry in result.entries.items() if entry.seconds}
    ours, from_torch = (peers.pop(name, None) for name in OURS)
    fastest = min(peers, key=peers.__getitem__, default=None)
    floors = {
        "fma": (result.export.flops or 0) / result.limits.flops_per_second,
        "bandwidth": result.export.bytes_moved / result.limits.bytes_per_second,
    }
    bound_by = max(floors, key=floors.__getitem__)

    def over_ours(seconds: float | None, ours: float | None = ours) -> float | None:
        return seconds / ours if seconds and ours else None

    return Standing(
        over_ours(peers.get("onnxruntime")),
        over_ours(min(peers.values(), default=None)),
        fastest,
        None if result.export.flops is None else over_ours(floors[bound_by]),
        bound_by,
        over_ours(ours, from_torch),
        over_ours(peers.get("inductor"), from_torch),
    )


def _figure(value: float | None, template: str) -> str:
    return "-" if value is None else template.format(value)


def _time(entry: Entry | None) -> str:
    if entry is None:
        return "-"
    return entry.status.upper() if entry.seconds is None else f"{entry.seconds * 1e3:.3f}"


def _line(workload: str, cells: Sequence[str]) -> str:
    return workload.ljust(max(map(len, SUITE_OF))) + "".join(cell.rjust(13) for cell in cells)


def header(engines: Sequence[str]) -> str:
    return _line("workload", [*engines, *STANDING_TITLES, *TORCH_TITLES])


def row(result: Result, engines: Sequence[str]) -> str:
    ours = standing(result)
    facts = result.entries.get("cinter", Entry()).facts
    limit = {
        "fma": f"{result.limits.flops_per_second / 1e9:.0f} GFLOP/s",
        "bandwidth": f"{result.limits.bytes_per_second / 1e9:.0f} GB/s",
    }
    cells = [
        *(_time(result.entries.get(engine)) for engine in engines),
        _figure(ours.speedup_over_onnxruntime, "{:.2f}x"),
        _figure(ours.speedup_over_fastest_peer, "{:.2f}x"),
        _figure(ours.share_of_limit, "{:.0%}"),
        limit[ours.bound_by] if ours.share_of_limit else "-",
        _figure(facts.get("compile_seconds"), "{:.2f}"),
        _figure(facts.get("kernels"), "{:.0f}"),
        _figure(ours.torch_speedup_over_onnx_path, "{:.2f}x"),
        _figure(ours.torch_speedup_over_inductor, "{:.2f}x"),
    ]
    lines = [_line(result.export.name, cells)]
    if result.export.is_coarse:
        errors = (result.entries.get(engine, Entry()).facts.get("rms_error") for engine in engines)
        lines.append(_line("  rms error", [_figure(error, "{:.2e}") for error in errors]))
    return "\n".join(lines)


def _mean(ratios: Sequence[float | None]) -> str:
    known = [ratio for ratio in ratios if ratio]
    return f"{statistics.geometric_mean(known):.2f}x" if len(known) == len(ratios) else "-"


def means(results: Sequence[Result], engines: Sequence[str]) -> list[str]:
    """A row of geometric means for each suite that ran whole."""
    standings = {result.export.name: standing(result) for result in results}
    lines = []
    for suite, names in SUITES.items():
        if all(name in standings for name in names):
            over_ort = _mean([standings[name].speedup_over_onnxruntime for name in names])
            over_all = _mean([standings[name].speedup_over_fastest_peer for name in names])
            lines.append(_line(f"mean of {suite}", [*[""] * len(engines), over_ort, over_all]))
    return lines


def faults(results: Sequence[Result]) -> list[str]:
    return [
        f"{result.export.name}: {engine} {entry.status.upper()}\n"
        + textwrap.indent(entry.reason, "    ")
        for result in results
        for engine, entry in result.entries.items()
        if entry.status != "ok"
    ]


def as_json(result: Result) -> dict[str, Any]:
    return {
        "workload": result.export.name,
        "suite": SUITE_OF[result.export.name],
        "flops": result.export.flops,
        "bytes_moved": result.export.bytes_moved,
        "limits": asdict(result.limits),
        "engines": {
            engine: {"median_seconds": entry.seconds, **asdict(entry)}
            for engine, entry in result.entries.items()
        },
        **asdict(standing(result)),
    }
