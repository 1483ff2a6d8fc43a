"""Chooses each next token. The settings are named, and act, as in transformers."""

import dataclasses
import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, Self, TypedDict

import numpy as np
from numpy.typing import NDArray

from cinter._core import Error


class Settings(TypedDict, total=False):
    max_new_tokens: int | None
    min_new_tokens: int | None
    eos_token_id: int | Sequence[int] | None
    do_sample: bool | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    repetition_penalty: float | None
    no_repeat_ngram_size: int | None
    suppress_tokens: Sequence[int] | None
    begin_suppress_tokens: Sequence[int] | None
    seed: int | None


_COUNT = numbers.Integral, 0, math.inf, "an int of 0 or more"
_SHARE = numbers.Real, 0, 1, "a number from 0 to 1"
_LIMITS = {
    "max_new_tokens": _COUNT,
    "min_new_tokens": _COUNT,
    "do_sample": (bool, 0, 1, "a bool"),
    "temperature": (numbers.Real, 0, 1e30, "a number of 0 or more"),
    "top_k": _COUNT,
    "top_p": _SHARE,
    "min_p": _SHARE,
    "repetition_penalty": (numbers.Real, 1e-30, 1e30, "a positive number"),
    "no_repeat_ngram_size": _COUNT,
    "seed": _COUNT,
}


def _expect(name: str, value: Any, limits: tuple[type, float, float, str]) -> None:
    kind, low, high, expected = limits
    if not isinstance(value, kind) or not low <= value <= high:  # type: ignore[operator]
        raise Error(f"{name}: expected {expected}, got {value!r}")


@dataclasses.dataclass
class Sampler:
    max_new_tokens: int | None = None
    min_new_tokens: int = 0
    eos_token_id: Sequence[int] = ()
    do_sample: bool = False
    temperature: float = 1
    top_k: int = 50
    top_p: float = 1
    min_p: float = 0
    repetition_penalty: float = 1
    no_repeat_ngram_size: int = 0
    suppress_tokens: Sequence[int] = ()
    begin_suppress_tokens: Sequence[int] = ()
    seed: int | None = None

    def __post_init__(self) -> None:
        for name, limits in _LIMITS.items():
            if (value := getattr(self, name)) is not None:
                _expect(name, value, limits)
        for name in "eos_token_id", "suppress_tokens", "begin_suppress_tokens":
            given = getattr(self, name)
            setattr(self, name, tokens := list(given) if isinstance(given, Sequence) else [given])
            for token in tokens:
                _expect(name, token, _COUNT)
        self._random = np.random.default_rng(self.seed)

    @classmethod
    def of(cls, defaults: Mapping[str, Any], given: Mapping[str, Any]) -> Self:
        """Giving a setting that only sampling has turns that on."""
        names = list(Settings.__annotations__)
        if unknown := [name for name in given if name not in names]:
            raise Error(f"there is no setting {unknown[0]!r}: choose from {', '.join(names)}")
        given = {name: value for name, value in given.items() if value is not None}
        settings = {name: defaults[name] for name in names if defaults.get(name) is not None}
        if given.keys() & {"temperature", "top_k", "top_p", "min_p"}:
            settings["do_sample"] = True
        return cls(**settings | given)

    def choose(self, logits: NDArray[np.float32], history: Sequence[int], new: int) -> int:
        """The token after `history`, of which the last `new` were generated."""
        if not np.isfinite(logits.max()):
            raise Error("the model's logits are not finite: try a wider precision")
        scores = self._penalized(logits.astype(np.float64), history, new)
        if scores.max() == -np.inf:
            raise Error("the settings leave no token to choose")
        if not self.do_sample or self.temperature == 0:
            return int(scores.argmax())
        tokens = np.arange(len(scores))
        if 0 < self.top_k < len(scores):
            tokens = np.flatnonzero(scores >= np.partition(scores, -self.top_k)[-self.top_k])
        tokens = tokens[np.argsort(-scores[tokens], kind="stable")]
        weights = np.exp((scores[tokens] - scores[tokens[0]]) / self.temperature)
        before = np.cumsum(weights) - weights
        is_kept = (before < self.top_p * weights.sum()) & (weights >= self.min_p)
        weights[1:] *= is_kept[1:]
        return int(self._random.choice(tokens, p=weights / weights.sum()))

    def _penalized(
        self, scores: NDArray[np.float64], history: Sequence[int], new: int
    ) -> NDArray[np.float64]:
        if (penalty := self.repetition_penalty) != 1:
            seen = np.unique(history)
            scores[seen] *= np.where(scores[seen] < 0, penalty, 1 / penalty)
        if 0 < (size := self.no_repeat_ngram_size) <= len(history):
            ngrams = np.lib.stride_tricks.sliding_window_view(np.array(history), size)
            repeats = (ngrams[:, :-1] == ngrams[-1, 1:]).all(axis=1)
            scores[ngrams[repeats, -1]] = -np.inf
        barred = [*self.suppress_tokens, *(self.begin_suppress_tokens if new == 0 else ())]
        barred += self.eos_token_id if new < self.min_new_tokens else ()
        scores[[token for token in barred if token < len(scores)]] = -np.inf
        return scores
