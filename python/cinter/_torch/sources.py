"""The ops that make a tensor from nothing: constants, ranges and random numbers."""

import torch

from cinter._core import Value, ops
from cinter._core import _composites as composites
from cinter._torch.rules import F64, I64, Operand, Site, UnsupportedError, aten, is_float, rule


@rule(aten.full.default, aten.full_like, aten.fill)
def full(at: Site, _: object, value: Operand, *__: object) -> Value:
    return at.filled(value)


@rule(aten.scalar_tensor)
def scalar_tensor(at: Site, value: Operand, *_: object) -> Value:
    return at.cast(value)


@rule(aten.empty.memory_format, aten.empty_strided, aten.empty_permuted)
def empty(at: Site, *_: object) -> Value:
    return at.filled(0)


def _progression(at: Site, start: Operand, step: Operand) -> Value:
    exact = F64 if is_float(at.dtype) else I64
    places = ops.cast(at.builder.arange(at.shape[0]), exact)
    return at.cast(start, exact) + places * at.cast(step, exact)


@rule(aten.arange.start_step)
def arange(at: Site, start: Operand, _: Operand, step: Operand, *__: object) -> Value:
    return _progression(at, start, step)


@rule(torch.ops.prims.iota)
def iota(at: Site, _: Operand, start: Operand, step: Operand, *__: object) -> Value:
    return _progression(at, start, step)


def _uniform(at: Site) -> Value:
    if at.node.kwargs.get("generator") is not None:
        raise UnsupportedError("with a generator")
    return composites.random_uniform(at.random_key(), at.shape, at.dtype)


@rule(aten.rand.default, aten.rand_like.default)
def rand(at: Site, *_: object) -> Value:
    # Rounding to 16 bits may give 1, which lies outside the range.
    x = at.cast(_uniform(at))
    return ops.where(x == 1, 0, x) if at.dtype.itemsize == 2 else x


@rule(aten.randn.default, aten.randn_like.default)
def randn(at: Site, *_: object) -> Value:
    return composites.random_normal(at.random_key(), at.shape, at.dtype)


@rule(aten.bernoulli.p)
def bernoulli(at: Site, _: Value, chance: Operand, *__: object) -> Value:
    draws = _uniform(at)
    return draws < at.cast(chance, draws.dtype)


@rule(aten.native_dropout)
def dropout(at: Site, x: Value, chance: float, is_training: bool | None) -> tuple[Value, Value]:
    if is_training is False:
        return x, at.filled(1)
    kept = _uniform(at) >= chance
    return at.wide(x) * at.wide(kept) * (1 / (1 - chance) if chance < 1 else 0), kept
