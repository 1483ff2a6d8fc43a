"""What keeps a process alive: bounds on a run, and on what a model may ask for."""

import threading
from contextlib import contextmanager

import cinter
import numpy as np
import onnx
import pytest
from command import python
from onnx_text import model_bytes
from small_models import ENDLESS, NONZERO, assert_is_layer, layer, rows

pytestmark = pytest.mark.usefixtures("here")
GO = {"go": np.True_}


@contextmanager
def out_of_resources(words):
    with pytest.raises(cinter.Error, match=words) as caught:
        yield
    assert caught.value.kind == "resources"


@pytest.mark.parametrize("target", ["cpu", "reference"])
def test_a_deadline_or_a_token_stops_an_endless_loop(target):
    model = cinter.compile(cinter.parse(ENDLESS), target=target)
    with out_of_resources("passed its deadline"):
        model.run(GO, timeout=0.05)
    token = cinter.CancelToken()
    threading.Timer(0.05, token.cancel).start()
    with out_of_resources("cancelled"):
        model.run(GO, cancel=token)
    with out_of_resources("cancelled"):
        model.session({}).run(GO, cancel=token)
    token.reset()
    assert model.run({"go": np.False_}, timeout=1e30, cancel=token) == {"y": False}


# One kernel of 10^13 multiplications, in a few megabytes.
LONG_KERNEL = """
    input %x: f32[n]
    %column = reshape(%x, [n, 1])
    %rows = broadcast(%column, [n, n])
    %columns = broadcast(%x, [n, n])
    %products = mul(%rows, %columns)
    %y = reduce(%products, add, [1])
    output %y
"""


def test_a_deadline_stops_one_long_kernel():
    model = cinter.compile(cinter.parse(LONG_KERNEL))
    with out_of_resources("passed its deadline"):
        model.run({"x": np.ones(3_000_000, np.float32)}, timeout=0.1)


def test_terminate_stops_a_run_of_an_inference_session():
    graph = """(bool go) => (bool y) {
        y = Loop ("", go, go) <body = turn (int64 i, bool c, bool v) => (bool d, bool w) {
            d = Identity (c)  w = Identity (v)
        }>
    }"""
    options = cinter.RunOptions()
    threading.Timer(0.3, setattr, (options, "terminate", True)).start()
    with pytest.raises(cinter.Error, match=r"cancelled|terminate"):
        cinter.InferenceSession(model_bytes(graph)).run(None, GO, options)


def test_ctrl_c_stops_a_loop_and_a_compilation():
    code = """
        import os, signal, threading, cinter, numpy, small_models
        signal.signal(signal.SIGINT, signal.default_int_handler)
        builder = cinter.Builder()
        x = builder.input("x", "f32", [8, 1])
        for width in range(2, 20_000):
            x = cinter.ops.softmax(x @ builder.full([width - 1, width], 1, "f32"), [-1])
        builder.output("y", x)
        program, endless = builder.build(), cinter.compile(cinter.parse(small_models.ENDLESS))
        for work in lambda: endless.run({"go": numpy.True_}), lambda: cinter.compile(program):
            threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                work()
            except KeyboardInterrupt:
                print("stopped")
        print(endless.run({"go": numpy.False_})["y"])
    """
    assert python(code) == "stopped\nstopped\nFalse\n"


def test_a_memory_limit_refuses_a_run_and_not_the_next():
    model = cinter.load(layer(), memory_limit=1_000_000, threads=2)
    for _ in range(2):
        with out_of_resources(r"needs at least 1536000 bytes, and its memory limit is 1000000"):
            model.run(rows(2000))
        assert_is_layer(model, count=100)
    # The caller's own buffer is not the run's.
    model.run(rows(2000), out={"y": np.empty_like(rows(2000)["x"])})


def test_it_holds_where_data_decides_the_size():
    model = cinter.load(model_bytes(NONZERO), memory_limit=600_000)
    assert model.run({"x": np.zeros(100_000, np.float32)})["y"].size == 0
    with out_of_resources("its memory limit is 600000"):
        model.run({"x": np.ones(100_000, np.float32)})


def test_what_data_decided_in_one_run_does_not_count_in_the_next():
    graph = """(bool[100000] a, bool[100000] b) => (int64 y) {
        i = NonZero (a)  j = NonZero (b)  k = Concat <axis = 1> (i, j)
        y = ReduceSum <keepdims = 0> (k)
    }"""
    model = cinter.load(model_bytes(graph), memory_limit=1_200_000)
    full = np.ones(100_000, bool)
    for a, b in (full, ~full), (~full, full):
        assert model.run({"a": a, "b": b})["y"] == sum(range(100_000))


RESIDENT = """
        import cinter, numpy, small_models
        def resident(): return int(open("/proc/self/statm").read().split()[1]) * 4096 / 1e6
"""


