"""Reductions, scans and sorts."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from cinter._core import Value, ops
from cinter._core import _composites as composites
from cinter._torch.rules import Operand, Rule, Site, Size, aten, rule, widened, with_an_axis

Axes = int | Sequence[int] | None
Pair = tuple[Value, Value]


def _axes(x: Value, axes: object) -> list[int]:
    """None stands for all, and so does an empty list."""
    if not x.shape:
        return []
    if isinstance(axes, int):
        return [axes]
    return list(axes) if isinstance(axes, Sequence) and axes else list(range(len(x.shape)))


def _ordered(x: Value) -> Value:
    """Bools have no order of their own."""
    return ops.cast(x, widened(x.dtype))


def _reduction(reduce: Callable[..., Value]) -> Rule:
    # An overload with no axes has a dtype in their place.
    return lambda at, x, axes=None, *_: reduce(at.wide(x), _axes(x, axes), keepdims=True)


_REDUCTIONS: dict[Any, Callable[..., Value]] = {
    aten.amax: ops.max,
    aten.amin: ops.min,
    aten.max.default: ops.max,
    aten.mean: ops.mean,
    aten.min.default: ops.min,
    aten.prod: ops.prod,
    aten.sum: ops.sum,
}
for _op, _reduce in _REDUCTIONS.items():
    rule(_op)(_reduction(_reduce))


@rule(aten.any)
def any_(at: Site, x: Value, axes: Axes = None, *_: object) -> Value:
    return ops.any(x, [] if axes == [] else _axes(x, axes))


@rule(aten.var_mean.correction)
def var_mean(at: Site, x: Value, axes: Axes, correction: Operand | None, keep: bool) -> Pair:
    x, axes = at.wide(x), _axes(x, axes)
    count: Size = math.prod(x.shape[axis] for axis in axes)
    freedom = ops.maximum(at.wide(count) - at.wide(1 if correction is None else correction), 0)
    variance = ops.variance(x, axes, keepdims=True) * (at.wide(count) / freedom)
    return variance, ops.mean(x, axes, keepdims=True)


@rule(aten.var.correction)
def var(at: Site, *arguments: Any) -> Value:
    return var_mean(at, *arguments)[0]


def _position(find: Callable[..., Value], x: Value, axis: int | None) -> Value:
    x = _ordered(x)
    return find(ops.reshape(x, [-1]), 0) if axis is None else find(with_an_axis(x), axis)


@rule(aten.argmax)
def argmax(at: Site, x: Value, axis: int | None, _: bool) -> Value:
    return _position(ops.argmax, x, axis)


@rule(aten.argmin)
def argmin(at: Site, x: Value, axis: int | None, _: bool) -> Value:
    return _position(ops.argmin, x, axis)


@rule(aten.max.dim)
def max_along(at: Site, x: Value, axis: int, _: bool) -> Pair:
    return ops.max(x, _axes(x, axis)), _position(ops.argmax, x, axis)


@rule(aten.min.dim)
def min_along(at: Site, x: Value, axis: int, _: bool) -> Pair:
    return ops.min(x, _axes(x, axis)), _position(ops.argmin, x, axis)


@rule(aten.cumsum.default)
def cumsum(at: Site, x: Value, axis: int, _: object) -> Value:
    return ops.cumsum(with_an_axis(at.wide(x)), axis)


@rule(aten.cumprod.default)
def cumprod(at: Site, x: Value, axis: int, _: object) -> Value:
    return ops.cumulative(with_an_axis(at.wide(x)), "mul", axis)


@rule(aten.logcumsumexp.default)
def logcumsumexp(at: Site, x: Value, axis: int) -> Value:
    return composites.log_cumsum_exp(with_an_axis(x), axis)


@rule(aten.topk.default)
def topk(at: Site, x: Value, count: Size, axis: int, largest: bool, _: bool = True) -> Pair:
    return ops.top_k(with_an_axis(_ordered(x)), count if x.shape else 1, axis, largest=largest)


@rule(aten.sort.default)
def sort(at: Site, x: Value, axis: int, descending: bool) -> Pair:
    return topk(at, x, with_an_axis(x).shape[axis], axis, descending)


@rule(aten.sort.stable)
def stable_sort(at: Site, x: Value, _: bool | None, axis: int, descending: bool) -> Pair:
    return sort(at, x, axis, descending)
