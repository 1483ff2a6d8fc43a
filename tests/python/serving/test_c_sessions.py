"""The C API's sessions, deadlines and cancelling."""

import ctypes
import threading
from pathlib import Path

import cinter
import numpy as np
import pytest
from onnx_text import model_bytes
from single_nodes import normal

pytestmark = pytest.mark.usefixtures("here")
OK, BAD_INPUT, RESOURCES, TOO_SMALL = 0, 1, 2, 5

DECODER = """(float[b, 2, n, 16] q, float[b, 2, p, 16] past, float[b, 3] total, int64[1] at)
    => (float[b, 2, n, 16] y, float[b, 2, ?, 16] present, float[b, 3] sum) {
    present = Concat <axis = 2> (past, q)
    keys = Transpose <perm = [0, 1, 3, 2]> (present)  scores = MatMul (q, keys)
    weights = Softmax (scores)  y = MatMul (weights, present)
    step = Gather (table, at)  sum = Add (total, step)
}"""
ENDLESS = """(float[4] x, int64[1] count) => (float[4] y) {
    y = Loop (count, , x) <body = step (int64 i, bool go, float[4] h) => (bool on, float[4] next) {
        on = Identity (go)  next = Cos (h)
    }>
}"""


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("bytes", ctypes.c_int64),
        ("rank", ctypes.c_int32),
        ("shape", ctypes.c_int64 * 16),
    )


class Limits(ctypes.Structure):
    _fields_ = (("seconds", ctypes.c_double), ("cancel", ctypes.POINTER(ctypes.c_int32)))


def tensors(*arrays):
    each = [
        Tensor() if x is None else Tensor(x.ctypes.data, x.nbytes, x.ndim, x.shape) for x in arrays
    ]
    return (Tensor * len(each))(*each)


def opened(graph, constants=None):
    Path("m.onnx").write_bytes(model_bytes(graph, constants))
    cinter.export("m.onnx", "m.so")
    # Each test's library has the same SONAME, and a path of its own.
    c, model = ctypes.CDLL(Path("m.so").resolve()), ctypes.c_void_p()
    c.m_last_error.restype = ctypes.c_char_p
    assert c.m_create(2, ctypes.c_int64(0), ctypes.byref(model)) == OK
    return c, model


def test_a_session_gives_what_pythons_does():
    c, model = opened(DECODER, {"table": np.float32([1, 10])})
    session, names = ctypes.c_void_p(), (ctypes.c_char_p * 4)(b"present", b"past", b"sum", b"none")
    assert c.m_session_create(model, names, 2, ctypes.byref(session)) == BAD_INPUT
    assert b"the model has no input 'none'" in c.m_last_error()
    names[3] = b"total"
    assert c.m_session_create(model, names, 2, ctypes.byref(session)) == OK
    theirs = cinter.load("m.onnx").session({"present": "past", "sum": "total"})

    def step(q, at, y, total=None, present=None):
        outputs, index = tensors(y, present, None), np.int64([at])
        return c.m_session_run(session, tensors(q, None, total, index), outputs, None), outputs

    # The cache outgrows its buffer on the way, and runs that fail leave no trace.
    for length in 3, 1, 70, 1:
        q = normal(2, 2, length, 16) + length
        y = np.empty_like(q)
        assert step(q, 2, y)[0] == BAD_INPUT
        assert step(q, 1, y[:1])[0] == TOO_SMALL
        assert step(q, 1, y, present=y[:0, :, :1].copy())[0] == TOO_SMALL
        status, outputs = step(q, 1, y)
        assert status == OK
        np.testing.assert_array_equal(y, theirs.run({"q": q, "at": np.int64([1])})["y"])
        assert tuple(outputs[1].shape[:4]) == theirs.state["past"].shape

    present, total = np.empty((2, 2, 76, 16), np.float32), np.ones((2, 3), np.float32)
    assert step(q, 0, y, total, present)[0] == OK
    theirs.run({"q": q, "at": np.int64([0]), "total": total})
    np.testing.assert_array_equal(present, theirs.state["past"])
    c.m_session_reset(session)
    assert step(q, 0, y)[1][1].shape[2] == 1
    c.m_session_destroy(session)
    c.m_destroy(model)


def test_a_deadline_or_another_thread_stops_a_run():
    c, model = opened(ENDLESS)
    x, y, flag = normal(4), np.empty(4, np.float32), ctypes.c_int32(0)

    def run(count, seconds):
        limits, counts = Limits(seconds, ctypes.pointer(flag)), np.int64([count])
        status = c.m_run_within(model, tensors(x, counts), tensors(y), ctypes.byref(limits))
        return status, c.m_last_error() if status else None

    assert run(2**62, 0.05) == (RESOURCES, b"the run has passed its deadline")
    assert run(1, -1)[0] == BAD_INPUT
    assert run(1, 1000) == (OK, None)
    np.testing.assert_allclose(y, np.cos(x), rtol=1e-6)
    threading.Timer(0.05, setattr, (flag, "value", 1)).start()
    assert run(2**62, 0) == (RESOURCES, b"the run was cancelled")
    c.m_destroy(model)
