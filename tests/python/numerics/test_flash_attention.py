"""Attention that takes its keys a block at a time."""

import cinter
import numpy as np
import pytest
from onnx_text import model_bytes
from single_nodes import normal

CAUSAL = """(float[1,4,n,16] q, float[1,2,n,16] k, float[1,2,n,16] v) => (y) {
    y = Attention <is_causal = 1> (q, k, v)
}"""


def load(graph=CAUSAL, **options):
    return cinter.load(model_bytes(graph, opset=23), **options)


def feeds_of(length):
    return {
        "q": normal(1, 4, length, 16),
        "k": normal(1, 2, length, 16),
        "v": normal(1, 2, length, 16)[..., ::-1].copy(),
    }


@pytest.mark.parametrize("target", ["cpu", "c"])
def test_it_matches_the_interpreter_and_passes_its_check(target):
    model, reference = load(target=target), load(target="reference")
    for feeds in map(feeds_of, [0, 1, 2, 150]):
        np.testing.assert_allclose(model.run(feeds)["y"], reference.run(feeds)["y"], 0, 2e-6)
    assert model.check(feeds).ok


def test_its_memory_does_not_grow_with_the_square_or_hold_a_row():
    model = load(threads=1)
    feeds = feeds_of(8000)
    model.run(feeds)
    assert model.stats.scratch_bytes < 8000 * 8
    assert model.stats.arena_bytes < feeds["q"].nbytes


def test_the_result_does_not_depend_on_the_threads():
    graph = CAUSAL.replace("[1,4,n,16]", "[1,4,1,16]").replace("is_causal = 1", "is_causal = 0")
    feeds = feeds_of(3000) | {"q": normal(1, 4, 1, 16)}
    np.testing.assert_equal(*(load(graph, threads=threads).run(feeds) for threads in (1, 2)))


def test_what_the_mask_discards_is_never_read():
    model, feeds = load(), feeds_of(260)
    expected = model.run(feeds)["y"]
    feeds["v"][:, :, 200:] = np.nan
    y = model.run(feeds)["y"]
    np.testing.assert_array_equal(y[:, :, :192], expected[:, :, :192])
    assert np.isnan(y[:, :, 200:]).all()
    assert model.check(feeds).ok


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_bad_query_spoils_only_its_own_row(value):
    model, feeds = load(), feeds_of(130)
    expected = model.run(feeds)["y"]
    feeds["q"][0, 1, 70, 3], expected[0, 1, 70] = value, np.nan
    np.testing.assert_array_equal(model.run(feeds)["y"], expected)


@pytest.mark.parametrize("rows", [1, 70])
@pytest.mark.parametrize("scale", [2.0**125, 2.0**-100])
def test_values_near_the_ends_of_the_range_scale_the_result(rows, scale):
    graph = CAUSAL.replace("[1,4,n,16]", "[1,4,m,16]").replace("is_causal = 1", "is_causal = 0")
    model, feeds = load(graph), feeds_of(600) | {"q": normal(1, 4, rows, 16)}
    feeds["v"] = np.abs(feeds["v"])
    expected = model.run(feeds)["y"] * scale
    np.testing.assert_allclose(model.run(feeds | {"v": feeds["v"] * scale})["y"], expected, 1e-6)


@pytest.mark.parametrize("rows", [1, 70])
def test_a_sum_over_no_keys_is_zero(rows):
    model = load("""(float[2,m,16] q, float[2,16,n] k, float[2,n,16] v) => (y) {
        logits = MatMul(q, k)
        weights = Softmax(logits)
        y = MatMul(weights, v)
    }""")
    feeds = {"q": normal(2, rows, 16), "k": normal(2, 16, 0), "v": normal(2, 0, 16)}
    np.testing.assert_array_equal(model.run(feeds)["y"], np.zeros((2, rows, 16)))


@pytest.mark.parametrize("is_open", [False, True])
@pytest.mark.parametrize("rows", [9, 48, 49, 64, 65, 197, 600])
def test_every_count_of_rows_fills_wide_and_narrow_tiles(rows, is_open):
    graph = """(float[2,{},20] q, float[2,20,131] k, float[2,131,29] v) => (y) {{
        logits = MatMul(q, k)  weights = Softmax(logits)  y = MatMul(weights, v)
    }}""".format("m" if is_open else rows)
    model = load(graph)
    assert "scratch tops" in model.explain("loops")
    feeds = {"q": normal(2, rows, 20), "k": normal(2, 20, 131), "v": normal(2, 131, 29)}
    # One key's NaN reaches every row of its head, though no row takes it for its top.
    feeds["k"][1, 4, 77] = np.nan
    expected = load(graph, target="reference").run(feeds)["y"]
    np.testing.assert_allclose(model.run(feeds)["y"], expected, 0, 1e-5)
