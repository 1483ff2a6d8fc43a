"""Fusion, judged by counting kernels and bytes. Every count comes with a check of the values."""

import re

import cinter
import numpy as np
import pytest
from numpy_ops import softmax
from onnx_text import model_bytes

from bench import store
from bench.answers import mismatch
from bench.trials.exports import encoder, exported, llama
from bench.workloads import SUITES

THREADS = 2
FUSED_WORKLOADS = [*SUITES["kernels"], "attention"]

# A thread may hold a tile. "Far below" an intermediate is a quarter of it for all threads together.
FAR_BELOW = 4


def assert_holds_only_tiles(model, intermediate_bytes):
    assert model.stats.scratch_bytes * THREADS * FAR_BELOW <= intermediate_bytes
    assert model.stats.arena_bytes * FAR_BELOW <= intermediate_bytes


def memory(model):
    return model.stats.scratch_bytes, model.stats.arena_bytes


@pytest.fixture(scope="module")
def exports():
    store.refresh(FUSED_WORKLOADS)
    return {name: store.load(name) for name in FUSED_WORKLOADS}


@pytest.mark.parametrize("name", FUSED_WORKLOADS)
def test_workload_is_fused(exports, name):
    export = exports[name]
    model = cinter.load(str(export.model), threads=THREADS)
    feeds = export.feeds()
    assert mismatch(model.run(feeds), export.expected()) is None

    # Its mean, its variance and its result may each take a pass down the columns.
    assert 1 <= model.stats.kernels <= (3 if name == "standardize_columns" else 1)
    if name == "attention":
        assert_holds_only_tiles(model, score_bytes(feeds))
    else:
        assert_holds_only_tiles(model, max(array.nbytes for array in feeds.values()))


# Each turns the scores `s` into the weights `p`.
SHIFTED_EXP = """
    top = ReduceMax(s, last)
    shifted = Sub(s, top)
    e = Exp(shifted)
"""
SOFTMAXES = {
    "op": "p = Softmax<axis = -1>(s)",
    "divide": SHIFTED_EXP + "total = ReduceSum(e, last)  p = Div(e, total)",
    "reciprocal": SHIFTED_EXP + "total = ReduceSum(e, last)  r = Reciprocal(total)  p = Mul(r, e)",
    "exp_of_log_softmax": "logs = LogSoftmax<axis = 3>(s)  p = Exp(logs)",
    "unshifted": "e = Exp(s)  total = ReduceSum(e, last)  p = Div(e, total)",
    "unsqueezed": """
        flat_top = ReduceMax<keepdims = 0>(s, last)
        top = Unsqueeze(flat_top, last)
        shifted = Sub(s, top)
        e = Exp(shifted)
        flat_total = ReduceSum<keepdims = 0>(e, last)
        total = Unsqueeze(flat_total, last)
        p = Div(e, total)
    """,
}

# Each turns `q` and the transposed keys `kt` into the scores `s`.
SCORES = {
    "scale_after": "dots = MatMul(q, kt)  s = Mul(dots, scale)",
    "divide_after": "dots = MatMul(q, kt)  s = Div(dots, divisor)",
    "scale_before": "qs = Mul(q, scale)  s = MatMul(qs, kt)",
    "scale_both": "qs = Mul(q, root)  ks = Mul(kt, root)  s = MatMul(qs, ks)",
    "masked": "dots = MatMul(q, kt)  scaled = Mul(dots, scale)  s = Add(scaled, mask)",
}

HEAD_SIZE = 32
SCALE = HEAD_SIZE**-0.5


def attention(batch, heads, queries, keys, spelling="op", scores="scale_after"):
    """Compiles attention. Sizes are numbers or names."""
    mask = f", float[{batch},1,1,{keys}] mask" if scores == "masked" else ""
    graph = f"""(
        float[{batch},{heads},{queries},{HEAD_SIZE}] q,
        float[{batch},{heads},{keys},{HEAD_SIZE}] k,
        float[{batch},{heads},{keys},{HEAD_SIZE}] v {mask}
    ) => (float[{batch},{heads},{queries},{HEAD_SIZE}] y) {{
        kt = Transpose<perm = [0, 1, 3, 2]>(k)
        {SCORES[scores]}
        {SOFTMAXES[spelling]}
        y = MatMul(p, v)
    }}"""
    constants = {
        "last": [-1],
        "scale": np.float32(SCALE),
        "divisor": np.float32(1 / SCALE),
        "root": np.float32(SCALE**0.5),
    }
    return cinter.load(model_bytes(graph, constants), threads=THREADS)


