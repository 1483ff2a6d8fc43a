"""A tensor's strides, as the order in which its axes lie in memory."""

from typing import TypeAlias

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from cinter._core import Value, ops

# The axes, outermost first.
Order: TypeAlias = list[int]


def _typical(size: int | torch.SymInt) -> int:
    """Unlike `int`, this makes no guard. A size that depends on data is taken to be large."""
    hint = size if isinstance(size, int) else size.node.hint
    return 2**40 if hint is None else int(hint)


def order_of(tensor: torch.Tensor) -> Order:
    sizes, strides = ([_typical(size) for size in each] for each in (tensor.shape, tensor.stride()))
    axes = list(range(tensor.ndim))
    if 0 in sizes or 0 in strides:
        return axes
    return sorted(axes, key=lambda axis: (-strides[axis], sizes[axis] == 1))


def likely_shape(tensor: torch.Tensor, order: Order) -> list[int] | None:
    """Its sizes in the call that was traced, in that order, if some are symbolic and all known."""
    sizes = [size if isinstance(size, int) else size.node.hint for size in tensor.shape]
    is_open = not all(isinstance(size, int) for size in tensor.shape)
    return [int(sizes[axis]) for axis in order] if is_open and None not in sizes else None


def is_dense(tensor: torch.Tensor) -> bool:
    """Whether its elements have neither gaps nor repeats."""
    step: int | torch.SymInt = 1
    for axis in reversed(order_of(tensor)):
        size = tensor.shape[axis]
        if _typical(size) > 1 and not statically_known_true(tensor.stride(axis) == step):
            return False
        step = step * size
    return True


def fills_its_storage(tensor: torch.Tensor) -> bool:
    storage = tensor.untyped_storage().nbytes()
    is_as_large = statically_known_true(storage == tensor.numel() * tensor.element_size())
    return is_as_large and is_dense(tensor)


def from_memory(x: Value, order: Order) -> Value:
    """Undoes `ops.transpose(x, order)`."""
    return ops.transpose(x, [order.index(axis) for axis in range(len(order))])
