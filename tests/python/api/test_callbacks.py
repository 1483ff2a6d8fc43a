"""Python code that the compiler or a run calls: passes, rules and custom ops."""

import ctypes
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cinter
import numpy as np
import pytest
from cinter import GraphPass, LoopPass, Type, ops, packed, te

X = np.float32([3, 4])


def two_branches():
    b = cinter.Builder()
    x, z = (b.input(name, "f32", ["n"]) for name in "xz")
    b.output("a", x * x)
    b.output("b", z * z)
    return b.build()


def results(**options):
    outputs = cinter.compile(two_branches(), **options).run({"x": X, "z": X + 2})
    return [array.tolist() for array in outputs.values()]


def by_rule(rule):
    return {"passes": [GraphPass("mine", lambda program: cinter.rewrite(program, rule))]}


def test_graph_passes_can_be_listed_skipped_added_and_dumped():
    def multiply_to_add(program):
        return cinter.rewrite(program, lambda n, b, xs: xs[0] + xs[1] if n.op == "mul" else None)

    seen = {}
    mine = GraphPass("mine", multiply_to_add, after="simplify")
    assert results(passes=[mine], skip=["merge-duplicates"], dump=seen.setdefault) == [
        [6, 8],
        [10, 12],
    ]
    names = [name for name in cinter.pass_names() if name != "merge-duplicates"]
    names.insert(names.index("simplify") + 1, "mine")
    assert list(seen) == names
    assert [(n.op, n.source) for n in seen["mine"].nodes] == [("add", "mul_0"), ("add", "mul_1")]


@pytest.mark.parametrize("target", ["cpu", "c", "opencl"])
def test_a_loop_pass_touches_only_its_kernel(target):
    def capped(function):
        assert function.loops
        return function.rewrite_stores(
            lambda store: store.value.rewrite(
                lambda x: te.minimum(x, 30) if x.op == "mul" else None
            )
        )

    assert results(target=target, loop_passes=[LoopPass(["mul_1"], capped)]) == [[9, 16], [25, 30]]
    floor = LoopPass(["mul_0"], lambda f: f.rewrite_stores(lambda s: te.maximum(s.value, 30)))
    assert results(target=target, loop_passes=[floor]) == [[30, 30], [25, 36]]


def test_explain_needs_no_gpu():
    assert "__global__" in cinter.explain(two_branches(), "cuda", target="cuda")


class MineError(TypeError):
    pass


def raises(*arguments):
    raise MineError("mine")


@pytest.mark.parametrize(
    "options",
    [
        {"passes": [GraphPass("mine", raises)]},
        by_rule(raises),
        {"loop_passes": [LoopPass(["mul_0"], raises)]},
        {"loop_passes": [LoopPass(["mul_0"], lambda f: f.rewrite_stores(raises))]},
        {"dump": raises},
    ],
)
def test_an_exception_comes_back_to_the_caller(options, tmp_path):
    (tmp_path / "model.cir").write_text(str(two_branches()))
    with pytest.raises(MineError):
        cinter.load(tmp_path / "model.cir", **options)


