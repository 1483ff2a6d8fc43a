"""`precision="i4"`, and MatMulNBits on integers."""

import re

import cinter
import numpy as np
import onnx
import pytest
from cinter import ops
from onnx_text import model_bytes
from single_nodes import normal, runtime


def rms(error, exact):
    return np.sqrt(np.mean(error**2) / np.mean(exact**2))


def matmul(w):
    b = cinter.Builder()
    b.output("y", b.input("x", "f32", ["n", len(w)]) @ b.constant(w))
    return b.build()


def held_bytes(model):
    """Those of the prepared weights and the constants that a run reads."""
    main = model.explain("plan").split("main:")[1]
    found = re.findall(r"[a-z]+(\d+)\[([\d, ]*)\] in (?:prepared|constant)", main)
    return sum(
        int(bits) / 8 * np.prod([int(x) for x in re.findall(r"\d+", shape)])
        for bits, shape in found
    )


@pytest.mark.parametrize("target", ["cpu", "c", "opencl"])
@pytest.mark.parametrize("terms", [128, 75])
def test_each_target_rounds_as_the_interpreter_does(target, terms):
    program = matmul(normal(terms, 50))
    model, reference = (
        cinter.compile(program, precision="i4", target=t) for t in (target, "reference")
    )
    for x in normal(1, terms), normal(20, terms):
        np.testing.assert_allclose(model.run({"x": x})["y"], reference.run({"x": x})["y"], 0, 1e-4)
    assert model.check({"x": x}).ok


def test_it_takes_four_and_a_half_bits_and_errs_less_than_rounding_to_the_largest():
    w, x = normal(512, 256), normal(64, 512)
    model = cinter.compile(matmul(w), precision="i4")
    assert held_bytes(model) == pytest.approx(w.size * 4.5 / 8, abs=16)
    blocks = w.reshape(16, 32, 256)
    step = np.take_along_axis(blocks, abs(blocks).argmax(1, keepdims=True), 1) / -8
    plain = (np.clip(np.round(blocks / step), -8, 7) * step).reshape(w.shape)
    assert rms(model.run({"x": x})["y"] - x @ w, x @ w) < 0.99 * rms(x @ (plain - w), x @ w)


@pytest.mark.parametrize("scale", [0, 1e-20, 1e20])
def test_weights_and_inputs_may_have_any_scale(scale):
    w, x = normal(64, 40), normal(5, 64)
    y = cinter.compile(matmul(w * np.float32(scale)), precision="i4").run({"x": x * 1e6})["y"]
    np.testing.assert_allclose(y, (x @ w).astype(float) * scale * 1e6, 0, 3e6 * scale)


def test_an_outlier_costs_only_its_block_and_a_nan_only_its_row():
    w, x = normal(128, 40), normal(8, 128)
    w[:32] = 0
    model = cinter.compile(matmul(w), precision="i4")
    expected = model.run({"x": x})["y"]
    x[2, 5], x[4, 70], expected[4] = 1e6, np.nan, np.nan
    np.testing.assert_array_equal(model.run({"x": x})["y"], expected)


def test_a_tied_table_is_held_once_and_small_layers_keep_eight_bits():
    b, table = cinter.Builder(), normal(512, 64)
    weights = b.constant(table)
    x = ops.take(weights, b.input("ids", "i64", ["n"]), 0)
    for name, w in {
        "up": normal(64, 1024),
        "down": normal(1024, 64) / 256,
        "small": normal(64, 64) / 8,
    }.items():
        x = x @ b.parameter(name, w)
    b.output("y", x @ ops.transpose(weights))
    model, feeds = cinter.compile(b.build(), precision="i4"), {"ids": np.arange(512)}
    bits = (table.size + 64 * 64) * 8.5 + 2 * 64 * 1024 * 4.5
    assert held_bytes(model) == pytest.approx(bits / 8, abs=64)
    exact = cinter.compile(b.build()).run(feeds)["y"]
    assert rms(model.run(feeds)["y"] - exact, exact) < 0.15


@pytest.mark.parametrize(("bits", "block", "zeros"), [(4, 32, ""), (4, 128, ", z"), (8, 32, "")])
def test_matmul_n_bits_rounds_its_input_only_where_it_may(bits, block, zeros):
    random, count = np.random.default_rng(0), 256 // block
    constants = {
        "w": random.integers(0, 256, (70, count, block * bits // 8), np.uint8),
        "s": random.uniform(-0.1, 0.1, (70, count)).astype(np.float32),
    } | ({"z": random.integers(0, 256, (70, count // 2), np.uint8)} if zeros else {})

    def source(level):
        attributes = (
            f"K = 256, N = 70, bits = {bits}, block_size = {block}, accuracy_level = {level}"
        )
        node = f"y = com.microsoft.MatMulNBits <{attributes}> (x, w, s{zeros})"
        return model_bytes(f"(float[2,n,256] x) => (float[2,n,70] y) {{ {node} }}", constants)

    plain, rounding = cinter.load(source(0)), cinter.load(source(4))
    assert ["_streamed(" in model.explain("plan") for model in (plain, rounding)] == [False, True]
    for feeds in {"x": normal(2, 1, 256)}, {"x": normal(2, 9, 256)}:
        exact, theirs = (
            runtime(onnx.load_from_string(source(level)), feeds)[0] for level in (0, 4)
        )
        assert rms(plain.run(feeds)["y"] - exact, exact) < 1e-6
        assert rms(rounding.run(feeds)["y"] - exact, exact) < 1.1 * rms(theirs - exact, exact)


@pytest.mark.parametrize("precision", ["i8", "i4"])
@pytest.mark.parametrize(("op", "shape"), [("Conv", (16, 40, 3)), ("MatMul", (40, 16))])
def test_an_input_may_leave_its_channels_open(op, shape, precision):
    source = model_bytes(f"(float[1,c,n] x) => (y) {{ y = {op} (x, w) }}", {"w": normal(*shape)})
    feeds = {"x": normal(1, 40, 40)}
    exact, y = (cinter.load(source, precision=p).run(feeds)["y"] for p in ("f32", precision))
    assert 0 < rms(y - exact, exact) < 0.1
