"""Races Cinter against its peers. Exits with 1 if an engine failed or gave a wrong answer."""

import argparse
import json
import os
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

from bench import chart, limits, report, store
from bench.engines import ENGINES, enters
from bench.generation import race as generation
from bench.race import race
from bench.workloads import SUITE_OF, SUITES


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m bench",
        description=__doc__,
        epilog=" ".join(f"{suite}: {', '.join(names)}." for suite, names in SUITES.items())
        + " generation: a language model, against engines of its own.",
    )
    parser.add_argument(
        "names",
        nargs="*",
        default=[*SUITES, "generation"],
        metavar="SUITE|WORKLOAD",
        help="default: all",
    )
    parser.add_argument("--engines", default=",".join(ENGINES), help="default: %(default)s")
    parser.add_argument("--threads", type=int, default=2, help="default: %(default)s")
    parser.add_argument("--rounds", type=int, default=5, help="default: %(default)s")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")
    parser.add_argument("--chart", type=Path, metavar="FILE.svg", help="also draw them here")
    options = parser.parse_args()

    members = {**SUITES, "generation": []}
    options.workloads = list(
        dict.fromkeys(workload for name in options.names for workload in members.get(name, [name]))
    )
    options.engines = list(dict.fromkeys(name.strip() for name in options.engines.split(",")))
    for name in options.workloads:
        if name not in SUITE_OF:
            parser.error(f"'{name}' is no suite or workload; --help lists them")
    for name in options.engines:
        if name not in ENGINES:
            parser.error(f"'{name}' is no engine; choose from {', '.join(ENGINES)}")
    if not 1 <= options.threads <= (cpus := len(os.sched_getaffinity(0))):
        parser.error(f"--threads must be from 1 to {cpus}, the number of CPUs available")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    for path in options.json, options.chart:
        if path and not path.parent.is_dir():
            parser.error(f"there is no folder '{path.parent}' for '{path.name}'")
    return options


def run(options: argparse.Namespace) -> int:
    store.refresh(options.workloads)
    # Children inherit this, so that every engine and the limits get the same CPUs and no more.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])

    machine = limits.measure(options.threads, limits.PAST_THE_CACHES)
    print(
        f"Threads: {options.threads}. Rounds: {options.rounds}. "
        f"Limits: {machine.flops_per_second / 1e9:.0f} GFLOP/s in float32, "
        f"{machine.bytes_per_second / 1e9:.0f} GB/s from memory.\n"
    )
    if options.workloads:
        print(report.header(options.engines), flush=True)
    results = []
    for name in options.workloads:
        engines = [engine for engine in options.engines if enters(engine, name)]
        results.append(race(store.load(name), engines, options.threads, options.rounds))
        print(report.row(results[-1], options.engines), flush=True)

    faults = report.faults(results)
    means = report.means(results, options.engines)
    if options.workloads:
        print(*means, "", report.LEGEND, *(f"\n{fault}" for fault in faults), sep="\n")
    generates = "generation" in options.names
    figures = generation.race(options.threads, options.rounds) if generates else None
    if options.json:
        document = {
            "threads": options.threads,
            "rounds": options.rounds,
            "limits": asdict(machine),
            "results": [report.as_json(result) for result in results],
            "generation": figures,
        }
        options.json.write_text(json.dumps(document, indent=2) + "\n")
    speedups = {
        result.export.name: speedup
        for result in results
        if (speedup := report.standing(result).speedup_over_fastest_peer)
    }
    if options.chart and speedups:
        options.chart.write_text(chart.draw(speedups))
    return 1 if faults else 0


if __name__ == "__main__":
    try:
        sys.exit(run(parse_arguments()))
    except (subprocess.CalledProcessError, OSError) as error:
        sys.exit(f"error: {error}")
