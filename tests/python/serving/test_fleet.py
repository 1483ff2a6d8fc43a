"""An exported library on other machines: older CPUs under QEMU, and an old glibc."""

import re
import subprocess
from pathlib import Path

import cinter
import numpy as np
import pytest
from command import error_of, json_of, output_of
from small_models import WIDTH, layer, rows, weights

pytestmark = pytest.mark.usefixtures("here")
HERE = Path(__file__).resolve().parent
OLD_GLIBC = HERE.parents[2] / "build/old-glibc/x86_64-conda-linux-gnu/sysroot"
X = rows(70)["x"]


def build(*flags):
    command = ["cc", "-I.", *flags, HERE / "run_library.c", "model.so", "-Wl,-rpath,$ORIGIN"]
    subprocess.run([*command, "-o", "main"], check=True)
    return Path("main").resolve()


def run(*command, width=WIDTH):
    """From another folder than the program's."""
    arguments = [*command, str(len(X)), str(width)]
    return subprocess.run(arguments, input=X.tobytes(), capture_output=True, cwd="/")


def assert_is_right(done):
    assert done.returncode == 0, done.stderr
    expected = cinter.load("layer.onnx").run({"x": X})["y"]
    np.testing.assert_allclose(np.frombuffer(done.stdout, "f4"), expected.ravel(), atol=1e-4)


def test_by_default_it_runs_on_any_v3_and_with_the_builders_own_kernels_here():
    cinter.export(layer(), "model.so")
    assert Path("model.so").stat().st_size - weights().nbytes < 1_000_000
    main = build()
    assert run(main).stdout == cinter.load("layer.onnx").run({"x": X})["y"].tobytes()
    assert_is_right(run("qemu-x86_64", "-cpu", "Haswell", main))
    refused = run("qemu-x86_64", "-cpu", "Nehalem", main)
    assert (refused.returncode, b"this CPU lacks avx" in refused.stderr) == (1, True)


def test_each_cpu_gets_the_best_kernels_that_it_can_run():
    output_of("compile", layer(), "-o", "model.so", "--cpu", "x86-64-v2,x86-64-v4, x86-64-v3")
    main = build()
    for cpu, chosen in ("Nehalem", b"x86-64-v2"), ("Haswell", b"x86-64-v3"):
        done = run("qemu-x86_64", "-cpu", cpu, main)
        assert_is_right(done)
        assert b"kernels for " + chosen in done.stderr
    assert "both x86 and Arm" in error_of(
        "compile", "layer.onnx", "-o", "m.so", "--cpu", "native,neoverse-v1"
    )


@pytest.mark.parametrize("precision", ["f32", "bf16", "i8", "i4"])
def test_the_weights_stand_once(precision):
    builder = cinter.Builder()
    w = np.random.default_rng(0).standard_normal((1024, 2048), np.float32)
    builder.output("y", builder.input("x", "f32", ["n", 1024]) @ builder.constant(w))
    program, sizes = builder.build(), []
    for cpus in "x86-64-v3", "x86-64-v3,x86-64-v4,znver4":
        cinter.export(program, "model.so", cpu=cpus, precision=precision)
        sizes.append(Path("model.so").stat().st_size)
    assert sizes[1] - sizes[0] < 300_000


def test_it_runs_and_fails_cleanly_on_glibc_2_28():
    cinter.export(layer(), "model.so")
    table = subprocess.check_output(["objdump", "-T", "model.so"], text=True)
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", table))) <= 28
    main = build(f"--sysroot={OLD_GLIBC}", f"-B{OLD_GLIBC}/usr/lib64", f"-L{OLD_GLIBC}/lib64")
    old = [OLD_GLIBC / "lib64/ld-linux-x86-64.so.2", "--library-path", OLD_GLIBC / "lib64", main]
    assert_is_right(run(*old))
    # An error is an exception inside the library.
    refused = run(*old, width=WIDTH // 2)
    assert (refused.returncode, b"error: input 'x'" in refused.stderr) == (1, True)


def test_it_says_where_it_came_from():
    source = Path(layer()).rename("odd ??\n\\.onnx")
    output_of(
        "compile", source, "-o", "model.so", "--cpu", "x86-64-v3,x86-64-v4", "--precision", "i8"
    )
    facts, header = json_of("inspect", "model.so"), Path("model.h").read_text()
    assert facts["model"] == source.name
    expected = {
        "cpus": "x86-64-v4,x86-64-v3",
        "precision": "i8",
        "cinter_version": cinter.__version__,
    }
    assert facts.items() > expected.items()
    assert all(text in header for text in [*expected.values(), facts["xxh128"], "odd ?"])
    build("-Wall", "-Werror")
