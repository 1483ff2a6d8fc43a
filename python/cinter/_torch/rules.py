"""The table of the ATen ops that have a translation, and what a translation is given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar, cast

import ml_dtypes
import numpy as np
import torch
from torch._ops import OpOverload, OpOverloadPacket

from cinter._core import Builder, Dim, Type, Value, ops
from cinter._core import _composites as composites

aten = torch.ops.aten

DType: TypeAlias = np.dtype[Any]
Size: TypeAlias = int | Dim
Operand: TypeAlias = Value | Dim | float
Results: TypeAlias = Value | Sequence[Value | None] | None
Rule: TypeAlias = Callable[..., Results]
R = TypeVar("R", bound=Rule)

BOOL, U8, I32, I64 = map(np.dtype, ["bool", "uint8", "int32", "int64"])
F32, F64 = map(np.dtype, ["float32", "float64"])
_HALVES = np.dtype("float16"), np.dtype(ml_dtypes.bfloat16)
_INTEGERS = [np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
_DTYPES = {getattr(torch, dtype.name): dtype for dtype in [BOOL, *_INTEGERS, *_HALVES, F32, F64]}

RULES: dict[OpOverload, Rule] = {}


class UnsupportedError(Exception):
    """Says what it is about an op, or about this use of it, that has no translation."""


def rule(*targets: OpOverload | OpOverloadPacket) -> Callable[[R], R]:
    """Adds a function to the table. It takes a `Site`, and then all the arguments of the schema.

    A packet stands for its overloads that take tensors and change none. The function may leave its
    results in a wider dtype, and with more or fewer axes of size 1.
    """

    def add(function: R) -> R:
        for target in targets:
            if isinstance(target, OpOverload):
                RULES[target] = function
                continue
            for overload in (getattr(target, name) for name in cast(Any, target).overloads()):
                schema = overload._schema
                gives_tensors = all("Tensor" in str(result.type) for result in schema.returns)
                if gives_tensors and not schema.is_mutable:
                    RULES[overload] = function
        return function

    return add


def dtype_of(dtype: torch.dtype) -> DType:
    if dtype not in _DTYPES:
        raise UnsupportedError(f"in {dtype}")
    return _DTYPES[dtype]


def is_float(dtype: DType) -> bool:
    return dtype.kind not in "biu"


def widened(dtype: DType) -> DType:
    """What arithmetic on a dtype happens in."""
    return F32 if dtype in _HALVES else I32 if dtype == BOOL else dtype


@dataclass(frozen=True)
class Site:
    """One use of an op. PyTorch has worked out its results' types, so no rule needs to."""

    builder: Builder
    node: torch.fx.Node
    types: Sequence[Type | None]
    size: Callable[[int | torch.SymInt], Size]
    random_key: Callable[[], Value]

    @property
    def dtype(self) -> DType:
        return self._type.dtype

    @property
    def shape(self) -> tuple[Size, ...]:
        return self._type.shape

    @property
    def _type(self) -> Type:
        return next(type for type in self.types if type is not None)

    def cast(self, x: Operand, dtype: DType | None = None) -> Value:
        """A tensor, a size or a number as a value of `dtype`, which by default is the result's."""
        dtype = self.dtype if dtype is None else dtype
        if isinstance(x, Dim):
            x = composites.size_value(self.builder, x)
        if isinstance(x, Value):
            return ops.cast(x, dtype)
        with np.errstate(over="ignore", invalid="ignore"):
            return self.builder.constant(np.array(x).astype(dtype))

    def wide(self, x: Operand) -> Value:
        """An operand of arithmetic. As in eager mode, a number is not rounded to 16 bits first."""
        is_number = not isinstance(x, Value) or not x.shape
        keeps_digits = is_number and is_float(self.dtype)
        return self.cast(x if keeps_digits else self.cast(x), widened(self.dtype))

    def filled(self, x: Operand) -> Value:
        """`x` in the dtype and shape of the result."""
        return ops.broadcast_to(self.cast(x), self.shape)


def with_an_axis(x: Value) -> Value:
    """PyTorch lets the axes 0 and -1 address a tensor that has none."""
    return x if x.shape else ops.reshape(x, [1])
