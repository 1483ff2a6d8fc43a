"""Compiled code on disk. An entry that is read, and not written again, keeps its inode."""

import os
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cinter
import numpy as np
import pytest
from command import output_of, python
from onnx_text import model_bytes
from small_models import assert_is_layer, layer, weights


@pytest.fixture(autouse=True)
def cache(here, monkeypatch):
    monkeypatch.setenv("CINTER_CACHE_DIR", str(here / "cache"))
    return here / "cache"


def entries():
    return {path: path.stat().st_ino for path in Path("cache").glob("*/*")}


def test_a_second_load_reads_what_the_first_wrote():
    cold = cinter.load(layer())
    written = entries()
    warm = cinter.load("layer.onnx", threads=1)
    assert_is_layer(warm)
    output_of("bench", "layer.onnx", "--no-cache", "--dim", "n=3")
    assert entries() == written
    assert warm.explain("loops") == cold.explain("loops")
    (entry,) = written
    assert entry.stat().st_size < weights().nbytes
    assert stat.S_IMODE(entry.parent.stat().st_mode) == 0o700


def test_whatever_changes_the_code_changes_the_entry():
    choices = [
        {},
        {"dims": {"n": 2}},
        {"fuse": False},
        {"precision": "f16"},
        {"skip": ["simplify"]},
    ]
    for options in choices:
        cinter.load(layer(), **options)
    assert len(entries()) == len(choices)


def test_a_callers_pass_always_runs():
    seen = []
    note = cinter.GraphPass("note", lambda program: seen.append(1) or program)
    for _ in range(2):
        cinter.load(layer(), passes=[note])
    assert (seen, entries()) == ([1, 1], {})


def test_new_external_weights_give_new_results():
    assert_is_layer(cinter.load(layer(external=True)))
    times = Path("layer.data").stat()
    Path("layer.data").write_bytes(weights(1).tobytes())
    os.utime("layer.data", ns=(times.st_atime_ns, times.st_mtime_ns))
    assert_is_layer(cinter.load("layer.onnx"), seed=1)


def test_weights_that_were_once_equal_are_not_taken_to_be():
    graph = """(float[n,192] x) => (float[n,192] y) {
        a = MatMul (x, v)  b = MatMul (x, w)  y = Sub (a, b)
    }"""
    x = np.eye(192, dtype=np.float32)
    for seed in 0, 1:
        model = cinter.load(model_bytes(graph, {"v": weights(), "w": weights(seed)}))
        np.testing.assert_array_equal(model.run({"x": x})["y"], weights() - weights(seed))


def test_a_damaged_entry_is_rebuilt():
    cinter.load(layer(seed=1))
    (other,) = entries()
    cinter.load(layer())
    (entry,) = entries().keys() - {other}
    whole = entry.read_bytes()
    flipped = whole[:900] + bytes([whole[900] ^ 1]) + whole[901:]
    for content in b"", whole[:20], whole[:-1], flipped, other.read_bytes():
        entry.write_bytes(content)
        assert_is_layer(cinter.load("layer.onnx"))
        assert entry.read_bytes() != content


def test_a_folder_that_others_can_write_to_is_not_used():
    cinter.load(layer())
    (entry,) = entries()
    entry.unlink()
    entry.parent.chmod(0o777)
    assert_is_layer(cinter.load("layer.onnx"))
    assert entries() == {}


def test_a_disk_that_takes_nothing_costs_only_time(cache):
    layer()
    code = """
        import resource, cinter, small_models
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        small_models.assert_is_layer(cinter.load("layer.onnx"))
    """
    python(code)
    assert entries() == {}
    shutil.rmtree(cache)
    cache.write_text("not a folder")
    assert_is_layer(cinter.load("layer.onnx"))


def test_the_entries_used_longest_ago_go_first(monkeypatch):
    monkeypatch.setenv("CINTER_CACHE_MB", "1")
    cinter.load(layer())
    ((first, inode),) = entries().items()
    for size in range(1, 8):
        cinter.load("layer.onnx", dims={"n": size})
        cinter.load("layer.onnx")
    assert (len(entries()), entries()[first]) == (4, inode)


@pytest.mark.parametrize("size", ["lots", "2GB", "-5"])
def test_a_size_that_is_no_number_is_refused(size, monkeypatch):
    monkeypatch.setenv("CINTER_CACHE_MB", size)
    with pytest.raises(cinter.Error, match=f"CINTER_CACHE_MB: .* got '{size}'"):
        cinter.load(layer())


def test_processes_share_it():
    layer()
    code = """
        import cinter, small_models
        for size in [*range(1, 7)] * 2:
            small_models.assert_is_layer(cinter.load("layer.onnx", dims={"n": size}), count=size)
    """
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: python(code, CINTER_CACHE_MB="1"), range(4)))
    assert 0 < len(entries()) <= 4
