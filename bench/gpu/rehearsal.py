"""Lets code that is written for PyTorch on CUDA run on the CPU, beside the mock of the driver."""

import contextlib
import ctypes
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any


class _Event:
    def __init__(self, enable_timing: bool) -> None:
        self.milliseconds = 0.0

    def record(self) -> None:
        self.milliseconds = time.perf_counter() * 1e3

    def elapsed_time(self, end: "_Event") -> float:
        return end.milliseconds - self.milliseconds


_STREAM = 77


def _call(function: str, *arguments: Any) -> None:
    driver = ctypes.CDLL("libcuda.so.1")
    driver.cuCtxPushCurrent_v2(None)
    status = driver[function](*arguments)
    driver.cuCtxPopCurrent_v2(None)
    if status != 0:
        raise RuntimeError(f"{function} failed with status {status}")


def _synchronize() -> None:
    """The host's tensors stand for the device's, so their work is done before they are read."""
    status = ctypes.c_int()
    _call("cuStreamIsCapturing", ctypes.c_void_p(_STREAM), ctypes.byref(status))
    if not status.value:
        _call("cuStreamSynchronize", ctypes.c_void_p(_STREAM))


class _Graph:
    def __init__(self) -> None:
        self.handle = ctypes.c_void_p()

    def replay(self) -> None:
        _call("cuGraphLaunch", self.handle, ctypes.c_void_p(_STREAM))
        _synchronize()


@contextlib.contextmanager
def _capture(graph: _Graph) -> Iterator[None]:
    _call("cuStreamBeginCapture_v2", ctypes.c_void_p(_STREAM), 0)
    yield
    _call("cuStreamEndCapture", ctypes.c_void_p(_STREAM), ctypes.byref(graph.handle))


def stand_in() -> Any:
    """What is used of `torch.cuda`. Call this before PyTorch is imported."""
    # PyTorch loads NVIDIA's libraries, and a name means the first that was loaded by it. So the
    # mock takes the names, and PyTorch finds the real symbols in the global scope.
    for name in ("libnvrtc.so.13", "libcublasLt.so.13", "libcudnn.so.9"):
        ctypes.CDLL(name)
        for folder in sys.path:
            for real in Path(folder).glob(f"nvidia/*/lib/{name}"):
                ctypes.CDLL(str(real), ctypes.RTLD_GLOBAL)
    return SimpleNamespace(
        Event=_Event,
        Stream=lambda: SimpleNamespace(cuda_stream=_STREAM),
        stream=contextlib.nullcontext,
        synchronize=_synchronize,
        CUDAGraph=_Graph,
        graph=_capture,
        empty_cache=lambda: None,
    )
