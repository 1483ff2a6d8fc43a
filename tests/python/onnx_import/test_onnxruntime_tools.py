"""Small seeded models, as each of ONNX Runtime's own tools rewrites them."""

import functools
import io
import warnings

import cinter
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx_text import model_bytes
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType
from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.optimizer import optimize_model
from single_nodes import normal

HEADS, WIDTH, VOCABULARY = 2, 32, 600

# ---- Models ----


def transformer(kind):
    import torch
    import transformers

    class LastState(torch.nn.Module):
        def __init__(self):
            super().__init__()
            config = transformers.AutoConfig.for_model(
                kind,
                vocab_size=VOCABULARY,
                hidden_size=WIDTH,
                intermediate_size=2 * WIDTH,
                num_hidden_layers=1,
                num_attention_heads=HEADS,
                initializer_range=0.2,
                use_cache=False,
            )
            self.model = transformers.AutoModel.from_config(config, attn_implementation="eager")
            for name, weight in self.model.named_parameters():
                if name.endswith("bias"):
                    torch.nn.init.normal_(weight, std=0.2)

        def forward(self, input_ids, attention_mask):
            return self.model(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state

    torch.manual_seed(0)
    example = tokens(2, 5)
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The optimiser knows only the older exporter's graphs.
        torch.onnx.export(
            LastState().eval(),
            tuple(map(torch.from_numpy, example.values())),
            file,
            input_names=list(example),
            dynamic_axes={name: {0: "batch", 1: "length"} for name in example},
            opset_version=17,
            dynamo=False,
        )
    return file.getvalue()


def tokens(batch, length):
    ids = np.random.default_rng(length).integers(0, VOCABULARY, (batch, length))
    mask = np.arange(length) < length - np.arange(batch)[:, None]
    return {"input_ids": ids, "attention_mask": np.int64(mask)}


def written_out(graph, constants=None, **shapes):
    weights = {name: normal(*shape) / 4 for name, shape in shapes.items()}
    return model_bytes(graph, weights | (constants or {}))


RECURRENT = """(float[t, b, 8] x) => (float[t, b, 5] y) {
    both = LSTM <hidden_size = 6, direction = "bidirectional"> (x, w, r, bias)
    joined = ReduceMean <keepdims = 0> (both, second)
    states = GRU <hidden_size = 16, linear_before_reset = 1> (joined, gw, gr)
    rows = Squeeze (states, second)  scores = MatMul (rows, head)  y = Add (scores, offset)
}"""
CONVOLUTIONAL = """(float[b, 3, h, w] x) => (float[b, 5] y) {
    c = Conv <pads = [1, 1, 1, 1]> (x, stem, bias)  r = Relu (c)
    p = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (r)
    d = Conv <pads = [1, 1, 1, 1], group = 8> (p, depthwise)  l = LeakyRelu (d)  s = Add (l, p)
    gate = Sigmoid (s)  m = Mul (s, gate)  j = Concat <axis = 1> (m, p)
    a = AveragePool <kernel_shape = [2, 2]> (j)  g = GlobalAveragePool (a)  f = Flatten (g)
    scores = Gemm <transB = 1> (f, head, offset)  y = Softmax (scores)
}"""
BRANCHING = """(float[b, 8] x, bool c) => (float[b, 8] y) {
    z = MatMul (x, w)
    y = If (c) <
        then_branch = one () => (float[b, 8] r) { u = MatMul (z, w)  r = Softmax (u) },
        else_branch = other () => (float[b, 8] s) { v = Relu (z)  s = Add (v, x) }>
}"""


@functools.cache
def original(kind):
    """The model's bytes, and inputs of two sizes."""
    if kind == "recurrent":
        shapes = {"w": (2, 24, 8), "r": (2, 24, 6), "bias": (2, 48), "gw": (1, 48, 6)}
        shapes |= {"gr": (1, 48, 16), "head": (16, 5), "offset": (5,)}
        source = written_out(RECURRENT, {"second": [1]}, **shapes)
        return source, [{"x": normal(7, 3, 8)}, {"x": normal(1, 1, 8)}]
    if kind == "convolutional":
        shapes = {"stem": (8, 3, 3, 3), "bias": (8,), "depthwise": (8, 1, 3, 3), "head": (5, 16)}
        source = written_out(CONVOLUTIONAL, **shapes, offset=(5,))
        return source, [{"x": normal(2, 3, 8, 10)}, {"x": normal(1, 3, 5, 4)}]
    if kind == "branching":
        source = written_out(BRANCHING, w=(8, 8))
        return source, [{"x": normal(3, 8), "c": np.array(c)} for c in (True, False)]
    return transformer(kind), [tokens(3, 9), tokens(1, 1)]


# ---- Tools. Each takes a model and its kind, and works in the current folder ----


def optimizer(model, kind):
    optimize_model(model, kind, HEADS, WIDTH, opt_level=0).save_model_to_file("out.onnx")
    return onnx.load("out.onnx")


def float16(model, kind):
    return convert_float_to_float16(model, keep_io_types=True)


def dynamic(model, kind, **options):
    # Without VNNI, ONNX Runtime's sums saturate unless the weights have 7 bits.
    types = {"DefaultTensorType": onnx.TensorProto.FLOAT, "EnableSubgraph": True}
    quantization.quantize_dynamic(
        model, "out.onnx", reduce_range=True, extra_options=types, **options
    )
    return onnx.load("out.onnx")


def static(model, kind, **options):
    class Samples(quantization.CalibrationDataReader):
        left = iter(original(kind)[1])

        def get_next(self):
            return next(self.left, None)

    quantization.quantize_static(model, "out.onnx", Samples(), reduce_range=True, **options)
    return onnx.load("out.onnx")


def four_bits(model, kind, **options):
    ops = ("MatMul", "Gather")
    quantizer = MatMulNBitsQuantizer(model, block_size=16, op_types_to_quantize=ops, **options)
    quantizer.process()
    return quantizer.model.model


def bitsandbytes(model, kind, quant_type):
    quantizer = MatMulBnb4Quantizer(model, quant_type, block_size=16)
    quantizer.process()
    return quantizer.model.model


def saved(model, kind, level):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = level
    options.optimized_model_filepath = "out.onnx"
    options.log_severity_level = 3
    # Its ops depend on this machine's vector width, which the file does not record.
    onnxruntime.InferenceSession(
        model.SerializeToString(), options, disabled_optimizers=["NchwcTransformer"]
    )
    return onnx.load("out.onnx")


LEVELS = onnxruntime.GraphOptimizationLevel
UNSIGNED = {"activation_type": QuantType.QUInt8}
TOOLS = {
    "optimizer": optimizer,
    "float16": float16,
    "dynamic": dynamic,
    "per_channel": functools.partial(dynamic, per_channel=True),
    "unsigned": functools.partial(dynamic, weight_type=QuantType.QUInt8),
    "qdq": functools.partial(static, quant_format=QuantFormat.QDQ, per_channel=True, **UNSIGNED),
    "qoperator": functools.partial(static, quant_format=QuantFormat.QOperator, **UNSIGNED),
    "int4": functools.partial(four_bits, is_symmetric=True),
    "uint4": four_bits,
    "fp4": functools.partial(bitsandbytes, quant_type=0),
    "nf4": functools.partial(bitsandbytes, quant_type=1),
    "extended": functools.partial(saved, level=LEVELS.ORT_ENABLE_EXTENDED),
    "all": functools.partial(saved, level=LEVELS.ORT_ENABLE_ALL),
}
ROUND_ACTIVATIONS = {"dynamic", "per_channel", "unsigned", "qdq", "qoperator"}

# The model, the tools in turn, and ops that they must have written.
CASES = [
    ("bert", "optimizer", "Attention BiasGelu EmbedLayerNormalization SkipLayerNormalization"),
    ("bert", "optimizer float16", "Attention Cast"),
    ("bert", "optimizer dynamic", "QAttention QEmbedLayerNormalization"),
    ("bert", "optimizer per_channel extended", "QAttention DynamicQuantizeMatMul"),
    ("bert", "float16", "Cast"),
    ("bert", "unsigned extended", "DynamicQuantizeMatMul MatMulIntegerToFloat"),
    ("bert", "qdq", "QuantizeLinear"),
    ("bert", "int4", "GatherBlockQuantized MatMulNBits"),
    ("bert", "nf4", "MatMulBnb4"),
    ("gpt2", "optimizer", "FastGelu SkipLayerNormalization"),
    ("gpt2", "float16", "Cast"),
    ("gpt2", "per_channel extended", "DynamicQuantizeMatMul FusedMatMul"),
    ("gpt2", "qoperator", "QGemm QLinearSoftmax"),
    ("gpt2", "uint4", "GatherBlockQuantized"),
    ("recurrent", "float16", "Cast"),
    ("recurrent", "dynamic", "DynamicQuantizeLSTM"),
    ("recurrent", "per_channel extended", "DynamicQuantizeLSTM DynamicQuantizeMatMul"),
    ("recurrent", "unsigned", "DynamicQuantizeLSTM"),
    ("recurrent", "fp4", "MatMulBnb4"),
    ("convolutional", "float16", "Cast"),
    ("convolutional", "extended", "FusedConv QuickGelu"),
    ("convolutional", "dynamic", "ConvInteger"),
    ("convolutional", "qoperator", "QLinearConv QLinearAveragePool"),
    ("convolutional", "qoperator all", "NhwcMaxPool QLinearConv"),
    ("branching", "float16", "Cast"),
    ("branching", "dynamic extended", "DynamicQuantizeMatMul"),
]
# The interpreter runs the others, since a compilation takes a second.
COMPILED = {"optimizer", "optimizer dynamic", "int4", "nf4", "dynamic", "qoperator all"}


def as_written(model, feeds):
    """ONNX Runtime's answer with no rewrites of its own, some of which round more coarsely."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = LEVELS.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)[0]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # A quantiser divides a row of zeros by 0.
@pytest.mark.parametrize(("kind", "tools", "ops"), CASES, ids=[" ".join(c[:2]) for c in CASES])
def test_what_a_tool_writes_gives_onnx_runtimes_answers(kind, tools, ops, here):
    source, runs = original(kind)
    written = onnx.load_from_string(source)
    for tool in tools.split():
        written = TOOLS[tool](written, kind)
    assert set(ops.split()) <= {node.op_type for node in written.graph.node}

    target = "cpu" if tools in COMPILED else "reference"
    model = cinter.load(written.SerializeToString(), target=target, threads=2)
    for feeds in runs:
        (ours,) = model.run(feeds).values()
        theirs = as_written(written, feeds)
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        if ROUND_ACTIVATIONS.intersection(tools.split()):
            # A last bit may tip one activation over a step, which is little beside all the steps.
            loss = theirs - as_written(onnx.load_from_string(source), feeds)
            assert np.linalg.norm(ours - theirs) <= np.linalg.norm(loss) / 4
        else:
            tolerance = 4e-3 if "float16" in tools else 2e-5
            np.testing.assert_allclose(ours, theirs, 0, tolerance * abs(theirs).max())
    assert model.stats.compilations == 1