def test_idle_memory_can_be_released():
    code = """
        text = "input %x: f32[n]  %s = scan(%x, add, 0)  %y = scan(%s, max, 0)  output %y"
        model, x = cinter.compile(cinter.parse(text)), numpy.ones(25_000_000, "f")
        model.run({"x": x})
        held = resident()
        model.release_memory()
        print(held - resident() > 190, model.run({"x": x[:3]})["y"])
    """
    assert python(RESIDENT + code) == "True [1. 2. 3.]\n"


def test_memory_is_flat_over_runs_shapes_and_loads():
    code = """
        path = small_models.layer()
        model, x = cinter.load(path), small_models.rows(1000)["x"]
        def growth(count, step):
            for i in range(count // 10): step(count - 1 - i)
            before = resident()
            for i in range(count): step(i)
            print(resident() - before)
        growth(100_000, lambda i: model.run({"x": x[:1]}))
        growth(1000, lambda i: model.run({"x": x[:i]}))
        growth(500, lambda i: cinter.load(path, cache=i % 5 > 0).run({"x": x[:1]}))
    """
    growths = list(map(float, python(RESIDENT + code).split()))
    assert len(growths) == 3
    assert max(growths) < 3, growths


def test_a_child_works_after_fork():
    code = """
        import os, cinter, small_models
        model = cinter.load(small_models.layer(), threads=2)
        small_models.assert_is_layer(model, count=500)
        if os.fork() == 0:
            small_models.assert_is_layer(model, count=500)
            small_models.assert_is_layer(cinter.load("layer.onnx", cache=False), count=500)
            os._exit(7)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert python(code, OPENBLAS_NUM_THREADS="1") == "7\n"


def under_a_cap(path):
    """What loading and running says, with a gigabyte to spare."""
    code = """
        import resource, sys, cinter
        used = int(open("/proc/self/statm").read().split()[0]) * 4096
        resource.setrlimit(resource.RLIMIT_AS, (used + 2**30,) * 2)
        try:
            model = cinter.load(sys.argv[1])
            print("loaded", flush=True)
            model.run({})
        except cinter.Error as error:
            print(error.kind, error)
    """
    return python(code, path)


ONE = "%one = constant(f32[] {1})\n"
NESTED = "input %x: f32[n]\n%y = iota(" + "floordiv(n*" * 300 + "n" + ", 3)" * 300 + ")\noutput %y"
PAST_A_LIMIT = {
    "rank": (f"input %x: f32{[1] * 17}\noutput %x", "rank 17 is past the limit of 16"),
    "bytes": (ONE + f"%y = broadcast(%one, {[2**30] * 2})\noutput %y", "past the limit of"),
    "fill": ("%y = constant(f32[1000000000] {1})\noutput %y", "past the limit of 268435456 bytes"),
    "regions": ("%y = fusion({" * 40, "nested more than 32 deep"),
    "sizes": (NESTED, "nested more than 200 deep"),
}


@pytest.mark.parametrize("limit", PAST_A_LIMIT)
def test_past_a_limit_comes_a_refusal(limit, here):
    text, words = PAST_A_LIMIT[limit]
    (here / "m.cir").write_text(text)
    said = under_a_cap("m.cir")
    assert said.startswith("bad_input")
    assert words in said


def test_a_huge_sparse_constant_is_refused(here):
    model = onnx.load_from_string(model_bytes("() => (float[n] y) { y = Neg (w) }"))
    parts = map(onnx.numpy_helper.from_array, [np.float32([1]), np.int64([0])], "wi")
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(*parts, [10**9]))
    (here / "m.onnx").write_bytes(model.SerializeToString())
    assert "is past the limit of 268435456 bytes" in under_a_cap("m.onnx")


def test_a_huge_constant_is_not_folded_and_running_out_gives_the_size(here):
    graph = "() => (float[a,b] y) { ones = ConstantOfShape (shape)  y = Cos (ones) }"
    (here / "m.onnx").write_bytes(model_bytes(graph, {"shape": np.int64([10**5, 10**5])}))
    assert (
        under_a_cap("m.onnx")
        == "loaded\nresources out of memory: can't allocate 40000000000 bytes\n"
    )


def test_a_chain_of_100_000_ops_fits_a_small_stack():
    code = """
        import threading, cinter, numpy
        lines = [f"%v{i + 1} = {'add' if i % 2 else 'max'}(%v{i}, %x)" for i in range(100_000)]
        text = "\\n".join(["input %x: i32[n]", "%v0 = neg(%x)", *lines, "output %v100000"])
        def run():
            print(cinter.compile(cinter.parse(text), cache=False).run({"x": numpy.int32([1])}))
        threading.stack_size(1 << 20)
        threading.Thread(target=run).start()
    """
    assert "[50001]" in python(code)
