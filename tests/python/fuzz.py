"""`python fuzz.py PROGRAM SECONDS [TARGET...]` seeds each libFuzzer target, and runs it.

Corpora, logs and any input that fails stay in the folder `fuzz` beside the program.
"""

import io
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path

import cinter
import numpy as np
import onnx_cases

ROOT = Path(__file__).resolve().parents[2]
MOST_BYTES = 30_000
ARRAYS = [np.ones((2, 3), dtype, order) for dtype in ("<f4", ">i8", "?") for order in "CF"]


def onnx():
    cases = [case for case in onnx_cases.CASES if "_expanded" not in case.name]
    return [case.model.SerializeToString() for case in cases]


def cir():
    for model in onnx()[::3]:
        with tempfile.NamedTemporaryFile(buffering=0) as file, suppress(cinter.Error):
            file.write(model)
            yield str(cinter.read(file.name)).encode()


def npy():
    for array in ARRAYS:
        np.save(file := io.BytesIO(), array)
        yield file.getvalue()


def saved_weights(name, file):
    for array in ARRAYS:
        with tempfile.TemporaryDirectory() as folder:
            cinter.save_weights(Path(folder, name), {"w": array})
            yield Path(folder, name, file).read_bytes()


@cache
def paddle_files():
    with tempfile.TemporaryDirectory() as root:
        writer = Path(__file__).with_name("paddle_files.py")
        environment = os.environ | {"PYTHONPATH": str(ROOT)}
        subprocess.run([sys.executable, writer, root], env=environment, check=True)
        return {path: path.read_bytes() for path in Path(root).rglob("*.*")}


def paddle(suffix):
    files = paddle_files()
    for path in files:
        if path.suffix == suffix:
            yield files[path] + b"<weights>" + files.get(path.with_suffix(".pdiparams"), b"")


SEEDS = {
    "onnx": onnx,
    "cir": cir,
    "json": lambda: paddle(".json"),
    "pdmodel": lambda: paddle(".pdmodel"),
    "npy": npy,
    "safetensors": lambda: saved_weights("w.safetensors", ""),
    "manifest": lambda: saved_weights("folder", "weights_info.txt"),
    "settings": lambda: [b"true", b"rtol=1e-4;atol=0;nan=true;deep=1;dump=false;only_warning=true"],
}


def main(program, seconds, *targets):
    home = Path(program).resolve().with_name("fuzz")
    for target in (targets := targets or list(SEEDS)):
        if not (home / target).exists():
            seeds = list(SEEDS[target]())
            (home / target).mkdir(parents=True)
            for number, seed in enumerate(seeds):
                if len(seed) <= MOST_BYTES:
                    (home / target / f"seed-{number}").write_bytes(seed)

    def passes(target):
        log = home / f"{target}.log"
        flags = [f"-max_total_time={seconds}", "-timeout=20", f"-artifact_prefix={home / target}-"]
        with log.open("w") as file:
            done = subprocess.run(
                [program, *flags, home / target],
                env=os.environ | {"CINTER_FUZZ": target},
                stderr=file,
            )
        print(f"{target}: {log.read_text(errors='replace').splitlines()[-1]}", flush=True)
        return done.returncode == 0

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return 0 if all(list(pool.map(passes, targets))) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
