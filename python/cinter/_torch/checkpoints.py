"""Gives weights that came from a checkpoint memory of their own.

`from_pretrained` and `torch.load(mmap=True)` leave each weight in a private mapping of its file.
PyTorch can't mark such a storage, and its bytes change if the file is written again. `torch.load`
gives storages that look as if numpy shared them. So we move the bytes, once, to memory from
PyTorch's own allocator. The storage stays the same object, so every view and tied weight follows.
"""

import ctypes
import mmap
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, UntypedStorage

from cinter._torch.aliases import are_private, are_unknown_to_numpy, reference_counts, storage_id

_madvise = ctypes.CDLL(None).madvise
_madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


def _deleter_of(storage: UntypedStorage) -> int:
    """A `StorageImpl` starts with its virtual table, its counts, its data and that deleter."""
    return int((ctypes.c_size_t * 4).from_address(storage._cdata)[3])


_OWNED = _deleter_of(torch.empty(1, device="cpu").untyped_storage())
# As of `from_numpy`, `frombuffer` and `from_dlpack`, whose lenders can still write there.
_BORROWED = _deleter_of(torch.frombuffer(bytearray(1), dtype=torch.uint8).untyped_storage())


class _Mapping(NamedTuple):
    addresses: range
    is_clean: bool  # All its pages are still the file's.


def _private_file_mappings() -> Iterator[_Mapping]:
    # Each entry starts with its addresses, permissions, offset, device and inode.
    for entry in re.split(rb"\n(?=\w+-\w+ )", Path("/proc/self/smaps").read_bytes()):
        if header := re.match(rb"(\w+)-(\w+) ...p \w+ \S+ [1-9]", entry):
            start, end = (int(address, 16) for address in header.groups())
            is_written = re.search(rb"\n(Anonymous|Swap): +[1-9]", entry)
            yield _Mapping(range(start, end), not is_written)


def _move(tensor: Tensor, mapping: _Mapping | None) -> None:
    storage, counts = tensor.untyped_storage(), reference_counts(tensor)
    address = tensor.const_data_ptr() - int(tensor.storage_offset()) * tensor.itemsize
    size = storage.nbytes()
    other = torch.empty(size, dtype=torch.uint8, device="cpu").untyped_storage()
    ctypes.memmove(other.data_ptr(), address, size)
    if reference_counts(tensor) != counts:  # Another thread has begun to use it.
        return
    storage._swap_data_ptr_(other)  # type: ignore[attr-defined]
    if mapping and mapping.is_clean:
        # Weights that no graph reads keep the file mapped. Its pages need not stay resident.
        lead = address % mmap.PAGESIZE
        _madvise(address - lead, lead + size, mmap.MADV_DONTNEED)


def move_to_own_memory(tensors: Sequence[Tensor]) -> None:
    """Leaves alone what has such memory already, and what anything but PyTorch can reach."""
    loaded = [
        each
        for each in {storage_id(each): each for each in tensors}.values()
        if not (storage := each.untyped_storage()).resizable()
        and not storage.is_shared()
        and _deleter_of(storage) != _BORROWED
    ]
    if not loaded:
        return
    mappings = list(_private_file_mappings())
    for tensor, *is_free in zip(
        loaded, are_private(loaded), are_unknown_to_numpy(loaded), strict=True
    ):
        mapping = next((x for x in mappings if tensor.const_data_ptr() in x.addresses), None)
        if all(is_free) and (mapping or _deleter_of(tensor.untyped_storage()) == _OWNED):
            _move(tensor, mapping)
