"""Fits the coefficients of the float32 math functions, and prints them as a C++ header.

    python tools/fit_math.py > src/loop/math_coefficients.h

Each fit minimises the worst relative error of a ratio of polynomials. src/loop/math.cc says how
each is used, and docs/math.md how to measure the result.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


@dataclass
class Polynomial:
    """Coefficients from the constant term up. Those in `fixed` are not fitted."""

    name: str
    degree: int
    fixed: dict[int, float] = field(default_factory=dict)


@dataclass
class Problem:
    """numerator(t) / denominator(t) should be `target` at the points `t`."""

    comment: str
    t: Array
    target: Array
    numerator: Polynomial
    denominator: Polynomial = field(default_factory=lambda: Polynomial("", 0, {0: 1.0}))
    # How much of the ratio's relative error reaches the function's result.
    weight: Array | float = 1.0


def points(lo: float, hi: float) -> Array:
    """Chebyshev points, which crowd towards the ends as a minimax error's peaks do."""
    count = 1000
    angles = (np.arange(count, dtype=np.float64) + 0.5) * math.pi / count
    return np.asarray((lo + hi) / 2 - (hi - lo) / 2 * np.cos(angles))


def each(function: Callable[[float], float], x: Array) -> Array:
    return np.array([function(value) for value in x])


def minimax(problem: Problem, known: dict[int, float]) -> tuple[Array, float]:
    """All coefficients, the numerator's first, and the error. Those in `known` keep their values.

    This is Lawson's method: least squares, with weight moved again and again to the points where
    the error is greatest. `numerator - target * denominator` is linear in the coefficients, and
    dividing it by the last round's denominator makes it the error that matters.
    """
    above = np.vander(problem.t, problem.numerator.degree + 1, increasing=True)
    below = np.vander(problem.t, problem.denominator.degree + 1, increasing=True)
    columns = np.hstack([above, -problem.target[:, None] * below])
    free = [i for i in range(columns.shape[1]) if i not in known]
    coefficients = np.array([known.get(i, 0.0) for i in range(columns.shape[1])])
    given = columns @ coefficients

    emphasis = np.ones_like(problem.t)
    relative = problem.weight / problem.target
    error = np.zeros_like(problem.t)
    for _ in range(400):
        rows = np.sqrt(emphasis) * np.abs(relative)
        matrix = columns[:, free] * rows[:, None]
        norms = np.linalg.norm(matrix, axis=0)
        coefficients[free] = np.linalg.lstsq(matrix / norms, -given * rows, rcond=None)[0] / norms
        relative = problem.weight / (problem.target * (below @ coefficients[above.shape[1] :]))
        error = np.abs(columns @ coefficients * relative)
        emphasis = emphasis * np.sqrt(error / error.max())
        emphasis = emphasis / emphasis.max() + 1e-14
    return coefficients, float(error.max())


def fit(problem: Problem) -> str:
    """Rounds one coefficient at a time to float32, and lets the rest make up for it."""
    split = problem.numerator.degree + 1
    known = problem.numerator.fixed | {split + i: c for i, c in problem.denominator.fixed.items()}
    coefficients, error = minimax(problem, known)
    for i in np.argsort(-np.abs(coefficients), kind="stable").tolist():
        if i not in known:
            known[i] = float(np.float32(coefficients[i]))
            coefficients, error = minimax(problem, known)
    text = f"/// {problem.comment} Relative error {error:.1e}.\n"
    text += declare(problem.numerator.name, coefficients[:split].tolist())
    if problem.denominator.name:
        text += declare(problem.denominator.name, coefficients[split:].tolist())
    return text


def declare(name: str, values: Sequence[float]) -> str:
    lines = "".join(f"    {np.float32(value)!s}F,\n" for value in values)
    return f"inline constexpr std::array {name} = {{\n{lines}}};\n"


