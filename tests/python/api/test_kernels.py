"""Tensor expressions, schedules, the engine and the registry."""

import ctypes
import gc
import subprocess

import cinter
import numpy as np
import pytest
from cinter import ExecutionEngine, Module, Symbol, packed, te

SHAPE = (100, 32)
A = np.arange(3200, dtype=np.float32).reshape(SHAPE) % 17
B = A[::-1] - 5


@pytest.fixture(params=[("cpu", 0), ("cpu", 3), ("c", 1)], ids=str)
def engine(request):
    return ExecutionEngine(request.param[0], optimization=request.param[1])


def matrices():
    return te.placeholder("a", "f32", SHAPE), te.placeholder("b", "f32", SHAPE)


def plainly(name, *parameters):
    return te.lower(te.Schedule(parameters[-1]), name, parameters)


def add():
    a, b = matrices()
    return plainly("add", a, b, te.compute("c", SHAPE, lambda i, j: a[i, j] + b[i, j]))


def result_of(function, *inputs, shape=SHAPE, engine=None):
    engine = engine or ExecutionEngine()
    engine.link(Module([function]))
    result = np.full(shape, np.nan, np.float32)
    engine.function(function.name)(*inputs, result)
    return result


def test_an_add_through_packed_arguments(engine):
    engine.link(Module([add()]))
    call = packed.Function(engine.lookup("add"))
    c = np.zeros_like(A)
    arguments = packed.pack(A + 0, B, c)
    assert ctypes.sizeof(arguments) == 3 * 32
    gc.collect()
    call(arguments, 2)
    with pytest.raises(cinter.Error, match="expected 3 arguments, got 2"):
        packed.check()
    call(arguments, 3)
    packed.check()
    np.testing.assert_array_equal(c, A + B)


def test_a_product_of_an_inlined_sum(engine):
    a, b = matrices()
    total = te.compute("total", SHAPE, lambda i, j: a[i, j] + b[i, j])
    c = te.compute("c", SHAPE, lambda i, j: total[i, j] * b[i, j])
    flat = te.placeholder("flat", "f32", [3200])
    schedule = te.Schedule(c)
    schedule.compute_inline(total)
    schedule[c].bind(flat)
    function = te.lower(schedule, "product", [a, b, flat])
    assert "total" not in str(function)
    result = result_of(function, A, B, shape=3200, engine=engine)
    np.testing.assert_array_equal(result, ((A + B) * B).ravel())


def test_a_function_calls_another(engine):
    a, b = matrices()
    (total,) = te.call(add(), [a, b])
    outer = plainly("outer", a, b, te.compute("c", SHAPE, lambda i, j: 2 * total[i, j]))
    assert "call add" in str(outer)
    np.testing.assert_array_equal(result_of(outer, A, B, engine=engine), 2 * (A + B))


def test_an_external_tanh(engine):
    a, _ = matrices()
    c = te.compute("c", SHAPE, lambda i, j: te.call_extern("tanh", a[i, j] / 8))
    result = result_of(plainly("squash", a, c), A, engine=engine)
    np.testing.assert_allclose(result, np.tanh(A.astype(np.float64) / 8), 3e-7)


def test_a_raw_module_calls_a_registered_function_and_reads_a_variable(engine):
    unary = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)
    bias = ctypes.c_double(0.5)
    cinter.register_function("cube", unary(lambda x: x**3))
    cinter.register_variable("bias", bias)
    gc.collect()
    engine.add_llvm_ir("""
        @bias = external global double
        declare double @cube(double)
        define double @biased_cube(double %x) {
          %cubed = call double @cube(double %x)
          %bias = load double, ptr @bias
          %y = fadd double %cubed, %bias
          ret double %y
        }""")
    assert unary(engine.lookup("biased_cube"))(2) == 8.5
    bias.value = 1
    assert unary(engine.lookup("biased_cube"))(3) == 28
    assert engine.lookup("bias") == ctypes.addressof(bias)

    def formula(i):
        own = te.call_extern("biased_cube", te.cast(i, "f64"), dtype="f64")
        return te.cast(own + te.call_extern("cube", 2) * te.variable("bias"), "f32")

    function = plainly("mixed", te.compute("y", [3], formula))
    assert result_of(function, shape=3, engine=engine).tolist() == [9, 10, 17]


