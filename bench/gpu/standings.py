"""Turns the heats' results into a table, and holds them against the project's targets."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from bench.gpu.heats import HEATS

Result = Mapping[str, Any]  # As a racer writes it.

ENGINES = ("cinter", "eager", "inductor")
TARGETS = {"kernels": 1.3, "models": 1.0}  # Over Inductor, in f32 and in f16.


def speedup(result: Result, peer: str) -> float | None:
    ours, theirs = (result["engines"][engine]["median_seconds"] for engine in ("cinter", peer))
    return theirs / ours if ours and theirs else None


def share_of_copy(result: Result) -> float | None:
    seconds = result["engines"]["cinter"]["median_seconds"]
    return result["bytes_moved"] / seconds / result["copy_bytes_per_second"] if seconds else None


def _figure(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def _line(name: str, cells: Sequence[str]) -> str:
    return name.ljust(max(map(len, HEATS))) + "".join(cell.rjust(12) for cell in cells)


HEADER = _line("microseconds", [*ENGINES, "vs eager", "vs inductor", "of copy", "kernels"])


def row(name: str, result: Result) -> str:
    entries = [result["engines"][engine] for engine in ENGINES]
    cells = [
        f"{entry['median_seconds'] * 1e6:.1f}" if entry["status"] == "ok" else entry["status"]
        for entry in entries
    ]
    cells += [_figure(speedup(result, peer), ".2f") for peer in ENGINES[1:]]
    cells.append(_figure(share_of_copy(result) if HEATS[name].streams_memory else None, ".0%"))
    cells.append(_figure(entries[0]["facts"].get("kernels"), ".0f"))
    return _line(name, cells)


def faults(name: str, result: Result) -> list[str]:
    return [
        f"{name}: {engine} {entry['status']}: {entry['reason']}"
        for engine, entry in result["engines"].items()
        if entry["status"] != "ok"
    ]


def summarize(results: Mapping[str, Result], race: str) -> dict[str, Any]:
    """A figure is None unless each of its heats has a time: leaving one out would flatter."""

    def over(
        heats: Sequence[str],
        combine: Callable[[list[float]], float],
        figure: Callable[[Result], float | None],
    ) -> float | None:
        values = [value for name in heats if name in results and (value := figure(results[name]))]
        return combine(values) if heats and len(values) == len(heats) else None

    heats = [name for name, heat in HEATS.items() if heat.race == race]
    streaming = [name for name in heats if HEATS[name].streams_memory]
    mean = statistics.geometric_mean
    return {
        "copy_bytes_per_second": over(
            list(results), statistics.median, lambda result: result["copy_bytes_per_second"]
        ),
        "mean_share_of_copy": over(streaming, mean, share_of_copy),
        "least_share_of_copy": over(streaming, min, share_of_copy),
        "mean_over_eager": over(heats, mean, lambda result: speedup(result, "eager")),
        "mean_over_inductor": over(heats, mean, lambda result: speedup(result, "inductor")),
    }


def describe(summary: Mapping[str, float | None], race: str) -> str:
    goal = TARGETS.get(race.removesuffix("_f16"))

    def line(title: str, key: str, form: str, target: float | None = None) -> str:
        value = summary[key]
        text = f"{title:<56}{_figure(value, form):>9}"
        if target is None:
            return text
        verdict = "not measured" if value is None else "met" if value >= target else "missed"
        return f"{text}   target {target:{form}}: {verdict}"

    lines = [
        line("Copy bandwidth, bytes read and written in a second", "copy_bytes_per_second", ".3g"),
        line("Memory-bound heats' share of it: geometric mean", "mean_share_of_copy", ".0%"),
        line("Memory-bound heats' share of it: least", "least_share_of_copy", ".0%"),
        line("Speed over eager: geometric mean", "mean_over_eager", ".2f"),
        line("Speed over torch.compile: geometric mean", "mean_over_inductor", ".2f", goal),
    ]
    return "\n".join(["", *lines])
