"""What ONNX's node tests leave out of attention and its companions."""

import re

import cinter
import numpy as np
import pytest
from single_nodes import Node, normal, reference

Q, KV, PAST = "[b,4,n,8]", "[b,2,n,8]", "[b,2,p,8]"


@pytest.mark.parametrize(
    ("mask", "attributes"),
    [
        (None, {"is_causal": 1}),
        ("bool[b,1,n,p+n]", {"softcap": 2.0, "scale": 0.5}),
        ("[4,n,p+n]", {"is_causal": 1, "left_window_size": 2}),
    ],
)
def test_one_compilation_serves_the_prompt_and_each_step(mask, attributes):
    node = Node("Attention", [Q, KV, KV, mask, PAST, PAST], "111", opset=25, **attributes)
    for b, n, p in [(1, 5, 0), (1, 1, 5), (3, 37, 20), (2, 0, 3), (0, 2, 3)]:
        node.check(reference, b=b, n=n, p=p)
    assert node.compiled.stats.compilations == 1


def test_a_query_that_sees_no_key_gives_zeros():
    node = Node("Attention", [Q, "[b,2,m,8]", "[b,2,m,8]", None, None, None, "int64[b]"], opset=24)
    for m in (3, 0):
        (y,) = node.run(node.feeds(b=2, n=2, m=m, x6=[0, m]))
        assert y.shape == (2, 4, 2, 8) and not y[0].any() and y[1].all() == (m > 0)


def test_a_short_mask_broadcasts_in_opset_23_and_hides_the_rest_later():
    inputs = [Q, KV, KV, "[n,1]"]
    old, new = (Node("Attention", inputs, opset=opset) for opset in (23, 24))
    feeds = old.feeds(b=1, n=3)
    plain = Node("Attention", inputs[:3])
    unmasked = plain.run({name: feeds[name] for name in plain.types})
    np.testing.assert_allclose(old.run(feeds), unmasked, atol=1e-5)
    new.check(reference, b=1, n=3)


@pytest.mark.parametrize("joined", [False, True], ids=["apart", "joined"])
@pytest.mark.parametrize(("n", "m"), [(1, 1024), (128, 1024), ("n", "m")])
def test_neither_repeated_heads_nor_scores_are_stored(n, m, joined):
    q, kv = (f"[2,{n},512]", f"[2,{m},128]") if joined else (f"[2,16,{n},32]", f"[2,4,{m},32]")
    node = Node("Attention", [q, kv, kv], q_num_heads=16, kv_num_heads=4, is_causal=1)
    stats = node.check(n=128, m=1024).compiled.stats
    # One row splits its keys among threads, and a second kernel merges the splits' results.
    assert stats.kernels == (2 if n == 1 else 1)
    splits = 16 * 2 * 16 * (32 + 2) * 4 if n == 1 else 0
    assert stats.arena_bytes <= 2 * stats.scratch_bytes + splits  # Else only the threads' tiles.
    assert stats.arena_bytes < 2 * 16 * 1024 * 32 * 4  # The keys, repeated.


def test_the_present_is_a_concat_of_the_past():
    program = Node("Attention", [Q, KV, KV, None, PAST, PAST], "111").load().program
    concats = [node for node in program.nodes if node.op == "concat"]
    assert [(node.operands[0], *node.results) for node in concats] == [("x4", "y1"), ("x5", "y2")]


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize(("x", "turned"), [(Q, 0), ("[b,n,32]", 6), ("float16[b,n,32]", 0)])
def test_rotary_embedding(x, turned, interleaved):
    table = normal(9, (turned or 8) // 2, dtype=np.float16 if "float16" in x else np.float32)
    inputs = [x, table, table[::-1], "int64[b,n]"]
    node = Node(
        "RotaryEmbedding", inputs, num_heads=4, rotary_embedding_dim=turned, interleaved=interleaved
    )
    for b, n in [(1, 1), (3, 7), (2, 0)]:
        node.check(reference, b=b, n=n)


@pytest.mark.parametrize(("mode", "starts"), [("linear", [0, 3]), ("circular", [4, 13])])
@pytest.mark.parametrize(("shape", "axis"), [("[b,{}]", 1), ("int64[b,3,{},2]", -2)])
def test_tensor_scatter(shape, axis, mode, starts):
    inputs = [shape.format("m"), shape.format("n"), "int64[b]"]
    node = Node("TensorScatter", inputs, opset=24, axis=axis, mode=mode)
    for n in (2, 0):
        node.check(reference, b=2, m=5, n=n, x2=starts)


@pytest.mark.parametrize("start", [-1, 4])
def test_a_write_outside_the_cache_is_an_error(start):
    node = Node("TensorScatter", ["[1,5,2]", "[1,2,2]", "int64[1]"], opset=24)
    with pytest.raises(cinter.Error, match="out of range"):
        node.run(node.feeds(x2=[start]))


@pytest.mark.parametrize(("size", "dilation"), [(1, 1), (4, 1), (3, 2)])
def test_causal_conv_of_any_length(size, dilation):
    inputs = ["[b,5,n]", normal(5, 1, size), normal(5), f"[b,5,{(size - 1) * dilation}]"]
    node = Node("CausalConvWithState", inputs, "11", 29, dilation=dilation, activation="silu")
    for n in (0, 1, 19):
        node.check(reference, b=2, n=n)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("Attention", ["[1,2,8]"] * 3, {}, "'q_num_heads' is missing"),
        ("Attention", ["[1,2,8]"] * 3, {"q_num_heads": 0}, "'q_num_heads' can't be 0"),
        ("Attention", ["[1,2,8]"] * 3, {"q_num_heads": 3}, "3 heads don't divide"),
        ("Attention", ["[2,8]"] * 3, {}, "must have rank 3 or 4"),
        ("Attention", [Q, "[b,3,n,8]", "[b,3,n,8]"], {}, "don't divide those of queries"),
        ("Attention", [Q, "[b,0,n,8]", "[b,0,n,8]"], {}, "don't divide those of queries"),
        ("Attention", [Q, KV, KV, None, PAST], {}, "input 5 is missing"),
        ("Attention", [Q, KV, KV, None, PAST, PAST, "int64[b]"], {}, "can't go with a past"),
        ("Attention", [Q, KV, KV], {"left_window_size": -2}, "can't be -2"),
        ("Attention", [Q, KV, KV], {"qk_matmul_output_mode": 4}, "can't be 4"),
        ("Attention", ["[1,1,2,8]"] * 3 + ["[2,3]"], {}, "is too long"),
        ("RotaryEmbedding", [Q, "[b,n,3]", "[b,n,3]"], {}, "one angle for each rotated pair"),
        ("RotaryEmbedding", [Q, "[b,n,5]", "[b,n,5]"], {"rotary_embedding_dim": 10}, "more angles"),
        ("TensorScatter", ["[2,5]", "[2,5]"], {}, "can't be that of the batch"),
        ("TensorScatter", ["[2,5,1]", "[2,6,1]"], {}, "longer than the cache"),
        ("SwiGLU", ["[2,5]", "[2,1]"], {}, "must have the shape [2, 5]"),
        ("CausalConvWithState", ["[1,2,3]", "[2,1,0]"], {}, "the window is empty"),
        ("CausalConvWithState", ["[1,2,3]", "[2,1,2]"], {"dilation": 0}, "can't be 0"),
    ],
)
def test_refusals(op, inputs, attributes, message):
    with pytest.raises(cinter.Error, match=re.escape(message)):
        Node(op, inputs, opset=29, **attributes).load()
