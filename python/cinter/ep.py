"""Cinter as a plugin execution provider of ONNX Runtime."""

from pathlib import Path

from cinter import _core

__all__ = ["get_ep_name", "get_library_path"]


def get_library_path() -> str:
    """The library to give to `onnxruntime.register_execution_provider_library`."""
    if not hasattr(_core, "take_provider_report"):
        raise _core.Error(
            "this build has no execution provider: install micromamba or the headers of "
            "ONNX Runtime, and build again with -DCINTER_PROVIDER=ON"
        )
    return str(Path(_core.__file__).with_name("libcinter_core.so"))


def get_ep_name() -> str:
    """Its name among `onnxruntime.get_ep_devices()` and in a session's `get_providers()`."""
    return "CinterExecutionProvider"
