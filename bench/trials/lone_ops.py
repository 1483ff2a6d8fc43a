"""Each op alone, at several sizes and along each axis, beside ONNX Runtime."""

import functools
import statistics
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from bench.answers import mismatch
from bench.engines import onnxruntime_session
from bench.store import Array
from bench.trials.remote import THREADS
from bench.worker import time_calls

SHAPES = [(2_000_003,), (1500, 1001), (100_000, 12), (12, 100_000), (8, 96, 57, 43)]
IMAGES = [(1, 3, 417, 555), (8, 96, 57, 43)]
WORST = 12

_random = np.random.default_rng(0)


@dataclass(frozen=True)
class Case:
    """Operands that are arrays are inputs, and the others are constants. None is left out."""

    op: str
    operands: tuple[Any, ...]
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: int = 1
    is_open: bool = False  # The file names its sizes.

    def __str__(self) -> str:
        def show(x: Any) -> str:
            return "x".join(map(str, x.shape)) if isinstance(x, np.ndarray) else f"{x!s:.24}"

        settings = [f"{k}={v}" for k, v in self.attributes.items() if not hasattr(v, "node")]
        operands = [show(x) for x in self.operands if not isinstance(x, onnx.TensorProto | None)]
        return f"{self.op}({', '.join(operands + settings)})" + " of open sizes" * self.is_open

    def feeds(self) -> dict[str, Array]:
        return {f"x{i}": x for i, x in enumerate(self.operands) if isinstance(x, np.ndarray)}

    def model(self) -> bytes:
        inputs, constants = [], []
        for i, x in enumerate(self.operands):
            if isinstance(x, np.ndarray):
                sizes = [f"n{n}" if self.is_open and n > 2 else n for n in x.shape]
                dtype = helper.np_dtype_to_tensor_dtype(x.dtype)
                inputs.append(helper.make_tensor_value_info(f"x{i}", dtype, sizes))
            elif x is not None:
                constants.append(x if isinstance(x, onnx.TensorProto) else _constant(x))
                constants[-1].name = f"x{i}"
        names = ["" if x is None else f"x{i}" for i, x in enumerate(self.operands)]
        results = [onnx.ValueInfoProto(name=f"y{i}") for i in range(self.outputs)]
        node = helper.make_node(self.op, names, [y.name for y in results], **self.attributes)
        graph = helper.make_graph([node], self.op, inputs, results, constants)
        opsets = [helper.make_opsetid("", 20)]
        return bytes(
            helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString()
        )


def _constant(value: Any) -> onnx.TensorProto:
    array = np.asarray(value)
    return numpy_helper.from_array(array.astype(np.float32) if array.dtype.kind == "f" else array)


def _floats(*shape: int) -> Array:
    return _random.standard_normal(shape, np.float32)


def _weights(*shape: int) -> onnx.TensorProto:
    return _constant(_floats(*shape) / np.sqrt(np.prod(shape[1:])))


def _elementwise() -> Iterator[Case]:
    x = _floats(700, 1001)
    for op in [
        "Relu",
        "Sigmoid",
        "Tanh",
        "Erf",
        "Gelu",
        "Exp",
        "Sin",
        "Atan",
        "Asinh",
        "Softplus",
        "Mish",
        "Round",
        "Sign",
    ]:
        yield Case(op, (x,))
    for op in "Log", "Sqrt", "Reciprocal":
        yield Case(op, (np.abs(x) + 1,))
    for shape in SHAPES[1:4]:
        x = _floats(*shape)
        for other in x, x[0], x[:, :1].copy():
            yield Case("Add", (x, other))
        yield Case("Where", (x > 0, x, x[0]))
    yield Case("Pow", (np.abs(x), x))
    yield Case("Mod", (x, x[0]), {"fmod": 1})
    for op in "Div", "Mod":
        yield Case(op, ((x * 1000).astype(np.int64), [7]))
    for dtype in onnx.TensorProto.FLOAT16, onnx.TensorProto.INT64, onnx.TensorProto.BOOL:
        yield Case("Cast", (x,), {"to": dtype})