def test_an_address_is_registered_with_its_dtypes():
    engine = ExecutionEngine()
    cinter.register_function("cosine", engine.lookup("cos"), "f64", ["f64"])
    y = te.compute("y", [], lambda: te.cast(te.call_extern("cosine", 0), "f32"))
    assert result_of(plainly("one", y), shape=()) == 1


def test_sizes_and_scalars_are_arguments():
    skip, scale = Symbol("skip"), te.placeholder("scale", "f32", [])
    ramp = te.compute("ramp", [Symbol("n")], lambda i: (i + skip) * scale[()])
    assert result_of(plainly("ramp", skip, scale, ramp), 10, 0.5, shape=3).tolist() == [5, 5.5, 6]


@pytest.mark.parametrize("n", [1, 3])
def test_indices_compare_by_value(n):
    eye = te.compute("eye", [n, n], lambda i, j: te.where(i == j, 1.0, te.where(i != 0, 0, -1.0)))
    expected = np.where(np.eye(n), 1, -1.0 * (np.arange(n) == 0)[:, None])
    np.testing.assert_array_equal(result_of(plainly("eye", eye), shape=(n, n)), expected)
    x = te.placeholder("x", "f32", [n])
    y = te.compute("y", [n], lambda i: te.choose(i >= 1, x[i - 1], 9))
    assert result_of(plainly("shift", x, y), A[0, :n], shape=n).tolist() == [9, 0, 1][:n]


def tiled(s, a, c, i, j, k):
    io, jo, ii, ji = s[c].tile(i, j, 6, 16)
    s[c].reorder(k, ii, ji).unroll(ii).vectorize(ji).cache_write(k).parallel(s[c].fuse(io, jo))


def cached(s, a, c, i, j, k):
    s[s.cache_read(a, c)].compute_at(s[c], i)
    s[c].prefetch(i, a, (i + 1) * 32)


def factored(s, a, c, i, j, k):
    partial = s.rfactor(c, s[c].split(k, 5)[1])
    s[partial].parallel(partial.axes[0])


def on_threads(s, a, c, i, j, k):
    s[c].bind(i, "block").bind(j, "thread")


@pytest.mark.parametrize(
    ("primitives", "kinds"),
    [
        (tiled, {"parallel", "unrolled", "vector"}),
        (cached, set()),
        (factored, {"parallel"}),
        (on_threads, {"parallel", "thread"}),
    ],
)
def test_no_schedule_changes_a_result(primitives, kinds):
    a, b = matrices()
    k = te.reduce_axis("k", 32)
    c = te.compute("c", [100, 100], lambda i, j: te.sum(a[i, k] * b[j, k], k))
    schedule = te.Schedule(c)
    assert schedule[c].loops == (*c.axes, k)
    primitives(schedule, a, c, *schedule[c].loops)
    function = te.lower(schedule, "product", [a, b, c])
    assert str(function) != str(plainly("product", a, b, c))
    assert {loop.kind for loop in function.loops} - {"serial"} == kinds
    np.testing.assert_array_equal(result_of(function, A, B, shape=(100, 100)), A @ B.T)


def test_a_stage_and_a_kernel_outlive_what_made_them():
    a, _ = matrices()
    k = te.reduce_axis("k", 32)
    c = te.compute("c", [100], lambda i: te.reduce("max", a[i, k], k))
    stage = te.Schedule(c)[c]
    engine = ExecutionEngine()
    engine.link(Module([plainly("peaks", a, c)]))
    peaks = engine.function("peaks")
    del engine
    gc.collect()
    assert [index.extent for index in stage.split(k, 8)] == [4, 8]
    result = np.zeros(100, np.float32)
    peaks(B, result)
    np.testing.assert_array_equal(result, B.max(1))


