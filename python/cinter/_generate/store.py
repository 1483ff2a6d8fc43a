"""Keeps each model's step and tokenizer in the cache, so that a second start needs no PyTorch."""

import contextlib
import hashlib
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

from cinter import _core

_MOST_ENTRIES = 8
_SEAL = "seal"


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


def _stamps(files: list[Path]) -> list[tuple[str, int, int, int]]:
    found = [(str(file), file.stat()) for file in sorted(files) if file.is_file()]
    return [(name, x.st_size, x.st_mtime_ns, x.st_ctime_ns) for name, x in found]


def _seal_of(entry: Path) -> str:
    checksum = 0
    for file in sorted(entry.rglob("*.*")):
        with file.open("rb") as stream:
            while piece := stream.read(1 << 20):
                checksum = zlib.crc32(piece, checksum)
    return str(checksum)


def _is_whole(entry: Path) -> bool:
    try:
        return (entry / _SEAL).read_bytes() == _seal_of(entry).encode()
    except OSError:
        return False


def _evict(entry: Path) -> None:
    """Removes older forms of the same model, and the entries that were used longest ago."""
    others = sorted(set(entry.parent.iterdir()) - {entry}, key=lambda x: -x.stat().st_mtime)
    for place, other in enumerate(others, 1):
        if other.stem == entry.stem or place >= _MOST_ENTRIES:
            shutil.rmtree(other, ignore_errors=True)


@contextlib.contextmanager
def entry_for(
    folders: list[Path], settings: object, write: Callable[[Path], None], *, cache: bool
) -> Iterator[Path]:
    """A folder that `write` has filled, now or for an earlier start with the same files.

    `folders` hold all that `write` reads, at any depth.
    """
    store = _core.cache_folder("models") if cache else None
    if store is None:
        with tempfile.TemporaryDirectory() as scratch:
            write(Path(scratch))
            yield Path(scratch)
        return
    package, own = Path(__file__).parent.parent, store.parent.resolve()
    files = [x for folder in folders for x in folder.rglob("*") if own not in x.parents]
    files += package.glob("_*/*.py")
    entry = store / f"{_digest(folders, settings)}.{_digest(_core.build_id(), _stamps(files))}"
    if not _is_whole(entry):
        shutil.rmtree(entry, ignore_errors=True)
        with tempfile.TemporaryDirectory(dir=store, ignore_cleanup_errors=True) as scratch:
            write(Path(scratch))
            (Path(scratch) / _SEAL).write_text(_seal_of(Path(scratch)))
            with contextlib.suppress(OSError):  # Another process may have been first.
                Path(scratch).rename(entry)
        with contextlib.suppress(FileNotFoundError):  # Others evict too.
            _evict(entry)
    with contextlib.suppress(OSError):  # The disk may be read-only.
        entry.touch()
    yield entry
