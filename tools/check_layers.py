"""Checks that includes point one way, and that outside libraries stay in their layers."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# The folders of src/, from the bottom up. A file may include its own layer and earlier rows.
ROWS = [
    ["base"],
    ["host"],
    ["graph", "loop", "runtime", "devices"],
    ["ops", "reference", "schedule", "standalone"],
    ["formats", "codegen/llvm", "codegen/source", "import/common", "fusion"],
    ["import/onnx", "import/paddle", "cost"],
    ["passes", "lower"],
    ["driver"],
    ["check"],
    ["report"],
    ["api", "tune"],
    ["cli", "provider"],
]
ROW_OF = {layer: row for row, layers in enumerate(ROWS) for layer in layers}

# The headers of an outside library, and the one folder of src/ that may see them.
CONFINED = {
    "llvm/": "codegen/llvm/",
    "llvm-c/": "codegen/llvm/",
    "google/protobuf/": "import/",
    "onnx/": "import/",
    "onnxruntime_": "provider/",
}

INCLUDE = re.compile(r'\s*#\s*include\s*([<"])([^>"]+)')


def layer_of(path: str) -> str | None:
    return next((layer for layer in ROW_OF if path.startswith(f"{layer}/")), None)


def fault_in_source(path: str, header: str, quoted: bool) -> str | None:
    """Both paths are relative to src/."""
    for library, folder in CONFINED.items():
        if header.startswith(library):
            return None if path.startswith(folder) else f"only {folder} may see it"
    own, other = layer_of(path), layer_of(header)
    if ".." in header or (quoted and other is None and not header.startswith("cinter/")):
        return "a header goes by its path from src/"
    if own and other and own != other and ROW_OF[other] >= ROW_OF[own]:
        return f"{other} is not below {own}"
    return None


def fault_in_public_header(header: str, quoted: bool) -> str | None:
    standard = not quoted and re.fullmatch(r"\w+", header)
    if standard or re.fullmatch(r"cinter/\w+\.h", header):
        return None
    return "a public header includes only the standard library and other public headers"


def faults(root: Path) -> Iterator[str]:
    for file in sorted([*root.glob("src/**/*"), *root.glob("include/**/*")]):
        if file.suffix not in (".h", ".cc"):
            continue
        top, path = file.relative_to(root).as_posix().split("/", 1)
        if top == "src" and layer_of(path) is None:
            yield f"src/{path}: its folder is not in the table of layers"
        for number, line in enumerate(file.read_text(encoding="utf-8").splitlines(), 1):
            if not (include := INCLUDE.match(line)):
                continue
            header, quoted = include[2], include[1] == '"'
            if top == "src":
                fault = fault_in_source(path, header, quoted)
            else:
                fault = fault_in_public_header(header, quoted)
            if fault:
                yield f"{top}/{path}:{number}: includes {header}, but {fault}"


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(__file__).resolve().parents[1])) or 0)