def test_a_module_is_plain_c(tmp_path):
    module = Module([add()])
    (tmp_path / "add.c").write_text(module.c_header() + module.c_source())
    subprocess.run(["cc", "-std=c11", "-shared", "-fPIC", "add.c"], cwd=tmp_path, check=True)
    c = np.zeros_like(A)
    assert ctypes.CDLL(tmp_path / "a.out").add(A.ctypes, B.ctypes, c.ctypes) == 0
    np.testing.assert_array_equal(c, A + B)


def long_chain(x):
    for _ in range(200_000):
        x = x + 1
    return x


@pytest.mark.parametrize(
    ("misuse", "cause"),
    [
        (lambda a, c, s: te.compute("y", [100], lambda i: a[i + 1, 0]), "may leave it"),
        (lambda a, c, s: te.compute("y", [1], lambda i: a[i]), "has 2 axes"),
        (lambda a, c, s: te.compute("y", [1], lambda i: None), "expected an Expr or a Reduction"),
        (lambda a, c, s: te.compute("y", [2], lambda i: 1 if i < 1 else 2), "only a run knows"),
        (lambda a, c, s: te.compute("y", [], lambda: long_chain(a[0, 0])), "past the limit"),
        (lambda a, c, s: te.placeholder("p", "f32", [-1]), "negative size"),
        (lambda a, c, s: te.reduce("mean", 1.0, []), "no elementwise op 'mean'"),
        (lambda a, c, s: te.call_extern("absent"), "no symbol 'absent'"),
        (lambda a, c, s: s[a], "does not compute 'a'"),
        (lambda a, c, s: s[c].parallel(s[c].loops[1]), "rfactor it first"),
        (lambda a, c, s: s[c].unroll(Symbol("n")), "'n'"),
        (lambda a, c, s: s[c].split(c.axes[0], 0), "can't split"),
        (lambda a, c, s: s[c].bind(c.axes[0], "warp"), "no GPU axis 'warp'"),
        (lambda a, c, s: s[c].compute_at(te.Schedule(c)[c], c.axes[0]), "another schedule"),
        (lambda a, c, s: te.lower(s, "f", [c]), "'a'"),
        (lambda a, c, s: ExecutionEngine().lookup("absent"), "no symbol 'absent'"),
        (lambda a, c, s: ExecutionEngine().add_llvm_ir("define oops"), "line 1"),
        (lambda a, c, s: ExecutionEngine(optimization=4), "from 0 to 3"),
        (lambda a, c, s: result_of(add(), A), "expected 3 arguments, got 2"),
        (lambda a, c, s: result_of(add(), A, B[1:]), r"expected f32\[100, 32\]"),
        (lambda a, c, s: result_of(add(), A, "B"), "argument 'b': expected a numpy array"),
        (lambda a, c, s: packed.pack(A.T), "C-contiguous"),
        (lambda a, c, s: cinter.register_function("f", abs), "expected a ctypes function"),
        (lambda a, c, s: cinter.register_function("f", 0), "null"),
        (lambda a, c, s: cinter.register_variable("v", ctypes.c_int8()), "32 or 64 bits"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_misuse_is_an_error(misuse, cause):
    a, _ = matrices()
    k = te.reduce_axis("k", 32)
    c = te.compute("c", [100], lambda i: te.sum(a[i, k], k))
    with pytest.raises(cinter.Error, match=cause):
        misuse(a, c, te.Schedule(c))


@pytest.mark.parametrize(("name", "cause"), [("int", "a keyword"), ("exp", "the C library")])
def test_a_name_that_c_has_is_refused(name, cause):
    a, _ = matrices()
    with pytest.raises(cinter.Error, match=cause):
        Module([plainly(name, a, te.compute("c", SHAPE, lambda i, j: a[i, j]))])


def test_an_engine_does_not_interpret():
    with pytest.raises(cinter.Error, match="has no kernels"):
        ExecutionEngine("reference")
