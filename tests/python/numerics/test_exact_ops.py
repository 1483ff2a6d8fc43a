"""Ops with a fast form and a general one, which must agree to the bit."""

import cinter
import numpy as np
import pytest
from onnx_text import model_bytes

EDGES = np.float32([0, 1e-45, 1e-38, 0.1, 1, 3, 2**24, 2**28, 2**28 - 16, 3.4e38, np.inf, np.nan])


@pytest.mark.parametrize("target", ["cpu", "c"])
def test_fmod_is_that_of_c(target):
    rng = np.random.default_rng(0)
    edges = np.concatenate([EDGES, -EDGES])
    y = rng.integers(0, 2**32, 200_000, np.uint32).view(np.float32)
    with np.errstate(all="ignore"):
        # Near a multiple, where a rounded quotient would be off by one.
        x = y * np.floor(2 ** rng.uniform(0, 31, y.size)).astype(np.float32)
        x = np.concatenate([x, np.nextafter(x, np.float32(0)), edges.repeat(edges.size)])
        y = np.concatenate([y, y, np.tile(edges, edges.size)])
        expected = np.fmod(x, y)
    graph = "(float[n] x, float[n] y) => (z) { z = Mod <fmod = 1> (x, y) }"
    z = cinter.load(model_bytes(graph), target=target).run({"x": x, "y": y})["z"]
    np.testing.assert_array_equal(z, expected)
    assert (np.signbit(z) == np.signbit(expected))[~np.isnan(z)].all()


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize("count", [1, 5, 10, 11])
def test_the_top_few_of_a_short_row_keep_the_order_of_ties_and_nans(count, largest):
    x = np.random.default_rng(0).choice(np.concatenate([EDGES, -EDGES]), (300, 43))
    x[0], x[1], x[2, 3:] = np.nan, -np.inf, np.nan
    graph = f"(float[300,43] x) => (y, at) {{ y, at = TopK <largest = {largest}> (x, k) }}"
    source = model_bytes(graph, {"k": np.int64([count])})
    ours, expected = (cinter.load(source, target=on).run({"x": x}) for on in ("cpu", "reference"))
    np.testing.assert_array_equal(ours["at"], expected["at"])
    np.testing.assert_array_equal(ours["y"], expected["y"])
