"""Programs built from Python: values, operators, primitives, and handles that are misused."""

import gc

import cinter
import numpy as np
import pytest
from cinter import Builder, ops

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4) / 4 - 2


def evaluate(formula, *arrays, target="cpu"):
    """`formula` of inputs whose first axis is open, on `arrays`."""
    b = Builder()
    feeds = {f"x{i}": array for i, array in enumerate(arrays)}
    values = [b.input(name, x.dtype, [f"n_{name}", *x.shape[1:]]) for name, x in feeds.items()]
    b.output("y", formula(*values))
    assert cinter.parse(str(b.build())) == b.build()
    return cinter.compile(b.build(), target=target).run(feeds)["y"]


FLOAT_FORMULAS = [
    lambda x: (2 - x) * x / 4 + np.float32(1),
    lambda x: np.float32(3) * abs(-x) + 1 / (x * x + 1),
    lambda x: x**2 + x % 1.5 + 2**x,
    lambda x: (x < 0) | (x >= 1) & (x != 2) ^ ~(x == 3),
    lambda x: (x > 0) & (x <= 1),
    lambda x: x * x.shape[0],
    lambda x: x + x[0, :, :1],
    lambda x: x[-1, ::-1, 1:3],
    lambda x: x[..., None, -2],
    lambda x: x[::-1, 2:0:-1, 9:],
    lambda x: x[:, :, :3] @ x[0],
]


@pytest.mark.parametrize("formula", FLOAT_FORMULAS)
def test_operators_mean_what_numpys_do(formula):
    np.testing.assert_allclose(1.0 * evaluate(formula, X), 1.0 * formula(X), 1e-6, strict=True)


def test_large_integers_never_pass_through_floats():
    x = np.array([1, 2**63 + 1], np.uint64)
    formula = lambda x: (x + (2**63 + 3)) >> 1 << 1 ^ 5  # noqa: E731
    np.testing.assert_array_equal(evaluate(formula, x), formula(x), strict=True)


def test_a_shape_error_arises_at_its_call_and_names_the_op():
    b = Builder()
    x = b.input("x", "f32", ["batch", 3])
    assert x.shape == (b.dim("batch"), 3)
    assert x.dtype == np.float32
    assert ops.softmax(x).source == "softmax_0"
    with pytest.raises(cinter.Error, match=r"softmax_1: axis 2 is out of range"):
        ops.softmax(x, 2)
    with pytest.raises(cinter.Error, match=r"add_0: shapes \[batch, 3\] and \[2\] don't broadcast"):
        x + b.full([2], 0)
    with pytest.raises(cinter.Error, match="head: inner sizes differ"), b.source("head"):
        x @ b.full([4, 4], 0)
    assert (x * x).source == "mul_0"


def test_a_constant_is_a_copy_and_stays_as_it_is():
    weights = np.float32([1, 2])
    b = Builder()
    b.output("y", b.parameter("w", weights) * 2)
    weights[:] = 0
    held = b.find("w").attributes["value"]
    with pytest.raises(ValueError, match="WRITEABLE"):
        held.setflags(write=True)
    assert cinter.compile(b.build()).run({})["y"].tolist() == [2, 4]


def test_a_program_can_be_inspected():
    b = Builder()
    x = b.input("x", np.float32, ["n", 4])
    b.output("y", ops.sum(b.name(ops.exp(x), "e"), 1))
    program = b.build()
    assert [(p.name, p.shape) for p in program.inputs + program.outputs] == [
        ("x", ("n", 4)),
        ("y", ("n",)),
    ]
    assert [(n.op, n.source, n.operands, n.results, n.attributes) for n in program.nodes] == [
        ("exp", "exp_0", ["x"], ["e"], {}),
        ("reduce", "sum_0", ["e"], ["y"], {"combiner": "add", "axes": [1]}),
    ]
    assert program.nodes[1].types == [cinter.Type("f32", [b.dim("n")])]
    assert (x.op, b.find("y").operands[0].op) == (None, "exp")


def test_every_kind_of_attribute_can_be_read_and_emitted_again():
    program = cinter.parse("""
        input %x: f32[n, 4]
        %one = constant(f32[] {1})
        %p = pad(%x, %one, [0, 1], [0, 1], [0, 0])
        %w = reduce_window(%p, max, [{size=1}, {size=3}])
        %i = iota(n)
        %s = scatter(%w, %x, %i, 0, add)
        %sorted = sort(%s, descending=true)
        %y = cast(%sorted, i32)
        output %y""")
    b = Builder()
    values = {"x": b.input("x", "f32", program.nodes[2].types[0].shape)}
    for node in program.nodes:
        results = b.emit(node.op, *map(values.get, node.operands), **node.attributes)
        values.update(zip(node.results, results, strict=True))
    b.output("y", values["y"])
    y = cinter.compile(b.build()).run({"x": np.float32([[0, 5, 2, 3]])})["y"]
    assert y.tolist() == [[10, 7, 6, 5]]


