"""A small model for each GPU schedule and library call. No size is a whole number of tiles."""

from dataclasses import dataclass, field

import cinter
import ml_dtypes
import numpy as np
from onnx_text import model_bytes

from bench.answers import mismatch

DTYPES = {
    "float": np.float32,
    "float16": np.float16,
    "bfloat16": ml_dtypes.bfloat16,
    "int8": np.int8,
    "uint8": np.uint8,
}


@dataclass(frozen=True)
class Case:
    """The nodes of a graph, and the shapes of its inputs. Those called w and bias are weights."""

    nodes: str
    shapes: dict
    dtype: str = "float"
    library: str = ""  # The call that it becomes on CUDA.
    indices: dict = field(default_factory=dict)  # The shape and the limit of each input of i64.


SOFTMAX = "y = Softmax(x)"
MATMUL = "p = MatMul(a, b)  y = Relu(p)"
LAYER = "p = MatMul(a, w)  q = Add(p, bias)  y = Relu(q)"
CONVOLUTION = "c = Conv<pads=[1,1,1,1], strides=[2,1]>(x, w, bias)  y = Relu(c)"
SCORES = "t = Transpose<perm=[0,2,1]>(k)  s = MatMul(q, t)"
ATTENTION = SCORES + "  p = Softmax(s)  y = MatMul(p, v)"
CAUSAL = "y = Attention<is_causal=1>(q, k, v)"
SCAN = "axis = Constant<value_int=%d>()  y = CumSum(x, axis)"
SMALL = {"a": (75, 104), "w": (104, 88), "bias": (88,)}
LARGE = {"a": (35, 516), "w": (516, 524), "bias": (524,)}
IMAGE = {"x": (2, 24, 41, 23), "w": (56, 24, 3, 3), "bias": (56,)}
INTEGERS = "p = MatMulInteger(a, w)  y = Cast<to=1>(p)"

CASES = {
    "flash": Case(ATTENTION, {"q": (2, 77, 64), "k": (2, 147, 64), "v": (2, 147, 64)}),
    "flash_causal": Case(
        CAUSAL, {"q": (1, 4, 133, 24), "k": (1, 2, 133, 24), "v": (1, 2, 133, 70)}
    ),
    "flash_wide": Case(
        ATTENTION, {"q": (1, 21, 190), "k": (1, 131, 190), "v": (1, 131, 190)}, "float16"
    ),
    "flash_decoding": Case(ATTENTION, {"q": (3, 1, 40), "k": (3, 601, 40), "v": (3, 601, 40)}),
    "attention": Case(ATTENTION, dict.fromkeys("qkv", (3, 77, 64))),
    "elementwise": Case("s = Add(x, b)  y = Tanh(s)", {"x": (37, 516), "b": (516,)}),
    "odd_elementwise": Case("y = Mul(x, x)", {"x": (10007,)}),
    "halves": Case("y = Mul(x, x)", {"x": (1001,)}, "float16"),
    "brain_floats": Case("y = Mul(x, x)", {"x": (1001,)}, "bfloat16"),
    "short_rows": Case(SOFTMAX, {"x": (67, 100)}),
    "long_rows": Case(SOFTMAX, {"x": (5, 3004)}),
    "rows_past_the_registers": Case(SOFTMAX, {"x": (2, 70001)}),
    "norm": Case("y = LayerNormalization(x, g, b)", {"x": (35, 772), "g": (772,), "b": (772,)}),
    "columns": Case("y = Softmax<axis=0>(x)", {"x": (2051, 68)}),
    "whole_sum": Case("y = ReduceSumSquare(x)", {"x": (301, 333)}),
    "transpose": Case("t = Transpose(a)  y = Add(t, b)", {"a": (131, 197), "b": (197, 131)}),
    "scan_rows": Case(SCAN % 1, {"x": (3, 5001)}),
    "scan_columns": Case(SCAN % 0, {"x": (701, 5)}),
    "scatter_sums": Case(
        'y = ScatterND<reduction="add">(x, i, u)',
        {"x": (37, 300), "u": (601, 300)},
        indices={"i": ((601, 1), 37)},
    ),
    "scatter_repeats": Case(
        "y = ScatterElements<axis=1>(x, i, u)",
        {"x": (5, 41), "u": (5, 203)},
        indices={"i": ((5, 203), 41)},
    ),
    "one_row_matmul": Case(MATMUL, {"a": (1, 515), "b": (515, 260)}),
    "batched_matmul": Case(MATMUL, {"a": (3, 67, 45), "b": (3, 45, 70)}),
    "thin_convolution": Case(
        "y = Conv<pads=[1,1,1,1]>(x, w)", {"x": (2, 19, 13, 15), "w": (37, 19, 3, 3)}
    ),
}
# These can use tensor cores, or the libraries' ReLU.
MATMULS = {
    "matmul": Case(MATMUL, {"a": (131, 70), "b": (70, 150)}),
    "matmul_f16": Case(MATMUL, {"a": (67, 168), "b": (168, 72)}, "float16"),
    "layer_f16": Case(LAYER, SMALL, "float16"),
    "layer_bf16": Case(LAYER, SMALL, "bfloat16"),
    "layer_i8": Case(INTEGERS, {"a": (75, 208), "w": (208, 88)}, "int8"),
    "large_layer": Case(LAYER, LARGE, library="library_product"),
    "large_layer_f16": Case(LAYER, LARGE, "float16", "library_product"),
    "large_layer_bf16": Case(LAYER, LARGE, "bfloat16", "library_product"),
    "large_layer_u8": Case(
        INTEGERS, {"a": (35, 516), "w": (516, 524)}, "uint8", "library_product_transposed"
    ),
    "large_batch": Case(
        SCORES + "  y = Neg(s)",
        {"q": (2, 33, 516), "k": (2, 524, 516)},
        library="library_product_transposed",
    ),
    "large_convolution": Case(CONVOLUTION, IMAGE, library="library_convolution_2_1_1_1"),
    "large_convolution_f16": Case(CONVOLUTION, IMAGE, "float16", "library_convolution_2_1_1_1"),
}
CASES |= MATMULS


