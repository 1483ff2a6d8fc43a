"""Einsum, selections, losses and norms, in the forms that ONNX's node tests leave out."""

import cinter
import numpy as np
import pytest
from example_runs import Runs, formula, integers
from single_nodes import normal, reference


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("b h q d, b h k d -> b h q k", ["n234", "n2n4"]),
        ("...ij,...jk", ["n134", "242"]),
        ("i...j,j...->...i", ["2n3", "31"]),
        ("ij,jk,kl,l", ["n3", "34", "4n", "n"]),
        ("bA,aB", ["2n", "34"]),
        ("iji,jkk->ki", ["n2n", "233"]),
        ("iii", ["nnn"]),
        ("ij,jk->ik", ["21", "n3"]),
        ("ijk,kjl->l", ["2n3", "3n4"]),
        (",i,->i", ["", "n", ""]),
        ("i," * 11 + "i", ["n"] * 12),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_einsum(equation, shapes, dtype):
    runs = [
        [
            integers(-2, 3, *(n if s == "n" else int(s) for s in shape), dtype=dtype)
            for shape in shapes
        ]
        for n in (0, 1, 5)
    ]
    Runs("Einsum", runs, equation=equation).check(
        formula(lambda *xs: [np.asarray(np.einsum(equation, *xs))])
    )


@pytest.mark.parametrize("is_sorted", [0, 1])
@pytest.mark.parametrize(("shape", "axis"), [((2, -1), None), ((-1, 5), 0), ((2, -1, 3), -2)])
def test_unique(shape, axis, is_sorted):
    runs = [
        [integers(-1, 1, *(n if s < 0 else s for s in shape), dtype=np.int8)] for n in (0, 1, 50)
    ]
    Runs("Unique", runs, outputs=4, axis=axis, sorted=is_sorted).check(reference)


def test_unique_has_one_zero_and_one_nan():
    x = np.float32([np.nan, 0, 2, -0.0, np.nan, -np.inf])
    Runs("Unique", [[x]], outputs=4).check(reference)


@pytest.mark.parametrize("axis", [None, -1])
def test_compress(axis):
    runs = [[normal(2, n + 1), normal(n) > 0] for n in (0, 1, 9)]
    Runs("Compress", runs, axis=axis).check()


