"""Frees the memory that compiled parts keep between calls, where keeping it would raise the peak.

A `Model` keeps its arena and its freed outputs, so that its next run meets no page faults. In
training those outputs are all the saved activations. PyTorch's allocator can't reuse them, so they
lie idle beside the optimiser's temporaries, and the backward arena beside the next forward pass.
That is worth it while each step is like the last. When sizes vary, most blocks fit no later step
anyway, so we free them all at the end of each backward pass.
"""

import weakref
from collections import deque
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._functorch._aot_autograd.utils import make_boxed_func

from cinter._core import Model

# Less is under a tenth of a process that has only imported PyTorch, and its steps are short.
_BYTES_WORTH_FREEING = 64 * 2**20
# Sizes are steady once this many backward passes in a row have read equally many bytes.
_STEADY_PASSES = 8

models: weakref.WeakSet[Model] = weakref.WeakSet()
# The bytes that each graph of the current backward pass has read, and the sums of earlier passes.
_graph_bytes: list[int] = []
_pass_bytes: deque[int] = deque(maxlen=_STEADY_PASSES)


def release_all() -> None:
    for model in list(models):
        model.release_memory()


def releasing_afterwards(backward: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps a boxed backward graph whose sizes are symbolic."""

    def run(*arguments: Any) -> Any:
        if torch._C._current_graph_task_id() != -1:
            _graph_bytes.append(sum(x.nbytes for x in arguments if _is_strided(x)))
            # Only when the whole pass ends has autograd let go of the saved activations.
            torch.autograd.Variable._execution_engine.queue_callback(_end_pass)
        return backward(list(arguments))

    boxed: Callable[..., Any] = make_boxed_func(run)
    return boxed


def _is_strided(x: object) -> bool:
    return isinstance(x, Tensor) and x.layout == torch.strided


def _end_pass() -> None:
    """Is called once for each graph of the pass, and the first call does the work."""
    total = sum(_graph_bytes)
    _graph_bytes.clear()
    if total >= _BYTES_WORTH_FREEING:
        _pass_bytes.append(total)
        if _pass_bytes.count(total) < _STEADY_PASSES:
            release_all()
