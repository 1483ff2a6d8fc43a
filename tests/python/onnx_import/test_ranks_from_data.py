"""Models in which data decides a rank, or a wildcard of a Reshape, beside ONNX Runtime."""

import cinter
import numpy as np
import onnx
import pytest
from onnx_text import model_bytes
from single_nodes import assert_close, normal, runtime

CONSTANTS = {"zero": np.float32(0), "first": [0], "four": [4], "w": normal(4, 2)}


def load(graph, **options):
    return cinter.load(model_bytes(graph, CONSTANTS), **{"target": "reference", **options})


def expected(graph, feeds):
    return runtime(onnx.load_from_string(model_bytes(graph, CONSTANTS)), feeds)


def check(graph, runs, **options):
    model = load(graph, **options)
    for feeds in runs:
        assert_close(model.run(feeds).values(), expected(graph, feeds))
    return model


def detector(rest, outputs="float[?, ?] y"):
    return f"""(float[n] scores, float[n, 4] boxes) => ({outputs}) {{
        mask = Greater (scores, zero)  hits = NonZero (mask)  index = Squeeze (hits)
        kept = Gather (boxes, index)
        {rest}
    }}"""


def hits(count, of=5):
    return {"scores": np.float32(np.arange(of)[::-1] < count), "boxes": normal(of, 4)}


DETECTOR = detector("y = MatMul (kept, w)")


@pytest.mark.parametrize("target", ["cpu", "opencl", "reference"])
def test_each_rank_that_occurs_compiles_once(target):
    model = check(DETECTOR, [hits(3), hits(0), hits(2, of=9)], target=target)
    assert model.stats.compilations == 1
    for feeds in hits(1), hits(4), hits(1, of=2), hits(0):
        assert_close(model.run(feeds).values(), expected(DETECTOR, feeds))
    assert model.stats.compilations == 2


def test_buffers_checks_and_plans_follow_the_rank():
    model = load(DETECTOR, target="cpu")
    plan = model.plan()
    for count in 1, 3:
        (y,) = expected(DETECTOR, hits(count))
        for name, array in hits(count).items():
            plan.bind(name, array)
        while plan.step():
            pass
        assert_close(plan.outputs.values(), [y])
    for count in 1, 3:
        assert model.check(hits(count)).ok
    for count in 1, 3:
        (y,) = expected(DETECTOR, hits(count))
        out = np.empty_like(y)
        assert model.run(hits(count), out={"y": out})["y"] is out
        assert_close([out], [y])
    with pytest.raises(
        cinter.Error, match=r"output 'y' is f32\[2\], but its buffer is f32\[3, 2\]"
    ):
        model.run(hits(1), out={"y": out})


def test_a_session_keeps_its_state_through_a_change_of_rank():
    """The cache has room to spare, and decides the rank, so a probe must see it as it is."""
    graph = """(float[2, 1] x, float[2, p] past) => (float[?, ?] y, float[2, ?] present) {
        present = Concat <axis = 1> (past, x)
        mask = Greater (present, zero)  hits = NonZero (mask)  places = Squeeze (hits)
        y = Cast <to = 1> (places)
    }"""
    session = load(graph, target="cpu").session(state={"present": "past"})
    past = np.zeros((2, 0), np.float32)
    for step in [0, 0], [0, 1], [0, 0], [1, 0]:
        x = np.float32(step)[:, None]
        y, past = expected(graph, {"x": x, "past": past})
        with pytest.raises(cinter.Error, match="buffer"):
            session.run({"x": x}, out={"y": np.empty(7, np.float32)})
        assert_close([session.run({"x": x})["y"], session.state["past"]], [y, past])


@pytest.mark.parametrize(
    ("rest", "works", "fails", "message"),
    [
        ("y = Transpose <perm = [1, 0]> (kept)", 3, 1, "axis 1 is out of range for rank 1"),
        ("y = Concat <axis = 0> (kept, scores)", 1, 3, "node 'y' .Concat."),
    ],
)
def test_a_rank_that_later_ops_refuse_is_an_error_only_where_it_occurs(rest, works, fails, message):
    graph = detector(rest)
    model = load(graph)
    for _ in range(2):
        assert_close(model.run(hits(works)).values(), expected(graph, hits(works)))
        with pytest.raises(cinter.Error, match=message):
            model.run(hits(fails))


def test_what_no_rank_allows_is_refused_at_once():
    with pytest.raises(cinter.Error, match="axis 5 is out of range"):
        load(detector("y = Softmax <axis = 5> (kept)"))


@pytest.mark.parametrize("last", ["Add (kept, more)", "Concat <axis = 0> (kept, scores, more)"])
def test_several_ranks_are_decided_in_turn(last):
    """The Concat only works where both have their unlikely answer."""
    rest = f"""low = Less (scores, zero)  found = NonZero (low)  other = Squeeze (found)
        more = Gather (boxes, other)  y = {last}"""
    scores = [[1, -1, 0, 0], [1, 1, -1, -1], [1, 0, -1, -1], [1, 1, 1, -1], [0, 1, -1, 0]]
    runs = [{"scores": np.float32(row), "boxes": normal(4, 4)} for row in scores]
    check(detector(rest), runs if last.startswith("Add") else runs[::4])


