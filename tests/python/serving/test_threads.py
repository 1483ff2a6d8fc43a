"""Cinter among Python's threads."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import cinter
import numpy as np
import pytest
from command import python
from onnx_text import model_bytes

WEIGHTS = np.random.default_rng(0).standard_normal((256, 256), np.float32)
ONNX = model_bytes(
    "(float[n,256] x) => (float[n,256] y) { h = MatMul (x, w)  t = Tanh (h)  y = MatMul (t, w) }",
    {"w": WEIGHTS},
)


@pytest.fixture(scope="module")
def model():
    return cinter.load(ONNX, threads=2)


def test_many_threads_run_one_model(model):
    rng = np.random.default_rng(1)
    inputs = [rng.standard_normal((rows, 256), np.float32) for rows in (1, 3, 40, 200, 333)]
    expected = [model.run({"x": x})["y"] for x in inputs]
    with ThreadPoolExecutor(6) as pool:
        results = pool.map(lambda x: model.run({"x": x})["y"], inputs * 40)
        for actual, wanted in zip(results, expected * 40, strict=True):
            np.testing.assert_array_equal(actual, wanted)
    assert model.stats.compilations == 1


def test_a_compilation_holds_up_only_the_runs_that_need_one():
    begun, go_on = threading.Event(), threading.Event()

    def slow(program):
        begun.set()
        assert go_on.wait(60)
        return program

    def feeds(axis):
        return {"x": np.ones((2, 3, 4), np.float32), "axes": np.int64([axis])}

    graph = "(float[2,3,4] x, int64[1] axes) => (float[?,?,?] y) { y = ReduceSum (x, axes) }"
    model = cinter.load(model_bytes(graph), passes=[cinter.GraphPass("slow", slow)])
    go_on.set()
    model.run(feeds(0))
    for event in begun, go_on:
        event.clear()
    with ThreadPoolExecutor(2) as pool:
        waiting = [pool.submit(model.run, feeds(1)) for _ in range(2)]
        assert begun.wait(60)
        assert model.run(feeds(0))["y"].shape == (1, 3, 4)
        assert model.plan().instructions
        with pytest.raises(cinter.Error, match="deadline"):
            model.run(feeds(2), timeout=0.01)
        go_on.set()
        assert [run.result()["y"].shape for run in waiting] == [(2, 1, 4)] * 2
    assert model.stats.compilations == 2


def releases_the_gil(call):
    """Whether another thread ever runs during `call`, while Python itself switches no threads."""
    go, ran = threading.Event(), threading.Event()
    other = threading.Thread(target=lambda: (go.wait(), ran.set()))
    other.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        go.set()
        for _ in range(200):
            call()
            if ran.is_set():
                return True
        return False
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_the_gil_is_released(model):
    feeds = {"x": np.ones((2000, 256), np.float32)}
    model.run(feeds)
    assert not releases_the_gil(lambda: sum(range(10_000)))
    assert releases_the_gil(lambda: model.run(feeds))
    assert releases_the_gil(lambda: cinter.load(ONNX))


def test_python_exits_while_a_daemon_thread_runs_a_model(tmp_path):
    (tmp_path / "model.onnx").write_bytes(ONNX)
    code = """if True:
        import threading, cinter, numpy
        model, running = cinter.load("model.onnx", threads=2), threading.Event()
        def serve():
            while True:
                model.run({"x": numpy.ones((64, 256), numpy.float32)})
                running.set()
        threading.Thread(target=serve, daemon=True).start()
        running.wait()
    """
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, timeout=60
    )
    assert (done.returncode, done.stderr) == (0, b"")


def test_openmps_binding_does_not_confine_our_threads():
    code = """
        import os
        allowed = os.sched_getaffinity(0)
        import torch, cinter, numpy
        assert len(os.sched_getaffinity(0)) == 1
        model = cinter.compile(cinter.parse("input %x: f32[n]  %y = exp(%x)  output %y"))
        before = set(os.listdir("/proc/self/task"))
        for _ in range(50):
            model.run({"x": numpy.zeros(1 << 22, "f4")})
        ours = set(os.listdir("/proc/self/task")) - before
        print(len(ours) > 0, all(os.sched_getaffinity(int(x)) == allowed for x in ours))
    """
    assert python(code, OMP_PROC_BIND="true") == "True True\n"
