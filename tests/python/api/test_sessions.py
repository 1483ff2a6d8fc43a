"""Sessions, whose runs carry state."""

import cinter
import numpy as np
import pytest
from onnx_text import model_bytes
from single_nodes import normal

# Grouped-query attention as exporters spell it, and a running total.
DECODER = """(float[b, 8, n, 16] q, float[b, 2, n, 16] k, float[b, 2, p, 16] past,
    float[b, 3] total, int64 at)
    => (float[b, 8, n, 16] y, float[b, 2, ?, 16] present, float[b, 3] sum) {
    present = Concat <axis = 2> (past, k)
    two = Constant <value_ints = [2]> ()  spread = Constant <value_ints = [1, 1, 4, 1, 1]> ()
    heads = Constant <value_ints = [0, 8, -1, 16]> ()
    apart = Unsqueeze (present, two)  copies = Expand (apart, spread)  all = Reshape (copies, heads)
    keys = Transpose <perm = [0, 1, 3, 2]> (all)  scores = MatMul (q, keys)
    weights = Softmax (scores)
    y = MatMul (weights, all)
    step = Gather (table, at)  sum = Add (total, step)
}"""
STATE = {"present": "past", "sum": "total"}


def load(**options):
    return cinter.load(model_bytes(DECODER, {"table": np.float32([1, 10])}), **options)


def feeds_of(step, length=1, batch=2):
    rng = np.random.default_rng(step)
    q, k = (rng.standard_normal((batch, heads, length, 16), np.float32) for heads in (8, 2))
    return {"q": q, "k": k, "at": np.int64(0)}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"target": "c"},
        {"target": "opencl"},
        {"target": "reference"},
        {"check": True},
        {"skip": ["append-in-place"]},
    ],
    ids=str,
)
def test_a_session_gives_what_carrying_the_state_by_hand_does(options):
    model = load(**options)
    session = model.session(state=STATE)
    state = {"past": np.zeros((2, 2, 0, 16), np.float32), "total": np.zeros((2, 3), np.float32)}
    # The cache outgrows its buffer on the way.
    for step, length in enumerate([3, 1, 1, 70, 1, 1]):
        feeds = feeds_of(step, length)
        expected = model.run(feeds | state)
        state = {to: expected.pop(name) for name, to in STATE.items()}
        np.testing.assert_equal(session.run(feeds), expected)
        np.testing.assert_equal(session.state, state)
    np.testing.assert_array_equal(state["past"][:, :, -1:], feeds["k"])
    assert model.stats.compilations == 1


def test_state_can_be_replaced_and_forgotten_and_survives_a_failure():
    session = load().session(state=STATE)
    past = normal(2, 2, 5, 16)
    session.run(feeds_of(0) | {"past": past})
    past[:] = 0
    before = session.state
    np.testing.assert_array_equal(before["past"][:, :, :5], normal(2, 2, 5, 16))
    for bad in (feeds_of(1) | {"at": np.int64(2)}, feeds_of(1, batch=3)):
        with pytest.raises(cinter.Error):
            session.run(bad)
        np.testing.assert_equal(session.state, before)
    session.reset()
    assert session.state == {}
    session.run(feeds_of(2, batch=3))
    assert session.state["past"].shape == (3, 2, 1, 16)


def test_a_step_neither_copies_the_cache_nor_repeats_its_heads():
    model = load(threads=1)
    session = model.session(state=STATE)
    past = np.zeros((8, 2, 4000, 16), np.float32)
    session.run(feeds_of(0, batch=8) | {"past": past})
    session.run(feeds_of(1, batch=8))
    assert model.stats.arena_bytes - model.stats.scratch_bytes < past.nbytes / 100
    plan = model.explain("plan")
    assert "_append(" in plan
    assert "copy" not in plan


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"past": "present"}, "no output 'past'"),
        ({"present": "gone"}, "no input 'gone'"),
        ({"present": "past", "y": "past"}, "two outputs"),
        (["present"], "expected a dict"),
    ],
)
def test_wrong_state_is_refused(state, message):
    with pytest.raises(cinter.Error, match=message):
        load().session(state=state)


# As ONNX Runtime GenAI's builder declares a cache: the size of a head is only a name.
NAMED_HEAD = """(float[b, n, 32] q, float[b, n, 16] k, int32[b, t] mask,
    float[b, 1, p, head] past_k, float[b, 1, p, head] past_v)
    => (float[b, n, 32] y, float[b, 1, t, head] keys, float[b, 1, t, head] values) {
    one = Constant <value = int32 {1}> ()  axis = Constant <value_ints = [1]> ()
    lengths = ReduceSum <keepdims = 0> (mask, axis)  last = Sub (lengths, one)
    t = Shape <start = 1> (mask)  total = Cast <to = 6> (t)
    y, keys, values = com.microsoft.GroupQueryAttention <num_heads = 2, kv_num_heads = 1>
        (q, k, k, past_k, past_v, last, total)
}"""


