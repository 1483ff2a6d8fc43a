"""Finds out whether anything can write a tensor's memory without PyTorch's knowledge.

A DLPack view is a bare pointer, and PyTorch keeps no list of those that it has given out. But each
holds a C++ reference to the tensor that it was made from. So we count references: memory is
private if each one to its storage, and to the tensors on it, has an owner that we can name.

    w = nn.Parameter(...)        # The storage has one tensor, which only Python holds.
    state = module.state_dict()  # A second tensor, of which the same is true.
    loss = w.sum()               # Autograd holds w, and shows that in loss.grad_fn.
    np.from_dlpack(w.detach())   # A third tensor, with a reference that nobody owns: shared.

A reference that we fail to explain only makes calls slower, and never wrong.
"""

import functools
import gc
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

storage_id: Callable[[Tensor], int] = torch._C._storage_address  # type: ignore[attr-defined]

# What explained some references in the latest search, and likely does so in the next.
_witnesses = WeakTensorKeyDictionary()


def reference_counts(tensor: Tensor) -> tuple[int, int]:
    """Of its storage, less the one from Python's object for that, and of the tensor itself."""
    storage = tensor.untyped_storage()
    return torch._C._storage_Use_Count(storage._cdata) - 1, tensor._use_count()


def _is_plain(x: object) -> bool:
    return type(x) in (Tensor, torch.nn.Parameter) and torch._C._has_storage(x)  # type: ignore[arg-type]


def _grad_fn(tensor: Tensor) -> object:
    try:
        return tensor.grad_fn
    except RuntimeError:  # A view whose base has been changed in a way that autograd can't follow.
        return None


@functools.cache
def _saved_slots(node_type: type) -> list[str]:
    return [name for name in dir(node_type) if name.startswith("_raw_saved_")]


def _held_by_autograd(results: Iterable[Tensor]) -> Iterator[Tensor]:
    """Each leaf and saved tensor of their graphs, once for each reference to it."""
    seen: set[Any] = {None}
    waiting: list[Any] = list(map(_grad_fn, results))
    while waiting:
        if (node := waiting.pop()) in seen:
            continue
        seen.add(node)
        waiting += [source for source, _ in node.next_functions]
        if isinstance(node, torch._C._functions.AccumulateGrad):
            yield node.variable
        for slot in _saved_slots(node.__class__):
            try:
                saved = getattr(node, slot)
            except RuntimeError:  # The backward pass has freed them.
                continue
            for each in saved if isinstance(saved, tuple) else [saved]:
                if each is not None and each.unpack_hook is None and each.data is not None:
                    yield each.data


class _Census:
    """Some tensors, and the references that they account for."""

    def __init__(self, tensors: Iterable[Tensor]) -> None:
        self.on_storage: defaultdict[int, list[Tensor]] = defaultdict(list)
        self._holders: Counter[int] = Counter()
        self._known: set[int] = set()
        for each in tensors:
            self._add(each)
        for each in _held_by_autograd([x for same in self.on_storage.values() for x in same]):
            self._add(each)
            self._holders[id(each)] += 1

    def _add(self, tensor: Tensor) -> None:
        if id(tensor) in self._known or not torch._C._has_storage(tensor):
            return
        self._known.add(id(tensor))
        self.on_storage[storage_id(tensor)].append(tensor)
        if (base := tensor._base) is not None:
            self._add(base)
            self._holders[id(base)] += 1

    def explains(self, tensor: Tensor) -> bool:
        aliases = self.on_storage[storage_id(tensor)]
        return reference_counts(tensor)[0] == len(aliases) and all(
            each._use_count() == 1 + self._holders[id(each)] for each in aliases
        )

    def is_held_by_torch(self, tensor: Tensor) -> bool:
        return self._holders[id(tensor)] > 0


def are_private(tensors: Sequence[Tensor], *, search: bool = True) -> list[bool]:
    """For each, whether no DLPack view or other unknown holder has its memory.

    A `search` of all Python's objects takes a tenth of a second, and is only made if it is needed.
    """
    witnesses: Iterable[Tensor] = _witnesses
    for known in (), witnesses:
        answers = list(map(_Census([*tensors, *known]).explains, tensors))
        if all(answers):
            return answers
    if not search:
        return answers
    alive = list(filter(_is_plain, gc.get_objects()))
    storages = set(map(storage_id, tensors))
    for each in alive:
        if storage_id(each) in storages or _grad_fn(each) is not None:
            _witnesses[each] = None
    return list(map(_Census([*tensors, *alive]).explains, tensors))


def are_unknown_to_numpy(tensors: Sequence[Tensor]) -> list[bool]:
    """For each that is private, whether no array from `Tensor.numpy` has its memory.

    Such an array holds a new tensor from Python, where the garbage collector can't see it.
    """
    if all(reference_counts(each)[0] == 1 for each in tensors):
        return [True] * len(tensors)
    objects = gc.get_objects()
    visible = {id(x) for x in gc.get_referents(*objects) if type(x) is Tensor}
    visible.update(map(id, tensors))
    census = _Census([*tensors, *filter(_is_plain, objects)])
    return [
        all(
            id(alias) in visible or type(alias) is not Tensor or census.is_held_by_torch(alias)
            for alias in census.on_storage[storage_id(each)]
        )
        for each in tensors
    ]
