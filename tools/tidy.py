"""Runs clang-tidy on each file that has changed, or whose headers have, since it last passed."""

import functools
import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TIDY = "clang-tidy-22"


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def includes_of(listing: str) -> dict[str, list[str]]:
    """What each object was compiled from, as `ninja -t deps` lists it, unless that is stale."""
    entries = (entry.splitlines() for entry in listing.split("\n\n") if entry.strip())
    return {
        head.partition(":")[0]: [path.strip() for path in paths]
        for head, *paths in entries
        if head.endswith("(VALID)")
    }


def object_of(command: str) -> str:
    words = shlex.split(command)
    return words[words.index("-o") + 1]


@functools.cache
def digest_of(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest() if path.exists() else b""


def main(build: Path, sources: list[Path]) -> int:
    passed = build / "tidy"
    passed.mkdir(exist_ok=True)
    settings = output_of(TIDY, "--version") + output_of(TIDY, "--dump-config")
    includes = includes_of(output_of("ninja", "-C", build, "-t", "deps"))
    entries = {
        Path(x["file"]): x for x in json.loads((build / "compile_commands.json").read_text())
    }

    def stamp_of(source: Path) -> Path | None:
        """None for a file that has not been built as it is now, whose headers are unknown."""
        entry = entries.get(source.resolve())
        if not entry or not (paths := includes.get(object_of(entry["command"]))):
            return None
        built = (build / object_of(entry["command"])).stat().st_mtime
        files = [build / path for path in paths]
        if any(not file.exists() or file.stat().st_mtime > built for file in files):
            return None
        key = hashlib.sha256(
            (settings + entry["command"]).encode() + b"".join(map(digest_of, files))
        )
        return passed / key.hexdigest()

    def passes(source: Path) -> bool:
        stamp = stamp_of(source)
        if stamp and stamp.exists():
            return True
        is_clean = subprocess.run([TIDY, "-p", build, "--quiet", source]).returncode == 0
        if stamp and is_clean:
            stamp.touch()
        return is_clean

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return 0 if all(list(pool.map(passes, sources))) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve(), [Path(path) for path in sys.argv[2:]]))
