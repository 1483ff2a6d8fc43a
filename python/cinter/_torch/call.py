"""Compiles one part of a graph when it is first called, and runs it on PyTorch's tensors."""

import ctypes
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C import _from_dlpack, _to_dlpack
from torch.fx import Node

from cinter._core import Builder, Error, Value, _Guest, ops
from cinter._load import _Options, compile
from cinter._torch import gpu, idle_memory
from cinter._torch.failures import are_sound, cause_of, is_limit_or_fault
from cinter._torch.layouts import likely_shape, order_of
from cinter._torch.part import Part
from cinter._torch.precision import find_layers, keeping_by_weights, lowers_precision, options_for
from cinter._torch.sizes import LARGEST_SIZE, Sizes
from cinter._torch.translate import Translator, example_of, number_dtype
from cinter._torch.weights import Watch, address_of, is_shared_for_good, meet

# A weight that has changed this often is an input from then on.
_MOST_CHANGES = 2
# All are, once so many compilations have gone stale, or so many modules share the part.
_MOST_STALE = 4
_MOST_MODULES = 32
_BYTES_WORTH_A_WARNING = 2**20

# Parts share weights, so they take turns to move, seal and compile them.
_lock = threading.RLock()

# Kernels run on the threads of the OpenMP runtime that PyTorch is linked to.
_OPENMP = [
    ctypes.cast(ctypes.CDLL(torch._C.__file__)[name], ctypes.c_void_p).value or 0
    for name in ("GOMP_parallel", "omp_get_thread_num")
]

_Key = tuple[int, ...]
Feed = Callable[[Sequence[Any]], Tensor]


def _feed(place: int, example: object, device: torch.device) -> Feed:
    """What makes a dense tensor of an argument. It copies only one that has gaps or repeats."""
    if (dtype := number_dtype(example)) is not None:
        return lambda arguments: torch.full((), arguments[place], dtype=dtype, device=device)
    assert isinstance(example, Tensor)
    order = order_of(example)
    if order == sorted(order):
        return lambda arguments: arguments[place].contiguous()
    return lambda arguments: arguments[place].permute(order).contiguous()


def _feed_of_symbol(place: int, device: torch.device) -> Feed:
    return lambda arguments: torch.empty((0, arguments[place]), dtype=torch.uint8, device=device)


class _Compilation:
    """A part, with the arguments at the places `frozen` as constants."""

    def __init__(
        self,
        part: Part,
        frozen: Sequence[int],
        arguments: Sequence[Any],
        options: _Options,
        watch: Watch,
    ) -> None:
        self.watch = watch
        self._feeds: list[Feed] = []
        self._device = gpu.device_of([*part.inputs, *part.nodes])
        target = gpu.target_of(self._device)
        if target and options.get("target", "cuda") not in ("cuda", target):
            raise Error(f"the option 'target' is {options['target']!r}, for tensors on {target}")
        options = {**options, "target": target} if target else options
        translator = Translator(Sizes(), self._random_key, self._device)
        builder, values = translator.builder, translator.values
        # The watch vouches for the weights' memory in each run, but a callback may keep a program.
        in_place = not options.get("passes") and not options.get("dump")
        likely_shapes = {}
        for place, node in enumerate(part.inputs):
            if place in frozen:
                values[node] = translator.constant(node.name, arguments[place], in_place=in_place)
                continue
            example = example_of(node)
            order = order_of(example) if isinstance(example, Tensor) else None
            values[node] = translator.input(node.name, example, order)
            self._feeds.append(_feed(place, example, self._device))
            if isinstance(example, Tensor) and order and (shape := likely_shape(example, order)):
                likely_shapes[node.name] = shape
        for place, symbol in enumerate(part.symbols, len(part.inputs)):
            builder.input(f"size {symbol}", "u8", [0, translator.sizes(symbol)])
            self._feeds.append(_feed_of_symbol(place, self._device))
        for node in part.nodes:
            translator.add(node)
        orders = [order_of(example_of(node)) for node in part.outputs]
        for node, order in zip(part.outputs, orders, strict=True):
            builder.output(node.name, ops.transpose(values[node], order))
        program = builder.build()
        # A new graph often takes the place of an old one, whose arena and outputs would lie idle.
        idle_memory.release_all()
        options = keeping_by_weights(options, {part.inputs[i].name: arguments[i] for i in frozen})
        options = {**options_for(program, options), "likely_shapes": likely_shapes}
        self._model = compile(program, **options)
        self._guest = _Guest(self._model, orders, *_OPENMP)
        self._on_gpu = gpu.DeviceCall(self._model, part, orders, self._device) if target else None
        idle_memory.models.add(self._model)

    def _random_key(self, builder: Builder) -> Value:
        """Each run draws it from PyTorch's generator, so that `manual_seed` settles it."""
        self._feeds.append(lambda _: torch.randint(2**63 - 1, (), device=self._device))
        return ops.bitcast(builder.input("random key", "i64", []), "u64")

    def run(self, arguments: Sequence[Any]) -> list[Tensor]:
        if self._on_gpu:
            return self._on_gpu.run(arguments, [feed(arguments) for feed in self._feeds])
        capsules = [_to_dlpack(feed(arguments)) for feed in self._feeds]
        return list(map(_from_dlpack, self._guest.run(capsules)))


