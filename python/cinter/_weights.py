"""Weights in files, and their quantisation."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from numpy.typing import DTypeLike, NDArray

from cinter import _core
from cinter._load import _Path, _path, _wrong


class Quantized(NamedTuple):
    """A symmetrically quantised tensor, with scale `largest / 32767`, or `largest / 127` for int8.

    `largest` has one element for each slice along `axis`, or without an axis is a scalar.
    """

    values: NDArray[Any]
    largest: NDArray[Any]
    axis: int | None = None


def load_weights(
    path: _Path, *, prefix: str = "", dtype: DTypeLike | None = None
) -> dict[str, NDArray[Any]]:
    """Reads a safetensors file, or a folder of raw tensors that its `weights_info.txt` lists.

    The arrays are copies, so later changes to the files don't affect them.

    Args:
        prefix: Selects the tensors with this prefix, and strips it from their names.
        dtype: Converts floating-point tensors to this dtype.
    """
    return _core.load_weights(_path("path", "a path", path), prefix, dtype)


def save_weights(path: _Path, weights: Mapping[str, Any]) -> None:
    """Writes one file for a `.safetensors` path, or else a folder with a manifest."""
    if not isinstance(weights, Mapping):
        raise _wrong("weights", "a dict of names to arrays", weights)
    _core.save_weights(_path("path", "a path", path), dict(weights))


def quantize(array: Any, dtype: DTypeLike = "i16", axis: int | None = None) -> Quantized:
    """Quantises to int16 or int8, with one scale for the array or for each slice along `axis`."""
    return Quantized(*_core.quantize(array, dtype, axis))


def dequantize(quantized: Quantized) -> NDArray[Any]:
    """The float32 values that the result of `quantize` stands for."""
    if not isinstance(quantized, Quantized):
        raise _wrong("quantized", "a Quantized, from quantize", quantized)
    return _core.dequantize(*quantized)
