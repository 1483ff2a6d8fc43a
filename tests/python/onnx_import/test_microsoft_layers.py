"""The norms, activations and products of com.microsoft, judged by ONNX Runtime."""

import functools
import re

import cinter
import ml_dtypes
import numpy as np
import pytest
from single_nodes import Node, assert_close, normal, runtime

MS = "com.microsoft."
X = "[b,n,12]"
GAIN, SHIFT, BIAS = normal(3, 12)
EMBED = ["int32[b,n]", "int32[b,n]", normal(5, 12), normal(9, 12), normal(2, 12), GAIN, SHIFT]
CONV = ["[b,2,n,6]", normal(4, 2, 3, 3), normal(4)]
GEMM = ["[n,12]", normal(5, 12), normal(5)]
CASES = [
    (MS + "TransposeMatMul", [X, normal(5, 12)], "1", {"transB": 1, "alpha": 0.5}),
    (MS + "SkipLayerNormalization", [X, X, GAIN, SHIFT, BIAS], "1111", {}),
    (MS + "SkipLayerNormalization", [X, "[n,12]", GAIN], "1", {"epsilon": 0.1}),
    (MS + "SkipSimplifiedLayerNormalization", [X, "[1,n,12]", GAIN, BIAS], "1111", {}),
    (MS + "SkipSimplifiedLayerNormalization", ["float16[n,12]"] * 2 + ["float16[12]"], "1001", {}),
    ("SimplifiedLayerNormalization", [X, GAIN], "11", {"epsilon": 0.1}),
    ("SimplifiedLayerNormalization", [X, "[n,12]"], "1", {"axis": 1, "stash_type": 1}),
    ("LayerNormalization", [X, GAIN, SHIFT], "111", {"opset": 12}),
    (MS + "EmbedLayerNormalization", [*EMBED, "int32[b,n]"], "111", {}),
    (MS + "EmbedLayerNormalization", [*EMBED, None, "int32[1,n]"], "11", {"epsilon": 0.1}),
    (MS + "EmbedLayerNormalization", [EMBED[0], None, *EMBED[2:4], None, GAIN, SHIFT], "11", {}),
    (MS + "Gelu", [X], "1", {}),
    (MS + "FastGelu", [X], "1", {}),
    (MS + "FastGelu", [X, BIAS], "1", {}),
    (MS + "BiasGelu", [X, BIAS], "1", {}),
    (MS + "QuickGelu", [X], "1", {}),
    (MS + "QuickGelu", [X], "1", {"alpha": 1.0}),
    (MS + "FusedMatMul", [X, X], "1", {"transB": 1, "alpha": 0.3}),
    (MS + "FusedMatMul", [X, "[n,5]"], "1", {"transA": 1}),
    (MS + "FusedMatMul", [X, "[12]"], "1", {"transB": 1}),
    (
        MS + "FusedMatMul",
        ["[n,b,2,5]", "[4,b,2,5]"],
        "1",
        {"transBatchA": 1, "transBatchB": 1, "transB": 1},
    ),
    (MS + "FusedConv", CONV, "1", {"activation": "Clip", "activation_params": [-1.0, 2.0]}),
    (MS + "FusedConv", [*CONV, "[b,4,n,6]"], "1", {"activation": "Relu", "pads": [1] * 4}),
    *[
        (MS + "FusedGemm", GEMM, "1", {"transB": 1, "beta": 0.5, "activation": name, **parameters})
        for name, parameters in {
            **{name: {} for name in ("Tanh", "Sigmoid", "Softplus", "Softsign")},
            **{name: {"activation_alpha": 0.3} for name in ("Elu", "LeakyRelu", "ThresholdedRelu")},
            "Selu": {"activation_alpha": 0.3, "activation_gamma": 1.5},
            "HardSigmoid": {"activation_alpha": 0.3, "activation_beta": 0.4},
        }.items()
    ],
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0].removeprefix(MS))
def test_op(case):
    op, inputs, outputs, attributes = case
    Node(op, inputs, outputs, **attributes).check(b=1, n=3).check(b=3, n=7)


