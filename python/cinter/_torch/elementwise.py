"""Arithmetic, comparisons and activations."""

import math
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch._inductor import inductor_prims
from torch._prims_common import ELEMENTWISE_TYPE_PROMOTION_KIND, elementwise_dtypes
from torch.fx.node import map_arg

from cinter._core import _LIBM_FUNCTIONS, Value, ops
from cinter._core import _composites as composites
from cinter._torch.rules import (
    BOOL,
    Operand,
    Rule,
    Site,
    aten,
    dtype_of,
    is_float,
    rule,
    widened,
)

Formula = Callable[..., Value]


def _of_floats(round: Callable[[Value], Value]) -> Formula:
    return lambda x: round(x) if is_float(x.dtype) else x


def _trunc(x: Value) -> Value:
    return ops.where(x < 0, ops.ceil(x), ops.floor(x))


def _signbit(x: Value) -> Value:
    return (ops.bitcast(x, f"int{8 * x.dtype.itemsize}") if is_float(x.dtype) else x) < 0


def _copysign(x: Value, sign: Value) -> Value:
    return ops.where(_signbit(sign), -abs(x), abs(x))


def _atan2(y: Value, x: Value) -> Value:
    # Two zeros and two infinities have an angle, though they have no ratio.
    slope = ops.where(y == 0, 0, ops.where(abs(y) == abs(x), 1, abs(y / x)))
    angle = ops.where(_signbit(x), math.pi - ops.atan(slope), ops.atan(slope))
    return ops.where(ops.is_nan(x), x, _copysign(angle, y))


def _skipping_nan(choose: Formula) -> Formula:
    return lambda a, b: ops.where(ops.is_nan(a), b, ops.where(ops.is_nan(b), a, choose(a, b)))


# Each takes its operands in the result's dtype of arithmetic.
_ARITHMETIC: dict[Any, Formula] = {
    **{getattr(aten, name): getattr(ops, name) for name in _LIBM_FUNCTIONS},
    aten.abs: ops.abs,
    aten.atan2: _atan2,
    aten.bitwise_left_shift: operator.lshift,
    aten.bitwise_right_shift: operator.rshift,
    aten.__lshift__: operator.lshift,
    aten.__rshift__: operator.rshift,
    aten.ceil: _of_floats(ops.ceil),
    aten.copysign: _copysign,
    aten.exp2: lambda x: 2**x,
    aten.floor: _of_floats(ops.floor),
    aten.fmax: _skipping_nan(ops.maximum),
    aten.fmin: _skipping_nan(ops.minimum),
    aten.fmod: ops.rem,
    aten.hardsigmoid: lambda x: ops.hard_sigmoid(x, 1 / 6),
    aten.hardswish: ops.hard_swish,
    aten.hardtanh: ops.clip,
    aten.leaky_relu: ops.leaky_relu,
    aten.log10: lambda x: composites.log_to_base(x, 10),
    aten.log2: lambda x: composites.log_to_base(x, 2),
    aten.maximum: ops.maximum,
    aten.minimum: ops.minimum,
    aten.mish: ops.mish,
    aten.mul: operator.mul,
    aten.neg: operator.neg,
    aten.pow: operator.pow,
    aten.reciprocal: lambda x: 1 / x,
    aten.relu: ops.relu,
    aten.remainder: operator.mod,
    aten.round.default: _of_floats(ops.round),
    aten.rsqrt: ops.rsqrt,
    aten.sigmoid: ops.sigmoid,
    aten.sign: lambda x: ops.where(ops.is_nan(x), 0, ops.sign(x)),
    aten.silu: ops.silu,
    aten.sqrt: ops.sqrt,
    aten.trunc: _of_floats(_trunc),
    inductor_prims.fma: lambda a, b, c: ops.fma(a, b, c) if is_float(a.dtype) else a * b + c,
}

