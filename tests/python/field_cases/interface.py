"""Graphs with unusual but legal lists of inputs and outputs."""

import numpy as np

from field_cases.case import Case, case, gaussian


@case
def outputs_that_need_no_kernel_of_their_own(rng):
    graph = """(float[3,4] x) => (float[3,4] size, float[3,4] x, float[1,12] view, float[2] table,
        float[3,4] renamed, float[3,4] recomputed) {
        size = Abs(x)
        view = Reshape(x, one_row)
        renamed = Identity(size)
        recomputed = Abs(x)
    }"""
    x, table = gaussian(rng, 3, 4), gaussian(rng, 2)
    expected = {
        "size": abs(x),
        "x": x,
        "view": x.reshape(1, 12),
        "table": table,
        "renamed": abs(x),
        "recomputed": abs(x),
    }
    return Case(graph, {"x": x}, expected, {"table": table, "one_row": [1, 12]})


@case
def one_name_listed_twice_among_the_outputs(rng):
    graph = """(float[5] x) => (float[5] twice, float[5] twice, float[5] once) {
        twice = Add(x, x)
        once = Neg(x)
    }"""
    x = gaussian(rng, 5)
    return Case(graph, {"x": x}, {"twice": 2 * x, "once": -x})


@case
def a_fed_input_overrides_its_initializer_and_an_unfed_one_keeps_it(rng):
    graph = """(float[5,5] fed, float[5] unfed, float[3,5] x) => (float[3,5] y) {
        flipped = Transpose<perm = [1, 0]>(fed)
        product = MatMul(x, flipped)
        y = Sub(product, unfed)
    }"""
    defaults = {"fed": gaussian(rng, 5, 5), "unfed": gaussian(rng, 5)}
    x, fed = gaussian(rng, 3, 5), gaussian(rng, 5, 5)
    y = np.inner(np.float64(x), fed) - defaults["unfed"]
    return Case(graph, {"x": x, "fed": fed}, {"y": y}, defaults)


@case
def names_that_are_not_identifiers_stay_distinct(rng):
    graph = """(float[4] "a/b", float[4] "a_b", float[4] "a b", float[4] "0")
        => (float[4] "größe: */ %1", float[4] "while") {
        "float" = Sub("a/b", "a_b")
        "std::出力" = Mul("a b", "0")
        "größe: */ %1" = Sub("std::出力", "float")
        "while" = Add("float", "0")
    }"""
    feeds = {name: gaussian(rng, 4) for name in ("a/b", "a_b", "a b", "0")}
    slash, underscore, space, digit = map(np.float64, feeds.values())
    expected = {
        "größe: */ %1": space * digit - (slash - underscore),
        "while": slash - underscore + digit,
    }
    return Case(graph, feeds, expected)


@case
def scalars_that_arrive_in_brackets(rng):
    graph = """(float[3] x, float gain, int64 place) => (float[3] louder, float picked) {
        louder = Mul(x, gain)
        picked = Gather(x, place)
    }"""
    x = gaussian(rng, 3)
    feeds = {"x": x, "gain": np.float32([[3]]), "place": np.int64([1])}
    return Case(graph, feeds, {"louder": 3 * x, "picked": x[1]})


@case
def outputs_without_a_name_do_not_ask_for_training(rng):
    graph = """(float[4,2] x) => (float[4,2] y) {
        y, "", "", "", "" = BatchNormalization<epsilon = 0.0>(x, one, one, one, four)
    }"""
    x = gaussian(rng, 4, 2)
    constants = {"one": np.float32([1, 1]), "four": np.float32([4, 4])}
    return Case(graph, {"x": x}, {"y": (x - 1) / 2 + 1}, constants, opset=9)
