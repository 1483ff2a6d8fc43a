"""Tests Cinter on an NVIDIA GPU, and races it against PyTorch there.

Exits with 1 after a wrong answer, a sanitizer's finding, or a part that could not run.
"""

import argparse
import functools
import json
import signal
import sys
import sysconfig
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from time import monotonic
from typing import Any

from bench.gpu import checks
from bench.gpu.heats import HEATS
from bench.gpu.jobs import Job, Keep, Setup, as_they_end
from bench.gpu.race import race
from bench.store import ROOT

# The most telling first. With the device's, those up to "models" come to less than ten minutes.
SECONDS = {
    "schedules": 70,
    "experimental": 25,
    "programs": 50,
    "operators": 90,
    "kernels": 130,
    "models": 200,
    "kernels_f16": 130,
    "models_f16": 200,
    "dense": 70,
    "dense_f16": 70,
    "sanitizer": 90,
}
DEVICE_SECONDS = 20

OUTPUT = ROOT / "build/gpu-check"

REHEARSAL = "A REHEARSAL, on a mock of CUDA and on the CPU. Its times and ratios mean nothing."


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./dev gpu-check",
        description=__doc__,
        epilog=f"Parts: {', '.join(SECONDS)}, or race for all that are timed. "
        f"Their heats: {', '.join(HEATS)}.",
    )
    add = parser.add_argument
    add("names", nargs="*", default=list(SECONDS), metavar="PART|HEAT", help="default: all")
    add("--bundle", type=Path, default=ROOT / "dist/gpu-bundle", help="or a build folder")
    add("--json", type=Path, default=OUTPUT / "report.json", metavar="FILE", help="the report")
    add("--logs", type=Path, default=OUTPUT / "logs", metavar="DIR", help="a file for each job")
    add("--patience", type=float, default=1, help="multiplies each time limit")
    add("--rehearse", type=Path, metavar="MOCK", help="run a little, on the mock in this folder")
    options = parser.parse_args()

    for name in options.names:
        if name not in {*SECONDS, *HEATS, "race"}:
            parser.error(f"'{name}' is no part or heat; --help lists them")
    # The mock is slow.
    usual = ["rmsnorm_768", "rmsnorm_768_f16"] if options.rehearse else HEATS
    options.heats = [
        name
        for name, heat in HEATS.items()
        if name in options.names or (name in usual and {heat.race, "race"} & {*options.names})
    ]
    wanted = {*options.names} - {heat.race for heat in HEATS.values()}
    wanted |= {HEATS[name].race for name in options.heats}
    options.parts = [name for name in SECONDS if name in wanted]
    extension = options.bundle / "python/cinter" / f"_core{sysconfig.get_config_var('EXT_SUFFIX')}"
    if not extension.exists():
        version = sysconfig.get_python_version()
        parser.error(f"there is no {extension}: build it with `./dev gpu-bundle python{version}`")
    if options.rehearse and not (options.rehearse / "libmock_cuda.so").exists():
        parser.error(f"--rehearse: there is no libmock_cuda.so in '{options.rehearse}'")
    if not options.patience > 0:
        parser.error("--patience must be above 0")
    return options


def device(setup: Setup, deadline: float, _: Keep) -> dict[str, Any]:
    """Which GPU Cinter opens, and what it is tested beside."""
    script = "import cinter; print(cinter.open_device('cuda').name)"
    with Job(setup, "device", [sys.executable, "-c", script]) as job:
        next(as_they_end([job], deadline))
    if job.fault:
        raise OSError(job.explain(job.fault))
    name = job.output.splitlines()[-1]
    versions = {package: metadata.version(package) for package in ("torch", "onnx")}
    print(name, *(f"{package} {version}" for package, version in versions.items()), sep=", ")
    return {"name": name, **versions, "faults": []}


def run(options: argparse.Namespace) -> int:
    for folder in (options.logs, options.json.parent):
        folder.mkdir(parents=True, exist_ok=True)
    mock = options.rehearse and options.rehearse.resolve()
    setup = Setup(options.bundle.resolve(), options.logs.resolve(), mock)
    parts: dict[str, Callable[[Setup, float, Keep], dict[str, Any]]] = {
        "device": device,
        "schedules": checks.schedules,
        "experimental": checks.experimental,
        "programs": checks.programs,
        "operators": checks.operators,
        "sanitizer": checks.sanitizer,
    }
    notice = [REHEARSAL] if setup.mock else []
    done: dict[str, dict[str, Any]] = {}

    def keep(name: str, start: float, found: dict[str, Any]) -> None:
        done[name] = found | {"seconds": round(monotonic() - start, 1)}
        report = {"rehearsal": bool(setup.mock), "asked_for": options.parts, "parts": done}
        draft = options.json.with_suffix(".new")
        draft.write_text(json.dumps(report, indent=2) + "\n")
        draft.replace(options.json)

    for name in ["device", *options.parts]:
        print(f"\n== {name}", *notice, sep="    ")
        start = monotonic()
        heats = [heat for heat in options.heats if HEATS[heat].race == name]
        job = parts.get(name) or functools.partial(race, names=heats)
        own = functools.partial(keep, name, start)
        try:
            limit = options.patience * SECONDS.get(name, DEVICE_SECONDS)
            own(job(setup, start + limit, own) | {"finished": True})
        except (OSError, metadata.PackageNotFoundError) as error:
            print(f"FAILED {error}")
            own({"faults": [f"could not run: {error}"]})
        if done["device"]["faults"]:
            break

    print()
    for name, part in done.items():
        failed = ", ".join(dict.fromkeys(fault.split(":")[0] for fault in part["faults"]))
        print(f"{name:<14}{part['seconds']:6.0f} s   {f'FAILED: {failed}' if failed else 'ok'}")
    print(f"The report is {options.json}", *notice, sep="\n")
    return 1 if any(part["faults"] for part in done.values()) else 0


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    # As an exception, it stops the jobs on its way out.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(run(parse_arguments()))
    except OSError as error:
        sys.exit(f"error: {error}")
