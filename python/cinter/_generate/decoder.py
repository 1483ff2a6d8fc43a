"""A compiled step, with its cache and the tokens that this holds."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cinter._core import Error, Model

# A longer prompt runs in pieces, so that its activations take a bounded amount of memory.
_PIECE = 528


class Decoder:
    def __init__(self, model: Model, context: int | None) -> None:
        self.context = context
        self.tokens: list[int] = []
        self._vocabulary = int(model.outputs[0].shape[0])
        self.encoded: dict[str, Any] = {}  # What an encoder has given the step.
        caches = range(len(model.outputs) - 1)
        self._session = model.session({f"present_{i}": f"past_{i}" for i in caches})
        self._is_exact = True  # Else the session may hold more than `tokens`.

    def expect(self, tokens: Sequence[int], after: int) -> None:
        """Refuses `tokens` unless they can follow so many others."""
        if not tokens:
            raise Error("there are no tokens to run")
        if wrong := [token for token in tokens if not 0 <= token < self._vocabulary]:
            raise Error(f"there is no token {wrong[0]}: the vocabulary has {self._vocabulary}")
        if self.context is not None and after + len(tokens) > self.context:
            raise Error(
                f"{after + len(tokens)} tokens don't fit in the model's context of {self.context}"
            )

    def append(self, tokens: Sequence[int]) -> NDArray[np.float32]:
        """Gives the last one's logits. If it fails, or is interrupted, it has appended none."""
        self.expect(tokens, len(self.tokens))
        feeds: dict[str, Any] = {}
        if not self._is_exact and self.tokens:
            held = len(self.tokens)
            feeds = {name: cache[:, :, :held] for name, cache in self._session.state.items()}
        elif not self._is_exact:
            self._session.reset()
        self._is_exact = False
        for start in range(0, len(tokens), _PIECE):
            piece = np.array([tokens[start : start + _PIECE]], np.int64)
            logits: Any = self._session.run(feeds | self.encoded | {"tokens": piece})["logits"]
            feeds = {}
        self.tokens += tokens
        self._is_exact = True
        return np.asarray(logits)

    def keep(self, count: int) -> None:
        """Forgets all but the first tokens."""
        self._is_exact &= count >= len(self.tokens)
        del self.tokens[count:]
        if count == 0:
            self._session.reset()
