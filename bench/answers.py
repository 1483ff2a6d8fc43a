"""The rules for whether an engine's outputs are right."""

from collections.abc import Mapping

import numpy as np

from bench.store import Array

RELATIVE = 1e-3
# As a share of the largest expected value: softmaxes are near 1e-3, and products near 1e2.
ABSOLUTE = 1e-4
# For 8 or 16 bits. Each layer of a network with seeded weights magnifies the rounding before it.
COARSE_RMS = 0.25


def rms_error(actual: Mapping[str, Array], expected: Mapping[str, Array]) -> float:
    """Of the worst output, relative to its own rms."""
    norm = np.linalg.norm
    return float(
        np.max([norm(actual[name] - want) / norm(want) for name, want in expected.items()])
    )


def mismatch(
    actual: Mapping[str, Array], expected: Mapping[str, Array], *, is_coarse: bool = False
) -> str | None:
    """Describes the first output that differs, if one does."""
    if list(actual) != list(expected):
        return f"the outputs are {list(actual)}, expected {list(expected)}"
    for name, want in expected.items():
        got = actual[name]
        if (got.dtype, got.shape) != (want.dtype, want.shape):
            return f"'{name}' is {got.dtype}{got.shape}, expected {want.dtype}{want.shape}"
        if is_coarse:
            if not (error := rms_error(actual, {name: want})) <= COARSE_RMS:
                return f"'{name}' has an rms error of {error:.3g}"
            continue
        peak = np.abs(want).max()
        wrong = ~np.isclose(got, want, rtol=RELATIVE, atol=ABSOLUTE * peak)
        if wrong.any():
            return (
                f"'{name}' differs in {wrong.sum()} of {wrong.size} values, by up to "
                f"{np.abs(got - want).max():.3g} where the largest is {peak:.3g}"
            )
    return None
