"""What users stored with each release still opens. No file of tests/stored/ may be changed.

The library is `cinter compile version_1.cir -o version_1.so --cpu x86-64 --prefix stored`.
A product's key depends on how it is packed, so the tuning file has one for each vector width.
"""

import shutil
import subprocess
from pathlib import Path

import cinter
import numpy as np
import pytest
from command import json_of

STORED = Path(__file__).resolve().parents[1] / "stored"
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


@pytest.mark.parametrize("name", ["version_1.cir", "version_1.so"])
def test_a_stored_model_gives_its_results(name):
    assert results(cinter.load(STORED / name)) == RESULTS


def test_a_later_text_is_refused():
    with pytest.raises(cinter.Error, match="this text is of version 2"):
        cinter.parse((STORED / "version_1.cir").read_text().replace("\nversion 1", "\nversion 2"))


def test_a_program_written_for_the_stored_header_takes_a_new_library(here):
    cinter.export(STORED / "version_1.cir", "new.so", prefix="stored")
    Path("both.c").write_text(
        '#include "version_1.h"\n#include "new.h"\n'
        "int main(void) { return stored_api_version() == 1 && stored_outputs(0) == 5 ? 0 : 1; }"
    )
    # Both headers are read, so any function that they declare differently is an error.
    Path("new.h").write_text(Path("new.h").read_text().replace("stored_H", "new_H"))
    subprocess.run(["cc", f"-I{STORED}", "both.c", "./new.so", "-o", "both"], check=True)
    subprocess.run(["./both"], check=True)


def test_a_stored_tuning_file_is_obeyed(here, monkeypatch):
    monkeypatch.setenv("CINTER_TUNING_DIR", str(here))
    model = STORED / "version_1.cir"
    plain = cinter.load(model, threads=1)
    shutil.copy(STORED / "version_1.json", json_of("tune", model, "--seconds", 0.001)["file"])
    tuned = cinter.load(model, threads=1)
    assert tuned.explain("loops") != plain.explain("loops")
    assert results(tuned) == RESULTS
