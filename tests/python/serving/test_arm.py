"""Libraries for AArch64, run under QEMU and held against the interpreter."""

import subprocess
from pathlib import Path

import cinter
import numpy as np
import pytest
from command import error_of
from numpy_ops import whole
from onnx_text import model_bytes
from quantized_nets import convnet, images
from single_nodes import normal

pytestmark = pytest.mark.usefixtures("here")
TESTS = Path(__file__).resolve().parent


def build(source, cpu, **options):
    """Exports and links, and gives the library's assembly."""
    if isinstance(source, bytes):
        Path("model.onnx").write_bytes(source)
        source = "model.onnx"
    cinter.export(source, "model.so", cpu=cpu, **options)
    link = ["aarch64-linux-gnu-gcc", "-I.", TESTS / "run_library.c", "model.so", "-o", "run"]
    subprocess.run([*link, "-Wl,-rpath,$ORIGIN"], check=True)
    return subprocess.check_output(["aarch64-linux-gnu-objdump", "-d", "model.so"], text=True)


def start(x, machine):
    qemu = ["qemu-aarch64", "-cpu", machine, "-L", "/usr/aarch64-linux-gnu"]
    command = [*qemu, "./run", *map(str, x.shape)]
    return subprocess.run(command, input=x.tobytes(), capture_output=True, check=False)


def run(x, machine="max"):
    done = start(x, machine)
    assert done.returncode == 0, done.stderr
    return np.frombuffer(done.stdout, np.float32)


def interpreted(source, x):
    model = cinter.load(source, target="reference")
    (y,) = model.run({model.inputs[0].name: x}).values()
    return y.ravel()


@pytest.mark.parametrize(
    ("cpu", "machine", "instruction"),
    [
        ("cortex-a53", "cortex-a53", "mla"),
        ("neoverse-n1", "neoverse-n1", "sdot"),
        ("neoverse-v1", "max", "smmla"),
    ],
)
def test_a_quantised_convnet(cpu, machine, instruction):
    source, x = convnet(), images(2, 3, 37, 45)
    assert f"\t{instruction}\t" in build(source, cpu)
    np.testing.assert_array_equal(run(x, machine), interpreted(source, x))


@pytest.mark.parametrize(("precision", "instruction"), [("f32", "fmla"), ("bf16", "bfmmla")])
def test_a_matmul_with_tails_and_open_rows(precision, instruction):
    """Small whole numbers are exact in each."""
    w = whole(2301, 75)
    source = model_bytes("(float[n,2301] x) => (y) { y = MatMul(x, w) }", {"w": w})
    assert f"\t{instruction}\t" in build(source, "neoverse-v1", precision=precision)
    for rows in (1, 6, 17):
        x = whole(rows, 2301)
        np.testing.assert_array_equal(run(x), (x @ w).ravel())


@pytest.mark.parametrize(("precision", "bound"), [("f32", 1e-5), ("bf16", 2e-2), ("i8", 5e-2)])
def test_attention_a_norm_and_a_gelu(precision, bound):
    body = """q = MatMul(x, w)  k = Transpose <perm = [0, 2, 1]> (x)  s = MatMul(q, k)
        p = Softmax(s)  a = MatMul(p, x)  n = LayerNormalization(a, g)  y = Gelu(n)"""
    constants = {"w": normal(24, 24) / 24, "g": normal(24)}
    source = model_bytes(f"(float[2,n,24] x) => (y) {{ {body} }}", constants, opset=20)
    build(source, "neoverse-v1", precision=precision)
    for x in (normal(2, 1, 24), normal(2, 35, 24)):
        exact = interpreted(source, x)
        np.testing.assert_allclose(run(x), exact, 0, bound * abs(exact).max())


def test_subnormals_are_kept_outside_a_matmul():
    graph = "(float[n,16] x) => (y) { p = MatMul(x, w)  y = Add(p, x) }"
    build(model_bytes(graph, {"w": np.zeros((16, 16), np.float32)}), "neoverse-v1")
    x = np.full((7, 16), 1e-40, np.float32)
    np.testing.assert_array_equal(run(x), x.ravel())


def test_an_older_cpu_is_told_what_it_lacks():
    build(model_bytes("(float[n] x) => (y) { y = Neg(x) }"), "neoverse-v1")
    done = start(normal(3), "neoverse-n1")
    assert (done.returncode, b"this CPU lacks i8mm" in done.stderr) == (1, True)
    assert "AArch64" in error_of("run", "model.so", "--random-inputs")


def test_weights_of_four_bits():
    source = model_bytes("(float[n,96] x) => (y) { y = MatMul(x, w) }", {"w": normal(96, 21)})
    assert "\tsdot\t" in build(source, "neoverse-n1", precision="i4")
    reference = cinter.load(source, target="reference", precision="i4")
    for x in (normal(1, 96), normal(17, 96)):
        np.testing.assert_allclose(run(x), reference.run({"x": x})["y"].ravel(), 0, 5e-5)
