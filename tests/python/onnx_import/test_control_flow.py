"""If, Loop, Scan, functions and sequences, beside ONNX Runtime."""

import cinter
import numpy as np
import onnx
import pytest
from onnx_text import model_bytes
from single_nodes import assert_close, normal, runtime

CONSTANTS = {
    "zero": np.int64(0),
    "one": np.int64(1),
    "first": np.int64([0]),
    "yes": np.True_,
    "w": normal(4, 4),
}
every_target = pytest.mark.parametrize("target", ["cpu", "c", "opencl", "reference"])


def check(graph, runs, target="cpu", compilations=1):
    source = model_bytes(graph, CONSTANTS)
    model = cinter.load(source, target=target)
    for run in runs:
        feeds = {name: np.asarray(value) for name, value in run.items()}
        assert_close(list(model.run(feeds).values()), runtime(onnx.load_from_string(source), feeds))
    assert model.stats.compilations == compilations
    return model


BRANCHES = """(bool c, float[n, 4] x) => (float[?, ?] y, float[?] z) {
    y = If <then_branch = a ()
        => (float[?, ?] p) { q = Concat <axis = 0> (x, x)  p = MatMul (q, w) },
            else_branch = b ()
                => (float[?, ?] p) { r = Relu (x)  i = NonZero (r)  p = Cast <to = 1> (i) }> (c)
    z = ReduceSum <keepdims = 0> (y, first)
}"""


@every_target
def test_branches_differ_in_shape(target):
    check(BRANCHES, [{"c": c, "x": normal(n, 4)} for n in (3, 9, 1) for c in (True, False)], target)


def test_weights_in_a_branch_are_packed_once():
    plan = cinter.load(model_bytes(BRANCHES, CONSTANTS)).explain("plan")
    assert plan.startswith("prepare:")


def test_branches_that_differ_in_rank_compile_once_for_each_answer():
    graph = """(float[n, 4] x) => (float[] y) {
        s = Shape (x)  n = Gather (s, zero)  c = Equal (n, one)
        y = If <then_branch = a () => (float[4] p) { p = Squeeze (x, first) },
                else_branch = b () => (float[?, 4] p) { p = Neg (x) }> (c)
    }"""
    check(graph, [{"x": normal(n, 4)} for n in (3, 1, 5, 1, 7)], compilations=2)


GROWING = """(int64 limit, float[n, 4] x) => (float[?, 4] y, float[?, 4] sums) {
    y, sums = Loop <body = b (int64 i, bool go, float[?, 4] s)
        => (bool more, float[?, 4] t, float[4] sum) {
        sum = ReduceSum <keepdims = 0> (s, first)
        mean = ReduceMean (s, first)  m = MatMul (mean, w)  row = Tanh (m)
        t = Concat <axis = 0> (s, row)
        size = Size (t)  most = Constant <value_int = 100> ()  more = Less (size, most)
    }> (limit, yes, x)
}"""


@every_target
def test_a_carried_value_grows_until_a_limit_or_a_condition(target):
    check(
        GROWING,
        [{"limit": limit, "x": normal(n, 4)} for limit, n in ((3, 2), (2**63 - 1, 1), (1, 30))],
        target,
    )


def test_a_loop_of_no_turns():
    x = normal(2, 4)
    outputs = cinter.load(model_bytes(GROWING, CONSTANTS)).run({"limit": np.int64(-1), "x": x})
    np.testing.assert_array_equal(outputs["y"], x)
    assert outputs["sums"].shape == (0, 4)


def test_the_text_of_a_loop_reads_back_and_each_kernel_checks():
    model = cinter.load(model_bytes(GROWING, CONSTANTS))
    feeds = {"limit": np.int64(5), "x": normal(2, 4)}
    again = cinter.compile(cinter.parse(model.explain("graph")))
    assert_close(again.run(feeds).values(), model.run(feeds).values())
    assert model.check(feeds).ok


@every_target
def test_nested_loops_with_values_that_change_places_and_sizes(target):
    graph = """(int64 n, float[p] a, float[q] b) => (float[?] u, float[?] v) {
        u, v = Loop <body = outer (int64 i, bool go, float[?] x, float[?] y)
            => (bool more, float[?] z, float[?] x2) {
            more = Identity (go)  x2 = Identity (x)
            part = Loop <body = inner (int64 j, bool on) => (bool on2, float e) {
                on2 = Identity (on)  k = Add (i, j)  e = Cast <to = 1> (k)
            }> (n, yes)
            stop = Unsqueeze (i, first)  head = Slice (part, first, stop)
            z = Concat <axis = 0> (y, head)
        }> (n, yes, a, b)
    }"""
    check(graph, [{"n": n, "a": normal(2), "b": normal(5)} for n in (4, 1, 9)], target)