def in_parts(name: str, comment: str, value: Fraction, count: int) -> str:
    """Floats that sum to `value`. All are positive, so that subtracting none of each keeps -0."""
    parts = []
    for _ in range(count):
        part = np.float32(float(value))
        if Fraction(float(part)) > value:
            part = np.nextafter(part, np.float32(0))
        parts.append(float(part))
        value -= Fraction(float(part))
    return f"/// {comment}\n" + declare(name, parts)


def exp_problem() -> Problem:
    r = points(-0.3466, 0.3466)
    return Problem("exp(r) in r, for |r| <= ln(2)/2.", r, np.exp(r), Polynomial("kExp", 5, {0: 1}))


def log_problem() -> Problem:
    f = points(math.sqrt(0.5) - 1, math.sqrt(2) - 1)
    rest = np.log1p(f) - f
    return Problem(
        "(log(1 + f) - f) / f^2 in f, for 1 + f within sqrt(2) of 1.",
        f,
        rest / f**2,
        Polynomial("kLog", 6),
        weight=np.abs(rest / np.log1p(f)),
    )


def tanh_problem() -> Problem:
    r = points(0, 0.1733)
    return Problem(
        "tanh(r) / r in r^2, for |r| <= ln(2)/4.",
        r**2,
        np.tanh(r) / r,
        Polynomial("kTanh", 2, {0: 1}),
    )


def erf_problem(scale: float = 1.7) -> Problem:
    """Any `scale` gives the same ratio. Of those tried, this one rounds best in float32."""
    x = points(0, 3.92)
    erf = each(math.erf, x)
    root = np.sqrt(each(math.erfc, x) * (1 + erf))
    return Problem(
        "g / x in x^2, where erf(x) = 2g / (1 + g^2), for |x| <= 3.92.",
        x**2,
        erf / (1 + root) / x,
        Polynomial("kErfAbove", 4),
        Polynomial("kErfBelow", 3, {0: float(np.float32(scale))}),
        weight=root,
    )


# The multiple of pi to take off is found in float32, so a large argument can overshoot by this.
OVERSHOOT = 0.043


def sin_problem() -> Problem:
    r = points(0, math.pi / 2 + OVERSHOOT)
    # Aiming just below the peak keeps rounding from giving a sine above 1.
    target = np.sin(r) / r * (1 - 3e-8 * (r / (math.pi / 2)) ** 2)
    return Problem(
        "sin(r) / r in r^2, for |r| <= pi/2.", r**2, target, Polynomial("kSin", 4, {0: 1})
    )


def tan_problem() -> Problem:
    r = points(0, math.pi / 4 + OVERSHOOT)
    return Problem(
        "tan(r) / r in r^2, for |r| <= pi/4.",
        r**2,
        np.tan(r) / r,
        Polynomial("kTanAbove", 2, {0: 1}),
        Polynomial("kTanBelow", 2, {0: 1}),
    )


def atan_problem() -> Problem:
    t = points(0, 1)
    return Problem(
        "atan(t) / t in t^2, for |t| <= 1.", t**2, np.arctan(t) / t, Polynomial("kAtan", 8, {0: 1})
    )


def main() -> None:
    # The sine of the double nearest to pi is what that double lacks.
    pi = Fraction(math.pi) + Fraction(math.sin(math.pi))
    problems = [exp_problem, log_problem, tanh_problem, erf_problem]
    problems += [sin_problem, tan_problem, atan_problem]
    sections = [
        "// Generated by tools/fit_math.py. Polynomials go from the constant term up.",
        "// clang-format off\n",
        "#pragma once\n",
        "#include <array>\n",
        "namespace cinter::loop::fitted {\n",
        in_parts("kLn2", "These sum to ln(2).", Fraction(math.log(2)), 2),
        in_parts("kPi", "These sum to pi.", pi, 3),
        *(fit(problem()) for problem in problems),
        "}  // namespace cinter::loop::fitted",
    ]
    print("\n".join(sections))


if __name__ == "__main__":
    main()
