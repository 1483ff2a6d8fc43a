"""Each function of `cinter.ops` against PyTorch, which shows that its arguments arrive."""

import cinter
import numpy as np
import pytest
import torch
from cinter import ops
from torch.nn import functional as f

RANDOM = np.random.default_rng(0)
ARRAYS = {
    "x": RANDOM.uniform(-0.9, 0.9, (2, 4, 6, 6)).astype(np.float32),
    "c": RANDOM.uniform(0.5, 1.5, 4).astype(np.float32),
    "r": RANDOM.uniform(0.5, 1.5, 6).astype(np.float32),
    "w": RANDOM.uniform(-1, 1, (6, 2, 3, 2)).astype(np.float32),
    "i": np.int64([[1, 3], [0, 2]]),
}

# PyTorch has these under the same names, with the same arguments.
ALIKE = dict.fromkeys(
    """abs relu floor ceil round exp tanh erf sigmoid sin cos tan expm1 log1p asin acos atan sinh
    cosh asinh atanh sign gelu softplus softsign mish elu celu silu leaky_relu""".split(),  # noqa: SIM905
    "x",
) | {
    "sqrt": "c",
    "rsqrt": "c",
    "log": "c",
    "acosh": "c + 1",
    "minimum": "x, r - 1",
    "maximum": "x, r - 1",
    "where": "x > 0, x, 2",
    "clip": "x, None, 0.5",
    "broadcast_to": "c, (3, 4)",
    "reshape": "x, (4, -1)",
    "squeeze": "x[:1], 0",
    "unsqueeze": "x, -2",
    "concat": "[x, x * x], 1",
    "tile": "i, (2, 3)",
    "sum": "x, (1, 3), keepdims=True",
    "prod": "x, 1",
    "mean": "x",
    "max": "x",
    "min": "x",
    "argmax": "x, 2",
    "argmin": "x, -1, keepdims=True",
    "cumsum": "x, 1",
    "matmul": "x, r",
    "softmax": "x, 1",
    "log_softmax": "x, -1",
}

