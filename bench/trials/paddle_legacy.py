"""Lets Paddle 3 write `.pdmodel` files.

It still saves, loads and runs them, but some of its functions have moved to C++ and build only the
new IR. Here each of those appends the op that it did in Paddle 2.
"""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import paddle


def old_op(
    kind: str, *operands: Any, slots: str = "X Y", out: str = "Out", **attributes: Any
) -> Any:
    program: Any = paddle.static.default_main_program()
    block = program.current_block()
    result = block.create_var(dtype=operands[0].dtype)
    inputs = dict(zip(slots.split(), operands, strict=False))
    block.append_op(type=kind, inputs=inputs, outputs={out: result}, attrs=attributes)
    return result


def _reduce(kind: str, x: Any, axis: Any = None, keepdim: bool = False) -> Any:
    axes = [axis] if isinstance(axis, int) else axis or []
    if kind == "reduce_sum" and x.dtype == paddle.bool:
        x = x.astype("int64")
    return old_op(kind, x, dim=axes, keep_dim=keepdim, reduce_all=not axes)


def _arg(kind: str, x: Any, axis: Any = None, keepdim: bool = False, dtype: str = "int64") -> Any:
    code = {"int32": 2, "int64": 3}[dtype]
    return old_op(kind, x, axis=axis or 0, flatten=axis is None, keepdims=keepdim, dtype=code)


def _matmul(x: Any, y: Any, transpose_x: bool = False, transpose_y: bool = False) -> Any:
    return old_op("matmul_v2", x, y, trans_x=transpose_x, trans_y=transpose_y)


def _grid_sample(x: Any, grid: Any, **attributes: Any) -> Any:
    return old_op("grid_sampler", x, grid, slots="X Grid", out="Output", **attributes)


_SAME_NAMES = """abs acos acosh asin atanh bmm ceil cos cosh dot exp expm1 floor greater_than
log log10 log1p log2 logical_and logical_not logical_or logical_xor round rsqrt sigmoid sign sin
sinh sqrt tanh"""
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: functools.partial(old_op, name) for name in _SAME_NAMES.split()},
    **{name: functools.partial(old_op, f"{name}_v2") for name in ["isfinite", "isinf", "isnan"]},
    **{name: functools.partial(_reduce, f"reduce_{name}") for name in ["all", "any", "sum"]},
    "argmax": functools.partial(_arg, "arg_max"),
    "argmin": functools.partial(_arg, "arg_min"),
    "expand_as": lambda x, y: old_op("expand_as_v2", x, y, target_shape=y.shape),
    "gelu": lambda x, approximate=False: old_op("gelu", x, approximate=approximate),
    "grid_sample": _grid_sample,
    "logsumexp": lambda x, axis: old_op("logsumexp", x, axis=[axis]),
    "matmul": _matmul,
    "maximum": functools.partial(old_op, "elementwise_max"),
    "minimum": functools.partial(old_op, "elementwise_min"),
    "multiply": functools.partial(old_op, "elementwise_mul"),
    "roll": lambda x, by, axis=(): old_op("roll", x, shifts=by if axis else [by], axis=axis),
    "softplus": lambda x, beta=1, limit=20: old_op("softplus", x, beta=beta, threshold=limit),
    "tril": lambda x, diagonal: old_op("tril_triu", x, diagonal=diagonal, lower=True),
    "triu": lambda x, diagonal: old_op("tril_triu", x, diagonal=diagonal, lower=False),
}


def _where_needed(new: Any, old: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any, name: Any = None, **keywords: Any) -> Any:
        return (new if paddle.in_dynamic_mode() else old)(*arguments, **keywords)

    return paddle.jit.not_to_static(call)


@contextlib.contextmanager
def old_format() -> Iterator[None]:
    modules = [module for name, module in sys.modules.items() if name.split(".")[0] == "paddle"]
    with contextlib.ExitStack() as stack:
        is_dynamic = paddle.in_dynamic_mode()
        stack.enter_context(paddle.pir_utils.OldIrGuard())
        if is_dynamic:
            paddle.disable_static()
        # It raises for the empty state of a recurrent layer, and saving reads every property.
        stack.enter_context(mock.patch.object(paddle.Tensor, "device", None))
        for name, old in _FUNCTIONS.items():
            new = getattr(paddle._C_ops, name)
            for owner in [*modules, paddle.static.Variable]:
                if vars(owner).get(name) is new:
                    stack.enter_context(mock.patch.object(owner, name, _where_needed(new, old)))
        yield