@pytest.mark.parametrize("target", ["cpu", "reference"])
@pytest.mark.parametrize("way", ["Greater", "Less"])
def test_an_if_around_a_squeeze(way, target):
    """The guard of each branch is on an input's size, and so runs before the condition is known."""
    graph = f"""(float[n, m] x) => (float[?] y) {{
        total = ReduceSum <keepdims = 0> (x)  c = {way} (total, zero)
        z = If (c) <then_branch = a () => (float[?] r) {{ r = Squeeze (x, first) }},
                    else_branch = b () => (float[?, ?] r) {{ r = MatMul (x, w) }}>
        y = Neg (z)
    }}"""
    sign = 1 if way == "Greater" else -1
    shapes = [(1, 3, sign), (2, 4, -sign), (1, 4, sign), (1, 4, -sign), (1, 5, sign)]
    runs = [{"x": abs(normal(n, m)) * s} for n, m, s in shapes]
    model = check(graph, runs, target=target)
    compilations = model.stats.compilations
    for feeds in runs:
        model.run({"x": feeds["x"] * 2})
    assert model.stats.compilations == compilations
    with pytest.raises(cinter.Error, match="a squeezed axis must have size 1"):
        model.run({"x": abs(normal(2, 4)) * sign})


def test_a_run_that_starts_again_draws_the_same_random_numbers():
    """With new ones, the rarer rank would come up in a tenth of the runs, and not in a quarter."""
    model = load("""() => (int64[?] y) {
        noise = RandomUniform <shape = [1], low = -3.0, high = 1.0> ()
        mask = Greater (noise, zero)  hits = NonZero (mask)  y = Squeeze (hits)
    }""")
    share = np.mean([model.run({})["y"].ndim == 0 for _ in range(2000)])
    assert 0.18 < share < 0.32  # Seven standard deviations.


def per_row(rest):
    """The loop's length is data too, so it can't be unrolled."""
    return f"""(float[r, n] scores, float[n, 4] boxes, float[1] rows) => (float[?] y) {{
        count = Cast <to = 7> (rows)
        y = Loop (count, "") <body = step (int64 i, bool c) => (bool more, float sum) {{
            more = Identity (c)  row = Gather (scores, i)
            mask = Greater (row, zero)  hits = NonZero (mask)  index = Squeeze (hits)
            kept = Gather (boxes, index)  {rest}  sum = ReduceSum <keepdims = 0> (z)
        }}>
    }}"""


def rows_of(*counts):
    scores = np.stack([hits(count)["scores"] for count in counts])
    return {"scores": scores, "boxes": normal(5, 4), "rows": np.float32([len(counts)])}


@pytest.mark.parametrize("target", ["cpu", "reference"])
def test_the_rank_may_change_from_one_iteration_to_the_next(target):
    graph = per_row("z = ReduceMax (kept, first)")
    assert check(graph, [rows_of(3, 1, 2, 1)], target=target).stats.compilations == 1


def test_a_loop_fails_only_in_an_iteration_whose_rank_it_refuses():
    model = check(per_row("z = Transpose <perm = [1, 0]> (kept)"), [rows_of(3, 2)])
    with pytest.raises(cinter.Error, match="only works where it is false that an axis to squeeze"):
        model.run(rows_of(3, 1))


RESHAPE = """(float[a, b] x, float[2] wanted) => (float[?, ?, ?] y) {
    sizes = Cast <to = 7> (wanted)  shape = Concat <axis = 0> (sizes, four)
    z = Reshape <allowzero = 0> (x, shape)  y = Relu (z)
}"""


def reshaping(*wanted, rows=2):
    return {"x": normal(rows, 12), "wanted": np.float32(wanted)}


@pytest.mark.parametrize("target", ["cpu", "reference"])
def test_computed_wildcards_of_a_reshape_share_one_more_compilation(target):
    wanted = [(2, 3), (-1, 3), (0, 3), (1, -1), (0, -1), (6, 1)]
    model = check(RESHAPE, [reshaping(*sizes) for sizes in wanted], target=target)
    assert model.stats.compilations == 2
    for sizes, message in [((-1, -1), "more than one"), ((-2, 3), "below -1"), ((-1, 5), "")]:
        with pytest.raises(cinter.Error, match=f"node 'z'.*{message}"):
            model.run(reshaping(*sizes))


def test_allowzero_keeps_a_computed_zero():
    runs = [reshaping(-1, 3), reshaping(7, 0, rows=0)]
    check(RESHAPE.replace("allowzero = 0", "allowzero = 1"), runs)


@pytest.mark.parametrize(
    ("graph", "usual", "other"),
    [(DETECTOR, hits(3), hits(1)), (RESHAPE, reshaping(2, 3), reshaping(-1, 3))],
    ids=["rank", "wildcard"],
)
def test_an_exported_library_refuses_the_case_that_it_lacks(graph, usual, other, here):
    (here / "model.onnx").write_bytes(model_bytes(graph, CONSTANTS))
    cinter.export("model.onnx", "model.so")
    library = cinter.load("model.so")
    assert_close(library.run(usual).values(), expected(graph, usual))
    with pytest.raises(cinter.Error, match="needs a compilation of its own: run the model itself"):
        library.run(other)
