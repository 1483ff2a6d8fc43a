"""Corners of ONNX's operators where the obvious implementation differs from the specification."""

import numpy as np
from numpy_ops import conv2d, pad_image

from field_cases.case import Case, case, gaussian


@case
def quotients_and_remainders_for_every_pair_of_signs(rng):
    """A constant power of two tempts a shift and a mask, which round the other way."""
    graph = """(int32[19,1] n, int32[4] d) => (int32[19,4] quotient, int32[19,4] modulus,
        float[19,4] remainder, int32[19,1] quarter, int32[19,1] modulo_four) {
        quotient = Div(n, d)
        modulus = Mod(n, d)
        real_n = Cast<to = 1>(n)
        real_d = Cast<to = 1>(d)
        remainder = Mod<fmod = 1>(real_n, real_d)
        quarter = Div(n, four)
        modulo_four = Mod(n, four)
    }"""
    n, d = np.int32(rng.permutation(19) - 9).reshape(19, 1), np.int32([3, -3, 4, -7])
    expected = {
        "quotient": np.sign(n * d) * (abs(n) // abs(d)),
        "modulus": np.mod(n, d),
        "remainder": np.sign(n) * (abs(n) % abs(d)),
        "quarter": np.sign(n) * (abs(n) // 4),
        "modulo_four": np.mod(n, 4),
    }
    return Case(graph, {"n": n, "d": d}, expected, {"four": np.int32(4)})


def negative_indices(rng):
    return gaussian(rng, 4, 6), np.array([[-4, -1], [3, -4], [-1, 0], [-2, 2]])


@case
def gather_counts_fed_negative_indices_from_the_end(rng):
    graph = """(float[4,6] table, int64[4,2] at) => (float[4,2,6] rows, float[4,4,2] columns) {
        rows = Gather(table, at)
        columns = Gather<axis = -1>(table, at)
    }"""
    table, at = negative_indices(rng)
    expected = {"rows": table.take(at, 0), "columns": table.take(at, 1)}
    return Case(graph, {"table": table, "at": at}, expected)


@case
def element_gathers_count_fed_negative_indices_from_the_end(rng):
    graph = """(float[4,6] table, int64[4,2] at) => (float[4,2] in_row, float[4] cells) {
        in_row = GatherElements<axis = -1>(table, at)
        cells = GatherND(table, at)
    }"""
    table, at = negative_indices(rng)
    expected = {
        "in_row": [row[picks] for row, picks in zip(table, at, strict=True)],
        "cells": [table[row, column] for row, column in at],
    }
    return Case(graph, {"table": table, "at": at}, expected)


@case
def an_empty_axis_still_yields_written_outputs(rng):
    graph = """(float[4,0] narrow, float[0,4] flat, float[4,4] full) => (float[4,4] offset,
        float[4] sums, float[4] maxima, float[4,4] spliced, float[4,0] none) {
        zeros = MatMul(narrow, flat)
        offset = Sub(zeros, full)
        sums = ReduceSum<keepdims = 0>(flat, down)
        maxima = ReduceMax<keepdims = 0>(flat, down)
        spliced = Concat<axis = 1>(narrow, full, narrow)
        none = Exp(narrow)
    }"""
    narrow, full = gaussian(rng, 4, 0), gaussian(rng, 4, 4)
    expected = {
        "offset": -full,
        "sums": [0] * 4,
        "maxima": [-np.inf] * 4,
        "spliced": full,
        "none": narrow,
    }
    return Case(graph, {"narrow": narrow, "flat": narrow.T, "full": full}, expected, {"down": [0]})


@case
def a_named_size_that_turns_out_to_be_one_broadcasts(rng):
    graph = """(float[3,A] many, float[3,B] single) => (float[3,C] larger, float[3,D] gap) {
        larger = Max(many, single)
        gap = Sub(single, many)
    }"""
    many, single = gaussian(rng, 3, 10), gaussian(rng, 3, 1)
    expected = {"larger": np.maximum(many, single), "gap": single - many}
    return Case(graph, {"many": many, "single": single}, expected)


@case
def shapes_computed_from_an_input_drive_reshape_and_expand(rng):
    graph = """(float[3,N] x) => (float[N,3] recut, float[2,3,N] doubled) {
        height = Shape<start = 0, end = -1>(x)
        width = Shape<start = 1>(x)
        turned = Concat<axis = 0>(width, height)
        recut = Reshape(x, turned)
        stacked = Concat<axis = 0>(two_by_one, width)
        doubled = Expand(x, stacked)
    }"""
    x = gaussian(rng, 3, 5)
    expected = {"recut": x.reshape(5, 3), "doubled": [x, x]}
    return Case(graph, {"x": x}, expected, {"two_by_one": [2, 1]})


@case
def same_padding_puts_the_odd_cell_on_the_named_side(rng):
    graph = """(float[1,3,8,9] x) => (float[1,2,4,5] after, float[1,2,4,5] before) {
        after = Conv<auto_pad = "SAME_UPPER", strides = [2, 2]>(x, w)
        before = Conv<auto_pad = "SAME_LOWER", strides = [2, 2]>(x, w)
    }"""
    x, w = gaussian(rng, 1, 3, 8, 9), gaussian(rng, 2, 3, 3, 3) / 5
    expected = {
        "after": conv2d(pad_image(x, (0, 1), (1, 1)), w, stride=2),
        "before": conv2d(pad_image(x, (1, 0), (1, 1)), w, stride=2),
    }
    return Case(graph, {"x": x}, expected, {"w": w})


@case
def same_padding_covers_the_dilated_window(rng):
    graph = """(float[1,3,7,7] x) => (float[1,2,7,7] y) {
        y = Conv<auto_pad = "SAME_UPPER", dilations = [3, 3]>(x, w)
    }"""
    x, w = gaussian(rng, 1, 3, 7, 7), gaussian(rng, 2, 3, 2, 2) / 3
    y = conv2d(pad_image(x, (1, 2), (1, 2)), w, dilation=3)
    return Case(graph, {"x": x}, {"y": y}, {"w": w})


@case
def nearest_resize_clamps_a_source_before_the_first_pixel(rng):
    graph = """(float[2,1,4,4] x) => (float[2,1,16,8] y) {
        y = Resize<nearest_mode = "floor", coordinate_transformation_mode = "half_pixel">(x, , zoom)
    }"""
    x = gaussian(rng, 2, 1, 4, 4)
    # The first half pixel of each axis floors to -1, and the rest lag by that half.
    rows = [0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3]
    columns = [0, 0, 0, 1, 1, 2, 2, 3]
    y = x.take(rows, 2).take(columns, 3)
    return Case(graph, {"x": x}, {"y": y}, {"zoom": np.float32([1, 1, 4, 2])})


@case
def pools_without_padding_still_round_up(rng):
    graph = """(float[1,1,8] x) => (float[1,1,4] top, float[1,1,4] mean, float[1,1,4] norm) {
        top = MaxPool<kernel_shape = [3], strides = [2], auto_pad = "VALID", ceil_mode = 1>(x)
        mean = AveragePool<kernel_shape = [3], strides = [2], auto_pad = "VALID", ceil_mode = 1>(x)
        norm = LpPool<kernel_shape = [3], strides = [2], auto_pad = "VALID", ceil_mode = 1>(x)
    }"""
    x = gaussian(rng, 1, 1, 8)
    windows = [x[0, 0, start : start + 3] for start in range(0, 8, 2)]
    ways = {"top": np.max, "mean": np.mean, "norm": np.linalg.norm}
    return Case(graph, {"x": x}, {name: [[list(map(way, windows))]] for name, way in ways.items()})


@case
def a_single_hit_squeezes_to_a_scalar_index(rng):
    graph = """(float[n] scores, float[n,3] points) => (float[3] best) {
        passes = Greater(scores, bar)
        hits = NonZero(passes)
        index = Squeeze(hits)
        best = Gather(points, index)
    }"""
    feeds = {"scores": np.float32([0, 1, 7, 2]), "points": gaussian(rng, 4, 3)}
    return Case(graph, feeds, {"best": feeds["points"][2]}, {"bar": np.float32(5)})


@case
def wildcards_in_a_shape_that_data_gives(rng):
    graph = """(float[a,b,c] x, float[2] wanted) => (float[?,?] y) {
        shape = Cast<to = 7>(wanted)
        y = Reshape(x, shape)
    }"""
    x = gaussian(rng, 2, 3, 4)
    return Case(graph, {"x": x, "wanted": np.float32([0, -1])}, {"y": x.reshape(2, 12)})
