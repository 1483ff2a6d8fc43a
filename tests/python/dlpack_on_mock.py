"""Needs a process whose CUDA is the mock. `test_cuda.py` starts one."""

import ctypes
import weakref

import cinter
import numpy as np

mock = ctypes.CDLL("libcuda.so.1")


def copies():
    kinds = (b"cuMemcpyHtoDAsync_v2", b"cuMemcpyDtoHAsync_v2", b"cuMemcpyDtoDAsync_v2")
    return sum(map(mock.mock_calls, kinds))


class Foreign:
    """Another library's tensor, which offers nothing but DLPack."""

    def __init__(self, array):
        self.array = array
        self.streams = []

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, *, stream=None):
        self.streams.append(stream)
        return self.array.__dlpack__(stream=stream)


device = cinter.open_device("cuda")
model = cinter.compile(cinter.parse("input %x: f32[n]  %y = neg(%x)  output %y"), target="cuda")
numbers = np.arange(5, dtype=np.float32)
x, out = Foreign(device.put(numbers)), Foreign(device.empty([5]))
before = copies()

y = model.run({"x": x}, stream=77)["y"]
assert y.__dlpack_device__() == (2, 0)
assert model.run({"x": Foreign(y)}, out={"y": out})["y"] is out
# DLPack's 1 is the default stream.
assert (x.streams, out.streams) == ([77], [1])
assert copies() == before
np.testing.assert_array_equal(y.numpy(), -numbers)
np.testing.assert_array_equal(out.array.numpy(), numbers)


def start_copy(to, source, stream):
    """Another library's work, of which Cinter is told nothing."""
    words = to._address, source._address, numbers.nbytes, stream
    mock.cuCtxPushCurrent_v2(None)
    assert mock.cuMemcpyDtoDAsync_v2(*map(ctypes.c_size_t, words)) == 0
    mock.cuCtxPopCurrent_v2(None)


def finish(stream):
    mock.cuCtxPushCurrent_v2(None)
    assert mock.cuStreamSynchronize(ctypes.c_size_t(stream)) == 0
    mock.cuCtxPopCurrent_v2(None)


# A consumer drops an output while its own stream has yet to read it.
x, zeros, seen = device.put(numbers), device.put(0 * numbers), device.empty([5])
y = model.run({"x": x}, stream=77)["y"]
capsule, address = y.__dlpack__(stream=78), y._address
start_copy(seen, y, 78)
del y, capsule
y = model.run({"x": zeros}, stream=77)["y"]
finish(77)
finish(78)
assert y._address == address
np.testing.assert_array_equal(seen.numpy(), -numbers)

# An array is assigned to while a run has yet to read it.
y = model.run({"x": x}, stream=77)["y"]
x._assign(0 * numbers)
np.testing.assert_array_equal(y.numpy(), -numbers)


class Pooled:
    """A tensor whose library hands its memory out again as soon as nobody holds it."""

    def __init__(self, array):
        self.array, self.is_free = array, False

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, **_):
        # The mock's memory is the host's, so numpy makes the capsule, but for its device.
        memory = (ctypes.c_float * 5).from_address(self.array._address)
        weakref.finalize(memory, setattr, self, "is_free", True)
        capsule = np.frombuffer(memory, np.float32).__dlpack__()
        pointer_in = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.py_object, ctypes.c_char_p)
        tensor = pointer_in(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        ctypes.c_int32.from_address(tensor + 8).value = 2
        return capsule


# An input is dropped while the run has yet to read it.
pooled, stream = Pooled(device.put(numbers)), device.new_stream()
y = model.run({"x": pooled}, stream=stream)["y"]
assert not pooled.is_free
stream.synchronize()
assert pooled.is_free

# A plan asks for its tensors before each run, on the stream of that run.
plan, bound = model.plan(), Foreign(device.put(numbers))
plan.bind("x", bound)
for stream in 77, 78:
    plan.run(stream=stream)
assert bound.streams == [1, 77, 78]


class Particular(Foreign):
    """As PyTorch's tensors are, which refuse unless their own device is the current one."""

    def __dlpack__(self, *, stream=None):
        current = ctypes.c_int()
        mock.cuCtxGetDevice(ctypes.byref(current))
        if current.value != self.__dlpack_device__()[1]:
            raise BufferError("another device is the current one")
        return super().__dlpack__(stream=stream)


second = cinter.compile(model.program, target="cuda:1")
y = second.run({"x": Particular(cinter.open_device("cuda:1").put(numbers))})["y"]
assert y.__dlpack_device__() == (2, 1)
np.testing.assert_array_equal(y.numpy(), -numbers)

# An array that was lent is dropped for good, while its consumer's stream has yet to read it.
lent = device.put(numbers)
capsule, waits = lent.__dlpack__(stream=78), mock.mock_calls(b"cuCtxSynchronize")
start_copy(seen, lent, 78)
del lent, capsule
device.empty([5])
assert mock.mock_calls(b"cuCtxSynchronize") == waits
finish(78)
np.testing.assert_array_equal(seen.numpy(), numbers)
