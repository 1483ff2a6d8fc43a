"""The arrays that go into `Model.run` and come out of it."""

import collections
import gc
import sys

import cinter
import ml_dtypes
import numpy as np
import pytest
from onnx_text import model_bytes

X = np.arange(12, dtype=np.float32).reshape(3, 4)
Y = np.array([10, 20, 30, 40], np.float32)

DTYPES = {
    "bool": np.bool_,
    "i8": np.int8,
    "i16": np.int16,
    "i32": np.int32,
    "i64": np.int64,
    "u8": np.uint8,
    "u16": np.uint16,
    "u32": np.uint32,
    "u64": np.uint64,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "f64": np.float64,
}


@pytest.fixture(scope="module", params=["cpu", "c", "reference"])
def model(request):
    graph = """(float[n,4] x, float[4] y) => (float[n,4] sum, float[n,4] same) {
        sum = Add (x, y)
        same = Identity (x)
    }"""
    return cinter.load(model_bytes(graph), target=request.param)


@pytest.fixture
def identity(tmp_path):
    def load(type_text):
        path = tmp_path / "identity.cir"
        path.write_text(f'input %x: {type_text}\noutput %x as "y"\n')
        return cinter.load(path)

    return load


class Foreign:
    """An array that offers DLPack and nothing else."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


def unaligned(array):
    copy = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


LAYOUTS = {
    "dense": X,
    "fortran": np.asfortranarray(X),
    "every other": np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": X[::-1, ::-1],
    "broadcast": np.broadcast_to(Y, (3, 4)),
    "offset": X[1:],
    "empty": X[:0],
    "unaligned": unaligned(X),
    "read-only": read_only(X),
    "big-endian": X.astype(">f4"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout(model, layout):
    x = LAYOUTS[layout]
    np.testing.assert_array_equal(model.run({"x": x, "y": Y})["sum"], x + Y, strict=True)


@pytest.mark.parametrize("layout", [name for name in LAYOUTS if name != "big-endian"])
def test_any_layout_through_dlpack(model, layout):
    x = LAYOUTS[layout]
    np.testing.assert_array_equal(model.run({"x": Foreign(x), "y": Y})["sum"], x + Y, strict=True)


@pytest.mark.parametrize("name", DTYPES)
def test_every_dtype(identity, name):
    model = identity(f"{name}[n]")
    x = np.array([0, 1, 100, 3], DTYPES[name])
    assert model.inputs[0].dtype == x.dtype
    for given, expected in [(x, x), (x[::2], x[::2])] + [(Foreign(x), x)] * (name != "bf16"):
        np.testing.assert_array_equal(model.run({"x": given})["y"], expected, strict=True)


def test_both_spellings_of_int64(identity):
    model = identity("i64[1]")
    assert [model.run({"x": np.array([7], code)})["y"][0] for code in "lq"] == [7, 7]


@pytest.mark.parametrize("name", ["f32", "bf16", "bool", "i64"])
def test_numpy_scalar(identity, name):
    y = identity(f"{name}[]").run({"x": DTYPES[name](1)})["y"]
    np.testing.assert_array_equal(y, np.array(1, DTYPES[name]), strict=True)


def test_torch_tensors(identity):
    import torch

    model = identity("bf16[4, 3]")
    x = torch.from_numpy(X).bfloat16().T
    np.testing.assert_array_equal(model.run({"x": x})["y"].astype(np.float32), X.T)
    with pytest.raises(cinter.Error, match=r"input 'x': .*meta"):
        model.run({"x": x.to("meta")})
    with pytest.raises(cinter.Error, match=r"input 'x': the dtype .* is not supported"):
        model.run({"x": x.to(torch.complex64)})


def test_any_mapping(model, tmp_path):
    np.savez(tmp_path / "feeds.npz", x=X, y=Y)
    for feeds in (np.load(tmp_path / "feeds.npz"), collections.UserDict(x=X, y=Y)):
        np.testing.assert_array_equal(model.run(feeds)["sum"], X + Y)


def test_feeds_are_left_as_they_were(model):
    x = np.asfortranarray(X)
    feeds = {"x": x, "y": Y}
    references = sys.getrefcount(x), sys.getrefcount(Y)
    model.run(feeds)
    assert (sys.getrefcount(x), sys.getrefcount(Y)) == references
    assert feeds["x"] is x


def test_outputs_own_their_elements(identity):
    model = identity("f32[3, 4]")
    x = X.copy()
    first = model.run({"x": x})["y"]
    second = model.run({"x": x + 1})["y"]
    del model
    gc.collect()
    x[...] = -1
    first *= 2
    np.testing.assert_array_equal(first, 2 * X)
    np.testing.assert_array_equal(second, X + 1)
    assert first.flags.c_contiguous


@pytest.mark.parametrize(
    ("feeds", "cause"),
    [
        ({"y": Y}, r"input 'x' is missing: expected f32\[n, 4\]"),
        ({"x": X, "y": Y, "z": Y}, "no input 'z': the inputs are 'x', 'y'"),
        ({"x": X.astype(np.float64), "y": Y}, "input 'x': .* the dtype is float64, not float32"),
        ({"x": X[0], "y": Y}, r"input 'x': expected f32\[n, 4\], got f32\[4\]"),
        ({"x": X, "y": Y[:3]}, r"input 'y': expected f32\[4\], got f32\[3\]"),
        ({"x": X.tolist(), "y": Y}, "input 'x': expected a numpy array .*, got list"),
        ({"x": X, "y": None}, "input 'y': expected a numpy array .*, got NoneType"),
        ({"x": X, "y": 1.0}, "input 'y': expected a numpy array .*, got float"),
        ({"x": X.astype(np.complex64), "y": Y}, "input 'x': the dtype complex64 is not supported"),
        ({"x": X.astype(object), "y": Y}, "input 'x': the dtype object is not supported"),
        ({"x": X.astype("U1"), "y": Y}, "input 'x': the dtype <U1 is not supported"),
        ({"x": X.astype(ml_dtypes.float8_e5m2), "y": Y}, "input 'x': .* is float8_e5m2, not"),
        ({"x": Foreign(X.astype(">f4")), "y": Y}, "input 'x': .*byte order"),
        ({"x": np.broadcast_to(Y, (2**50, 4)), "y": Y}, "input 'x': Unable to allocate"),
        ({0: X}, "name must be text, got 0"),
        ([X, Y], "expected a dict of input names to arrays, got list"),
        (None, "expected a dict of input names to arrays, got NoneType"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_feeds(model, feeds, cause):
    with pytest.raises(cinter.Error, match=cause):
        model.run(feeds)
    np.testing.assert_array_equal(model.run({"x": X, "y": Y})["sum"], X + Y)


def test_sizes_that_the_graph_cannot_reconcile():
    model = cinter.load(model_bytes("(float[n] a, float[m] b) => (float[n] c) { c = Add (a, b) }"))
    with pytest.raises(cinter.Error) as raised:
        model.run({"a": Y, "b": Y[:3]})
    assert "n = 4 is axis 0 of input 'a'" in str(raised.value)
    assert "m = 3 is axis 0 of input 'b'" in str(raised.value)


def test_out(model):
    buffer = np.zeros_like(X)
    outputs = model.run({"x": X, "y": Y}, out={"same": buffer})
    assert list(outputs) == ["sum", "same"]
    assert outputs["same"] is buffer
    np.testing.assert_array_equal(buffer, X)
    np.testing.assert_array_equal(outputs["sum"], X + Y)


@pytest.mark.parametrize(
    ("out", "cause"),
    [
        ({"total": X.copy()}, "no output 'total'"),
        ({"sum": np.zeros((2, 4), np.float32)}, r"'sum'.*f32\[2, 4\]"),
        ({"sum": np.zeros((3, 4), np.int32)}, r"'sum'.*i32\[3, 4\]"),
        ({"sum": np.zeros((0,), np.float32)}, r"'sum'.*f32\[0\]"),
        ({"sum": read_only(X)}, "output 'sum': the array is read-only"),
        ({"sum": np.asfortranarray(X)}, "output 'sum': the array must be C-contiguous"),
        ({"sum": X.astype(">f4")}, "output 'sum': .* byte order"),
        ({"sum": X.tolist()}, "output 'sum': expected a numpy array, got list"),
        ({"sum": X}, "output 'sum' overlaps that of 'x'"),
        (dict.fromkeys(["sum", "same"], X.copy()), "overlaps"),
        (X.copy(), "expected a dict of output names to arrays, got .*ndarray"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_out(model, out, cause):
    with pytest.raises(cinter.Error, match=cause):
        model.run({"x": X, "y": Y}, out=out)