def test_a_loop_is_a_primitive_with_a_region():
    body = Builder()
    doubled = body.input("x", "i32", []) * 2
    body.output("again", doubled < 100)
    body.output("next", doubled)
    b = Builder()
    x = b.input("x", "i32", [])
    b.output("y", *b.emit("while", x < 100, x, body=body.build()))
    assert cinter.compile(b.build()).run({"x": np.int32(3)})["y"] == 192


def test_a_loaded_model_can_be_extended_and_cut_down(tmp_path):
    path = tmp_path / "model.cir"
    path.write_text("""
        input %x: f32[n]
        %a = mul(%x, %x) from "sum_0"
        %b = exp(%x)
        output %a
        output %b""")
    assert cinter.read(path) == cinter.load(path).program
    b = Builder(cinter.load(path).program)
    b.output("total", ops.sum(b.find("a")[1:]))
    assert b.find("total").source == "sum_1"
    model = cinter.compile(b.build())
    assert model.run({"x": np.float32([2, 3, 4])}) == {"total": 25}
    assert "exp" not in model.explain("graph")


def test_a_value_keeps_its_builder_alive():
    x = Builder().input("x", "i32", [1])
    gc.collect()
    x.builder.output("y", x + 1)
    assert cinter.compile(x.builder.build()).run({"x": np.int32([4])})["y"].tolist() == [5]


@pytest.mark.parametrize(
    ("misuse", "cause"),
    [
        (lambda b, x: x + Builder().input("z", "i32", [4]), "another builder"),
        (lambda b, x: ops.concat([x, Builder().input("z", "i32", [4])]), "another builder"),
        (lambda b, x: Builder().output("y", x), "not a value of this program"),
        (lambda b, x: Builder().emit("neg", x), "another builder"),
        (lambda b, x: (b.output("y", x), b.output("y", -x)), "declared twice"),
        (lambda b, x: ops.concat([]), "needs a Value"),
        (lambda b, x: ops.maximum(1, 2), "needs a Value"),
        (lambda b, x: x * 0.5, "0.5 is no i32"),
        (lambda b, x: x + 2**31, "2147483648 is no i32"),
        (lambda b, x: b.full([], -1, "u64"), "-1 is no u64"),
        (lambda b, x: x + ops.cast(x, "f32"), "must be f32"),
        (lambda b, x: bool(x > 0), "only a run knows"),
        (lambda b, x: x[4], "leaves its operand"),
        (lambda b, x: x[0, 0], "too many indices"),
        (lambda b, x: x[::0], "step is 0"),
        (lambda b, x: x[x], "an index: expected an int"),
        (lambda b, x: b.dim("n") // 0, "can't divide a size by 0"),
        (lambda b, x: cinter.Symbol("n", 3, 2), "not be empty"),
        (lambda b, x: b.constant([1, 2]), "expected a numpy array"),
        (lambda b, x: b.find("z"), "no value 'z'"),
        (lambda b, x: b.emit("shuffle", x), "no primitive 'shuffle'"),
        (lambda b, x: b.emit("neg", 3), "expected Values"),
        (lambda b, x: b.emit("reshape", x, size=[4]), r"no attribute 'size' among \[shape\]"),
        (lambda b, x: b.emit("reshape", x, shape="4"), "shape: it can't be '4'"),
        (lambda b, x: b.emit("constant"), "'value' is missing"),
        (lambda b, x: b.emit("fusion", x, body=None), "expected a Program"),
        (lambda b, x: ops.pad(x, [(1, 1)], border="mirror"), "choose from 'edge'"),
        (lambda b, x: cinter.compile(b.build()), "no outputs"),
        (lambda b, x: cinter.compile(b), "expected a Program"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_misuse_is_an_error(misuse, cause):
    b = Builder()
    with pytest.raises(cinter.Error, match=cause):
        misuse(b, b.input("x", "i32", [4]))


@pytest.mark.parametrize(
    "misuse",
    [
        lambda x: x + "1",
        lambda x: x + None,
        lambda x: np.ones(4, np.int32) + x,
        lambda x: list(x),
        lambda x: ops.relu(None),
        lambda x: ops.cast(x, "complex64"),
        lambda x: ops.cast(x, None),
        lambda x: ops.reshape(x, [2.0, 2]),
        lambda x: cinter.Value(),
    ],
)
def test_a_wrong_type_is_a_type_error(misuse):
    with pytest.raises(TypeError):
        misuse(Builder().input("x", "i32", [4]))


def test_an_unknown_option_is_an_error_that_lists_the_known_ones():
    with pytest.raises(cinter.Error, match=r"there is no option 'fusion': choose from .*\bfuse\b"):
        cinter.compile(Builder().build(), fusion=False)
