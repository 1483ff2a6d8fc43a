"""Exported workloads, kept in build/bench/WORKLOAD/.

A folder holds model.onnx, each input as NAME.npy, the right outputs as expected/NAME.npy, and
manifest.json, which is written last.
"""

import ast
import fcntl
import hashlib
import json
import shutil
import subprocess
import sys
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.workloads import ORIGINAL_OF, SUITE_OF

Array = NDArray[Any]

ROOT = Path(__file__).resolve().parents[1]
STORE = ROOT / "build" / "bench"


@dataclass(frozen=True)
class Export:
    name: str
    key: str
    inputs: list[str]
    outputs: list[str]
    flops: int | None  # Of matmuls and convolutions in float32, where they have been counted.
    bytes_moved: int  # Inputs, weights and outputs, each once.
    precision: Any = "f32"  # What each engine is asked for.
    is_coarse: bool = False  # Engines round differently, so only the rms error can be judged.

    @property
    def model(self) -> Path:
        return STORE / self.name / "model.onnx"

    def feeds(self) -> dict[str, Array]:
        return {name: np.load(STORE / self.name / f"{name}.npy") for name in self.inputs}

    def expected(self) -> dict[str, Array]:
        folder = STORE / self.name / "expected"
        return {name: np.load(folder / f"{name}.npy") for name in self.outputs}

    def write_tensors(self, feeds: Mapping[str, Array], expected: Mapping[str, Array]) -> None:
        """Empties the workload's folder, and puts these in it."""
        folder = STORE / self.name
        shutil.rmtree(folder, ignore_errors=True)
        (folder / "expected").mkdir(parents=True)
        for place, tensors in ((folder, feeds), (folder / "expected", expected)):
            for name, tensor in tensors.items():
                np.save(place / f"{name}.npy", tensor)

    def save(self) -> None:
        _manifest(self.name).write_text(json.dumps(asdict(self), indent=2))


def _manifest(name: str) -> Path:
    return STORE / name / "manifest.json"


def _digest_with_imports(module: str) -> str:
    """Hashes syntax trees, so that comments and layout can change without a new export."""
    tree = ast.parse((ROOT / f"{module.replace('.', '/')}.py").read_text())
    imported = [
        _digest_with_imports(node.module)
        for node in tree.body
        if isinstance(node, ast.ImportFrom) and node.module
        if node.module.startswith("bench.workloads.")
    ]
    return hashlib.sha256(repr([ast.dump(tree), imported]).encode()).hexdigest()


def current_key(name: str) -> str:
    """Changes with the workload's suite, the export's code, or the libraries that they use."""
    suite = SUITE_OF[name]
    modules = ["bench.export", *([] if suite == "bf16" else [f"bench.workloads.{suite}"])]
    packages = ["torch", "onnxscript"]
    packages += {
        "models": ["torchvision", "transformers"],
        "deployed": ["onnxruntime"],
        "zoo": ["diffusers", "timm", "torchvision", "transformers"],
    }.get(suite, [])
    original = current_key(ORIGINAL_OF[name]) if name in ORIGINAL_OF else None
    parts = [*map(_digest_with_imports, modules), *map(version, packages), original]
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def read(name: str) -> Export:
    return Export(**json.loads(_manifest(name).read_text()))


def cached(name: str) -> Export | None:
    """The workload's export, unless it is missing or stale."""
    export = read(name) if _manifest(name).exists() else None
    return export if export and export.key == current_key(name) else None


def refresh(names: Iterable[str]) -> None:
    """Exports what is missing or stale. A child does it, so that PyTorch's threads end with it."""
    STORE.mkdir(parents=True, exist_ok=True)
    with (STORE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Tests run in several processes.
        originals_first = (each for name in names for each in (ORIGINAL_OF.get(name, name), name))
        if stale := [name for name in dict.fromkeys(originals_first) if cached(name) is None]:
            subprocess.run([sys.executable, "-m", "bench.export", *stale], cwd=ROOT, check=True)


def load(name: str) -> Export:
    """The workload's export, made now if need be."""
    refresh([name])
    return read(name)
