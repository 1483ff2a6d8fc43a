"""The ops that move elements to places that data decides."""

from collections.abc import Sequence

from cinter._core import Value, ops
from cinter._torch.layouts import from_memory
from cinter._torch.rules import (
    BOOL,
    I64,
    U8,
    Operand,
    Site,
    Size,
    UnsupportedError,
    aten,
    rule,
    widened,
    with_an_axis,
)

Indices = Sequence[Value | None]


def _unsigned(indices: Value) -> Value:
    """Only subscripts count from the end. Without its sign bit, a negative index is too large."""
    return ops.cast(indices, I64) & (2**63 - 1)


@rule(aten.embedding)
def embedding(at: Site, table: Value, indices: Value, *_: object) -> Value:
    return ops.take(table, _unsigned(indices), 0)


@rule(aten.index_select.default)
def index_select(at: Site, x: Value, axis: int, indices: Value) -> Value:
    return ops.take(with_an_axis(x), _unsigned(with_an_axis(indices)), axis)


@rule(aten.take.default)
def take(at: Site, x: Value, indices: Value) -> Value:
    return ops.take(ops.reshape(x, [-1]), indices, 0)


@rule(aten.gather.default)
def gather(at: Site, x: Value, axis: int, indices: Value, _: bool) -> Value:
    return ops.take_along_axis(with_an_axis(x), _unsigned(with_an_axis(indices)), axis)


_COMBINERS = {
    "add": "add",
    "sum": "add",
    "multiply": "mul",
    "prod": "mul",
    "amax": "max",
    "amin": "min",
}


@rule(aten.scatter.src, aten.scatter.value, aten.scatter.reduce, aten.scatter.value_reduce)
def scatter(
    at: Site, x: Value, axis: int, indices: Value, new: Operand, reduce: str | None = None
) -> Value:
    if 0 in indices.shape:
        return x
    x, indices, new = with_an_axis(at.wide(x)), with_an_axis(indices), at.wide(at.cast(new))
    # The updates may reach further than the indices.
    for each, length in enumerate(indices.shape[: len(new.shape)]):
        new = ops.slice(new, each, 0, length)
    places = _unsigned(indices)
    combiner = reduce and _COMBINERS[reduce]
    return ops.put_along_axis(x, places, ops.broadcast_to(new, places.shape), axis, combiner)


@rule(aten.scatter_add.default)
def scatter_add(at: Site, x: Value, axis: int, indices: Value, new: Value) -> Value:
    return scatter(at, x, axis, indices, new, "add")


@rule(aten.scatter_reduce.two)
def scatter_reduce(
    at: Site, x: Value, axis: int, indices: Value, new: Value, reduce: str, include_self: bool
) -> Value:
    if reduce not in _COMBINERS:
        raise UnsupportedError(f"by {reduce}")
    if not include_self:
        # Any one of a place's updates is as good a start for an extreme as an infinity is.
        start = {"sum": 0, "prod": 1}.get(reduce, new)
        x = scatter(at, x, axis, indices, start)
    return scatter(at, x, axis, indices, new, reduce)


def _arrange(x: Value, indices: Indices) -> tuple[list[int], int, list[Value]]:
    """An order of the axes in which those that are indexed adjoin, the first such, and the indices.

    As in numpy, they come first unless they adjoin already.
    """
    given = {axis: index for axis, index in enumerate(indices) if index is not None}
    if any(index.dtype in (BOOL, U8) for index in given.values()):
        raise UnsupportedError("with a mask, where data decides a size")
    places = [ops.cast(index, I64) for index in given.values()]
    shape = sum(places[1:], places[0]).shape
    places = [ops.broadcast_to(index, shape) for index in places]
    axes = list(range(len(x.shape)))
    if max(given) - min(given) < len(given):
        return axes, min(given), places
    return [*given, *(axis for axis in axes if axis not in given)], 0, places


def _take_grid(x: Value, indices: Indices) -> Value | None:
    """`x[..., rows[:, None], columns]`, as resizing has it, takes from one axis at a time."""
    first = next(axis for axis, index in enumerate(indices) if index is not None)
    for axis, index in enumerate(indices[first:], first):
        ones = (1,) * (len(indices) - 1 - axis)
        if index is None or index.dtype != I64 or not index.shape or index.shape[1:] != ones:
            return None
        x = ops.take(x, ops.reshape(index, index.shape[:1]), axis)
    return x


@rule(aten.index.Tensor)
def index(at: Site, x: Value, indices: Indices) -> Value:
    if (grid := _take_grid(x, indices)) is not None:
        return grid
    order, axis, places = _arrange(x, indices)
    return at.builder.emit("gather", ops.transpose(x, order), *places, axis=axis)[0]


def _fill_where(x: Value, indices: Indices, new: Value, accumulate: bool) -> Value | None:
    """`x[mask] = number` needs no count of the places."""
    *skipped, mask = indices
    is_one_mask = mask is not None and mask.dtype == BOOL and all(each is None for each in skipped)
    if mask is None or not is_one_mask or any(size != 1 for size in new.shape):
        return None
    ones: list[Size] = [1] * (len(x.shape) - len(skipped) - len(mask.shape))
    new = ops.reshape(new, [])
    return ops.where(ops.reshape(mask, [*mask.shape, *ones]), x + new if accumulate else new, x)


@rule(aten.index_put.default)
def index_put(at: Site, x: Value, indices: Indices, new: Value, accumulate: bool) -> Value:
    dtype = widened(at.dtype) if accumulate else at.dtype
    x, new = at.cast(x, dtype), at.cast(at.cast(new), dtype)
    if (filled := _fill_where(x, indices, new, accumulate)) is not None:
        return filled
    order, axis, places = _arrange(x, indices)
    x = ops.transpose(x, order)
    shape = [*x.shape[:axis], *places[0].shape, *x.shape[axis + len(places) :]]
    spare = list(range(len(new.shape) - len(shape)))
    operands = x, ops.broadcast_to(ops.squeeze(new, spare), shape), *places
    combiner = "add" if accumulate else None
    return from_memory(
        at.builder.emit("scatter", *operands, axis=axis, combiner=combiner)[0], order
    )


@rule(aten.masked_scatter)
def masked_scatter(at: Site, x: Value, mask: Value, new: Value) -> Value:
    if 0 in new.shape:
        raise UnsupportedError("with nothing to scatter")
    mask = ops.reshape(ops.broadcast_to(mask, at.shape), [-1])
    places = ops.where(mask, ops.cumsum(ops.cast(mask, I64), 0) - 1, 0)
    taken = ops.take(ops.reshape(new, [-1]), places, 0)
    return ops.where(ops.reshape(mask, at.shape), ops.reshape(taken, at.shape), x)
