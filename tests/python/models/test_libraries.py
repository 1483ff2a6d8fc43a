"""Libraries that call ONNX Runtime give the same results when Cinter runs their models."""

import numpy as np
import pytest

from bench import libraries

SMALL = ["silero_vad", "scikit_learn"]


@pytest.mark.parametrize(
    "name",
    [pytest.param(x, marks=[pytest.mark.large] * (x not in SMALL)) for x in libraries.PROGRAMS],
)
def test_a_library_runs_unchanged(name):
    plain, ours = (libraries.run(name, accelerated=x) for x in (False, True))
    assert not plain.said
    assert ours.said
    assert not any("took nothing" in line for line in ours.said)
    assert all(line.endswith("left none") for line in ours.said) == (name != "scikit_learn")
    for key, expected in plain.results.items():
        expected, actual = np.asarray(expected), np.asarray(ours.results[key])
        assert expected.size > 0
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-3, strict=True)
        else:
            np.testing.assert_array_equal(actual, expected, strict=True)
