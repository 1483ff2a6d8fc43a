"""How kernels without a matmul hide their wait for memory."""

import cinter
import numpy as np
import pytest
from numpy_ops import softmax, whole
from onnx_text import model_bytes


def load(shape, body, **weights):
    return cinter.load(model_bytes(f"(float[{shape}] x) => (y) {{ {body} }}", weights))


@pytest.mark.parametrize(("rows", "fetches"), [(1100, True), (8, False)])
def test_a_softmax_fetches_its_next_row_if_that_is_not_cached(rows, fetches):
    model, x = load(f"{rows},1030", "y = Softmax(x)"), whole(rows, 1030)
    assert ("prefetch in0" in model.explain("loops")) == fetches
    np.testing.assert_allclose(model.run({"x": x})["y"], softmax(x), rtol=1e-5)


@pytest.mark.parametrize(("axis", "fetches"), [(0, True), (1, False)])
def test_a_sum_down_columns_fetches_rows_ahead(axis, fetches):
    model = load("500,4100", "y = ReduceSum <keepdims = 0> (x, axes)", axes=np.int64([axis]))
    x = whole(500, 4100)
    assert ("prefetch in0" in model.explain("loops")) == fetches
    np.testing.assert_array_equal(model.run({"x": x})["y"], x.sum(axis))


def test_large_results_of_one_formula_are_written_in_one_loop():
    def sum_and_square(length):
        graph = f"(float[{length}] x) => (a, b) {{ a = Add(x, x)  b = Mul(a, a) }}"
        return cinter.load(model_bytes(graph))

    assert " for " in sum_and_square(2**14).explain("loops")
    assert " for " not in sum_and_square(2**28).explain("loops")
    x = whole(2**24 + 5)
    y = sum_and_square(len(x)).run({"x": x})
    np.testing.assert_array_equal(y["a"], 2 * x)
    np.testing.assert_array_equal(y["b"], 4 * x * x)