# Each takes its operands in the dtype that they promote to.
_PREDICATES: dict[Any, Formula] = {
    aten.eq: operator.eq,
    aten.ge: operator.ge,
    aten.gt: operator.gt,
    aten.isinf: lambda x: ops.is_inf(x) if is_float(x.dtype) else x != x,
    aten.isnan: ops.is_nan,
    aten.le: operator.le,
    aten.lt: operator.lt,
    aten.ne: operator.ne,
    aten.signbit: _signbit,
}

# Each takes its operands in the result's own dtype.
_LOGIC: dict[Any, Formula] = {
    aten.bitwise_and: operator.and_,
    aten.bitwise_not: operator.invert,
    aten.bitwise_or: operator.or_,
    aten.bitwise_xor: operator.xor,
    aten.logical_and: operator.and_,
    aten.logical_not: operator.invert,
    aten.logical_or: operator.or_,
    aten.logical_xor: operator.xor,
}


def _arithmetic(formula: Formula) -> Rule:
    return lambda at, *operands: formula(*map(at.wide, operands))


def _logic(formula: Formula) -> Rule:
    return lambda at, *operands: formula(*map(at.cast, operands))


def _predicate(formula: Formula) -> Rule:
    def translate(at: Site, *operands: Operand) -> Value:
        examples = map_arg(at.node.args, lambda node: node.meta["val"])
        kind = ELEMENTWISE_TYPE_PROMOTION_KIND.DEFAULT
        common = dtype_of(elementwise_dtypes(*examples, type_promotion_kind=kind)[1])
        return formula(*(ops.cast(at.cast(x, common), widened(common)) for x in operands))

    return translate


for _table, _as_rule in (_ARITHMETIC, _arithmetic), (_PREDICATES, _predicate), (_LOGIC, _logic):
    for _op, _formula in _table.items():
        rule(_op)(_as_rule(_formula))


def scaled(at: Site, x: Operand, factor: Operand) -> Value:
    is_one = isinstance(factor, int | float) and factor == 1
    return at.wide(x) if is_one else at.wide(x) * at.wide(factor)


@rule(aten.add)
def add(at: Site, a: Operand, b: Operand, alpha: Operand) -> Value:
    return at.wide(a) + scaled(at, b, alpha)


@rule(aten.sub)
def sub(at: Site, a: Operand, b: Operand, alpha: Operand) -> Value:
    return at.wide(a) - scaled(at, b, alpha)


@rule(aten.div, aten.true_divide)
def div(at: Site, a: Operand, b: Operand, rounding: str | None = None) -> Value:
    if rounding == "floor":
        return composites.floor_divide(at.wide(a), at.wide(b))
    quotient = at.wide(a) / at.wide(b)
    return _of_floats(_trunc)(at.cast(quotient)) if rounding == "trunc" else quotient


@rule(aten.round.decimals)
def round_decimals(at: Site, x: Value, decimals: int) -> Value:
    unit = 10.0 ** abs(decimals)
    x = at.wide(x)
    return ops.round(x * unit) / unit if decimals >= 0 else ops.round(x / unit) * unit


@rule(aten.clamp)
def clamp(at: Site, x: Value, *bounds: Operand | None) -> Value:
    return ops.clip(at.wide(x), *(None if bound is None else at.wide(bound) for bound in bounds))


@rule(aten.where.self)
def where(at: Site, condition: Value, a: Operand, b: Operand) -> Value:
    return ops.where(at.cast(condition, BOOL), at.cast(a), at.cast(b))


@rule(aten.gelu)
def gelu(at: Site, x: Value, approximate: str) -> Value:
    return ops.gelu_tanh(x) if approximate == "tanh" else ops.gelu(x)


@rule(aten.view.dtype)
def view_as_dtype(at: Site, x: Value, _: torch.dtype) -> Value:
    return ops.bitcast(x, at.dtype)


@rule(aten._assert_async)
def assert_async(at: Site, condition: Value, message: str = "an assertion failed") -> None:
    ops.assert_true(ops.cast(condition, BOOL), message)


@rule(aten._assert_tensor_metadata)
def assert_metadata(at: Site, *_: object) -> None:
    """Tracing has settled it."""
