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


# Each is one kernel of 10^13 multiplications, in a few megabytes.
LONG_KERNEL = """
    input %x: f32[n]
    %column = reshape(%x, [n, 1])
    %rows = broadcast(%column, [n, n])
    %columns = broadcast(%x, [n, n])
    %products = mul(%rows, %columns)
    %y = reduce(%products, {})
    output %y
"""
LONG = {"x": np.ones(3_000_000, np.float32)}


@pytest.mark.parametrize(
    ("reduction", "target"),
    [("add, [1]", "cpu"), ("add, [0, 1]", "cpu"), ("max, [0, 1]", "cpu"), ("add, [0, 1]", "c")],
)
def test_a_deadline_stops_one_long_kernel(reduction, target):
    model = cinter.compile(cinter.parse(LONG_KERNEL.format(reduction)), target=target)
    with out_of_resources("passed its deadline"):
        model.run(LONG, timeout=0.05)
    assert model.run({"x": np.float32([3])})["y"] == 9


def test_a_deadline_stops_an_exported_library():
    cinter.export(cinter.parse(LONG_KERNEL.format("add, [0, 1]")), "m.so")
    with out_of_resources("passed its deadline"):
        cinter.load("m.so").run(LONG, timeout=0.05)


def test_loops_that_poll_run_every_iteration():
    text = "input %x: i32[n]  %s = scan(%x, add, 0)  %m = reduce(%s, max, [0])  output %s output %m"
    model = cinter.compile(cinter.parse(text))
    for count in 1, 2**19, 2**20 + 1, 2**23 + 5:
        sums, most = model.run({"x": np.ones(count, np.int32)}).values()
        assert most == count
        assert (sums == np.arange(1, count + 1)).all()


SUPPRESSION = """(float[1,n,4] boxes, float[1,1,n] scores, int64 most) => (int64[k,3] y) {
    y = NonMaxSuppression (boxes, scores, most)
}"""


def disjoint_boxes(count):
    corners = np.arange(count, dtype=np.float32)[None, :, None] * 2 + np.float32([0, 0, 1, 1])
    return {"boxes": corners, "scores": np.ones((1, 1, count), "f"), "most": np.int64(count)}


def test_a_deadline_stops_the_suppression_of_boxes():
    model = cinter.load(model_bytes(SUPPRESSION))
    assert len(model.run(disjoint_boxes(3))["y"]) == 3
    feeds = disjoint_boxes(1_000_000)  # 5 * 10^11 pairs.
    with out_of_resources("passed its deadline"):
        model.run(feeds, timeout=0.2)


def test_a_run_that_is_cancelled_in_its_last_step_fails():
    token = cinter.CancelToken()

    def cancelling(x):
        token.cancel()
        return x + 1

    cinter.register_op("cancelling", cancelling, lambda x: x)
    builder = cinter.Builder()
    builder.output("y", cinter.ops.custom("cancelling", builder.input("x", "f32", [1]))[0])
    model = cinter.compile(builder.build())
    session = model.session({"y": "x"})
    for runner in model, session:
        token.reset()
        with out_of_resources("cancelled"):
            runner.run({"x": np.float32([1])}, cancel=token)
    assert session.state == {}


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


def test_it_counts_the_workspace_of_host_calls():
    graph = "(float[n] x, int64[1] k) => (float[k] v, int64[k] i) { v, i = TopK (x, k) }"
    model = cinter.load(model_bytes(graph), memory_limit=3_500_000)
    x = np.arange(100_000, dtype=np.float32)
    assert model.run({"x": x, "k": np.int64([2])})["i"].tolist() == [99_999, 99_998]
    with out_of_resources("its memory limit is 3500000"):
        model.run({"x": x, "k": np.int64([100_000])})

    model = cinter.load(model_bytes(SUPPRESSION))
    model.run(feeds := disjoint_boxes(2000))
    model = cinter.load(model_bytes(SUPPRESSION), memory_limit=model.stats.arena_bytes + 1)
    with out_of_resources("its memory limit"):
        model.run(feeds | {"boxes": feeds["boxes"] * 0 + np.float32([0, 0, 1, 1])})


def test_it_counts_the_copy_of_a_strided_input():
    text = "input %x: f32[n]  %y = neg(%x)  output %y"
    model = cinter.compile(cinter.parse(text), memory_limit=1_000_000)
    for runner in model, model.session({}):
        assert runner.run({"x": np.ones(200_000, np.float32)})["y"].sum() == -200_000
        with out_of_resources("needs at least 1600000 bytes"):
            runner.run({"x": np.ones(400_000, np.float32)[::2]})
        # No machine could make this copy.
        with out_of_resources(f"input 'x': the run needs at least {2**48} bytes"):
            runner.run({"x": np.broadcast_to(np.float32(1), 2**46)})


RESIDENT = """
        import cinter, numpy, small_models
        def resident(): return int(open("/proc/self/statm").read().split()[1]) * 4096 / 1e6
"""


def test_a_loop_that_stacks_rows_stays_within_the_limit():
    code = """
        from onnx_text import model_bytes
        graph = '''(int64 count, float[25000] x) => (float y) {
            rows = Loop (count, "") <body = turn (int64 i, bool c) => (bool d, float[25000] row) {
                d = Identity (c)  row = Neg (x)
            }>
            y = ReduceMin <keepdims = 0> (rows)
        }'''
        model, x = cinter.load(model_bytes(graph), memory_limit=60_000_000), numpy.ones(25000, "f")
        open("/proc/self/clear_refs", "w").write("5")
        before = resident()
        try:
            model.run({"count": numpy.int64(10**6), "x": x})
        except cinter.Error as error:
            print(error.kind)
        print(model.run({"count": numpy.int64(580), "x": x})["y"])
        peak = open("/proc/self/status").read().split("VmHWM:")[1].split()[0]
        print(int(peak) * 1024 / 1e6 - before)
    """
    kind, least, growth = python(RESIDENT + code).split()
    assert (kind, least) == ("resources", "-1.0")
    assert float(growth) < 68


def test_what_a_huge_request_took_goes_back_but_an_alternating_load_keeps_its_memory():
    code = """
        import resource, threading
        from onnx_text import model_bytes
        graph = '''(float[n] x, int64[1] axes) => (float[?] y, int64[?] z) {
            zero = Constant <value_int = 0> ()  s = CumSum (x, zero)  y = CumSum (s, zero)
            places = NonZero (s)  z = ReduceMax <keepdims = 0> (places, axes)
        }'''
        model, x = cinter.load(model_bytes(graph)), numpy.ones(5_000_000, "f")
        def run(count, axis=1): model.run({"x": x[:count], "axes": numpy.int64([axis])})
        def faults(): return resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        def huge(): run(x.size)
        def in_another_compilation(): run(x.size, axis=0)
        def several_at_once():
            threads = [threading.Thread(target=huge) for _ in range(3)]
            for thread in threads: thread.start()
            for thread in threads: thread.join()
        run(9), run(9, axis=0)
        before = resident()
        for request in huge, in_another_compilation, several_at_once:
            request()
            held = resident() - before
            for _ in range(50): run(9)
            print(held > 70, resident() - before < 10)
        run(500_000)
        start = faults()
        for turn in range(200): run(500_000 if turn % 20 == 0 else 9)
        print(faults() - start < 50)
    """
    assert python(RESIDENT + code).split() == ["True"] * 7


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
