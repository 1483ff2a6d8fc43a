"""What users stored with each release still opens. No file of tests/stored/ may be changed.

Each library is `cinter compile version_1.cir -o NAME.so --cpu x86-64 --prefix stored`.
A matmul's key depends on how it is packed, so the tuning file has one for each vector width.
"""

import shutil
import subprocess
from pathlib import Path

import cinter
import numpy as np
import pytest
from command import json_of

STORED = Path(__file__).resolve().parents[2] / "stored"
FEEDS = {"x": np.float32([[1, 2], [3, 4], [5, 6]]), "an index": np.int64([1])}
RESULTS = {
    "views/0": [0, 30, 30, 50, 50, 118, 148, 168, 236],
    "sorted": [16, 12],
    "peaks": [[[30]]],
    "picked": [1, 4],
    "negated": -16,
}


def results(model):
    return {name: array.tolist() for name, array in model.run(FEEDS).items()}


@pytest.mark.parametrize("name", ["version_1.cir", "version_1.so", "level_2.so"])
def test_a_stored_model_gives_its_results(name):
    assert results(cinter.load(STORED / name)) == RESULTS


def test_a_later_text_is_refused():
    with pytest.raises(cinter.Error, match="this text is of version 2"):
        cinter.parse((STORED / "version_1.cir").read_text().replace("\nversion 1", "\nversion 2"))


@pytest.mark.parametrize("header", ["version_1.h", "level_2.h"])
def test_a_program_written_for_the_stored_header_takes_a_new_library(here, header):
    cinter.export(STORED / "version_1.cir", "new.so", prefix="stored")
    Path("both.c").write_text(
        f'#include "{header}"\n#include "new.h"\n'
        "int main(void) { return stored_api_version() == 1 && stored_outputs(0) == 5 ? 0 : 1; }"
    )
    # Both headers are read, so any function that they declare differently is an error.
    Path("new.h").write_text(Path("new.h").read_text().replace("stored_H", "new_H"))
    subprocess.run(
        ["cc", f"-I{STORED}", "both.c", "new.so", "-Wl,-rpath,$ORIGIN", "-o", "both"], check=True
    )
    subprocess.run(["./both"], check=True)


def test_a_stored_tuning_file_is_obeyed(here, monkeypatch):
    monkeypatch.setenv("CINTER_TUNING_DIR", str(here))
    model = STORED / "version_1.cir"
    plain = cinter.load(model, threads=1)
    shutil.copy(STORED / "version_1.json", json_of("tune", model, "--seconds", 0.001)["file"])
    tuned = cinter.load(model, threads=1)
    kernels = (model.explain("loops").split("kernel ") for model in (tuned, plain))
    changed = [a.split("(")[0] for a, b in zip(*kernels, strict=True) if a != b]
    assert any("dot" in name for name in changed), changed
    assert results(tuned) == RESULTS


@pytest.mark.parametrize(
    ("name", "left", "right"), [("dot_pairs", "i2", "i2"), ("dot_quads", "u1", "i1")]
)
def test_a_text_that_multiplies_the_parts_of_words_gives_its_results(name, left, right):
    text = f"""version 1
        input %a: i32[3, 3]
        input %b: i32[3, 3]
        %each = {name}(%a, %b)
        %sums = dot(%a, %b, batch_rank=0, accumulator=i32, multiply={name})
        %image = reshape(%a, [1, 3, 3])
        %taps = reshape(%b, [1, 3, 3])
        %filtered = convolution(%image, %taps, [{{size=1}}], 1, i32, {name})
        %plain = dot(%a, %b, 0, i32, mul)
        output %each
        output %sums
        output %filtered
        output %plain"""
    a, b = np.random.default_rng(0).integers(-(2**31), 2**31, (2, 3, 3), np.int32)
    x, y = a.view(left).reshape(3, 3, -1).astype("i4"), b.view(right).reshape(3, 3, -1).astype("i4")
    outputs = cinter.compile(cinter.parse(text)).run({"a": a, "b": b})
    np.testing.assert_array_equal(outputs["each"], np.einsum("ijp,ijp->ij", x, y))
    np.testing.assert_array_equal(outputs["sums"], np.einsum("ikp,kjp->ij", x, y))
    np.testing.assert_array_equal(outputs["filtered"][0], outputs["sums"])
    np.testing.assert_array_equal(outputs["plain"], a @ b)


def test_a_text_whose_append_has_spare_room_gives_its_results():
    text = """version 1
        symbol room in [0, 2147483647]
        input %past: f32[n]
        input %new: f32[2]
        %start = size(n)
        %whole: f32[n + room + 2] = append(%past, %new, %start, axis=0, length=n + 2, spare=room)
        %filled = slice(%whole, [0], [1], [n + 2])
        %again = append(%filled, %new, %start, axis=0, length=n + 1, spare=none)
        output %whole
        output %again"""
    outputs = cinter.compile(cinter.parse(text)).run(
        {"past": np.float32([1, 2, 3]), "new": np.float32([4, 5])}
    )
    assert outputs["whole"].tolist() == [1, 2, 3, 4, 5]
    assert outputs["again"].tolist() == [1, 2, 3, 4]
