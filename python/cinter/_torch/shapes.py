"""The ops that move elements to places that sizes decide."""

from collections.abc import Sequence
from typing import Any

import torch

from cinter._core import Value, ops
from cinter._core import _composites as composites
from cinter._torch.layouts import fills_its_storage, from_memory, order_of
from cinter._torch.rules import (
    BOOL,
    I64,
    Operand,
    Rule,
    Site,
    Size,
    UnsupportedError,
    aten,
    rule,
    with_an_axis,
)


@rule(aten.alias, aten.clone, aten.lift_fresh_copy, aten._to_copy)
@rule(torch.ops.prims.convert_element_type, torch.ops.prims.copy_strided)
def same(at: Site, x: Value, *_: object) -> Value:
    return x


@rule(aten.view.default, aten.squeeze, aten.unsqueeze)
def reshape(at: Site, x: Value, *_: object) -> Value:
    return ops.reshape(x, at.shape)


@rule(aten.expand)
def expand(at: Site, x: Value, *_: object) -> Value:
    return at.filled(x)


@rule(aten.copy.default)
def copy(at: Site, _: Value, source: Operand, *__: object) -> Value:
    return at.filled(source)


@rule(aten.permute)
def permute(at: Site, x: Value, axes: Sequence[int]) -> Value:
    return ops.transpose(x, axes)


def _from_the_start(place: Size | None, length: Size) -> Size:
    place = 0 if place is None else place
    is_negative = composites.least(composites.greatest(-place, 0), 1)
    return place + is_negative * length


def _along(x: Value, axis: int, special: Any, otherwise: Any) -> list[Any]:
    """A setting for each axis of `x`."""
    settings = [otherwise] * len(x.shape)
    settings[axis] = special
    return settings


@rule(aten.slice.Tensor)
def slice_(at: Site, x: Value, axis: int, start: Size | None, _: object, step: Size) -> Value:
    first = composites.greatest(_from_the_start(start, x.shape[axis]), 0)
    starts, steps = _along(x, axis, first, 0), _along(x, axis, step, 1)
    return at.builder.emit("slice", x, starts=starts, steps=steps, shape=at.shape)[0]


@rule(aten.select.int)
def select(at: Site, x: Value, axis: int, index: Size) -> Value:
    return ops.slice(x, axis, _from_the_start(index, x.shape[axis]), 1)


@rule(aten.slice_scatter)
def slice_scatter(
    at: Site, x: Value, part: Value, axis: int, start: Size | None, _: object, step: int
) -> Value:
    if 0 in part.shape:
        return x
    low = composites.greatest(_from_the_start(start, x.shape[axis]), 0)
    high = x.shape[axis] - low - (part.shape[axis] - 1) * step - 1
    cells = {"low": low, "high": high, "interior": step - 1}
    margins = {name: _along(x, axis, count, 0) for name, count in cells.items()}

    def spread(y: Value) -> Value:
        padded = at.builder.emit("pad", y, at.cast(0, y.dtype), **margins)[0]
        return composites.with_shape(padded, x.shape, "the slice in its place")

    is_new = ops.broadcast_to(at.cast(True, BOOL), part.shape)
    return ops.where(spread(is_new), spread(at.cast(part)), x)


@rule(aten.split_with_sizes)
def split(at: Site, x: Value, lengths: Sequence[Size], axis: int) -> list[Value]:
    return ops.split(x, lengths, axis)


@rule(aten.cat.default)
def cat(at: Site, parts: Sequence[Value], axis: int) -> Value:
    # An empty vector may stand among parts of any rank.
    return ops.concat([at.cast(part) for part in parts if 0 not in part.shape], axis)


@rule(aten.flip)
def flip(at: Site, x: Value, axes: Sequence[int]) -> Value:
    for axis in axes:
        x = ops.flip(with_an_axis(x), axis)
    return x


@rule(aten.repeat)
def repeat(at: Site, x: Value, repeats: Sequence[Size]) -> Value:
    return ops.tile(ops.unsqueeze(x, list(range(len(repeats) - len(x.shape)))), repeats)


def _widths(x: Value, cells: Sequence[Size]) -> list[tuple[Size, Size]]:
    """PyTorch lists the ends of the last axis first."""
    given = list(zip(cells[::2], cells[1::2], strict=True))
    return [*[(0, 0)] * (len(x.shape) - len(given)), *reversed(given)]


@rule(aten.constant_pad_nd)
def pad(at: Site, x: Value, cells: Sequence[Size], fill: Operand) -> Value:
    return ops.pad(x, _widths(x, cells), at.cast(fill))


def _triangle(keep: Any) -> Rule:
    return lambda at, x, diagonal: keep(x, diagonal)


rule(aten.triu)(_triangle(ops.upper_triangle))
rule(aten.tril)(_triangle(ops.lower_triangle))


def _diagonal_places(at: Site, offset: Size, length: Size) -> list[Value]:
    places = at.builder.arange(length)
    return [places + composites.greatest(shift, 0) for shift in (-offset, offset)]


def _with_last(x: Value, *axes: int) -> list[int]:
    """The axes of `x`, with these at the end."""
    last = [axis % len(x.shape) for axis in axes]
    return [*(axis for axis in range(len(x.shape)) if axis not in last), *last]


@rule(aten.diagonal.default)
def diagonal(at: Site, x: Value, offset: Size, rows: int, columns: int) -> Value:
    matrices = ops.transpose(x, _with_last(x, rows, columns))
    places = _diagonal_places(at, offset, at.shape[-1])
    return at.builder.emit("gather", matrices, *places, axis=len(x.shape) - 2)[0]


@rule(aten.diagonal_scatter)
def diagonal_scatter(
    at: Site, x: Value, new: Value, offset: Size, rows: int, columns: int
) -> Value:
    order = _with_last(x, rows, columns)
    places = _diagonal_places(at, offset, new.shape[-1])
    operands = ops.transpose(x, order), at.cast(new), *places
    return from_memory(at.builder.emit("scatter", *operands, axis=len(order) - 2)[0], order)


@rule(aten.unfold)
def unfold(at: Site, x: Value, axis: int, size: Size, step: Size) -> Value:
    if not x.shape:
        return x
    axis %= len(x.shape)
    places = at.builder.arange(at.shape[axis])[:, None] * step + at.builder.arange(size)
    return ops.move_axis(ops.take(x, places, axis), axis + 1, -1)


@rule(aten.as_strided)
def as_strided(at: Site, x: Value, _: object, strides: Sequence[Size], start: Size | None) -> Value:
    base: Any = at.node.args[0]
    example = base.meta["val"]
    if base.op == "placeholder" or not fills_its_storage(example):
        raise UnsupportedError("over memory that may hold more than its operand")
    places = at.cast(0 if start is None else start, I64)
    for size, stride in zip(at.shape, strides, strict=True):
        places = places[..., None] + at.builder.arange(size) * stride
    return ops.take(ops.reshape(ops.transpose(x, order_of(example)), [-1]), places, 0)
