"""`tensorize`, for each matrix instruction. One that this CPU lacks runs as its plain loops."""

import cinter
import ml_dtypes
import numpy as np
import pytest
from cinter import te

# The terms that lie side by side, and the dtypes of the operands and the sums.
INSTRUCTIONS = {
    "tdpbf16ps": (2, "bf16", "bf16", "f32"),
    "vdpbf16ps": (2, "bf16", "bf16", "f32"),
    "bfmmla": (4, "bf16", "bf16", "f32"),
    "fma": (1, "f32", "f32", "f32"),
    "tdpbusd": (4, "u8", "i8", "i32"),
    "vpdpbusd": (4, "u8", "i8", "i32"),
    "vpdpwssd": (2, "i16", "i16", "i32"),
    "vpmaddubsw": (4, "i8", "u4", "i32"),
    "vpmaddwd": (2, "i16", "i16", "i32"),
    "smmla": (8, "i8", "i8", "i32"),
    "sdot": (4, "i8", "i8", "i32"),
}
OF_PAIRS, OF_TILES = {"bfmmla", "smmla"}, {"tdpbf16ps", "tdpbusd"}
NUMPY = {
    "f32": np.float32,
    "bf16": ml_dtypes.bfloat16,
    "u4": ml_dtypes.uint4,
    "u8": np.uint8,
    "i8": np.int8,
    "i16": np.int16,
    "i32": np.int32,
}


def matmul(name, depth, *, interleaved=True, left=None):
    """[5, depth] by 21 columns, with the stage ready for `tensorize` at the loop that it gives."""
    terms, a_dtype, b_dtype, sums = INSTRUCTIONS[name]
    a = te.placeholder("a", left or a_dtype, [5, depth])
    packs = -(-depth // terms)
    b = te.placeholder("b", b_dtype, [packs, 21, terms] if interleaved else [packs, terms, 21])
    k = te.reduce_axis("k", depth)

    def element(i, j):
        weight = b[k // terms, j, k % terms] if interleaved else b[k // terms, k % terms, j]
        return te.sum(te.cast(a[i, k], sums) * te.cast(weight, sums), k)

    c = te.compute("c", [5, 21], element)
    schedule = te.Schedule(c)
    stage = schedule[c]
    panels, columns = stage.split(c.axes[1], 16)
    steps, within = stage.split(k, terms)
    rows, loop = c.axes[0], within if terms > 1 else columns
    if name in OF_TILES:
        loop, sixteen = stage.split(steps, 16)
        stage.reorder(panels, loop, rows, sixteen, within, columns).cache_write(loop)
    elif name in OF_PAIRS:
        loop = steps
        stage.reorder(panels, loop, rows, within, columns).unroll(rows).cache_write(loop)
    else:
        stage.reorder(panels, steps, within, columns).cache_write(steps)
    return stage, loop, lambda: te.lower(schedule, "matmul", [a, b, c])


@pytest.mark.parametrize("target", ["cpu", "c", "opencl"])
@pytest.mark.parametrize(
    ("name", "depth"),
    [
        (name, depth)
        for name in INSTRUCTIONS
        for depth in ([128] if name in OF_PAIRS | OF_TILES else [32, 35])
    ],
)
def test_an_instruction_gives_the_sums_of_plain_loops(name, depth, target):
    stage, loop, lower = matmul(name, depth)
    stage.tensorize(loop, name)
    function = lower()
    assert f"mma {name}:" in str(function)

    terms, *dtypes = INSTRUCTIONS[name]
    shapes = (5, depth), (-(-depth // terms), 21, terms), (5, 21)
    random = np.random.default_rng(0)
    a, b, c = (
        random.integers(-128, 128, shape).astype(NUMPY[dtype])
        for shape, dtype in zip(shapes, dtypes, strict=True)
    )
    engine = cinter.ExecutionEngine(target=target)
    engine.link(cinter.Module([function]))
    engine.function("matmul")(a, b, c)
    weights = b.transpose(0, 2, 1).reshape(-1, 21)[:depth]
    np.testing.assert_array_equal(c, a.astype(np.int64) @ weights.astype(np.int64))


def test_the_list_of_instructions_is_whole():
    stage, loop, _ = matmul("fma", 8)
    with pytest.raises(
        cinter.Error, match=f"no instruction 'amx'.*: .* {', '.join(INSTRUCTIONS)}$"
    ):
        stage.tensorize(loop, "amx")


def test_loops_of_another_shape_are_refused():
    stage, loop, _ = matmul("vpmaddwd", 8)
    with pytest.raises(cinter.Error, match="vpdpbusd takes a loop over 4 terms, around an inner"):
        stage.tensorize(loop, "vpdpbusd")


@pytest.mark.parametrize("fault", [{"interleaved": False}, {"left": "i8"}], ids=str)
def test_so_are_operands_of_another_layout_or_dtype(fault):
    stage, loop, lower = matmul("vpdpbusd", 8, **fault)
    stage.tensorize(loop, "vpdpbusd")
    with pytest.raises(cinter.Error, match="reads 4 neighbouring u8 for all columns, and 4 i8"):
        lower()


def test_a_loop_pass_that_changes_the_terms_is_obeyed():
    stage, loop, lower = matmul("vpmaddwd", 8)
    stage.tensorize(loop, "vpmaddwd")
    doubled = lower().rewrite_stores(lambda s: s.value * 2 if s.value.op == "mul" else None)
    engine = cinter.ExecutionEngine()
    engine.link(cinter.Module([doubled]))
    c = np.zeros((5, 21), np.int32)
    engine.function("matmul")(np.ones((5, 8), np.int16), np.ones((4, 21, 2), np.int16), c)
    assert np.all(c == 16)