def build(name, sizes):
    """The model's bytes, and inputs for it."""
    case, rng = CASES[name], np.random.default_rng(0)
    arrays = {}
    for port, shape in case.shapes.items():
        if case.dtype.endswith("int8"):
            dtype = np.int8 if port == "w" else DTYPES[case.dtype]
            arrays[port] = rng.integers(0, 256, shape).astype(dtype)
        else:
            # Each of these has few bits, so that TF32 loses nothing.
            arrays[port] = (rng.integers(-64, 65, shape) / 64).astype(DTYPES[case.dtype])
    # It must reach its own row of the result, past a ReLU too, and no other.
    if name in MATMULS and not case.dtype.endswith("int8"):
        next(iter(arrays.values())).flat[-1] = np.nan
    arrays |= {
        port: rng.integers(-limit, limit, shape) for port, (shape, limit) in case.indices.items()
    }
    weights = {port: arrays.pop(port) for port in ("w", "bias") if port in arrays}

    def declared(port):
        shape = list(arrays[port].shape)
        if sizes == "symbolic":
            axis = -2 if port in "qkv" and not case.library else 0
            shape[axis] = f"n{shape[axis]}"
        return (
            f"{'int64' if port in case.indices else case.dtype}[{','.join(map(str, shape))}] {port}"
        )

    result = "float" if case.dtype.endswith("int8") else case.dtype
    text = f"({', '.join(map(declared, arrays))}) => ({result}[] y) {{ {case.nodes} }}"
    return model_bytes(text, weights, opset=23), arrays


def check(name, sizes, runs=1, **options):
    source, feeds = build(name, sizes)
    expected = cinter.load(source, target="reference").run(feeds)["y"]
    model = cinter.load(source, **options)
    for _ in range(runs):
        actual = model.run(feeds)["y"]
        assert actual.dtype == expected.dtype
        actual, wide = actual.astype(np.float32), expected.astype(np.float32)
        np.testing.assert_array_equal(np.isnan(actual), np.isnan(wide))
        if expected.dtype == np.float32:
            assert mismatch({"y": np.nan_to_num(actual)}, {"y": np.nan_to_num(wide)}) is None
        else:
            # Sums in another order may round to the next number.
            step = float(ml_dtypes.finfo(expected.dtype).eps)
            np.testing.assert_allclose(actual, wide, rtol=step, atol=1e-5)
    return model
