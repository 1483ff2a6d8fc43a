"""Child processes. All work on the GPU is in one, since a fault there ruins the whole process."""

import os
import re
import signal
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from time import monotonic, sleep
from typing import Any

from bench.store import ROOT

Keep = Callable[[dict[str, Any]], None]  # Saves what a part has found so far.

POLL_SECONDS = 0.05
EXCERPT_LINES = 8

# As program_sweep, pytest and compute-sanitizer write them.
FINDING = re.compile(r"seed \d+: |^(FAILED|ERROR) |(?<!=)={9} +(?!COMPUTE|\w+ SUMMARY: 0)[A-Za-z]")


@dataclass(frozen=True)
class Setup:
    bundle: Path
    logs: Path
    mock: Path | None  # The folder of the mock's libraries, in a rehearsal.

    def environment(self) -> dict[str, str]:
        # The tester of random programs has no Python to tell it where NVIDIA's wheels are.
        packaged = [x for folder in sys.path for x in Path(folder).glob("nvidia/*/lib")]
        libraries = [self.mock, os.environ.get("LD_LIBRARY_PATH"), *packaged]
        return os.environ | {
            "LD_LIBRARY_PATH": _search_path(libraries),
            "PYTHONPATH": _search_path([self.bundle / "python", ROOT]),
            "HF_HUB_OFFLINE": "1",
            "PYTHONUNBUFFERED": "1",
            "PYTHONFAULTHANDLER": "1",
            "COLUMNS": "200",  # pytest cuts its summary to this.
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            # There is a process for each core already.
            "OMP_NUM_THREADS": "1",
            "TORCHINDUCTOR_COMPILE_THREADS": "1",
        }


def _search_path(folders: Iterable[str | Path | None]) -> str:
    return os.pathsep.join(dict.fromkeys(str(folder) for folder in folders if folder))


class Job:
    """A command, whose output goes to a log of that name."""

    def __init__(self, setup: Setup, name: str, command: Sequence[object]) -> None:
        self.name = name
        self._log = setup.logs / f"{name}.log"
        self._is_late = False
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                list(map(str, command)),
                cwd=ROOT,
                env=setup.environment(),
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                bufsize=0,
                process_group=0,
            )

    def __enter__(self) -> "Job":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def output(self) -> str:
        return self._log.read_text(errors="replace")

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    @property
    def fault(self) -> str | None:
        """How it ended, unless that was well."""
        if (code := self._process.wait()) == 0:
            return None
        if self._is_late:
            return "ran out of time"
        return f"signal {-code}" if code < 0 else f"exit status {code}"

    def explain(self, fault: str) -> str:
        """With the first findings in its log, or else the end of it."""
        lines = [line[:200] for line in self.output.splitlines() if line.strip()]
        excerpt = list(filter(FINDING.search, lines))[:EXCERPT_LINES] or lines[-EXCERPT_LINES:]
        return "\n    ".join([f"{self.name}: {fault}. From {self._log}:", *excerpt])

    def resume(self) -> None:
        """Gives it the line that it waits for."""
        assert self._process.stdin
        with suppress(BrokenPipeError):  # Its exit status reports that.
            self._process.stdin.write(b"\n")

    def stop(self) -> None:
        if self.is_running:
            self._is_late = True
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()


def as_they_end(jobs: Iterable[Job], deadline: float) -> Iterator[Job]:
    """Those that are still running at the deadline are stopped."""
    left = list(jobs)
    while left:
        sleep(POLL_SECONDS)
        for job in [job for job in left if not job.is_running or monotonic() > deadline]:
            job.stop()
            left.remove(job)
            yield job
