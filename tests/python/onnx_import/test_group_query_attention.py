"""GroupQueryAttention of com.microsoft, judged by ONNX Runtime."""

import re

import cinter
import numpy as np
import pytest
from onnx import TensorProto, helper
from single_nodes import Node, assert_close, normal, runtime

TABLES = [normal(40, 8), normal(40, 8)[::-1]]


def grouped(
    more=(), packed=False, dtype="float32", past=True, heads=(4, 2), size=16, keys="n", **attributes
):
    """As in real files, the total length is that of a mask."""
    widths = [count * size for count in (*heads, heads[1])]
    inputs = [f"{dtype}[b,n,{width}]" for width in ([sum(widths)] if packed else widths)]
    inputs[1:] = [x.replace(",n,", f",{keys},") for x in inputs[1:]]
    inputs += [None] * (3 - len(inputs)) + [f"{dtype}[b,{heads[1]},p,{size}]" if past else None] * 2
    inputs += ["int32[b]", "int32[t]", *more]
    op = "com.microsoft.GroupQueryAttention"
    node = Node(op, inputs, "111", num_heads=heads[0], kv_num_heads=heads[1], **attributes)
    nodes = node.model.graph.node
    nodes[0].input[6] = "total"
    nodes.insert(0, helper.make_node("Size", ["x6"], ["size"]))
    nodes.insert(1, helper.make_node("Cast", ["size"], ["total"], to=TensorProto.INT32))
    return node


# The new tokens, the rows of the past, and the tokens of each sequence after the step.
STEPS = [
    *[(5, 0, [5, 5]), (5, 0, [3, 5]), (1, 5, [6, 6]), (1, 5, [4, 6]), (3, 6, [9])],
    *[(5, 12, [5, 2]), (1, 12, [6, 3]), (3, 12, [12])],  # A cache of a fixed length.
]
GROUPED = {
    "plain": {},
    "packed_rotary": {"packed": True, "do_rotary": 1, "more": TABLES},
    "partly_rotary": {"do_rotary": 1, "rotary_interleaved": 1, "more": TABLES, "size": 32},
    "positions": {"do_rotary": 1, "more": [*TABLES, "int64[b,n]"]},
    "window": {"local_window_size": 2, "softcap": 1.5, "scale": 0.4},
    "smooth": {"smooth_softmax": 1, "heads": (3, 3)},
    "bias_and_sinks": {"more": [None] * 3 + ["[b,1,n,t]", normal(4)], "heads": (4, 1)},
    "both_ways": {"causal": 0},
    "float16": {"dtype": "float16"},
}
# The others differ from these only in elementwise ops, and a compilation takes a second.
COMPILED = {"packed_rotary", "partly_rotary", "bias_and_sinks", "float16"}


@pytest.mark.parametrize("form", GROUPED)
def test_group_query_attention(form):
    node = grouped(**GROUPED[form])
    node.load(target="cpu" if form in COMPILED else "reference")
    for n, p, totals in STEPS:
        node.check(b=len(totals), n=n, p=p, t=max(totals), x5=np.subtract(totals, 1))
    assert node.compiled.stats.compilations == 1


def test_group_query_attention_with_no_past():
    grouped(past=False).check(b=2, n=5, t=5, x5=[4, 2])


@pytest.mark.parametrize("keys", ["0", "m"])
def test_a_layer_that_shares_a_cache_has_no_new_keys(keys):
    node = grouped(TABLES, do_rotary=1, local_window_size=4, keys=keys)
    node.load(target="cpu" if keys == "0" else "reference")
    for n, p, totals in [(5, 5, [5, 5]), (1, 6, [6, 4]), (3, 9, [9]), (1, 12, [6, 3])]:
        node.check(b=len(totals), n=n, m=0, p=p, t=max(totals), x5=np.subtract(totals, 1))
    if keys == "m":
        node.check(b=1, n=3, m=3, p=6, t=9, x5=[8])
        with pytest.raises(cinter.Error, match="one new key for each query, or none"):
            node.run(node.feeds(b=1, n=3, m=2, p=6, t=9, x5=[8]))