def score_bytes(feeds):
    return feeds["q"][..., 0].nbytes * feeds["k"].shape[-2]


def check_attention(model, batch, heads, queries, keys, masked=False):
    """Asserts that `model` gives attention's values in one kernel. Returns the scores' size."""
    rng = np.random.default_rng(0)
    feeds = {
        name: rng.standard_normal((batch, heads, rows, HEAD_SIZE), np.float32)
        for name, rows in {"q": queries, "k": keys, "v": keys}.items()
    }
    if masked:
        hidden = rng.random((batch, 1, 1, keys)) < 0.3
        hidden[..., -1] = False
        feeds["mask"] = np.float32(np.where(hidden, -np.inf, 0))
    scores = np.float64(feeds["q"]) @ feeds["k"].swapaxes(-1, -2) * SCALE + feeds.get("mask", 0)
    expected = np.float32(softmax(scores) @ feeds["v"])
    np.testing.assert_allclose(model.run(feeds)["y"], expected, rtol=1e-4, atol=1e-5, strict=True)
    # For one query, flash attention splits the keys among threads, and then merges the splits.
    assert model.stats.kernels == 1 + (queries == 1 and "_merge(" in model.explain("plan"))
    return score_bytes(feeds)


@pytest.mark.parametrize("scores", SCORES)
@pytest.mark.parametrize("spelling", SOFTMAXES)
def test_attention_is_one_kernel_however_spelled(spelling, scores):
    sizes = (2, 3, 515, 259)
    model = attention(*sizes, spelling, scores)
    assert_holds_only_tiles(model, check_attention(model, *sizes, masked=scores == "masked"))


@pytest.mark.parametrize("spelling", SOFTMAXES)
def test_attention_with_symbolic_sizes_is_one_kernel(spelling):
    model = attention("batch", 4, "length", "length", spelling, "masked")
    for batch, length in [(1, 1), (3, 37), (2, 512)]:
        intermediate = check_attention(model, batch, 4, length, length, masked=True)
    assert_holds_only_tiles(model, intermediate)
    assert model.stats.compilations == 1


@pytest.mark.parametrize("symbolic", [False, True], ids=["fixed", "symbolic"])
@pytest.mark.parametrize("larger", [(4, 2, 1024), (1, 8, 1024), (1, 2, 4096)], ids=str)
def test_attention_memory_ignores_batch_heads_and_queries(larger, symbolic):
    used = []
    for sizes in [(1, 2, 1024), larger]:
        model = attention(*(("batch", "heads", "queries") if symbolic else sizes), 192)
        check_attention(model, *sizes, 192)
        used.append(memory(model))
    assert all(after <= before for before, after in zip(*used, strict=True)), used


@pytest.mark.parametrize(
    ("make", "sizes"), [(encoder, (2, 192)), (llama, (2, 512, 100))], ids=["bert", "llama"]
)
def test_attention_is_one_kernel_in_a_real_export(make, sizes):
    """Its scores, [batch, heads, queries, keys], are in no buffer. A mask has no heads."""
    model = cinter.load(exported(make, *sizes), threads=THREADS)
    kernels = model.explain("groups").split("fusion(")
    assert sum(k.count("= dot(") == 2 and "= exp(" in k and "= select(" in k for k in kernels) == 2
    assert not re.search(
        r"f32\[batch, (8|12), length, [^]]*(length|total|past)", model.explain("plan")
    )


def layer_norm(x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


ROW_OPS = {
    "softmax": ("y = Softmax(x)", softmax),
    "layer_norm": ("y = LayerNormalization(x, ones)", layer_norm),
}


@pytest.mark.parametrize("symbolic", [False, True], ids=["fixed", "symbolic"])
@pytest.mark.parametrize("op", ROW_OPS)
def test_row_reduction_memory_ignores_the_number_of_rows(op, symbolic):
    node, formula = ROW_OPS[op]
    used = []
    for rows in (1024, 8192):
        tensor = f"float[{'rows' if symbolic else rows},300]"
        graph = f"({tensor} a, {tensor} b) => ({tensor} y) {{ x = Add(a, b)  {node} }}"
        model = cinter.load(model_bytes(graph, {"ones": np.ones(300, np.float32)}), threads=THREADS)
        a, b = np.random.default_rng(rows).standard_normal((2, rows, 300), np.float32)
        actual, expected = model.run({"a": a, "b": b})["y"], np.float32(formula(np.float64(a) + b))
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5, strict=True)
        assert model.stats.kernels == 1
        assert_holds_only_tiles(model, a.nbytes)
        used.append(memory(model))
    assert all(after <= before for before, after in zip(*used, strict=True)), used
