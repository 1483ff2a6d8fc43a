"""Compiles one part of a graph when it is first called, and runs it on PyTorch's tensors."""

import ctypes
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch._C import _from_dlpack, _to_dlpack
from torch.fx import Node

from cinter._core import Builder, Value, _Guest, _has_layer, ops
from cinter._load import _Options, compile
from cinter._torch.layouts import order_of
from cinter._torch.sizes import Sizes
from cinter._torch.translate import Translator, example_of, number_dtype
from cinter._torch.weights import Watch, address_of, can_watch, is_shared

# A weight that has changed this often is an input from then on.
_MOST_CHANGES = 2
# All are, once so many compilations have gone stale, or so many modules share the part.
_MOST_STALE = 4
_MOST_MODULES = 32
_BYTES_WORTH_A_WARNING = 2**20

# Kernels run on the threads of the OpenMP runtime that PyTorch is linked to.
_OPENMP = [
    ctypes.cast(ctypes.CDLL(torch._C.__file__)[name], ctypes.c_void_p).value or 0
    for name in ("GOMP_parallel", "omp_get_thread_num")
]


@dataclass(frozen=True)
class Part:
    """Nodes that become one program. A call is given its `inputs`, and then its `symbols`."""

    inputs: Sequence[Node]
    symbols: Sequence[torch.SymInt]  # Those that no input has as a size.
    nodes: Sequence[Node]
    outputs: Sequence[Node]


Feed = Callable[[Sequence[Any]], Tensor]


def _feed(place: int, example: object) -> Feed:
    """What makes a dense tensor of an argument. It copies only one that has gaps or repeats."""
    if (dtype := number_dtype(example)) is not None:
        return lambda arguments: torch.tensor(arguments[place], dtype=dtype, device="cpu")
    assert isinstance(example, Tensor)
    order = order_of(example)
    if order == sorted(order):
        return lambda arguments: arguments[place].contiguous()
    return lambda arguments: arguments[place].permute(order).contiguous()


def _feed_of_symbol(place: int) -> Feed:
    return lambda arguments: torch.empty((0, arguments[place]), dtype=torch.uint8, device="cpu")


class _Compilation:
    """A part, with the arguments at the places `frozen` as constants."""

    def __init__(
        self, part: Part, frozen: Sequence[int], arguments: Sequence[Any], options: _Options
    ) -> None:
        self._feeds: list[Feed] = []
        translator = Translator(Sizes(), self._random_key)
        builder, values = translator.builder, translator.values
        copies = {}
        for place, node in enumerate(part.inputs):
            if place in frozen:
                values[node], copies[place] = translator.constant(node.name, arguments[place])
                continue
            example = example_of(node)
            order = order_of(example) if isinstance(example, Tensor) else None
            values[node] = translator.input(node.name, example, order)
            self._feeds.append(_feed(place, example))
        for place, symbol in enumerate(part.symbols, len(part.inputs)):
            builder.input(f"size {symbol}", "u8", [0, translator.sizes(symbol)])
            self._feeds.append(_feed_of_symbol(place))
        for node in part.nodes:
            translator.add(node)
        orders = [order_of(example_of(node)) for node in part.outputs]
        for node, order in zip(part.outputs, orders, strict=True):
            builder.output(node.name, ops.transpose(values[node], order))
        self.watch = Watch([arguments[i] for i in frozen], [copies[i] for i in frozen])
        program = builder.build()
        own = options.copy()
        own["keep_f32"] = [name for name in own.get("keep_f32") or () if _has_layer(program, name)]
        self._guest = _Guest(compile(program, **own), orders, *_OPENMP)

    def _random_key(self, builder: Builder) -> Value:
        """Each run draws it from PyTorch's generator, so that `manual_seed` settles it."""
        self._feeds.append(lambda _: torch.randint(2**63 - 1, (), device="cpu"))
        return ops.bitcast(builder.input("random key", "i64", []), "u64")

    def run(self, arguments: Sequence[Any]) -> list[Tensor]:
        capsules = [_to_dlpack(feed(arguments)) for feed in self._feeds]
        return list(map(_from_dlpack, self._guest.run(capsules)))


class CompiledPart:
    """Has a compilation for each set of weights that it is called with, by their addresses."""

    def __init__(self, part: Part, weights: Collection[Node], options: _Options) -> None:
        self.__name__ = "compiled_part"
        self._part = part
        self._options = options
        self._frozen = [place for place, node in enumerate(part.inputs) if node in weights]
        self._compilations: dict[tuple[int, ...], _Compilation] = {}
        self._changes: Counter[int] = Counter()
        self._stale = 0
        self._lock = threading.Lock()

    def __call__(self, *arguments: Any) -> list[Tensor]:
        weights = [arguments[place] for place in self._frozen]
        compilation = self._compilations.get(tuple(map(address_of, weights)))
        if compilation is None or not compilation.watch.is_quiet(weights):
            with self._lock:
                compilation = self._recheck(arguments) or self._compile(arguments)
        return compilation.run(arguments)

    def _key(self, arguments: Sequence[Any]) -> tuple[int, ...]:
        return tuple(address_of(arguments[place]) for place in self._frozen)

    def _recheck(self, arguments: Sequence[Any]) -> _Compilation | None:
        key = self._key(arguments)
        if (compilation := self._compilations.get(key)) is None:
            return None
        changed = compilation.watch.changes([arguments[place] for place in self._frozen])
        if not changed:
            return compilation
        self._changes.update(self._frozen[place] for place in changed)
        self._stale += 1
        del self._compilations[key]
        return None

    def _compile(self, arguments: Sequence[Any]) -> _Compilation:
        live = {key: each for key, each in self._compilations.items() if not each.watch.is_in_doubt}
        self._stale += len(self._compilations) - len(live)
        frozen = []
        if self._stale < _MOST_STALE and len(live) < _MOST_MODULES:
            steady = [place for place in self._frozen if self._changes[place] < _MOST_CHANGES]
            frozen = [place for place in steady if can_watch(arguments[place])]
            _warn_of_shared([arguments[place] for place in steady])
        self._compilations = live if frozen == self._frozen else {}
        self._frozen = frozen
        compilation = _Compilation(self._part, frozen, arguments, self._options)
        self._compilations[self._key(arguments)] = compilation
        return compilation


def _warn_of_shared(weights: Sequence[Tensor]) -> None:
    if (size := sum(each.nbytes for each in weights if is_shared(each))) >= _BYTES_WORTH_A_WARNING:
        warnings.warn(
            f"Cinter can't pack {size / 2**20:.0f} MiB of weights, since a file, numpy or another "
            "process may share their memory. A copy.deepcopy of the module would run faster",
            stacklevel=1,
        )
