"""Proves that weights are still what was compiled in, at a cost that their size has no part in.

A tensor's version won't do: writes through `.data`, and those to inference tensors, leave it alone.
So each storage is made copy-on-write, with no second owner. PyTorch takes that mark off, without
copying or moving anything, whenever it hands out a pointer that can be written through. A storage
is *sealed* if no such pointer was out when it got its mark. While the mark stays, nothing has been
written. Once it is gone, a checksum tells whether anything was, and the storage is sealed again.

Memory that is shared, as with numpy or a DLPack view, can't be sealed. Each call checksums it.
"""

import weakref
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, UntypedStorage

from cinter._core import _checksum
from cinter._torch.aliases import are_private, reference_counts
from cinter._torch.checkpoints import move_to_own_memory

_is_marked = torch._C._is_cow_tensor
# Unlike `data_ptr`, this leaves the mark on.
address_of = Tensor.const_data_ptr


class _Seal:
    """Lives as long as one storage keeps one mark, so that a new mark is not taken for the old."""


_seals: weakref.WeakKeyDictionary[UntypedStorage, _Seal] = weakref.WeakKeyDictionary()
# The reference counts at which a storage was found to be shared, so that we search only once.
_shared_at: weakref.WeakKeyDictionary[UntypedStorage, tuple[int, int]] = weakref.WeakKeyDictionary()
_met: weakref.WeakSet[UntypedStorage] = weakref.WeakSet()


def meet(tensors: Sequence[Tensor]) -> None:
    """Comes before any address is taken, since it is the one time at which a weight may move."""
    new = [each for each in tensors if each.untyped_storage() not in _met]
    move_to_own_memory(new)
    _met.update(each.untyped_storage() for each in new)


def is_shared_for_good(tensor: Tensor) -> bool:
    """Whether numpy, a file or another process may write its memory, unknown to PyTorch."""
    storage = tensor.untyped_storage()
    # PyTorch won't resize memory that it has borrowed, or that it has lent to numpy.
    return not storage.resizable() or storage.is_shared()


def _seal_of(tensor: Tensor) -> _Seal | None:
    return _seals.get(tensor.untyped_storage()) if _is_marked(tensor) else None


def _mark(tensor: Tensor) -> bool:
    try:
        torch._lazy_clone(tensor.detach())
    except RuntimeError:  # An allocator other than its own.
        return False
    return True


def _seal(tensors: Sequence[Tensor]) -> list[_Seal | None]:
    """Seals those that can be, and gives the seal of each."""
    marked = []
    for each in [each for each in tensors if not _seal_of(each)]:
        _seals.pop(each.untyped_storage(), None)
        if not is_shared_for_good(each) and _mark(each):
            marked.append(each)
    search = any(_shared_at.get(x.untyped_storage()) != reference_counts(x) for x in marked)
    for each, is_private in zip(marked, are_private(marked, search=search), strict=True):
        if is_private:
            _seals.setdefault(each.untyped_storage(), _Seal())
            _shared_at.pop(each.untyped_storage(), None)
        else:
            _shared_at[each.untyped_storage()] = reference_counts(each)
    return list(map(_seal_of, tensors))


def _checksum_of(tensor: Tensor) -> bytes:
    """Of all that lies from its first element to its last."""
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return _checksum(address_of(tensor), (last + 1) * tensor.itemsize)


class Watch:
    """Over tensors that are not empty, as they are now. It does not keep them alive."""

    def __init__(self, tensors: Sequence[Tensor], when_freed: Callable[[], object]) -> None:
        """`when_freed` is called once the memory of any of them is."""
        self._lives = [weakref.ref(x.untyped_storage(), lambda _: when_freed()) for x in tensors]
        self._hold(_seal(tensors))
        self._checksums = list(map(_checksum_of, tensors))

    def _hold(self, seals: Sequence[_Seal | None]) -> None:
        # Each weak reference puts itself on this list when its seal ends.
        doubts: list[object] = [None] if None in seals else []
        self._seals = [weakref.ref(seal, doubts.append) if seal else None for seal in seals]
        self._doubts = doubts

    def is_quiet(self, tensors: Sequence[Tensor]) -> bool:
        """Given tensors at the same addresses as at first, true only if none has changed."""
        return not self._doubts and all(map(_is_marked, tensors))

    def changes(self, tensors: Sequence[Tensor]) -> list[int]:
        """The places of those that have changed. If there are none, it seals them again."""
        seals = _seal(tensors)
        changed = [
            place
            for place, (seal, old) in enumerate(zip(seals, self._seals, strict=True))
            if not (seal and old and old() is seal)
            and _checksum_of(tensors[place]) != self._checksums[place]
        ]
        if not changed:
            self._hold(seals)
        return changed
