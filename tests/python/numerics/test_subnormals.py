"""Products flush subnormals, which many CPUs are slow on. All other ops keep them, and the caller's
own floating-point mode plays no part."""

import contextlib
import ctypes
import ctypes.util

import cinter
import numpy as np
import pytest
import torch
from onnx_text import model_bytes
from single_nodes import normal

TINY = np.float32(1e-40)
LIBM = ctypes.CDLL(ctypes.util.find_library("m"))
UPWARD = 0x800  # FE_UPWARD, on x86.

PRODUCTS = {
    "matmul": ("MatMul(x, w)", (50, 70), (70, 90)),
    "one row": ("MatMul(x, w)", (1, 300), (300, 500)),
    "one column": ("MatMul(x, w)", (50, 70), (70, 1)),
    "convolution": (
        "Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(x, w)",
        (1, 8, 9, 9),
        (20, 8, 3, 3),
    ),
    "depthwise": ("Conv<pads = [1, 1, 1, 1], group = 24>(x, w)", (1, 24, 9, 9), (24, 1, 3, 3)),
    "winograd": ("Conv(x, w)", (1, 64, 30, 30), (64, 64, 3, 3)),
}


def declared(name, x):
    return f"float{list(x.shape)} {name}"


@pytest.mark.parametrize("is_fed", [False, True], ids=["constant", "fed"])
@pytest.mark.parametrize("tiny", ["x", "w", "terms"])
@pytest.mark.parametrize("kind", PRODUCTS)
def test_a_product_takes_them_as_zero_and_its_epilogue_keeps_them(kind, tiny, is_fed):
    """Were they kept, the product would show in the sum."""
    op, left, right = PRODUCTS[kind]
    factors = {"x": (TINY, 1), "w": (1, TINY), "terms": (1e-21, 1e-21)}[tiny]
    x, w = (np.full(shape, f, "f") for shape, f in zip((left, right), factors, strict=True))
    feeds = {"x": x, "w": w} if is_fed else {"x": x}
    inputs = ", ".join(declared(*feed) for feed in feeds.items())
    graph = f"({inputs}) => (y) {{ p = {op}  q = Add(p, bias)  y = Add(q, q) }}"
    model = cinter.load(
        model_bytes(graph, {"bias": TINY, **({} if is_fed else {"w": w})}), threads=2
    )
    assert np.all(model.run(feeds)["y"] == 2 * TINY)
    report = model.check(feeds)
    assert report.ok, report


@pytest.mark.parametrize("rows", [1, 40])
def test_the_ops_that_make_a_products_operands_keep_them(rows):
    graph = f"""(float[{rows},32] a, float[32,48] b) => (y) {{
        x = Mul(a, huge)  w = Mul(b, huge)  y = MatMul(x, w) }}"""
    model = cinter.load(model_bytes(graph, {"huge": np.float32(2**120)}))
    feeds = {"a": np.full((rows, 32), 2**-130, "f"), "b": np.full((32, 48), 2**-130, "f")}
    assert np.all(model.run(feeds)["y"] == 2**-15)


@contextlib.contextmanager
def unusual_mode():
    """Flushes subnormals and rounds upward, and must still do so at the end."""
    assert torch.set_flush_denormal(True)
    LIBM.fesetround(UPWARD)
    try:
        yield
        assert TINY + TINY == 0
        assert np.float32(1) + np.float32(1e-10) > 1
    finally:
        LIBM.fesetround(0)
        torch.set_flush_denormal(False)


GRAPH = """(float[n,64] x, float[n,64] small) => (float[n,64] product, float[n,64] sum) {
    product = MatMul(x, w)  folded = Add(tiny, tiny)
    part = Add(small, small)  sum = Add(part, folded) }"""


@pytest.mark.parametrize("way", ["cpu", "c", "reference", "exported"])
def test_the_callers_mode_changes_no_result_and_is_left_as_it_was(way, tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(model_bytes(GRAPH, {"w": normal(64, 64), "tiny": TINY}))
    feeds = {"x": normal(600, 64), "small": np.full((600, 64), TINY)}

    def results(name):
        if way != "exported":
            return cinter.load(path, target=way, threads=2, cache=False).run(feeds)
        cinter.export(path, tmp_path / f"{name}.so")
        return cinter.load(tmp_path / f"{name}.so", threads=2).run(feeds)

    with unusual_mode():
        unusual = results("unusual")
    assert np.all(unusual["sum"] == 4 * TINY)
    np.testing.assert_array_equal(unusual["product"], results("usual")["product"])
    assert TINY + TINY > 0


def test_nor_does_that_of_pytorchs_threads():
    """Each of them flushes here, as it does if it is started after `set_flush_denormal`."""
    gomp = ctypes.CDLL(torch._C.__file__)

    def on_each_thread(flush):
        body = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: torch.set_flush_denormal(flush))
        gomp.GOMP_parallel(body, None, 2, 0)

    x = torch.full((1 << 22,), float(TINY))
    add = torch.compile(lambda a: a + a, backend="cinter", options={"threads": 2})
    add(x)
    on_each_thread(True)
    try:
        y, eager = add(x), x + x
    finally:
        on_each_thread(False)
    assert not eager.any()
    assert np.all(y.numpy() == 2 * TINY)
