"""Proves that weights are still what was compiled in, at a cost that their size has no part in.

A tensor's version won't do: writes through `.data`, and those to inference tensors, leave it alone.
So each storage is made copy-on-write, with no second owner. PyTorch takes that mark off, without
copying or moving anything, whenever it hands out a pointer that can be written through. While the
mark stays, nothing has been written. Once it is gone, the bytes are compared with those compiled.
"""

import ctypes
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cinter._torch.layouts import is_dense

_is_marked = torch._C._is_cow_tensor
# Unlike `data_ptr`, this leaves the mark on.
address_of = Tensor.const_data_ptr

_memcmp = ctypes.CDLL(None).memcmp
_memcmp.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t]


class _Spell:
    """Lives as long as one storage keeps one mark, so that a new mark is not taken for the old."""


_spells: weakref.WeakKeyDictionary[torch.UntypedStorage, _Spell] = weakref.WeakKeyDictionary()


def _mark(tensor: Tensor) -> _Spell:
    storage = tensor.untyped_storage()
    if not _is_marked(tensor) or storage not in _spells:
        torch._lazy_clone(tensor.detach())
        _spells[storage] = _Spell()
    return _spells[storage]


def is_shared(tensor: Tensor) -> bool:
    """Whether numpy, a file or another process may write its memory, unknown to PyTorch."""
    storage = tensor.untyped_storage()
    # PyTorch won't resize memory that it has borrowed, or that it has lent to numpy.
    if not storage.resizable() or storage.is_shared():
        return True
    try:
        _mark(tensor)
    except RuntimeError:  # An allocator other than its own.
        return True
    return False


def can_watch(tensor: Tensor) -> bool:
    return tensor.numel() > 0 and is_dense(tensor) and not is_shared(tensor)


class Watch:
    """Over tensors that `can_watch`, and the copies of them that a model was compiled with."""

    def __init__(self, tensors: Sequence[Tensor], copies: Sequence[np.ndarray[Any, Any]]) -> None:
        self._copies = copies
        self._begin(tensors)

    def _begin(self, tensors: Sequence[Tensor]) -> None:
        # Each weak reference puts itself on this list when its spell ends.
        self._ended: list[object] = []
        self._spells = [weakref.ref(_mark(tensor), self._ended.append) for tensor in tensors]

    @property
    def is_in_doubt(self) -> bool:
        """True once one of the tensors is freed, among other causes."""
        return bool(self._ended)

    def is_quiet(self, tensors: Sequence[Tensor]) -> bool:
        """Given tensors at the same addresses as at first, true only if none has changed."""
        return not self._ended and all(map(_is_marked, tensors))

    def changes(self, tensors: Sequence[Tensor]) -> list[int]:
        """The places of those that have changed. If there are none, the watch is quiet again."""
        changed = [
            place
            for place, (tensor, spell, copy) in enumerate(
                zip(tensors, self._spells, self._copies, strict=True)
            )
            if (spell() is None or not _is_marked(tensor))
            and (is_shared(tensor) or _memcmp(address_of(tensor), copy.ctypes.data, copy.nbytes))
        ]
        if not changed:
            self._begin(tensors)
        return changed
