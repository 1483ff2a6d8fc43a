"""Arrays and streams on a device, with OpenCL."""

import cinter
import numpy as np
import pytest

X = np.float32([[1, 2], [3, 4]])
PROGRAM = cinter.parse("input %x: f32[n, 2]\n%y = mul(%x, %x)\noutput %y")


@pytest.fixture(scope="module")
def model():
    return cinter.compile(PROGRAM, target="opencl")


def test_an_array_goes_there_and_back(model):
    device = cinter.open_device("opencl:0")
    x = device.put(X.T)
    assert (x.shape, x.dtype, x.device, model.device) == ((2, 2), np.float32, device, device)
    np.testing.assert_array_equal(x.numpy(), X.T, strict=True)
    assert device.put(X[:0]).numpy().shape == (0, 2)


def test_outputs_lie_where_the_inputs_do(model):
    np.testing.assert_array_equal(model.run({"x": X})["y"], X**2, strict=True)
    y = model.run({"x": model.device.put(X)})["y"]
    np.testing.assert_array_equal(model.run({"x": y})["y"].numpy(), X**4)


def test_streams_wait_for_each_others_arrays(model):
    first, second = model.device.new_stream(), model.device.new_stream()
    y = model.device.empty([2, 2])
    assert model.run({"x": model.device.put(X)}, out={"y": y}, stream=first)["y"] is y
    z = model.run({"x": y}, stream=second)["y"]
    np.testing.assert_array_equal(z.numpy(), X**4)


def test_a_plan_runs_on_a_stream(model):
    plan, stream, y = model.plan(), model.device.new_stream(), model.device.empty([2, 2])
    plan.bind("x", model.device.put(X))
    plan.bind("y", y)
    plan.run(stream=stream)
    stream.synchronize()
    np.testing.assert_array_equal([y.numpy(), plan.outputs["y"].numpy()], [X**2, X**2])


def test_only_cuda_arrays_are_shared(model):
    x = model.device.put(X)
    assert x.__dlpack_device__() == (4, 0)
    with pytest.raises(BufferError, match=r"use numpy\(\)"):
        x.__dlpack__()


@pytest.mark.parametrize(
    ("misuse", "cause"),
    [
        (lambda m: cinter.open_device("tpu"), "no device 'tpu'"),
        (lambda m: m.device.put([1]), "expected a numpy array"),
        (lambda m: m.device.empty([-1]), "negative size"),
        (lambda m: m.run({"x": X}, stream="main"), "expected a Stream"),
        (lambda m: m.run({"x": X}, stream=7), "takes no streams from outside"),
        (lambda m: m.run({"x": X}, out={"y": m.device.empty([3, 2])}), r"f32\[3, 2\]"),
        (lambda m: cinter.compile(PROGRAM).run({"x": m.device.put(X)}), "lies on the device"),
        (lambda m: cinter.compile(PROGRAM).run({"x": X}, stream=0), "on the CPU"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_misuse_is_an_error(model, misuse, cause):
    with pytest.raises(cinter.Error, match=cause):
        misuse(model)
