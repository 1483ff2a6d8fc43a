"""`cinter tune`, and the file that it keeps. No test depends on which candidate is fastest."""

import json
from pathlib import Path

import cinter
import numpy as np
import pytest
from command import error_of, json_of
from onnx_text import model_bytes
from single_nodes import normal

FEEDS = {"x": normal(120, 96)}
GRAPH = "(float[120,96] x) => (float[120,128] y) { p = MatMul(x, w)  y = Relu(p) }"
SLOW = {"tile_rows": 1, "block_rows": 1, "prefetch": 0, "tile_size": 0}


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CINTER_TUNING_DIR", str(tmp_path / "tuning"))
    Path("m.onnx").write_bytes(model_bytes(GRAPH, {"w": normal(96, 128)}))
    result = json_of("tune", "m.onnx", "--seconds", 0.001)
    assert (result["candidates"], result["kernels_improved"]) == (0, 0)
    assert not Path(result["file"]).exists()
    return Path(result["file"])


def plant_a_slow_schedule(file):
    (key,) = json_of("tune", "m.onnx", "--seconds", 0.001)["keys"]
    kernels = {key: SLOW, "of another model": {"tile_size": 64}}
    file.write_text(json.dumps({"version": 1, "threads": {"1": kernels}}))


def test_loads_use_the_file_and_give_the_same_bits(file):
    plain = cinter.load("m.onnx", threads=1)
    plant_a_slow_schedule(file)
    tuned = cinter.load("m.onnx", threads=1)
    assert tuned.explain("loops") != plain.explain("loops")
    np.testing.assert_array_equal(tuned.run(FEEDS)["y"], plain.run(FEEDS)["y"])
    for options in {"threads": 2}, {"threads": 1, "tuning": False}:
        assert cinter.load("m.onnx", **options).explain("loops") == plain.explain("loops")


def test_a_search_checks_candidates_and_keeps_what_it_does_not_touch(file):
    plant_a_slow_schedule(file)
    result = json_of("tune", "m.onnx", "--threads", 1, "--seconds", 5)
    assert result["candidates"] > 0 == result["rejected"]
    assert result["after_seconds"] <= result["before_seconds"]
    kernels = json.loads(file.read_text())["threads"]["1"]
    assert kernels.pop("of another model")["tile_size"] == 64
    assert (list(kernels.values()) != [SLOW]) == (result["kernels_improved"] == 1)


@pytest.mark.parametrize(
    "text",
    [
        "",
        '{"version": 1, "thr',
        '{"version": 2, "threads": {}}',
        '{"version": 1, "threads": {"1": {"k": {"tile_rows": 999}}}}',
        '{"version": 1, "threads": {"1": {"k": {"tile_rows": "six"}}}}',
    ],
)
def test_a_bad_file_is_named_and_left_alone(file, text):
    file.write_text(text)
    with pytest.raises(cinter.Error, match=f"{file.name}.*delete it, or switch tuning off"):
        cinter.load("m.onnx")
    assert file.name in error_of("tune", "m.onnx")
    assert json_of("bench", "m.onnx", "--no-tuning")["kernels"] == 1


def test_a_file_from_an_editor_reads_the_same(file):
    plant_a_slow_schedule(file)
    loops = cinter.load("m.onnx", threads=1).explain("loops")
    file.write_text("\ufeff" + file.read_text().replace(",", ",\r\n"))
    assert cinter.load("m.onnx", threads=1).explain("loops") == loops


def test_what_can_not_be_tuned_is_refused(file):
    assert "only the target 'cpu'" in error_of("tune", "m.onnx", "--target", "c")
    assert "--seconds" in error_of("tune", "m.onnx", "--seconds", 0)
    Path("m.onnx").write_bytes(model_bytes("(float[9] x) => (y) { y = RandomNormalLike(x) }"))
    assert "differ from run to run" in error_of("tune", "m.onnx")