@pytest.mark.parametrize("target", ["cpu", "reference", "library"])
def test_the_first_cache_has_the_head_size_that_the_graph_needs(target, here):
    (here / "model.onnx").write_bytes(model_bytes(NAMED_HEAD))
    if target == "library":
        cinter.export("model.onnx", "model.so")
        model = cinter.load("model.so")
    else:
        model = cinter.load("model.onnx", target=target)
    session = model.session(state={"keys": "past_k", "values": "past_v"})
    state = dict.fromkeys(["past_k", "past_v"], np.zeros((2, 1, 0, 16), np.float32))
    for n, t in (3, 3), (1, 4):
        feeds = {"q": normal(2, n, 32), "k": normal(2, n, 16), "mask": np.ones((2, t), np.int32)}
        y, state["past_k"], state["past_v"] = model.run(feeds | state).values()
        np.testing.assert_array_equal(session.run(feeds)["y"], y)
        np.testing.assert_equal(session.state, state)


@pytest.mark.parametrize(
    ("state", "nodes", "shape"),
    [
        ("?, ?", "y = MatMul (s, w)  z = Concat <axis = 1> (x, s)", (2, 6)),
        ("b, width", "y = Add (s, x)", (2, 4)),
        ("b, c, d", "f = Flatten (s)  y = MatMul (f, w)  z = MatMul (s, v)", (2, 2, 3)),
    ],
)
def test_the_first_state_meets_every_guard(state, nodes, shape):
    graph = f"""(float[b, 4] x, float[{state}] s) => (float[?, ?] y, float[{state}] next) {{
        {nodes}  next = Exp (s)
    }}"""
    source = model_bytes(graph, {"w": normal(6, 5), "v": normal(3, 5)})
    session = cinter.load(source, target="reference").session(state={"next": "s"})
    session.run({"x": normal(2, 4)})
    np.testing.assert_array_equal(session.state["s"], np.ones(shape, np.float32), strict=True)


def test_a_feed_that_is_too_long_does_not_make_up_a_history():
    graph = """(float[n] x, float[t] mask, float[p] past) => (float[2, t] y, float[t] present) {
        present = Concat <axis = 0> (past, x)
        a = Unsqueeze (present, first)  b = Unsqueeze (mask, first)  y = Concat <axis = 0> (a, b)
    }"""
    model = cinter.load(model_bytes(graph, {"first": [0]}), target="reference")
    with pytest.raises(cinter.Error, match="p = 0 is axis 0 of input 'past'"):
        model.session(state={"present": "past"}).run({"x": normal(2), "mask": normal(5)})


SCATTERED = """(float[1, 2, 4000, 8] past, float[1, 2, n, 8] new, int64[1] start, int64 at)
    => (float[1, 2, 4000, 8] present, float y) {
    present = TensorScatter (past, new, start)
    flat = Constant <value_ints = [-1]> ()  cells = Reshape (present, flat)  y = Gather (cells, at)
}"""


@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_a_scattered_cache_is_written_in_place_and_survives_a_failure(target):
    model = cinter.load(model_bytes(SCATTERED, opset=24), target=target)
    session, given = model.session({"present": "past"}), normal(1, 2, 4000, 8)
    expected, feeds = given.copy(), {"past": given}
    for start, length in (0, 5), (5, 1), (2, 2):
        feeds |= {"new": normal(1, 2, length, 8), "start": np.array([start]), "at": np.int64(17)}
        expected[:, :, start : start + length] = feeds["new"]
        assert session.run(feeds)["y"] == expected.flat[17]
        feeds = {}
    np.testing.assert_array_equal(given, normal(1, 2, 4000, 8))
    launches = model.stats.kernels
    with pytest.raises(cinter.Error, match="out of range"):
        session.run({"new": normal(1, 2, 3, 8), "start": np.array([1]), "at": np.int64(10**6)})
    np.testing.assert_array_equal(session.state["past"], expected)
    model.run({"past": given, "new": normal(1, 2, 3, 8), "start": np.array([1]), "at": np.int64(0)})
    assert model.stats.kernels - launches == 2 * (target == "cpu")  # A copy, and then the updates.
