"""Weights in files, and their quantisation."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from numpy.typing import DTypeLike, NDArray

from cinter import _core
from cinter._load import _Path, _path, _wrong


class Quantized(NamedTuple):
    """Integers, which stand for `values * largest / 32767`, or over 127 for int8.

    `largest` has one element for each slice along `axis`, or without an axis is a scalar.
    """

    values: NDArray[Any]
    largest: NDArray[Any]
    axis: int | None = None


def load_weights(
    path: _Path, *, prefix: str = "", dtype: DTypeLike | None = None
) -> dict[str, NDArray[Any]]:
    """Reads a safetensors file, or a folder of raw tensors that its `weights_info.txt` lists.

    The arrays are copies, whatever becomes of the files.

    Args:
        prefix: Takes only the tensors whose names start so, by the rest of their names.
        dtype: Converts each tensor of floats to this float.
    """
    return _core.load_weights(_path("path", "a path", path), prefix, dtype)


def save_weights(path: _Path, weights: Mapping[str, Any]) -> None:
    """A path that ends in `.safetensors` gets such a file, and any other a folder and manifest."""
    if not isinstance(weights, Mapping):
        raise _wrong("weights", "a dict of names to arrays", weights)
    _core.save_weights(_path("path", "a path", path), dict(weights))


def quantize(array: Any, dtype: DTypeLike = "i16", axis: int | None = None) -> Quantized:
    """To int16 or int8, by the largest magnitude of the array, or of each slice along `axis`."""
    return Quantized(*_core.quantize(array, dtype, axis))


def dequantize(quantized: Quantized) -> NDArray[Any]:
    """The float32 values that the result of `quantize` stands for."""
    if not isinstance(quantized, Quantized):
        raise _wrong("quantized", "a Quantized, from quantize", quantized)
    return _core.dequantize(*quantized)