def storing(rule):
    return {"loop_passes": [LoopPass(["mul_0"], lambda f: f.rewrite_stores(rule))]}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"passes": [GraphPass("mine", lambda p: None)]}, "'mine': .*expected a Program"),
        ({"passes": [raises]}, "expected a list of GraphPass"),
        ({"skip": "simplify"}, "skip: expected a list"),
        ({"skip": ["simplfy"]}, "no pass 'simplfy'"),
        ({"dump": 3}, "dump: expected a function"),
        (by_rule(lambda n, b, xs: 3), "expected a Value or None"),
        (by_rule(lambda n, b, xs: ops.sum(xs[0])), "changed the names or types"),
        (by_rule(lambda n, b, xs: cinter.Builder().full([], 0)), "another builder"),
        ({"loop_passes": [LoopPass(["mul_0"], str)]}, "expected a te.Function"),
        ({"loop_passes": [LoopPass(["mul_0"], lambda f: cinter.Module([f]))]}, "from te.lower"),
        ({"loop_passes": [LoopPass(["mul_7"], raises)]}, "no kernel has ops from 'mul_7'"),
        (storing(lambda s: s.value > 0), "gave bool in place of f32"),
        (storing(lambda s: te.placeholder("p", "f32", [])[()]), "'p'"),
        (storing(lambda s: s.value + te.reduce_axis("k", 4)), "'k'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_pass_is_an_error(options, cause):
    with pytest.raises(cinter.Error, match=cause):
        results(**options)


def test_the_handles_of_a_rewrite_end_with_it():
    kept = []
    cinter.rewrite(two_branches(), lambda *arguments: kept.append(arguments))
    node, builder, (x, _) = kept[0]
    assert node.op == "mul"
    for use in (builder.build, lambda: -x, lambda: x.shape):
        with pytest.raises(cinter.Error, match="is over"):
            use()


def applying(name, **options):
    b = cinter.Builder()
    for i, result in enumerate(ops.custom(name, b.input("x", "f32", ["n"]) + 1)):
        b.output(f"y{i}", -result)
    return cinter.compile(b.build(), **options)


def doubled(x):
    return Type(x.dtype, [2 * x.shape[0]])


@packed.Function
def stutter(arguments, count):
    source, target = (
        np.ctypeslib.as_array(ctypes.cast(x.data, ctypes.POINTER(ctypes.c_float)), [x.shape[0]])
        for x in (argument.buffer for argument in arguments[:count])
    )
    target[:] = source.repeat(2)


def stutter_kernel():
    x = te.placeholder("x", "f32", [cinter.Symbol("n")])
    y = te.compute("y", [2 * x.shape[0]], lambda i: x[te.minimum(i // 2, x.shape[0] - 1)])
    return te.lower(te.Schedule(y), "stutter", [x, y])


@pytest.mark.parametrize("target", ["cpu", "c", "opencl", "reference"])
@pytest.mark.parametrize(
    "definition",
    [(lambda x: x.repeat(2), doubled), (stutter, doubled), (stutter_kernel(),)],
    ids=["Python", "C", "kernel"],
)
def test_a_custom_op(definition, target):
    cinter.register_op("stutter", *definition)
    assert applying("stutter", target=target).run({"x": X})["y0"].tolist() == [-4, -4, -5, -5]


def test_a_host_op_sees_copies_from_any_thread():
    kept = []

    def ends(x):
        kept.append(x)
        return x[0], x[-1:]

    cinter.register_op("ends", ends, lambda x: [Type("f32", []), Type("f32", [1])])
    model = applying("ends")
    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(lambda i: model.run({"x": X + i}), range(40)))
    assert [(y["y0"], *y["y1"]) for y in outputs] == [(-4 - i, -5 - i) for i in range(40)]
    assert [step.kind for step in model.plan().instructions].count("custom_call") == 1
    assert sorted(x.tolist() for x in kept) == [[4 + i, 5 + i] for i in range(40)]


@pytest.mark.parametrize(
    ("function", "rule", "error", "cause"),
    [
        (raises, doubled, MineError, "mine"),
        (np.negative, raises, MineError, "mine"),
        (np.negative, lambda x: x.shape, cinter.Error, "shape rule: expected one or more Types"),
        (np.negative, doubled, cinter.Error, r"'bad': result 0: expected f32\[4\], got f32\[2\]"),
        (lambda x: (x, x), doubled, cinter.Error, "expected 1 results, got 2"),
        (lambda x: None, doubled, cinter.Error, "expected a numpy array"),
        (np.negative, None, cinter.Error, "needs a shape rule"),
        (0, doubled, cinter.Error, "needs a shape rule and a function"),
    ],
)
def test_a_wrong_op_is_an_error(function, rule, error, cause):
    with pytest.raises(error, match=cause):
        cinter.register_op("bad", function, rule)
        applying("bad").run({"x": X})


def test_a_plan_refuses_a_call_from_its_own_op_and_then_works():
    actions = [lambda: plan.bind("x", X), lambda: None]
    cinter.register_op("meddle", lambda x: actions.pop(0)() or x, lambda x: x)
    plan = applying("meddle").plan()
    plan.bind("x", X)
    with pytest.raises(cinter.Error, match="the plan is in use"):
        plan.run()
    plan.run()
    assert plan.outputs["y0"].tolist() == [-4, -5]


def test_the_interpreter_can_exit_amid_callbacks():
    code = """
import threading, cinter, numpy
running = threading.Event()
cinter.register_op("same", lambda x: running.set() or x, lambda x: x)
b = cinter.Builder()
b.output("y", *cinter.ops.custom("same", b.input("x", "f32", [9])))
model = cinter.compile(b.build(), dump=lambda *_: None)
def forever():
    while True:
        model.run({"x": numpy.zeros(9, "float32")})
for _ in range(3):
    threading.Thread(target=forever, daemon=True).start()
running.wait()
"""
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=60)
    assert (ended.returncode, ended.stderr) == (0, b"")