def test_bias_split_gelu():
    """ONNX Runtime has it only on a GPU."""
    node = Node(MS + "BiasSplitGelu", [X, BIAS])
    feeds = node.feeds(b=2, n=3)
    (opened,) = runtime(Node(MS + "BiasGelu", [X, BIAS]).model, feeds)
    assert_close(node.run(feeds), [(feeds["x0"] + BIAS)[..., :6] * opened[..., 6:]])


def test_a_token_outside_the_vocabulary_is_an_error():
    node = Node(MS + "EmbedLayerNormalization", EMBED)
    for token in (-1, 5):
        with pytest.raises(cinter.Error, match="out of range"):
            node.run(node.feeds(b=1, n=1, x0=[[token]]))


def random_bytes(*shape):
    return np.random.default_rng(shape).integers(0, 256, shape, np.uint8)


def mat_mul_n_bits(bits=4, k=40, n=7, zeros=None, order=None, bias=None, **attributes):
    blocks = -(-k // 16)
    if isinstance(zeros, str):
        packed = random_bytes(n, -(-blocks * bits // 8))
        zeros = packed if zeros == "packed" else np.abs(normal(n, blocks))
    scales = normal(n * blocks) / 2**bits
    inputs = [f"[b,n,{k}]", random_bytes(n, blocks, 2 * bits), scales, zeros, order, bias]
    attributes = {"K": k, "N": n, "bits": bits, "block_size": 16, **attributes}
    return Node(MS + "MatMulNBits", inputs, **attributes)


@pytest.mark.parametrize(
    "form",
    [
        *[{"bits": bits, "zeros": zeros} for bits in (2, 4, 8) for zeros in (None, "packed")],
        {"zeros": "float", "bias": normal(7)},
        {"k": 48, "zeros": "float", "order": np.int32(np.arange(48) % 3)},
    ],
)
def test_mat_mul_n_bits(form):
    mat_mul_n_bits(**form).check(b=1, n=1).check(b=2, n=9)


def test_packed_zeros_follow_the_order_of_groups():
    """ONNX Runtime reads the wrong zeros here, so it is given them as floats."""
    form = {"k": 64, "order": np.int32(np.arange(64) % 4)}
    packed = random_bytes(7, 2)
    floats = np.float32(np.stack([packed & 15, packed >> 4], -1).reshape(7, 4))
    node = mat_mul_n_bits(zeros=packed, **form)
    feeds = node.feeds(b=1, n=2)
    assert_close(node.run(feeds), runtime(mat_mul_n_bits(zeros=floats, **form).model, feeds))


def test_weights_are_widened_a_panel_at_a_time():
    stats = mat_mul_n_bits(k=256, n=192, zeros="packed").check(b=1, n=2).compiled.stats
    assert stats.kernels == 1
    assert stats.scratch_bytes <= 256 * 64 * 4
    assert stats.arena_bytes % stats.scratch_bytes == 0


@pytest.mark.parametrize("zeros", [False, True])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_gather_block_quantized(bits, zeros):
    inputs = [random_bytes(6, 6 * bits), "int64[b,n]", normal(6, 3)]
    inputs += [random_bytes(6, -(-3 * bits // 8))] * zeros
    node = Node(MS + "GatherBlockQuantized", inputs, bits=bits, block_size=16)
    node.check(x1=[[0, 5, -2], [3, 6, -7]])


@pytest.mark.parametrize("dtype", ["int4", "uint4"])
@pytest.mark.parametrize(
    ("axis", "block_axis", "zeros"), [(0, 1, 0), (1, 1, 1), (2, 1, 1), (0, 2, 1)]
)
def test_gather_of_four_bit_integers(dtype, axis, block_axis, zeros):
    shape = [7, 40, 18]
    blocks = [-(-size // 16) if i == block_axis else size for i, size in enumerate(shape)]
    data, zero = (random_bytes(*s).astype(getattr(ml_dtypes, dtype)) for s in (shape, blocks))
    inputs = [data, "int32[b,n]", normal(*blocks), *[zero] * zeros]
    axes = {"gather_axis": axis, "quantize_axis": block_axis}
    node = Node(MS + "GatherBlockQuantized", inputs, block_size=16, **axes)
    node.load(target="reference")
    node.check(x1=[[0, 5, -2], [shape[axis] - 1, shape[axis], -7]])


def standard(op, *inputs, **attributes):
    """ONNX Runtime has the ops below only for GPUs, so their parts are their judges."""
    return runtime(Node(op, inputs, **attributes).model, {})[0]


def result(op, *inputs, outputs="1", **attributes):
    node = Node(MS + op, inputs, outputs, **attributes)
    node.load(target="reference")
    return node.run({})


def test_ops_for_diffusion_models():
    x, w, skip = normal(2, 12, 3, 5), normal(4, 12, 3, 2), normal(2, 12)
    last = functools.partial(np.moveaxis, source=1, destination=-1)
    conv = standard("Conv", x, w, pads=[1, 0, 1, 0])
    assert_close(result("NhwcConv", last(x), last(w), pads=[1, 0, 1, 0]), [last(conv)])

    def norm(x):
        return standard("GroupNormalization", x, GAIN, SHIFT, num_groups=3)

    first = result("GroupNorm", x, GAIN, SHIFT, groups=3, activation=0, channels_last=0)
    assert_close(first, [norm(x)])
    total = x + (skip + BIAS)[..., None, None]
    both = result(
        "SkipGroupNorm", last(x), GAIN, SHIFT, skip, BIAS, outputs="11", groups=3, activation=1
    )
    assert_close(both, [last(norm(total) / (1 + np.exp(-norm(total)))), last(total)])
    rows = last(x)[0]
    assert_close(result("BiasAdd", rows, BIAS, 2 * rows), [3 * rows + BIAS])


def test_gemm_fast_gelu():
    x, w = normal(2, 3, 5), normal(5, 12)
    assert_close(
        result("GemmFastGelu", x, w, BIAS), [standard("Gelu", x @ w + BIAS, approximate="tanh")]
    )


@pytest.mark.parametrize("both_ways", [True, False])
def test_relative_position_bias_has_the_buckets_of_t5(both_ways):
    import torch
    from transformers.models.t5.modeling_t5 import T5Attention

    table, places = normal(32, 3), torch.arange(150)
    buckets = T5Attention._relative_position_bucket(places - places[:, None], both_ways)
    stored = table.T.reshape(32, 3)
    ours = result(
        "RelativePositionBias", stored, 150, 150, max_distance=128, is_bidirectional=both_ways
    )
    assert_close(ours, [table[buckets].transpose(2, 0, 1)[None]])


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (
            Node(MS + "RelativePositionBias", ["[1000000,2]", 3, 3], max_distance=10**7),
            "has 1000000 buckets, and must have from 2 to 4096",
        ),
        (mat_mul_n_bits(bits=3), "must be 2, 4 or 8"),
        (mat_mul_n_bits(block_size=24), "must be a power of two"),
        (mat_mul_n_bits(N=8), "(com.microsoft.MatMulNBits)"),
        (mat_mul_n_bits(weight_prepacked=1), "'weight_prepacked' is 1"),
        (Node(MS + "BiasGelu", [X, normal(5)]), "the bias must have the shape [12]"),
        (Node(MS + "FusedConv", CONV, activation="Clip"), "takes 2 parameters, and has 0"),
        (Node(MS + "FusedConv", CONV, activation="Mish"), "activation 'Mish' is not supported"),
    ],
)
def test_refusals(node, message):
    with pytest.raises(cinter.Error, match=re.escape(message)):
        node.load()