def test_padded_chunks():
    node = grouped([*TABLES, *[None] * 7, "int32[b]"], do_rotary=1)
    feeds = node.feeds(b=2, n=3, p=12, t=12, x5=[6, 3], x16=[3, 1])

    def specified(y, k, v):
        return [y[0], y[1, :1], k[0, :, :7], v[0, :, :7], k[1, :, :4], v[1, :, :4]]

    assert_close(specified(*node.run(feeds)), specified(*runtime(node.model, feeds)))


def test_queries_and_keys_are_normalized_before_they_turn():
    """ONNX Runtime does that only on a GPU."""
    gains = normal(2, 16)
    node = grouped([*TABLES, *[None] * 5, *gains], do_rotary=1, k_norm_epsilon=0.5)
    feeds = node.feeds(b=1, n=2, p=3, t=5, x5=[4])
    normalized = dict(feeds)
    for name, gain, epsilon in zip(["x0", "x1"], gains, [1e-6, 0.5], strict=True):
        x = feeds[name].reshape(-1, 16)
        unit = x / np.sqrt((x * x).mean(-1, keepdims=True) + epsilon)
        normalized[name] = (unit * gain).reshape(feeds[name].shape)
    assert_close(node.run(feeds), runtime(grouped(TABLES, do_rotary=1).model, normalized))


@pytest.fixture(scope="module")
def plain():
    return grouped()


def test_unused_rows_of_a_cache_may_hold_anything(plain):
    feeds = plain.feeds(b=2, n=1, p=12, t=6, x5=[5, 2])
    expected = plain.run(feeds)
    for past in feeds["x3"], feeds["x4"]:
        past[0, :, 5:] = past[1, :, 2:] = np.nan
    assert_close(plain.run(feeds), expected)


def test_lengths_that_no_cache_holds_are_errors(plain):
    for p, last in [(5, -1), (5, 6), (2, 5)]:
        with pytest.raises(cinter.Error, match="out of range"):
            plain.run(plain.feeds(b=1, n=1, p=p, t=6, x5=[last]))


def test_neither_repeated_heads_nor_scores_are_stored():
    node = grouped(heads=(16, 4), size=32)
    keys = 2 * 4 * 1024 * 32 * 4
    for b, n, p in [(2, 1, 1023), (1, 128, 896)]:
        stats = node.check(b=b, n=n, p=p, t=1024, x5=[1023] * b).compiled.stats
        assert stats.arena_bytes < 4 * keys
        assert stats.arena_bytes - 2 * stats.scratch_bytes < keys / 4


@pytest.mark.parametrize("target", ["cpu", "opencl"])
@pytest.mark.parametrize("capacity", [0, 90], ids=["growing", "fixed"])
def test_a_session_writes_in_place(target, capacity):
    node = grouped()
    model = node.load(target=target)
    _, keys, values = (port.name for port in model.outputs)
    session = model.session(state={keys: "x3", values: "x4"})
    state = dict.fromkeys(["x3", "x4"], normal(2, 2, capacity, 16))
    given = state
    for n, totals in [(5, [3, 5]), (1, [4, 6]), (1, [5, 7])]:
        feeds = node.feeds(b=2, n=n, p=0, t=max(totals), x5=np.subtract(totals, 1))
        del feeds["x3"], feeds["x4"]
        y, k, v = runtime(node.model, feeds | state)
        state = {"x3": k, "x4": v}
        assert_close([*session.run(feeds | given).values(), *session.state.values()], [y, k, v])
        given = {}
    assert model.explain("plan").count("spare") >= 2


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (grouped(heads=(4, 3)), "don't divide those of queries"),
        (grouped(do_rotary=1), "input 7 is missing"),
        (grouped(sliding_window_cache=1), "'sliding_window_cache' is 1"),
        (grouped(k_quant_type="PER_TENSOR"), "'k_quant_type' is 'PER_TENSOR'"),
        (grouped(causal=0, local_window_size=3), "must be causal"),
    ],
)
def test_refusals(node, message):
    with pytest.raises(cinter.Error, match=re.escape(message)):
        node.load()
