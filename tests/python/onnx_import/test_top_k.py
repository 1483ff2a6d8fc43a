"""TopK finds the start of each row without sorting the rest."""

import cinter
import numpy as np
import pytest
from onnx_text import model_bytes


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize(("name", "dtype"), [("float", np.float32), ("double", np.float64)])
def test_ties_zeros_and_nans_come_in_the_order_of_a_whole_sort(name, dtype, largest):
    graph = f"({name}[4,n] x, int64[1] k) => (y, at) {{ y, at = TopK<largest = {largest}>(x, k) }}"
    model = cinter.load(model_bytes(graph))
    rng = np.random.default_rng(0)
    for length, k in [(1, 1), (5, 0), (333, 1), (333, 7), (333, 200), (333, 333), (4000, 40)]:
        special = [np.nan, np.inf, -np.inf, 0, -0.0, 1]
        rows = [rng.choice(special, length), rng.integers(0, 9, length), np.arange(length)]
        x = np.stack([*rows, rng.standard_normal(length)]).astype(dtype)
        keys = np.nan_to_num(np.float64(x), nan=3e9, posinf=2e9, neginf=-2e9)
        expected = np.argsort(-keys if largest else keys, kind="stable")[:, :k]
        y, at = model.run({"x": x, "k": np.int64([k])}).values()
        np.testing.assert_array_equal(at, expected, strict=True)
        assert y.tobytes() == np.take_along_axis(x, expected, 1).tobytes()
    assert ("sort_greatest" if largest else "sort_least") in model.explain("plan")


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("dtype", ["f32", "f64", "f16", "i8", "i64", "u64"])
def test_a_long_row_is_sorted_stably(dtype, descending):
    b = cinter.Builder()
    keys, places = b.input("keys", dtype, ["n"]), b.input("places", "i32", ["n"])
    b.output("order", b.emit("sort", keys, places, descending=descending)[1])
    model = cinter.compile(b.build())
    rng = np.random.default_rng(0)
    bits = rng.choice(rng.integers(0, 2**64, 700, np.uint64), 2000)
    for x in bits.view(model.inputs[0].dtype), np.zeros(300, model.inputs[0].dtype):
        ranks = np.unique(x, return_inverse=True)[1]
        order = model.run({"keys": x, "places": np.arange(len(x), dtype=np.int32)})["order"]
        np.testing.assert_array_equal(
            order, np.argsort(-ranks if descending else ranks, stable=True)
        )
