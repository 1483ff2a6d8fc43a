"""Run an int8 matmul on a matrix instruction, with its weights packed to suit."""

import cinter
import numpy as np
from cinter import te

M, N, K = 12, 32, 64
TERMS = 4  # vpdpbusd adds four products of a u8 and an i8 to each lane of i32.

a = te.placeholder("a", "u8", [M, K])
b = te.placeholder("b", "i8", [K, N])
# The instruction reads a column's four terms side by side, so the weights are packed first.
packed = te.compute("packed", [K // TERMS, N, TERMS], lambda p, j, t: b[p * TERMS + t, j])
k = te.reduce_axis("k", K)


def element(i: cinter.Dim, j: cinter.Dim) -> te.Reduction:
    return te.sum(te.cast(a[i, k], "i32") * te.cast(packed[k // TERMS, j, k % TERMS], "i32"), k)


c = te.compute("c", [M, N], element)

# A register tile of 6 by 16, as in lesson 5. Its two innermost loops are the instruction's.
schedule = te.Schedule(c)
stage = schedule[c]
tiles, rows = stage.split(c.axes[0], 6)
panels, columns = stage.split(c.axes[1], 16)
packs, terms = stage.split(k, TERMS)
stage.reorder(panels, tiles, packs, rows, terms, columns).unroll(rows).cache_write(packs)
stage.tensorize(terms, "vpdpbusd")
function = te.lower(schedule, "matmul", [a, b, c])
print(function)
assert "mma vpdpbusd" in str(function)

# On a CPU that lacks the instruction, the loops under `mma` run instead.
engine = cinter.ExecutionEngine()
engine.link(cinter.Module([function]))
random = np.random.default_rng(0)
left = random.integers(0, 256, (M, K), np.uint8)
right = random.integers(-128, 128, (K, N), np.int8)
result = np.zeros((M, N), np.int32)
engine.function("matmul")(left, right, result)
assert np.array_equal(result, left.astype(np.int32) @ right.astype(np.int32))
