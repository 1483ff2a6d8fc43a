"""The attention ops of com.microsoft, judged by ONNX Runtime."""

import re

import cinter
import numpy as np
import pytest
from onnx import TensorProto
from single_nodes import Node, assert_close, normal, runtime

X, BIAS = "[b,n,16]", "[1,2,n,p+n]"
WEIGHTS = normal(16, 48) / 4


@pytest.mark.parametrize(
    ("mask", "given", "unidirectional"),
    [
        ("int32[b]", {"x3": [2, 0]}, 0),
        ("int32[4]", {"x3": [6, 5, 0, 2]}, 1),
        ("int32[b,p+n]", {}, 1),
        ("int32[b,n,p+n]", {}, 1),
    ],
)
def test_attention(mask, given, unidirectional):
    x = "[2,n,16]" if mask == "int32[4]" else X
    inputs = [x, WEIGHTS, normal(48), mask, f"[2,{x[1]},2,p,8]"]
    # With the usual value, a sequence of nothing but padding has scores of three digits.
    attributes = {"num_heads": 2, "unidirectional": unidirectional, "mask_filter_value": -9.0}
    node = Node("com.microsoft.Attention", inputs, "11", **attributes)
    node.load(target="cpu" if mask == "int32[b,p+n]" else "reference")
    for n, p in [(6, 0), (1, 5), (3, 3)]:
        node.check(b=2, n=n, p=p, **given)


def test_attention_with_wider_values_and_the_usual_padding():
    inputs = [X, WEIGHTS, normal(48), "int32[b]", None, "[b,1,n,n]"]
    node = Node(
        "com.microsoft.Attention", inputs, num_heads=2, qkv_hidden_sizes=[8, 8, 32], scale=0.7
    )
    node.check(b=2, n=5, x3=[5, 2])


MULTI_HEAD = {
    "cache": ([X, X, X, normal(48), "int32[b,p+n]", BIAS, "[b,2,p,8]", "[b,2,p,8]"], "1111"),
    "no_past": ([X, X, X], "111"),
    "cross": ([X, "[b,p,16]", "[b,p,6]", normal(38), "int32[b,n,p]"], "1"),
    "cached_cross": ([X, "[b,2,p,8]", "[b,2,p,8]", normal(48)], "1"),
}


@pytest.mark.parametrize("form", MULTI_HEAD)
def test_multi_head_attention(form):
    unidirectional = int("cross" not in form)
    attributes = {"num_heads": 2, "unidirectional": unidirectional, "mask_filter_value": -9.0}
    node = Node("com.microsoft.MultiHeadAttention", *MULTI_HEAD[form], **attributes)
    for scores in node.model.graph.output[3:]:
        scores.type.tensor_type.elem_type = TensorProto.FLOAT  # ONNX Runtime can't infer it.
    for b, n, p in [(2, 1, 4), (3, 4, 7)]:
        node.check(b=b, n=n, p=p)


def test_unidirectional_attention_to_a_cache_outside_takes_one_query():
    inputs, _ = MULTI_HEAD["cached_cross"]
    node = Node("com.microsoft.MultiHeadAttention", inputs, num_heads=2, unidirectional=1)
    with pytest.raises(cinter.Error, match="takes one query, or one for each new key"):
        node.check(b=1, n=1, p=4).run(node.feeds(b=1, n=2, p=4))


@pytest.mark.parametrize("inputs", [["[2,5,2,3,8]"], ["[2,5,16]", "[2,5,2,2,8]"]], ids=len)
def test_packed_inputs_mean_the_same_as_separate_ones(inputs):
    """ONNX Runtime takes them only on a GPU."""
    packed = Node("com.microsoft.MultiHeadAttention", inputs, num_heads=2)
    feeds = packed.feeds()
    *parts, last = feeds.values()
    parts += [part.reshape(2, 5, 16) for part in np.moveaxis(last, 3, 0)]
    plain = Node("com.microsoft.MultiHeadAttention", ["[2,5,16]"] * 3, num_heads=2)
    assert_close(
        packed.run(feeds), runtime(plain.model, dict(zip(plain.types, parts, strict=True)))
    )


@pytest.mark.parametrize(
    ("x", "places", "pairs", "attributes"),
    [
        (X, "int64[b,n]", 4, {}),
        (X, "int64[1]", 4, {"interleaved": 1}),
        ("[b,2,n,8]", "int64[b,n]", 2, {"rotary_embedding_dim": 4, "num_heads": 2}),
        (X, "int64[1]", 3, {"rotary_embedding_dim": 6, "num_heads": 2, "interleaved": 1}),
    ],
)
def test_rotary_embedding(x, places, pairs, attributes):
    inputs = [x, places, normal(9, pairs), normal(9, pairs)[::-1]]
    node = Node("com.microsoft.RotaryEmbedding", inputs, **attributes)
    for b, n in [(1, 1), (3, 7)]:
        node.check(b=b, n=n)


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (Node("com.microsoft.Attention", [X, WEIGHTS], num_heads=2, do_rotary=1), "'do_rotary'"),
        (Node("com.microsoft.Attention", [X, normal(16, 50)], num_heads=2), "don't add up"),
        (
            Node("com.microsoft.Attention", ["[1,3,16]", WEIGHTS, None, "int32[1,4]"], num_heads=2),
            "the mask must have the shape [1, 3]",
        ),
        (Node("com.microsoft.MultiHeadAttention", [X], num_heads=2), "must have rank 5"),
        (Node("com.microsoft.MultiHeadAttention", [X] * 3, num_heads=-1), "can't be -1"),
        (
            Node("com.microsoft.RotaryEmbedding", [X, "int64[1]", "[9,4]", "[9,4]"], scale=2.0),
            "'scale'",
        ),
    ],
)
def test_refusals(node, message):
    with pytest.raises(cinter.Error, match=re.escape(message)):
        node.load()