@pytest.mark.parametrize(
    "attributes",
    [
        "",
        "scan_input_directions = [1], scan_output_axes = [-1],",
        "scan_input_axes = [1], scan_output_directions = [1],",
    ],
)
def test_scan(attributes):
    graph = f"""(float[4] h, float[a, b, 4] x) => (float[4] last, float[?, ?] all) {{
        last, all = Scan <{attributes} num_scan_inputs = 1, body = b (float[4] s, float[?, 4] e)
            => (float[4] t, float[4] o) {{
            r = ReduceSum <keepdims = 0> (e, first)  m = MatMul (s, w)  u = Add (m, r)  t = Tanh (u)
            o = Neg (t)
        }}> (h, x)
    }}"""
    check(graph, [{"h": normal(4), "x": normal(a, b, 4)} for a, b in ((3, 2), (1, 7))])


@pytest.mark.parametrize("join", ["axis = 1, new_axis = 1", "axis = 0"])
def test_a_loop_that_appends_to_a_sequence_compiles_once(join):
    graph = f"""(float[n, 2, 4] x) => (float[] y, int64 count) {{
        rows = SplitToSequence <keepdims = 0> (x)  n = SequenceLength (rows)
        row = SequenceAt (rows, zero)  start = SequenceConstruct (row)
        all = Loop <body = b (int64 i, bool go, seq(float[2, 4]) s)
            => (bool more, seq(float[2, 4]) t) {{
            more = Identity (go)  r = SequenceAt (rows, i)  m = MatMul (r, w)
            t = SequenceInsert (s, m)
        }}> (n, yes, start)
        y = ConcatFromSequence <{join}> (all)  count = SequenceLength (all)
    }}"""
    check(graph, [{"x": normal(n, 2, 4)} for n in (3, 1, 40)])


def test_a_loop_that_reads_its_sequence_is_unrolled_for_each_count():
    graph = """(int64 n, float[1] x) => (float[?] y) {
        start = SequenceConstruct (x)
        all = Loop <body = b (int64 i, bool go, seq(float[?]) s) => (bool more, seq(float[?]) t) {
            more = Identity (go)  last = SequenceAt (s, zero)
            longer = Concat <axis = 0> (last, x)  e = Sin (longer)  t = SequenceInsert (s, e, zero)
        }> (n, yes, start)
        fewer = SequenceErase (all)  y = ConcatFromSequence <axis = 0> (fewer)
    }"""
    check(graph, [{"n": n, "x": normal(1)} for n in (3, 2, 3)], compilations=2)


def test_sequence_map_and_optionals():
    graph = """(float[7] x) => (float[?] y, bool has) {
        three = Constant <value_int = 3> ()  parts = SplitToSequence (x, three)
        maybe = Optional (parts)  has = OptionalHasElement (maybe)
        sure = OptionalGetElement (maybe)
        soft = SequenceMap <body = b (float[?] e) => (float[?] f) { f = Softmax (e) }> (sure)
        y = ConcatFromSequence <axis = 0> (soft)
    }"""
    check(graph, [{"x": normal(7)}])


def with_functions(graph, functions):
    imports = '["" : 18, "local" : 1]'
    header = f'<domain: "local", opset_import: {imports}>'
    text = f"<ir_version: 10, opset_import: {imports}> main {graph}"
    return onnx.parser.parse_model(text + "".join(f"\n{header} {each}" for each in functions))


def test_functions_nest_and_pass_attributes_with_defaults():
    model = with_functions(
        "(float[n] x) => (float[n] y) { a = local.Twice <slope = 0.5> (x)  y = local.Leak (a) }",
        [
            "Leak <k: float = 0.25> (x, unused) => (y) { y = LeakyRelu <alpha: float = @k> (x) }",
            "Twice <slope> (x) => (y) "
            "{ a = local.Leak <k: float = @slope> (x)  y = local.Leak (a) }",
        ],
    )
    y = cinter.load(model.SerializeToString()).run({"x": np.float32([-32, 3])})["y"]
    np.testing.assert_array_equal(y, [-1, 3])


def test_overloads_of_a_function_stay_apart():
    model = with_functions(
        "(float[n] x) => (float[n] y) { a = local.F (x)  y = local.F (a) }",
        ["F (x) => (y) { y = Neg (x) }", "F (x) => (y) { y = Relu (x) }"],
    )
    model.functions[1].overload = model.graph.node[1].overload = "other"
    y = cinter.load(model.SerializeToString()).run({"x": np.float32([-2, 3])})["y"]
    np.testing.assert_array_equal(y, [2, 0])


@pytest.mark.parametrize(
    ("body", "message"),
    [("local.F (x)", "nested more than 30 deep"), ("Foo (x)", r"Foo \(1 node\)")],
)
def test_a_function_that_cannot_be_written_out(body, message):
    model = with_functions(
        "(float x) => (float y) { y = local.F (x) }", [f"F (x) => (y) {{ y = {body} }}"]
    )
    with pytest.raises(cinter.Error, match=message):
        cinter.load(model.SerializeToString())


def test_rows_that_differ_in_shape_are_refused():
    graph = GROWING.replace("sum = ReduceSum <keepdims = 0> (s, first)", "sum = Identity (s)")
    with pytest.raises(cinter.Error, match="differ"):
        cinter.load(model_bytes(graph, CONSTANTS)).run({"limit": np.int64(3), "x": normal(2, 4)})
