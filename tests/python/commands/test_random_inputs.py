"""The inputs that the command makes up. Each program gives its inputs back, to be looked at."""

import re

import numpy as np
import pytest
from command import error_of, json_of, output_of, program, results_of


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def echoing(text):
    names = re.findall(r"^input %(\w+)", text, re.MULTILINE)
    return program(text + "".join(f"\noutput %{name}" for name in names))


def made_for(*lines, flags=()):
    return results_of(echoing("\n".join(lines)), "--random-inputs", "--output-dir", "out", *flags)


def test_values_are_varied_and_repeat():
    lines = "input %a: f32[batch, n]", "input %b: f32[batch, n]", "input %pixels: u8[500]"
    first, second = made_for(*lines), made_for(*lines)
    assert first["a"].shape == (1, 128)
    assert -1 <= first["a"].min() < -0.5 < 0.5 < first["a"].max() <= 1
    assert len(set(first["pixels"])) > 50
    assert not np.array_equal(first["a"], first["b"])
    for name in first:
        np.testing.assert_array_equal(first[name], second[name])


@pytest.mark.parametrize(
    ("relation", "shape"),
    [
        ("guard n <= 77", (1, 77)),
        ("guard 200 <= n", (1, 200)),
        ("guard n == 100000", (1, 100000)),
        ("guard 2 <= m", (2, 128)),
        ("guard n == 7 * floordiv(n, 7)", (1, 126)),
        ("guard n <= 77\nguard n == 20 * floordiv(n, 20)", (1, 60)),
    ],
)
def test_sizes_satisfy_the_guards(relation, shape):
    assert made_for("input %x: f32[m, n]", relation)["x"].shape == shape


def test_sizes_stay_in_their_ranges():
    assert made_for("symbol n in [2, 9]", "input %x: f32[n]")["x"].shape == (9,)


def test_sizes_follow_the_given_inputs():
    np.save("a.npy", np.ones(5, np.float32))
    lines = "input %a: f32[n]", "input %b: f32[2, n]", "input %c: f32[m]", "guard m == n + 1"
    made = made_for(*lines, flags=["--input", "a=a.npy"])
    assert (made["a"].tolist(), made["b"].shape, made["c"].shape) == ([1] * 5, (2, 5), (6,))


def test_sizes_that_are_not_found_name_the_flag():
    path = echoing("input %x: f32[n]\nguard floordiv(n, 3) == 100000")
    assert "--dim n=N" in error_of("bench", path)
    assert results_of(path, "--random-inputs", "--dim", "n=300000")["x"].shape == (300000,)


def test_indices_cover_the_smallest_table():
    made = made_for(
        "input %large: f32[50]",
        "input %small: f32[2, 5]",
        "input %ids: i32[20, 20]",
        "%flat = reshape(%ids, [400])",
        "%wide = cast(%flat, i64)",
        "%a = gather(%large, %wide)",
        "%b = gather(%small, %wide, axis=1)",
        "output %a\noutput %b",
    )
    assert set(made["ids"].flat) == {0, 1, 2, 3, 4}


def test_indices_inside_a_region():
    made = made_for(
        "input %table: f32[3]",
        "input %ids: i64[100]",
        "input %p: bool[]",
        "%y = if(%p, %table, %ids,",
        "  { input %t: f32[3]\n input %i: i64[100]\n %g = gather(%t, %i)\n output %g },",
        "  { input %t: f32[3]\n input %i: i64[100]\n %g = cast(%i, f32)\n output %g })",
        "output %y",
    )
    assert set(made["ids"]) == {0, 1, 2}


def shifted_lookup(shift):
    return (
        "input %table: f32[3]",
        "input %ids: i64[9]",
        f"%shift = constant(i64[9] {{{shift}}})",
        "%shifted = add(%ids, %shift)",
        "%y = gather(%table, %shifted)",
        "output %y",
    )


def test_computed_indices_start_from_zero():
    assert not made_for(*shifted_lookup(2))["ids"].any()


def test_values_that_fail_name_the_flag():
    error = error_of("bench", echoing("\n".join(shifted_lookup(3))))
    assert "random values for 'table', 'ids': give --input" in error


def test_masks_are_ones():
    made = made_for(
        "input %flags: bool[50]",
        "input %tested: i64[50]",
        "input %inverted: i64[50]",
        "input %pad_mask: f32[50]",
        "%a = cast(%tested, bool)",
        "%float = cast(%inverted, f32)",
        "%one = constant(f32[] {1})",
        "%ones = broadcast(%one, [50])",
        "%b = sub(%ones, %float)",
        "output %a\noutput %b",
    )
    for name in ("flags", "tested", "inverted", "pad_mask"):
        assert (made[name] == 1).all(), name


def test_the_indices_of_a_library_are_in_range_though_its_tables_are_unknown():
    lines = "input %table: f32[1]", "input %ids: i64[50]", "input %mask: i64[50]"
    path = echoing("\n".join([*lines, "%y = gather(%table, %ids)", "output %y"]))
    output_of("compile", path, "-o", "lookup.so")
    made = results_of("lookup.so", "--random-inputs", "--output-dir", "out")
    assert (set(made["ids"]), set(made["mask"])) == ({0}, {1})
    assert set(made["y"]) == set(made["table"]) != {0}


def test_the_sizes_for_a_library_keep_its_relations():
    path = program("""
        symbol batch in [2, 8]
        input %x: f32[batch, rows, columns]
        input %"twice as long": f32[2*rows]
        input %mask: f32[total]
        guard rows <= 50 "too many rows"
        guard columns == 7*floordiv(columns, 7) "no whole tiles"
        guard total == rows + columns "the mask is of another length"
        output %x
    """)
    output_of("compile", path, "-o", "m.so")
    for flags in [], ["--dim", "rows=3"]:
        ours, theirs = (json_of("run", x, "--random-inputs", *flags) for x in ("m.so", path))
        assert ours["inputs"] == theirs["inputs"]
