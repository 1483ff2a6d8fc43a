"""Walks the nodes of an FX graph of ATen ops over a `Builder`."""

import itertools
import operator
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._ops import OpOverload
from torch.fx import Node
from torch.fx.node import map_arg
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves

from cinter._core import Builder, Type, Value, _parameter_at, ops
from cinter._core import _composites as composites
from cinter._torch.layouts import Order, from_memory, is_dense, order_of
from cinter._torch.rules import F32, RULES, Results, Site, UnsupportedError, dtype_of, widened
from cinter._torch.sizes import Sizes, is_size

CPU = torch.device("cpu")

_NUMBERS = {
    (bool, torch.SymBool): torch.bool,
    (int, torch.SymInt): torch.int64,
    (float, torch.SymFloat): torch.float64,
}


def example_of(node: Node) -> Any:
    """What tracing found the node to give: fake tensors, or symbolic numbers."""
    return node.meta.get("val")


def number_dtype(example: object) -> torch.dtype | None:
    return next((dtype for types, dtype in _NUMBERS.items() if isinstance(example, types)), None)


def source_of(node: Node) -> str:
    """As in `encoder.layers.0.linear1/addmm_2`."""
    stack = node.meta.get("nn_module_stack") or node.meta.get("fwd_nn_module_stack")
    if not stack:
        return node.name
    path, _ = list(stack.values())[-1]
    # Dynamo writes L['self']._modules['encoder'].layers[0].
    words = re.findall(r"\w+", re.sub(r"^[LG]\[", "", path))
    module = ".".join(word for word in words if word not in ("self", "_modules"))
    return f"{module}/{node.name}" if module else node.name


class Translator:
    def __init__(
        self, sizes: Sizes, make_key: Callable[[Builder], Value], device: torch.device = CPU
    ) -> None:
        """`make_key` gives the key of all random numbers, and is called once if there are any.

        It takes only tensors that lie on `device`.
        """
        self._device = device
        self.builder = Builder()
        self.sizes = sizes
        self.values: dict[Node, Any] = {}
        self._make_key = make_key
        self._key: Value | None = None
        self._streams = itertools.count()

    def type_of(self, example: object) -> Type:
        if (dtype := number_dtype(example)) is not None:
            return Type(dtype_of(dtype), [])
        if not isinstance(example, torch.Tensor):
            raise UnsupportedError(f"on a {type(example).__name__}")
        if example.device != self._device:
            raise UnsupportedError(f"on {example.device.type}")
        if example.layout != torch.strided or example.is_neg():
            raise UnsupportedError("on a sparse or lazily negated tensor")
        return Type(dtype_of(example.dtype), [self.sizes(size) for size in example.shape])

    def input(self, name: str, example: object, order: Order | None = None) -> Value:
        """A run is given it with its axes in `order`."""
        type = self.type_of(example)
        order = order or list(range(len(type.shape)))
        given = self.builder.input(name, type.dtype, [type.shape[axis] for axis in order])
        return from_memory(given, order)

    def constant(self, name: str, tensor: torch.Tensor, *, in_place: bool = False) -> Value:
        """A copy of the tensor.

        `in_place`, a dense one is read where it lies. The program may then only be used while that
        memory holds the same bytes.
        """
        type, order = self.type_of(tensor), order_of(tensor)
        with _disable_current_modes(), self.builder.source(name):
            if in_place and is_dense(tensor):
                laid_out = Type(type.dtype, [type.shape[axis] for axis in order])
                value = _parameter_at(self.builder, name, laid_out, tensor.const_data_ptr())
            else:
                value = self.builder.parameter(name, tensor.detach().cpu().permute(order))
            return from_memory(value, order)

    def add(self, node: Node) -> None:
        """Raises `UnsupportedError`, or the builder's `Error`, for a node with no translation."""
        if node.op == "get_attr":
            tensor = operator.attrgetter(str(node.target))(node.graph.owning_module)
            self.values[node] = self.constant(node.name, tensor)
        elif node.target is operator.getitem:
            results, place = map_arg(node.args, self._value)
            self.values[node] = results[place]  # type: ignore[index]
        else:
            with self.builder.source(source_of(node)):
                self.values[node] = self._apply(node)

    def _value(self, node: Node) -> Any:
        if node in self.values:
            return self.values[node]
        if is_size(example := example_of(node)):
            return self.sizes(example)
        raise UnsupportedError(f"on a {type(example).__name__} that only a run can tell")

    def _apply(self, node: Node) -> Results:
        op = node.target
        if not isinstance(op, OpOverload) or op not in RULES:
            raise UnsupportedError
        example = example_of(node)
        is_many = isinstance(example, tuple | list)
        examples = example if is_many else [example]
        types = [None if each is None else self.type_of(each) for each in examples]
        site = Site(self.builder, node, types, self.sizes, self._random_key)
        arguments = map_arg(_all_arguments(op, node), self._value)
        _expect_settings(op, arguments)
        if all(type is not None and 0 in type.shape for type in types):
            results: list[Any] = [type and _zeros(site, type) for type in types]
        else:
            given = RULES[op](site, *arguments)
            results = list(given) if is_many else [given]  # type: ignore[arg-type]
        fitted = [type and _fit(site, x, type) for x, type in zip(results, types, strict=True)]
        return fitted if is_many else fitted[0]

    def _random_key(self) -> Value:
        if self._key is None:
            self._key = self._make_key(self.builder)
        stream = composites.size_value(self.builder, next(self._streams))
        return composites.derive_key(self._key, stream)


def _all_arguments(op: OpOverload, node: Node) -> list[Any]:
    rest = op._schema.arguments[len(node.args) :]
    return [*node.args, *(node.kwargs.get(each.name, each.default_value) for each in rest)]


def _expect_settings(op: OpOverload, arguments: Sequence[Any]) -> None:
    """A number that is no size comes as a `Value`, which rules take only for a schema's Scalar."""
    for formal, given in zip(op._schema.arguments, arguments, strict=True):
        is_operand = any(kind in str(formal.type) for kind in ("Tensor", "number"))
        if not is_operand and any(isinstance(x, Value) for x in tree_leaves(given)):
            raise UnsupportedError(f"where only a run can tell its {formal.name}")


def _zeros(site: Site, type: Type) -> Value:
    return site.builder.full(type.shape, 0, type.dtype)


def _fit(site: Site, x: Value | None, type: Type) -> Value:
    """Gives a result the very type that PyTorch has, so that later sizes are alike in form."""
    if 0 in type.shape:
        return _zeros(site, type)
    assert x is not None
    x = ops.cast(x, type.dtype)
    if type.dtype != F32 and widened(type.dtype) == F32:
        # Each op rounds, as in eager mode: a backward graph compares what it saved with what it
        # computes again. A cast from 16 bits to the same dtype always does.
        x = site.builder.emit("cast", x, dtype=type.dtype)[0]
    if len(x.shape) != len(type.shape):
        return ops.reshape(x, type.shape)
    return composites.with_shape(x, type.shape, "the result")


def describe(refused: Mapping[Node, str]) -> str:
    """Each op once. Those that have a rule are listed by what is wrong with them, and cut short."""
    by_reason: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for node, reason in refused.items():
        by_reason[reason if node.target in RULES else ""][str(node.target)] = None
    uses = list(by_reason.pop("", ()))
    for reason, (first, *others) in by_reason.items():
        uses.append(f"{first}{f' and {len(others)} more' if others else ''} ({reason})")
    return ", ".join(uses)
