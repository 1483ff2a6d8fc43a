"""The process's one registry of host functions, variables and custom ops."""

import ctypes
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from cinter import _core
from cinter._core import Error, Type, te

if TYPE_CHECKING:
    from _ctypes import CFuncPtr, _SimpleCData
else:
    CFuncPtr, _SimpleCData = ctypes._CFuncPtr, ctypes._SimpleCData

_ShapeRule: TypeAlias = Callable[..., Type | Sequence[Type]]

# Kept alive for good: compiled code may still use an object after its name is registered again.
_kept: list[object] = []


def register_function(
    name: str,
    function: CFuncPtr | int,
    result: DTypeLike | None = None,
    parameters: Sequence[DTypeLike] = (),
) -> None:
    """Registers a C function by name: a ctypes function, or an address.

    Tensor expressions can call it if it takes and returns 32- or 64-bit numbers. Dtypes come from
    `restype` and `argtypes`, or else from `result` and `parameters`.
    """
    if result is None and isinstance(function, CFuncPtr) and function.argtypes is not None:
        dtypes = [_number_dtype(ctype) for ctype in (function.restype, *function.argtypes)]
        if all(dtypes):
            result, *parameters = filter(None, dtypes)
    _core.register_function(name, _address(function), result, parameters)


def register_variable(
    name: str, variable: "_SimpleCData[Any] | int", dtype: DTypeLike | None = None
) -> None:
    """Registers a C variable by name: a ctypes number, or an address with its dtype."""
    if isinstance(variable, _SimpleCData):
        _kept.append(variable)
        dtype = _number_dtype(type(variable))
        variable = ctypes.addressof(variable)
    if dtype is None:
        raise Error(f"'{name}' must be a ctypes number of 32 or 64 bits, or an address and a dtype")
    _core.register_variable(name, variable, dtype)


def register_op(
    name: str,
    function: te.Function | CFuncPtr | int | Callable[..., object],
    shape_rule: _ShapeRule | None = None,
) -> None:
    """Defines an op for `ops.custom`. It must be pure.

    Args:
        name: Registering a name again affects only later compilations.
        function: A lowered tensor expression. Or a Python function from the operands to the
            results, as numpy arrays. Or a `packed.Function` or its address, which is given the
            operands and then the results.
        shape_rule: Takes the `Type` of each operand, and gives those of the results. A tensor
            expression has its own.
    """
    if isinstance(function, te.Function):
        if shape_rule is not None:
            raise Error(f"the op '{name}' is a tensor expression, which has its own shape rule")
        _core.register_kernel_op(name, function)
    elif shape_rule is None:
        raise Error(f"the op '{name}' needs a shape rule")
    elif isinstance(function, CFuncPtr | int):
        _core.register_packed_op(name, shape_rule, _address(function))
    else:
        _core.register_python_op(name, shape_rule, function)


def _address(function: object) -> int:
    if isinstance(function, int):
        return function
    if not isinstance(function, CFuncPtr):
        raise Error(f"expected a ctypes function or an address, got {type(function).__name__}")
    _kept.append(function)
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def _number_dtype(ctype: Any) -> str | None:
    is_number = getattr(ctype, "_type_", None) in list("iIlLqQfd")
    return np.dtype(ctype).name if is_number else None
