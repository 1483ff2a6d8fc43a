"""Builds the wheel of the latest commit into dist/, and tries both ways of installing."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from huggingface_hub import hf_hub_download

ROOT = Path(__file__).resolve().parents[1]
MOST_BYTES = 40_000_000
PEERS = ["torch", "jax", "onnx", "onnxruntime"]

# Takes the model, a folder to find the peers in, and the modules to import in that order.
TRIAL = """
import importlib, sys
path, peers, *modules = sys.argv[1:]
sys.path.append(peers)
for name in modules:
    importlib.import_module(name)
import cinter, numpy, onnx, onnxruntime, jax, torch
assert cinter.__file__.startswith(sys.prefix), cinter.__file__
ids = numpy.array([[101, 7592, 2088, 102]])
feeds = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
(ours,) = cinter.load(path, cache=False).run(feeds).values()
(theirs,) = onnxruntime.InferenceSession(path).run(None, feeds)
numpy.testing.assert_allclose(ours, theirs, atol=1e-4)
cinter.patch_onnxruntime()
session = onnxruntime.InferenceSession(path)
assert session.get_providers()[0] == cinter.ep.get_ep_name()
numpy.testing.assert_allclose(session.run(None, feeds)[0], ours, atol=1e-5)
onnx.checker.check_model(onnx.load(path))
assert jax.jit(lambda x: x + 1)(1) == 2
assert torch.compile(lambda x: x + 1, backend="cinter")(torch.ones(1)) == 2
"""
APP = """
import sys, onnxruntime
assert onnxruntime.InferenceSession(sys.argv[1]).get_providers()[0].startswith("Cinter")
"""


def run(*command: str | Path, cwd: Path) -> str:
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def build_protobuf(home: Path) -> Path:
    """Debian's archive can't go into a shared library, so this builds one from its source."""
    for folder in "lists/partial", "sources":
        (home / folder).mkdir(parents=True)
    line = "deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)"
    mirrors = run("apt-get", "indextargets", "--format", line, "Origin: Debian", cwd=home)
    (home / "sources/debian.list").write_text("\n".join({*mirrors.splitlines()}))
    apt = ["apt-get", "-qq", "-oDir::Etc::SourceList=/dev/null", f"-oDir::Cache={home}"]
    apt += [f"-oDir::Etc::SourceParts={home}/sources", f"-oDir::State::Lists={home}/lists"]
    run(*apt, "update", cwd=home)
    version = run("dpkg-query", "-Wf${source:Version}", "libprotobuf-dev", cwd=home)
    run(*apt, "source", f"protobuf={version}", cwd=home)
    (source,) = home.glob("protobuf-*")
    settings = ["-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_POSITION_INDEPENDENT_CODE=ON"]
    run("cmake", source, "-GNinja", *settings, "-Dprotobuf_BUILD_TESTS=OFF", cwd=home)
    run("ninja", "libprotobuf-lite", cwd=home)
    return home / "libprotobuf-lite.a"


def install(home: Path, requirement: str | Path) -> None:
    """Makes a clean environment in `home`."""
    run(sys.executable, "-m", "venv", home, cwd=home.parent)
    run(home / "bin/pip", "install", "--cache-dir", "pip-cache", requirement, cwd=home.parent)


def try_out(home: Path, model: str) -> None:
    libraries = home.glob("lib/python*/site-packages/cinter/*.so")
    symbols = run("nm", "--dynamic", "--demangle", *libraries, cwd=home)
    if shown := re.findall(
        r"(?m)^.{19}(?!cinter::).*(?:llvm::|LLVM|google::protobuf|onnx::).*", symbols
    ):
        sys.exit(f"error: {len(shown)} symbols of LLVM or protobuf show, such as {shown[0]}")
    run(home / "bin/cinter", "run", model, "--random-inputs", "--no-cache", cwd=home)
    run(home / "bin/cinter", "compile", model, "-o", "minilm.so", cwd=home)
    run(home / "bin/cinter", "run", "minilm.so", "--random-inputs", cwd=home)
    run(home / "bin/cinter-conformer", "--help", cwd=home)
    (peers,) = Path(sys.prefix).glob("lib/python*/site-packages")
    for order in ["cinter", *PEERS], [*PEERS, "cinter"]:
        run(home / "bin/python", "-I", "-c", TRIAL, model, peers, *order, cwd=home)
    # The program imports its peers from outside the clean environment, which comes first.
    (packages,) = home.glob("lib/python*/site-packages")
    (packages / "peers.pth").write_text(str(peers))
    (home / "app.py").write_text(APP)
    run(home / "bin/python", "-I", "-m", "cinter.accelerate", "app.py", model, cwd=home)
    print(f"{home.name}: runs MiniLM, before and after {', '.join(PEERS)}")


def main(scratch: Path) -> None:
    model = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    commit = run("git", "rev-parse", "HEAD", cwd=ROOT).strip()
    protobuf = build_protobuf(scratch / "protobuf")
    os.environ["CMAKE_ARGS"] = (
        f"-DCINTER_AARCH64=ON -DCINTER_PROVIDER=ON -DProtobuf_LITE_LIBRARY={protobuf}"
    )
    install(scratch / "git", f"git+{ROOT.as_uri()}@{commit}")
    try_out(scratch / "git", model)

    # pip keeps what it builds from a commit, so one build serves both.
    (plain,) = (scratch / "pip-cache").rglob("cinter-*.whl")
    run(sys.executable, "-m", "auditwheel", "repair", "-w", "repaired", plain, cwd=scratch)
    (wheel,) = (scratch / "repaired").iterdir()
    if (size := wheel.stat().st_size) > MOST_BYTES:
        sys.exit(f"error: the wheel has {size} bytes, which is past {MOST_BYTES}")
    install(scratch / "wheel", wheel)
    try_out(scratch / "wheel", model)
    (ROOT / "dist").mkdir(exist_ok=True)
    print(f"{shutil.copy(wheel, ROOT / 'dist')}: {size / 1e6:.1f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
