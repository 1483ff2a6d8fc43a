"""Small networks in ONNX's QDQ form, whose every result is exact in float32.

Scales are powers of two and sums are short, so the standard leaves no freedom, even at a tie.
"""

import numpy as np
from onnx_text import model_bytes


class Net:
    """Each method takes and gives the name of a dequantised tensor."""

    def __init__(self, dtype):
        self.dtype = dtype
        self.random = np.random.default_rng(0)
        self.lines, self.constants = [], {}

    def constant(self, value):
        self.constants[name := f"c{len(self.constants)}"] = value
        return name

    def node(self, op, *inputs):
        self.lines.append(f"{(name := f'v{len(self.lines)}')} = {op} ({', '.join(inputs)})")
        return name

    def rounded(self, x, scale=2**-3, zero=117):
        """`zero` counts from the dtype's lowest value."""
        zero = self.dtype(np.iinfo(self.dtype).min + zero)
        grid = self.constant(np.float32(scale)), self.constant(zero)
        return self.node("DequantizeLinear", self.node("QuantizeLinear", x, *grid), *grid)

    def weights(self, *shape):
        steps = self.random.integers(-127, 128, shape, np.int8)
        scales = 2.0 ** -self.random.integers(9, 11, shape[0])
        parts = map(self.constant, (steps, np.float32(scales), np.zeros(shape[0], np.int8)))
        return self.node("DequantizeLinear <axis = 0>", *parts)

    def conv(self, x, inputs, outputs, size=1, stride=1, groups=1):
        op = f"Conv <pads = {[size // 2] * 4}, strides = {[stride] * 2}, group = {groups}>"
        bias = self.constant(np.float32(self.random.integers(-9, 9, outputs) / 8))
        return self.node(op, x, self.weights(outputs, inputs // groups, size, size), bias)

    def model(self, shape, last):
        body = "  ".join([*self.lines, f"y = Identity ({last})"])
        return model_bytes(f"(float[{shape}] x) => (float[?,?] y) {{ {body} }}", self.constants)


def convnet(dtype=np.uint8, shape="2,3,37,45"):
    """A stem, a pool, residual blocks with and without a shortcut's convolution, and a concat."""
    net = Net(dtype)
    x = net.rounded(net.node("Relu", net.conv(net.rounded("x"), 3, 24, 3, 2)), zero=0)
    pool = "MaxPool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>"
    x = net.rounded(net.node(pool, x), zero=0)

    limits = net.constant(np.float32(0)), net.constant(np.float32(6))
    wide = net.rounded(net.node("Clip", net.conv(x, 24, 72), *limits), 2**-5, zero=0)
    wide = net.rounded(net.conv(wide, 72, 72, 3, groups=72), 2**-5)
    x = net.rounded(net.node("Add", x, net.rounded(net.conv(wide, 72, 24))), 2**-2)

    main = net.rounded(net.conv(net.rounded(net.conv(x, 24, 24, 5, groups=24)), 24, 40, 3, 2))
    x = net.rounded(net.node("Add", main, net.rounded(net.conv(x, 24, 40, 1, 2))))
    x = net.rounded(net.node("Concat <axis = 1>", x, net.rounded(net.conv(x, 40, 8), 2**-2)))

    x = net.rounded(net.node("GlobalMaxPool", net.rounded(net.conv(x, 48, 64), 2**-2)), 2**-2)
    x = net.rounded(net.node("Flatten", x), 2**-2)
    return net.model(shape, net.rounded(net.node("Gemm <transB = 1>", x, net.weights(50, 64)), 1))


def images(*shape):
    return np.float32(np.random.default_rng(1).normal(0, 6, shape))