class CompiledPart:
    """Has a compilation for each set of weights that it is called with, by their addresses.

    With `fallback`, a part that the compiler fails on is PyTorch's to run from then on.
    """

    def __init__(
        self, part: Part, weights: Collection[Node], options: _Options, *, fallback: bool
    ) -> None:
        self.__name__ = "compiled_part"
        self._part = part
        self._options = options
        self._frozen = [place for place, node in enumerate(part.inputs) if node in weights]
        # A precision applies only to weights that are compiled in, so these are, at any cost.
        layers = find_layers(part.nodes, weights) if lowers_precision(options) else {}
        lowered = set().union(*layers.values())
        self._lowered = {place for place in self._frozen if part.inputs[place] in lowered}
        self._compilations: dict[_Key, _Compilation] = {}
        self._changes: Counter[int] = Counter()
        self._stale = 0
        self._fallback = fallback
        self._in_pytorch: Callable[..., list[Tensor]] | None = None

    def __call__(self, *arguments: Any) -> list[Tensor]:
        if self._in_pytorch is not None:
            return self._in_pytorch(*arguments)
        weights = [arguments[place] for place in self._frozen]
        compilation = self._compilations.get(tuple(map(address_of, weights)))
        if compilation is None or not compilation.watch.is_quiet(weights):
            try:
                with _lock:
                    compilation = self._recheck(arguments) or self._compile(arguments)
            except Exception as error:
                if self._fallback and is_limit_or_fault(error) and are_sound(self._options):
                    return self._fall_back(error)(*arguments)
                raise
        try:
            return compilation.run(arguments)
        except Error as error:
            if self._fallback and is_limit_or_fault(error) and self._has_too_large_size(arguments):
                return self._fall_back(error)(*arguments)
            raise

    def _has_too_large_size(self, arguments: Sequence[Any]) -> bool:
        """An int that varies, such as a timestamp, is a size if PyTorch knows that it is >= 0."""
        sizes = [size for x in arguments if isinstance(x, Tensor) for size in x.shape]
        return max([*sizes, *arguments[len(self._part.inputs) :]], default=0) > LARGEST_SIZE

    def _fall_back(self, error: Exception) -> Callable[..., list[Tensor]]:
        cause = cause_of(error)
        if self._lowered:
            raise Error(
                "the option 'precision' can't take effect: Cinter fails on a part that has layers "
                f"({cause}). Without a precision, PyTorch would run it"
            ) from error
        with _lock:
            if self._in_pytorch is None:
                warnings.warn(f"PyTorch runs a part that Cinter fails on: {cause}", stacklevel=1)
                self._in_pytorch = self._part.in_pytorch().forward
            self._compilations = {}
            return self._in_pytorch

    def _key(self, arguments: Sequence[Any]) -> _Key:
        return tuple(address_of(arguments[place]) for place in self._frozen)

    def _recheck(self, arguments: Sequence[Any]) -> _Compilation | None:
        key = self._key(arguments)
        if (compilation := self._compilations.get(key)) is None:
            return None
        changed = compilation.watch.changes([arguments[place] for place in self._frozen])
        if not changed:
            return compilation
        self._changes.update(self._frozen[place] for place in changed)
        self._forget(key)
        return None

    def _forget(self, key: _Key) -> None:
        if self._compilations.pop(key, None):
            self._stale += 1

    def _compile(self, arguments: Sequence[Any]) -> _Compilation:
        meet([arguments[place] for place in self._frozen])
        places = {place for place in self._frozen if arguments[place].numel() > 0}
        optional = self._worth_compiling_in(places - self._lowered, arguments)
        frozen = sorted([*(places & self._lowered), *optional])
        if frozen != self._frozen:
            self._compilations, self._frozen = {}, frozen
        key = self._key(arguments)
        watch = Watch([arguments[place] for place in frozen], lambda: self._forget(key))
        compilation = _Compilation(self._part, frozen, arguments, self._options, watch)
        self._compilations[key] = compilation
        return compilation

    def _worth_compiling_in(self, places: set[int], arguments: Sequence[Any]) -> list[int]:
        if self._stale >= _MOST_STALE or len(self._compilations) >= _MOST_MODULES:
            return []
        steady = [place for place in places if self._changes[place] < _MOST_CHANGES]
        shared = [place for place in steady if is_shared_for_good(arguments[place])]
        if (size := sum(arguments[place].nbytes for place in shared)) >= _BYTES_WORTH_A_WARNING:
            warnings.warn(
                f"Cinter can't pack {size / 2**20:.0f} MiB of weights, since numpy or another "
                "process may write to their memory. A copy.deepcopy of the module would run faster",
                stacklevel=1,
            )
        return [place for place in steady if place not in shared]
