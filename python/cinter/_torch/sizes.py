"""PyTorch's symbolic sizes, which are SymPy expressions, as `Dim`s."""

import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any

import sympy
import torch

from cinter._core import Symbol
from cinter._core import _composites as composites
from cinter._torch.rules import Size, UnsupportedError

LARGEST_SIZE = 2**31 - 1

# By the name of the SymPy class, since PyTorch has its own Min and Max.
_OPERATORS: dict[str, Callable[[Any, Any], Size]] = {
    "Add": operator.add,
    "Mul": operator.mul,
    "FloorDiv": operator.floordiv,
    "CleanDiv": operator.floordiv,
    "Mod": operator.mod,
    "PythonMod": operator.mod,
    "Min": composites.least,
    "Max": composites.greatest,
}


class Sizes:
    """The symbols of one program."""

    def __init__(self, given: Mapping[sympy.Symbol, Symbol] | None = None) -> None:
        """A symbol that is not `given` has PyTorch's name and range."""
        self._symbols = dict(given or {})

    def __call__(self, size: int | torch.SymInt) -> Size:
        if isinstance(size, int):
            return size
        return self.of(size.node.expr, size.node.shape_env)

    def of(self, expr: sympy.Expr, shapes: Any) -> Size:
        if expr.is_Integer:
            return int(expr)
        if expr.is_Symbol:
            if expr not in self._symbols:
                bounds = shapes.var_to_range[expr]
                if not expr.is_integer or bounds.lower < 0:
                    raise UnsupportedError(f"with a size, {expr}, that may be negative")
                self._symbols[expr] = symbol(expr.name, bounds.lower, bounds.upper)
            known: Size = self._symbols[expr]
            return known
        kind = type(expr).__name__
        if kind in ("Pow", "PowByNatural") and expr.args[1].is_Integer and expr.args[1] > 0:
            kind, operands = "Mul", [expr.args[0]] * int(expr.args[1])
        else:
            operands = expr.args
        if kind not in _OPERATORS:
            raise UnsupportedError(f"with a size that takes {kind}")
        return functools.reduce(_OPERATORS[kind], [self.of(x, shapes) for x in operands])


def symbol(name: str, low: Any, high: Any) -> Symbol:
    return Symbol(name, int(min(low, LARGEST_SIZE)), int(min(high, LARGEST_SIZE)))


def is_size(example: object) -> bool:
    """False for the numbers that only Python can work out, which a run is given as tensors."""
    if not isinstance(example, int | torch.SymInt):
        return False
    try:
        Sizes()(example)
    except (UnsupportedError, RuntimeError):
        return False
    return True


def lone_symbol(size: object) -> sympy.Symbol | None:
    is_lone = isinstance(size, torch.SymInt) and size.node.expr.is_Symbol
    return size.node.expr if is_lone else None  # type: ignore[attr-defined]
