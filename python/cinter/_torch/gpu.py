"""Runs a compiled part on CUDA tensors, as one of PyTorch's own ops would run.

Its work goes to the current stream, and PyTorch allocates its results. So PyTorch's rules for
streams, its caching allocator and `torch.cuda.graph` all hold for it, and no memory is lent.
"""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node
from torch.utils._pytree import tree_leaves

from cinter._core import Model
from cinter._torch.layouts import Order
from cinter._torch.part import Part
from cinter._torch.rules import dtype_of
from cinter._torch.sizes import lone_symbol
from cinter._torch.translate import CPU, example_of


def device_of(nodes: Iterable[Node]) -> torch.device:
    """Where their ops are compiled for: the first CUDA device that any has a tensor on."""
    examples = tree_leaves([example_of(node) for node in nodes])
    return next((x.device for x in examples if isinstance(x, Tensor) and x.is_cuda), CPU)


def target_of(device: torch.device) -> str | None:
    return f"cuda:{device.index}" if device.type == "cuda" else None


class DeviceCall:
    def __init__(
        self, model: Model, part: Part, orders: Sequence[Order], device: torch.device
    ) -> None:
        """`orders` are those of the part's outputs."""
        self._model, self._device = model, device
        self._names = [port.name for port in model.inputs]
        examples = [*map(example_of, part.inputs), *part.symbols]
        # For each symbol, the argument that gives it, and the axis if that is a tensor.
        self._sources = {
            symbol: (place, axis)
            for place, x in enumerate(examples)
            for axis, size in (enumerate(x.shape) if isinstance(x, Tensor) else [(None, x)])
            if (symbol := lone_symbol(size)) is not None
        }
        self._outputs = [
            (port.name, example_of(node), order)
            for port, node, order in zip(model.outputs, part.outputs, orders, strict=True)
        ]
        self._shapes = functools.lru_cache(maxsize=256)(self._find_shapes)

    def _find_shapes(self, sizes: tuple[int, ...]) -> list[list[int]]:
        """Those of the outputs, as they lie in memory."""
        values = dict(zip(self._sources, sizes, strict=True))

        def evaluate(size: Any) -> int:
            return size if isinstance(size, int) else int(size.node.expr.xreplace(values))

        return [[evaluate(x.shape[axis]) for axis in order] for _, x, order in self._outputs]

    def _view(self, tensor: Tensor) -> Any:
        device: Any = self._model.device
        return device._borrow(tensor.const_data_ptr(), tensor.shape, dtype_of(tensor.dtype))

    def run(self, arguments: Sequence[Any], inputs: Sequence[Tensor]) -> list[Tensor]:
        """`inputs` are the dense tensors that the model takes for these arguments."""
        sizes = tuple(
            arguments[place] if axis is None else arguments[place].shape[axis]
            for place, axis in self._sources.values()
        )
        results, out = [], {}
        for (name, x, order), shape in zip(self._outputs, self._shapes(sizes), strict=True):
            dense = torch.empty(shape, dtype=x.dtype, device=self._device)
            results.append(dense.permute([order.index(axis) for axis in range(len(order))]))
            out[name] = self._view(dense)
        self._model.run(
            dict(zip(self._names, map(self._view, inputs), strict=True)),
            out=out,
            stream=torch.cuda.current_stream(self._device).cuda_stream,
        )
        return results