OTHERS = {
    "rem(x, 0.25)": "t.fmod(x, 0.25)",
    "fma(x, r, 2)": "x * r + 2",
    "is_nan(ops.sqrt(x))": "x < 0",
    "is_inf(1 / ops.relu(x))": "x <= 0",
    "cast(x * 9, 'int8')": "(x * 9).to(t.int8)",
    "gelu_tanh(x)": "f.gelu(x, approximate='tanh')",
    "hard_swish(x)": "f.hardswish(x)",
    "hard_sigmoid(x, 1 / 6)": "f.hardsigmoid(x)",
    "transpose(x, (0, -1, 1, 2))": "x.permute(0, 3, 1, 2)",
    "transpose(i)": "i.T",
    "move_axis(x, 1, -1)": "x.movedim(1, -1)",
    "flatten(x, 2)": "x.reshape(8, 36)",
    "slice(x, 2, 1, 3)": "x[:, :, 1:4]",
    "flip(x, 1)": "x.flip(1)",
    "split(x, [1, 3], 1)[1]": "x[:, 1:]",
    "pad(i, [(1, 0), (0, 2)], 7)": "f.pad(i, (0, 2, 1, 0), value=7)",
    "pad(x[0], [(0, 0), (0, 0), (2, 1)], border='reflect')": "f.pad(x[0], (2, 1), 'reflect')",
    "upper_triangle(x, 1)": "x.triu(1)",
    "lower_triangle(x)": "x.tril()",
    "depth_to_space(x, 2, 'channel_major')": "f.pixel_shuffle(x, 2)",
    "space_to_depth(x, 2, 'channel_major')": "f.pixel_unshuffle(x, 2)",
    "take(x, i, 1)": "x[:, i]",
    "take_along_axis(r, i[0], 0)": "r[i[0]]",
    "put_along_axis(r, i[0], c[:2], 0, 'add')": "r.scatter_add(0, i[0], c[:2])",
    "gather_nd(x, i)": "x[i[:, 0], i[:, 1]]",
    "scatter_nd(r, i[:, :1], c[:2])": "r.scatter(0, i[:, 0], c[:2])",
    "one_hot(i, 5)": "f.one_hot(i, 5).bool()",
    "nonzero(i)": "i.nonzero().T",
    "bitcast(x, 'int32')": "x.view(t.int32)",
    "all(i, 1)": "i.all(1)",
    "any(i > 2, 1)": "(i > 2).any(1)",
    "isclose(r, r * r, rtol=0.2)": "t.isclose(r, r * r, rtol=0.2)",
    "assert_true(c > 0, 'it is negative')": "c > 0",
    "variance(x, 1)": "x.var(1, correction=0)",
    "l1_norm(x, 1)": "x.abs().sum(1)",
    "l2_norm(x, 1)": "x.norm(dim=1)",
    "sum_of_squares(x, 1)": "(x * x).sum(1)",
    "log_sum_exp(x, 1)": "x.logsumexp(1)",
    "argmax(i * 0, 1, last=True)": "t.tensor([1, 1])",
    "cumulative(r, 'mul', 0, reverse=True)": "r.flip(0).cumprod(0).flip(0)",
    "cumsum(i, 1, exclusive=True)": "i.cumsum(1) - i",
    "top_k(x, 2, 1, largest=False)[1]": "x.topk(2, 1, False)[1]",
    "layer_norm(x, r, -r, epsilon=0.1)": "f.layer_norm(x, [6], r, -r, 0.1)",
    "layer_norm(x, axis=(2, 3))": "f.layer_norm(x, [6, 6])",
    "rms_norm(x, r)": "f.rms_norm(x, [6], r, 1e-5)",
    "batch_norm(x, c, -c, c / 2, c * c)": "f.batch_norm(x, c / 2, c * c, c, -c)",
    "instance_norm(x, c, -c)": "f.instance_norm(x, weight=c, bias=-c)",
    "group_norm(x, 2, c, -c)": "f.group_norm(x, 2, c, -c)",
    "conv(x, w, r, stride=(2, 1), padding=1, dilation=(1, 2), groups=2)": (
        "f.conv2d(x, w, r, (2, 1), 1, (1, 2), 2)"
    ),
    "conv(x, w, padding=[2, (0, 1)], groups=2)": "f.conv2d(f.pad(x, (0, 1, 2, 2)), w, groups=2)",
    "max_pool(x, 4, ceil_mode=True)": "f.max_pool2d(x, 4, ceil_mode=True)",
    "average_pool(x, 3, stride=2, padding=1, count_padding=True)": "f.avg_pool2d(x, 3, 2, 1)",
    "resize(x, {2: 9, 3: 4}, filter='linear')": "f.interpolate(x, (9, 4), mode='bilinear')",
}

CASES = OTHERS | {
    f"{name}({arguments})": f"{'t' if hasattr(torch, name) else 'f'}.{name}({arguments})"
    for name, arguments in ALIKE.items()
}


@pytest.mark.parametrize("call", CASES)
def test_op(call):
    b = cinter.Builder()
    values = {name: b.input(name, array.dtype, array.shape) for name, array in ARRAYS.items()}
    b.output("y", eval(f"ops.{call}", {"ops": ops}, values))
    actual = cinter.compile(b.build()).run(ARRAYS)["y"]
    tensors = {name: torch.from_numpy(array) for name, array in ARRAYS.items()}
    torch.testing.assert_close(
        torch.tensor(actual), eval(CASES[call], {"t": torch, "f": f}, tensors)
    )


def test_every_op_has_a_case():
    public = {name for name in dir(ops) if not name.startswith("_")}
    assert public - {call.partition("(")[0] for call in CASES} == {"Window", "custom"}
