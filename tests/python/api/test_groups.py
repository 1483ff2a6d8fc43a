"""Chosen groups, scopes and plans."""

import cinter
import numpy as np
import pytest
from cinter import ops

UNFOLDED = {"keep_all": True, "skip": {"fold-constants"}}
CHAIN = ["tan_0", "relu_0", "tan_1", "relu_1"]
TARGETS = ["cpu", "c", "opencl"]


def six_ops():
    b = cinter.Builder()
    ones = b.name(b.full([64, 128], 1), "ones")
    b.output("twos", b.full([64, 128], 2))
    relu1 = b.name(ops.relu(b.name(ops.tan(ones), "tan1")), "relu1")
    b.output("relu2", ops.relu(b.name(ops.tan(relu1), "tan2")))
    return b.build()


def assert_right(variables):
    def value(name):
        x = variables[name]
        return x.numpy() if isinstance(x, cinter.DeviceArray) else x

    # The second tangent is steep, so it is judged on the first one's own result.
    once = float(value("tan1")[0, 0])
    expected = {"ones": 1, "twos": 2, "tan1": np.tan(1), "relu1": once}
    for name, x in (expected | dict.fromkeys(["tan2", "relu2"], np.tan(once))).items():
        np.testing.assert_allclose(value(name), np.full((64, 128), x, "float32"), 5e-7, strict=True)


def test_six_ops_have_six_variables_and_parse_back():
    scope = cinter.Scope(six_ops())
    assert list(scope) == scope.names == ["ones", "twos", "tan1", "relu1", "tan2", "relu2"]
    assert len(scope) == 6
    assert cinter.parse(str(six_ops())) == six_ops()
    assert cinter.parse(str(six_ops()).replace("tan(", "sin(")) != six_ops()


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("options", "launches"),
    [
        ({"fuse": False}, 6),
        ({"fuse": False, "groups": [["full_0"], ["full_1"], CHAIN]}, 3),
        ({"fuse": False, "groups": [["ones"], ["twos"], ["tan1", "relu1", "tan2", "relu2"]]}, 3),
        ({}, 2),
    ],
    ids=["op by op", "by source", "by value", "fused"],
)
def test_six_ops_in_groups(options, launches, target):
    model = cinter.compile(six_ops(), target=target, **UNFOLDED, **options)
    scope = cinter.Scope(model.program, model.device)
    model.run(scope)
    assert_right(scope)
    assert model.stats.kernels == launches


@pytest.mark.parametrize("target", TARGETS)
def test_six_ops_instruction_by_instruction(target):
    plan = cinter.compile(six_ops(), target=target, fuse=False, **UNFOLDED).plan()
    assert [step.kind for step in plan.instructions] == ["kernel"] * 6
    assert sorted(step.sources[0] for step in plan.instructions) == sorted(
        ["full_0", "full_1", *CHAIN]
    )
    for done in range(1, 7):
        assert plan.position == done - 1
        assert plan.step() == (done < 6)
        assert len(plan.outputs) == done
    assert_right(plan.outputs)
    assert str(plan).count("launch") == 6


@pytest.mark.parametrize(
    ("groups", "cause"),
    [
        ([["tan_0", "tan_1"]], "makes a cycle"),
        ([["tan_0"], ["tan1"]], "already in group 0"),
        ([["tan_2"]], "no node or value 'tan_2'"),
        (["tan_0"], "groups: expected a list of lists"),
    ],
)
def test_a_bad_grouping_is_refused(groups, cause):
    with pytest.raises(cinter.Error, match=cause):
        cinter.compile(six_ops(), groups=groups)


def squares():
    b = cinter.Builder()
    x = b.input("x", "f32", ["n"])
    b.output("y", b.name(x * x, "square") + b.name(-x, "minus"))
    return b.build()


def test_a_scope_holds_what_was_kept():
    model = cinter.compile(squares(), keep=["square"])
    scope = cinter.Scope(squares())
    with pytest.raises(cinter.Error, match="input 'x' is not set"):
        model.run(scope)
    with pytest.raises(cinter.Error, match=r"expected f32\[n\]"):
        scope["x"] = np.int32([2, 3])
    scope["x"] = np.float32([2, 3])
    model.run(scope)
    assert [scope[name].tolist() for name in ("x", "square", "y")] == [[2, 3], [4, 9], [2, 6]]
    assert str(scope.type("y")) == "f32[n]"
    assert not scope.is_set("minus")
    with pytest.raises(cinter.Error, match="keeps it"):
        scope["minus"]


def test_a_plan_runs_on_the_callers_buffers_again_and_again():
    plan = cinter.compile(squares()).plan()
    x, y = np.float32([2, 3]), np.zeros(2, np.float32)
    plan.bind("x", x)
    plan.bind("y", y)
    plan.validate()
    assert y.tolist() == [0, 0]
    plan.run()
    assert y.tolist() == [2, 6]
    x[0] = 5
    plan.run()
    assert y.tolist() == [20, 6]


def test_a_plan_keeps_its_model_and_its_buffers_alive():
    plan = cinter.compile(squares()).plan()
    plan.bind("x", np.full(1 << 20, 3, np.float32))
    plan.bind("y", np.zeros(1 << 20, np.float32))
    plan.run()
    y = plan.outputs["y"]
    del plan
    assert (y == 6).all()


def test_a_plan_refuses_what_it_could_not_run_on():
    plan = cinter.compile(squares()).plan()
    with pytest.raises(cinter.Error, match="input 'x' is missing"):
        plan.validate()
    with pytest.raises(cinter.Error, match="input 'x': the array must be C-contiguous"):
        plan.bind("x", np.zeros(4, np.float32)[::2])
    with pytest.raises(cinter.Error, match="output 'y': the array is read-only"):
        plan.bind("y", np.frombuffer(bytes(8), np.float32))
    with pytest.raises(cinter.Error, match="no input or output 'z'"):
        plan.bind("z", np.zeros(2, np.float32))
    plan.bind("x", np.zeros(2, np.float32))
    plan.bind("y", np.zeros(3, np.float32))
    with pytest.raises(cinter.Error, match=r"its buffer is f32\[3\]"):
        plan.validate()