@pytest.mark.parametrize("time_axis", [0, 1])
def test_reverse_sequence(time_axis):
    runs = [[normal(n, 3, 2).swapaxes(0, time_axis).copy(), [n, 1, n // 2 + 1]] for n in (1, 6)]
    Runs("ReverseSequence", runs, time_axis=time_axis, batch_axis=1 - time_axis).check()


def test_log_cum_sum_exp_keeps_early_small_terms():
    x = np.float32(
        [[-np.inf, -np.inf, -900, -901, 3, 900, np.inf], [1, 2, np.inf, np.nan, 0, 0, 0]]
    )
    with np.errstate(invalid="ignore"):
        Runs("LogCumSumExp", [[x]], opset=29, axis=1).check(
            formula(lambda x: [np.logaddexp.accumulate(x, 1)])
        )


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.uint64, np.float32])
def test_scatter_mean_does_not_overflow(dtype):
    limits = np.finfo(dtype) if dtype == np.float32 else np.iinfo(dtype)
    x = np.array([limits.max, limits.min, 5], dtype)
    updates = np.array([limits.max, limits.max - 1, limits.min, 1], dtype)
    cases = Runs("ScatterElements", [[x, [0, -3, 1, 1], updates]], opset=29, reduction="mean")
    cases.check(reference)


def test_scatter_with_no_coordinates():
    runs = [[normal(2, 3), np.zeros((4, 0), np.int64), normal(4, 2, 3)]]
    Runs("ScatterND", runs, opset=29, reduction="add").check(
        formula(lambda x, _, u: [x + u.sum(0)])
    )


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
def test_cross_entropy(reduction):
    runs = [[normal(n, 4, 3), integers(0, 5, n, 3)] for n in (1, 5)]
    attributes = {"reduction": reduction, "ignore_index": 4}
    Runs("SoftmaxCrossEntropyLoss", runs, [np.abs(normal(4))], outputs=2, **attributes).check()


@pytest.mark.parametrize("n", [0, 1, 6])
def test_det(n):
    runs = [[integers(0, 2, batch, n, n, dtype=np.float32)] for batch in (0, 20)]
    Runs("Det", runs).check(formula(lambda x: [np.linalg.det(x)]))


def test_grouped_matmul():
    runs = [[normal(n, 5), normal(3, 4, 5), integers(0, 3, n, 2), normal(3, 4)] for n in (0, 7)]
    cases = Runs("GroupedMatMul", runs, opset=29, transB=1)
    cases.check(formula(lambda x, w, i, b: [np.einsum("mk,msnk->msn", x, w[i]) + b[i]]))


def test_batch_norm_that_is_not_spatial():
    parameters = [np.abs(normal(3, 4)) + i for i in range(4)]
    runs = [[normal(n, 3, 4)] for n in (1, 2)]
    Runs("BatchNormalization", runs, parameters, opset=7, spatial=0).check()


def test_batch_norm_trains_where_an_old_node_has_statistics():
    gain, bias, mean, variance = (np.abs(normal(3)) + i for i in range(4))

    def judge(x):
        m, v = x.mean(0), x.var(0)
        y = (x - m) / np.sqrt(v + 1e-5) * gain + bias
        return [y, 0.9 * mean + 0.1 * m, 0.9 * variance + 0.1 * v, m, v]

    parameters = [gain, bias, mean, variance]
    Runs("BatchNormalization", [[normal(5, 3)]], parameters, opset=9, outputs=5).check(
        formula(judge)
    )


def test_group_norm_with_parameters_for_each_group():
    def judge(x, gain, bias):
        g = x.reshape(len(x), 2, -1)
        unit = (g - g.mean(2, keepdims=True)) / np.sqrt(g.var(2, keepdims=True) + 1e-5)
        return [(unit * gain[:, None] + bias[:, None]).reshape(x.shape)]

    runs = [[normal(n, 6, 4), normal(2), normal(2) + 1] for n in (1, 3)]
    Runs("GroupNormalization", runs, opset=18, num_groups=2).check(formula(judge))


M = normal(2, 3)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("Einsum", [M], {"equation": "ij,jk"}, "2 terms for 1 operands"),
        ("Einsum", [M], {"equation": "ijk..."}, "doesn't fit f32"),
        ("Einsum", [M], {"equation": "i..j"}, "only letters and one ellipsis"),
        ("Einsum", [M], {"equation": "ij->k"}, "no operand has the result's 'k'"),
        ("Einsum", [M], {"equation": "ij->ii"}, "has 'i' twice"),
        ("Einsum", [M], {"equation": "ii"}, "diagonal differ in size"),
        ("Einsum", [M, M], {"equation": "ij,jk"}, "don't broadcast"),
        ("Det", [integers(0, 9, 2, 2)], {}, "must hold floats"),
        ("Det", [M], {}, "isn't square"),
        ("Det", [normal(65, 65)], {}, "past the limit of 64"),
        ("Compress", [M, [True] * 3], {"axis": 0}, "out of range"),
        ("ReverseSequence", [M, [1, 3, 1]], {}, "out of range"),
        ("ReverseSequence", [M, [1, 1]], {"batch_axis": 0}, "have the same axis"),
        ("NegativeLogLikelihoodLoss", [M, [0, 3]], {}, "out of range"),
        ("NegativeLogLikelihoodLoss", [M, [0]], {}, "don't match the input"),
    ],
)
def test_refusals(op, inputs, attributes, message):
    with pytest.raises(cinter.Error, match=message):
        Runs(op, [inputs], **attributes).results()