def _along_axes() -> Iterator[Case]:
    for shape in SHAPES:
        x = _floats(*shape)
        yield Case("ReduceSum", (np.abs(x),))
        yield Case("ReduceMax", (x,), is_open=True)
        yield Case("NonZero", (x > 1,))
        for axis in sorted({0, min(1, x.ndim - 1), x.ndim - 1}):
            length, along = shape[axis], {"axis": axis}
            for op in "ReduceMean", "ReduceMax", "ReduceL2", "ReduceLogSumExp":
                yield Case(op, (x, [axis]))
            for op in "ArgMax", "Softmax":
                yield Case(op, (x,), along)
            yield Case("CumSum", (np.round(x), axis))
            for count in {min(5, length), min(length, 1000)}:
                yield Case("TopK", (x, [count]), along, 2)
            yield Case("Gather", (x, _random.integers(length, size=length // 2)), along)
            indices = _random.integers(length, size=shape)
            yield Case("GatherElements", (x, indices), along)
            yield Case("ScatterElements", (x, indices, x), {**along, "reduction": "max"})
            yield Case("Concat", (x, x + 1, x + 2), along)
            yield Case("Split", (x,), {**along, "num_outputs": 3}, 3)
            yield Case("Slice", (x, [-1], [-length], [axis], [-2]))
            yield Case("Pad", (x, [3, 2], None, [axis]), {"mode": "reflect"})
    yield Case("TopK", (_floats(1_000_000), [1_000_000]), outputs=2)


def _movement() -> Iterator[Case]:
    for shape in SHAPES[1:4]:
        x = _floats(*shape)
        yield Case("Transpose", (x,))
        yield Case("Tile", (x, [2, 2]))
        yield Case("Trilu", (x,))
        rows = _random.permutation(shape[0])[: shape[0] // 2, None]
        yield Case("GatherND", (x, rows))
        yield Case("ScatterND", (x, rows, x[: len(rows)] + 1))
        yield Case("Compress", (x, x[:, 0] > 0), {"axis": 0})
        yield Case("LayerNormalization", (x, _weights(shape[1])))
    for order in (0, 2, 3, 1), (0, 3, 1, 2), (0, 2, 1, 3), (3, 2, 1, 0):
        yield Case("Transpose", (_floats(*IMAGES[1]),), {"perm": order})
    yield Case("OneHot", (_random.integers(500, size=3000), 500, [0.0, 1.0]))
    yield Case("Unique", (_random.integers(5000, size=300_000),))
    yield Case("DepthToSpace", (_floats(*IMAGES[1]),), {"blocksize": 2})
    yield Case("SpaceToDepth", (_floats(1, 3, 640, 640),), {"blocksize": 2})


def _images() -> Iterator[Case]:
    for shape in IMAGES:
        x, channels = _floats(*shape), shape[1]
        for op in "MaxPool", "AveragePool":
            for size, stride in (2, 2), (3, 1), (3, 2), (9, 1):
                window = {"kernel_shape": [size] * 2, "strides": [stride] * 2}
                yield Case(op, (x,), {**window, "pads": [(size - 1) // 2] * 4})
        yield Case("GlobalAveragePool", (x,))
        yield Case("InstanceNormalization", (x, _weights(channels), _weights(channels)))
        yield Case("LRN", (x,), {"size": 5})
        for mode in "nearest", "linear", "cubic":
            for scale in 0.5, 2.0:
                yield Case("Resize", (x, None, [1, 1, scale, scale]), {"mode": mode})
        yield Case("GridSample", (x, np.tanh(_floats(shape[0], *shape[2:], 2))))
        for size, groups in (1, 1), (3, 1), (3, channels), (7, channels):
            weights = _weights(96, channels // groups, size, size)
            yield Case("Conv", (x, weights), {"group": groups, "pads": [size // 2] * 4})
        yield Case("ConvTranspose", (x, _weights(channels, 16, 4, 4)), {"strides": [2, 2]})
    yield Case("Conv", (_floats(1, 16, 24, 24, 24), _weights(32, 16, 3, 3, 3)), {"pads": [1] * 6})
    yield Case("Conv", (_floats(1, 1, 100_000), _weights(1, 1, 101)))
    corners = np.sort(_random.uniform(0, 40, (200, 2, 2)), 1).reshape(200, 4).astype(np.float32)
    pooled = {"output_height": 7, "output_width": 7, "sampling_ratio": 2}
    yield Case("RoiAlign", (_floats(1, 256, 50, 50), corners, np.zeros(200, np.int64)), pooled)


def _matmuls() -> Iterator[Case]:
    for m, k, n in (1, 2048, 2048), (2048, 2048, 1), (8, 100_000, 8), (100_000, 8, 8):
        yield Case("MatMul", (_floats(m, k), _floats(k, n)))
        yield Case("Gemm", (_floats(k, m), _floats(n, k)), {"transA": 1, "transB": 1})
    for size in 3, 16, 70:
        batch = _floats(300_000 // size**2, size, size)
        yield Case("MatMul", (batch, batch))


def _scattering_loop(rows: int, width: int) -> Case:
    body = onnx.parser.parse_graph(f"""
        body (int64 i, bool go, float[{rows}, {width}] all) => (bool more, float[{rows}, {width}] y)
            <int64[2] pair = {{1, 1}}, int64[2] row = {{1, {width}}}> {{
          more = Identity(go)
          at = Reshape(i, pair)
          number = Cast<to = 1>(i)
          update = Expand(number, row)
          y = ScatterND(all, at, update)
        }}""")
    return Case("Loop", (rows, True, _floats(rows, width)), {"body": body})


def _sequences() -> Iterator[Case]:
    for op, gates in ("LSTM", 4), ("GRU", 3), ("RNN", 1):
        for steps, batch, units in (20_000, 1, 8), (500, 1, 128), (100, 32, 256):
            weights = [_constant(_floats(1, gates * units, n) / (4 * n**0.5)) for n in (8, units)]
            yield Case(op, (_floats(steps, batch, 8), *weights), {"hidden_size": units})
    for is_open in False, True:
        for batch, length in (200, 512), (200, 400), (1, 65_536), (60, 257):
            yield Case("DFT", (_floats(batch, length, 1),), is_open=is_open)
    yield Case("STFT", (_floats(1, 160_000, 1), 160, _constant(np.hanning(400))))
    yield _scattering_loop(2000, 256)


def cases() -> Iterator[Case]:
    for family in _elementwise, _along_axes, _movement, _images, _matmuls, _sequences:
        yield from family()


def speedup(case: Case) -> float:
    """Cinter's speed over ONNX Runtime's. The session ends first, since its threads spin."""
    import cinter

    def seconds(call: Any) -> float:
        return statistics.median(time_calls(call, 0.05, 3))

    file, feeds = case.model(), case.feeds()
    session = onnxruntime_session(file, THREADS)
    answers = session.run(None, feeds)
    theirs = seconds(functools.partial(session.run, None, feeds))
    del session
    model = cinter.load(file, threads=THREADS, cache=False, tuning=False)
    if fault := mismatch(model.run(feeds), {f"y{i}": y for i, y in enumerate(answers)}):
        raise RuntimeError(f"{case}: {fault}")
    return theirs / seconds(functools.partial(model.run, feeds))


def beside_onnxruntime() -> Iterator[str]:
    """Cinter's speed over ONNX Runtime's, on models of one op."""
    results = sorted((speedup(case), str(case)) for case in cases())
    ratios = [ratio for ratio, _ in results]
    yield (
        f"{len(ratios)} cases: a geometric mean of {statistics.geometric_mean(ratios):.2f}x, "
        f"{sum(x < 1 for x in ratios)} below 1x, and {sum(x < 0.5 for x in ratios)} below 0.5x"
    )
    for ratio, name in results[:WORST]:
        yield f"{ratio:.2f}x {name}"
