"""An option takes effect, or is an error."""

import cinter
import numpy as np
import pytest
from command import error_of, start
from onnx_text import model_bytes
from small_models import layer

pytestmark = pytest.mark.usefixtures("here")
NO_LAYER = cinter.parse("input %x: f32[n]  %y = neg(%x)  output %y")


def refusing(name):
    return pytest.raises(cinter.Error, match=f"the option '{name}' can't take effect")


def export(program, **options):
    cinter.export(program, "m.so", **options)


@pytest.mark.parametrize("make", [cinter.compile, cinter.explain, export])
@pytest.mark.parametrize(
    "options",
    [
        {"keep_f32": ["*"]},
        {"precision": "i8", "skip": ["lower-precision"]},
        {"tf32": True},
        {"data_dir": "."},
    ],
    ids=str,
)
def test_an_option_that_the_others_leave_idle(make, options):
    with refusing(next(iter(options))):
        make(cinter.read(layer()), **options)


@pytest.mark.parametrize("make", [cinter.compile, cinter.explain, export])
def test_a_precision_needs_a_layer(make):
    with refusing("precision"):
        make(NO_LAYER, precision="f16")


def test_a_precision_needs_weights_that_are_f32_and_constant():
    graph = "(double[n,8] x) => (double[n,8] y) { y = MatMul(x, w) }"
    with refusing("precision"):
        cinter.load(model_bytes(graph, {"w": np.eye(8)}), precision="i8")
    graph = "(float[n,8] x, float[8,8] w) => (float[n,8] y) { y = MatMul(x, w) }"
    w = np.eye(8, dtype=np.float32)
    model = cinter.load(model_bytes(graph, {"w": w}), precision="i8")
    with refusing("precision"):
        model.run({"x": w, "w": w})


def test_options_that_the_target_has_no_use_for():
    with refusing("check"):
        cinter.compile(NO_LAYER, target="reference", check=True)
    for options in {"target": "opencl"}, {"target": "cuda", "skip": ["call-library"]}:
        with refusing("tf32"):
            cinter.explain(NO_LAYER, tf32=True, **options)
    with refusing("cpu"):
        export(NO_LAYER, cpu="x86-64", target="cuda")
    with refusing("threads"):
        export(NO_LAYER, threads=2, cpu="x86-64")


def test_options_of_a_later_step():
    for name, value in {"precision": "i8", "threads": 1, "check": True}.items():
        with refusing(name):
            cinter.read(layer(), **{name: value})
    for name, value in {"memory_limit": 9, "check": True}.items():
        with refusing(name):
            cinter.explain(NO_LAYER, **{name: value})


def test_options_of_an_earlier_step():
    export(NO_LAYER)
    for name, value in {"dump": print, "data_dir": ".", "tuning": False, "dims": {"n": 1}}.items():
        with refusing(name):
            cinter.load("m.so", **{name: value})


@pytest.mark.parametrize("command", [["bench"], ["explain"], ["compile", "-o", "m.so"]], ids=str)
def test_the_commands_agree(command):
    assert "'tf32' can't take effect" in error_of(*command, layer(), "--tf32")


def test_verbose_holds_for_explaining_and_exporting(capfd):
    for make in cinter.explain, export:
        make(cinter.read(layer()), precision="i8", verbose=True)
        assert "after i8" in capfd.readouterr().err
    assert "as loaded" in start("compile", layer(), "-o", "m.so", "--verbose").stderr
