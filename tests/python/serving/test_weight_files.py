"""Folders of raw tensors, safetensors files, and quantisation by the largest magnitude."""

import json
import re
import struct
from pathlib import Path

import cinter
import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from command import error_of, json_of, output_of
from single_nodes import normal

WEIGHTS = {
    "encoder.0.weight": normal(300, 70),
    "encoder.0.bias": normal(70),
    "encoder.10.bias": normal(3, dtype=np.float16),
    "steps": np.array(7, np.int64),
    "mask": np.array([[True, False]]),
    "nothing": np.zeros((0, 4), np.uint8),
}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_same(actual, expected):
    assert actual.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_array_equal(actual[name], array, strict=True)


A, B = np.float32([[1, 2, 3], [4, 5, 6]]), np.float32([7])
CLEAN = "a:float32:(2, 3):6\nb:float32:(1,):1\n"


def folder(manifest):
    """As WeNet lays it out."""
    path = Path("model/model_weights")
    path.mkdir(parents=True)
    A.tofile(path / "a")
    B.tofile(path / "b")
    text = manifest if isinstance(manifest, bytes) else manifest.encode()
    (path / "weights_info.txt").write_bytes(text)
    return "model"


@pytest.mark.parametrize(
    "manifest",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN,
        "\n \n" + CLEAN.replace("\n", "\n\t\n"),
        " a : float32 : ( 2 , 3 ) : 6 \n\tb:\tfloat32:(1, ):1",
        "a:torch.float32:(2,3):6\nb:anything:(1L,):1",
    ],
    ids=repr,
)
def test_a_manifest_reads_however_it_was_saved(manifest):
    assert_same(cinter.load_weights(folder(manifest)), {"a": A, "b": B})


def test_the_second_field_names_a_dtype():
    weights = cinter.load_weights(folder("a:torch.float16:(12,):12\nb:int32:():1"))
    assert_same(weights, {"a": A.ravel().view(np.float16), "b": B.view(np.int32).reshape(())})


@pytest.mark.parametrize("name", ["torch.int", "i32", "numpy.int32"])
def test_integers_are_never_read_as_floats(name):
    assert cinter.load_weights(folder(f"b:{name}:(1,):1"))["b"].dtype == np.int32


def test_saving_keeps_a_files_permissions_and_links():
    real, link = Path("real.safetensors"), Path("link.safetensors")
    real.touch(0o600)
    link.symlink_to(real)
    cinter.save_weights(link, {"a": A})
    assert_same(cinter.load_weights(real), {"a": A})
    assert (link.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o600)
    with pytest.raises(cinter.Error, match="holds weights, and no model"):
        cinter.load(real)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("c:float32:(1,):1", "can't open it"),
        ("b:float32:(2,):2", "takes 8 bytes, but the file has 4"),
        ("b:float16:(1,):1", "takes 2 bytes, but the file has 4"),
        ("b:float32:(1,):2", "the count is '2', but the shape (1,) has 1 elements"),
        ("b:float32:(1,):", "the count is ''"),
        ("a:float32:(2, 3):6", "line 1 has it already"),
        ("../model_weights/b:float32:(1,):1", "inside the folder"),
        ("/b:float32:(1,):1", "inside the folder"),
        ("b:(1,):1", "there are 3 fields"),
        ("b:float32:1:1", "not a tuple"),
        ("b:float32:(-1,):1", "negative"),
        ("b:float32:(99999999999, 99999999999):1", "limit"),
    ],
)
def test_an_error_gives_the_line_and_the_tensor(line, cause):
    place = f"weights_info.txt, line 3: tensor '{line.split(':')[0]}'"
    with pytest.raises(cinter.Error, match=f"{re.escape(place)}.*{re.escape(cause)}"):
        cinter.load_weights(folder(f"a:float32:(2, 3):6\r\n\r\n{line}"))


def test_a_manifest_in_utf16_says_so():
    with pytest.raises(cinter.Error, match="save it as UTF-8"):
        cinter.load_weights(folder(CLEAN.encode("utf-16")))


@pytest.mark.parametrize("path", ["w", "w.safetensors"])
def test_what_is_saved_loads_and_may_replace_its_own_file(path):
    weights = WEIGHTS | {"a/b": normal(5).astype(ml_dtypes.bfloat16), "turned": normal(4, 5).T}
    cinter.save_weights(path, weights)
    loaded = cinter.load_weights(path)
    cinter.save_weights(path, loaded)
    assert_same(loaded, weights)
    assert_same(cinter.load_weights(path), weights)


def test_the_safetensors_library_agrees_both_ways():
    safetensors.numpy.save_file(WEIGHTS, "theirs.safetensors", metadata={"format": "np"})
    assert_same(cinter.load_weights("theirs.safetensors"), WEIGHTS)
    cinter.save_weights("ours.safetensors", WEIGHTS)
    assert_same(safetensors.numpy.load_file("ours.safetensors"), WEIGHTS)


def entry(shape, offsets, dtype="F32"):
    return {"dtype": dtype, "shape": shape, "data_offsets": offsets}


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        ({"a": entry([3], [0, 12])}, "'a': it lies past the end"),
        ({"a": entry([1], [0, 8])}, "'a': its offsets don't span"),
        ({"a": entry([2], [0, 8]), "b": entry([1], [0, 4])}, "overlap"),
        ({"a": entry([1], [0, 4]), "b": entry([1], [0, 4])}, "overlap"),
        ({"a": entry([1], [1, 5]), "b": entry([1], [4, 8])}, "1 bytes belong to no tensor"),
        ({"a": entry([1], [0, 4]), "b": entry([1], [2, 6])}, "'a' and 'b' overlap"),
        ({"a": entry([2], [0, 8]), "b": entry([0], [4, 4])}, "'a' and 'b' overlap"),
        ({"a": entry([1], [4, 8])}, "4 bytes belong to no tensor, at offset 0"),
        ({"a": entry([1], [0, 4])}, "4 bytes belong to no tensor"),
        ({"a": entry([-2], [0, 8])}, "'shape' is not a list of sizes"),
        ({"a": entry([1], [0, 8], "C64")}, "'C64' is not supported"),
        ({"a": 1}, "no dtype"),
    ],
)
def test_a_bad_safetensors_header_names_its_cause(header, cause):
    text = json.dumps(header).encode()
    Path("w.safetensors").write_bytes(struct.pack("<q", len(text)) + text + bytes(8))
    with pytest.raises(cinter.Error, match=f"w.safetensors: .*{cause}"):
        cinter.load_weights("w.safetensors")


def test_every_truncation_is_refused():
    whole = safetensors.numpy.save({"a": A})
    for length in range(len(whole)):
        Path("w.safetensors").write_bytes(whole[:length])
        with pytest.raises(cinter.Error, match=r"w\.safetensors"):
            cinter.load_weights("w.safetensors")


@pytest.mark.parametrize("name", ["../a", "a:b", " a", "a\nb", "", "./a", "weights_info.txt"])
def test_a_name_that_a_folder_cannot_hold_writes_nothing(name):
    with pytest.raises(cinter.Error, match="can't have this name"):
        cinter.save_weights("w", {"0": A, name: B})
    assert not any(Path().iterdir())


@pytest.mark.parametrize("path", ["w", "w.safetensors"])
def test_what_was_loaded_stays_when_its_files_are_written_again(path):
    cinter.save_weights(path, WEIGHTS)
    loaded = cinter.load_weights(path)
    for rewrite in lambda old: bytes(len(old)), lambda _: b"":
        for file in filter(Path.is_file, Path().rglob("*")):
            file.write_bytes(rewrite(file.read_bytes()))
        assert_same(loaded, WEIGHTS)


def test_prefixes_and_conversion():
    cinter.save_weights("w", WEIGHTS)
    layer = {"weight": WEIGHTS["encoder.0.weight"], "bias": WEIGHTS["encoder.0.bias"]}
    assert_same(cinter.load_weights("w", prefix="encoder.0."), layer)
    halved = {k: x.astype(np.float16) if x.dtype.kind == "f" else x for k, x in WEIGHTS.items()}
    assert_same(cinter.load_weights("w", dtype=np.float16), halved)


@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_weights_are_parameters_on_any_device(target):
    cinter.save_weights("w", WEIGHTS)
    layer = cinter.load_weights("w", prefix="encoder.0.")
    b = cinter.Builder()
    x = b.input("x", "f32", ["n", 300])
    b.output("y", x @ b.parameter("w", layer["weight"]) + b.parameter("b", layer["bias"]))
    y = cinter.compile(b.build(), target=target).run({"x": normal(3, 300)})["y"]
    np.testing.assert_allclose(y, normal(3, 300) @ layer["weight"] + layer["bias"], atol=1e-4)


@pytest.mark.parametrize("path", ["w", "w.safetensors"])
def test_inspect_lists_the_tensors(path):
    cinter.save_weights(path, WEIGHTS)
    listed = {
        x["name"]: (x["dtype"], tuple(x["shape"])) for x in json_of("inspect", path)["tensors"]
    }
    assert listed == {name: (x.dtype.name, x.shape) for name, x in WEIGHTS.items()}
    assert f"{WEIGHTS['encoder.0.bias'].max():.4g}"[:4] in output_of("inspect", path)


def test_inspect_gives_a_manifests_error():
    assert "line 3: tensor 'c'" in error_of("inspect", folder(CLEAN + "c:float32:():1"))


@pytest.mark.parametrize("axis", [None, 0, -1])
@pytest.mark.parametrize(("dtype", "levels"), [(np.int16, 32767), (np.int8, 127)])
def test_quantisation_is_by_the_largest_magnitude(dtype, levels, axis):
    w = normal(5, 3, 7) * np.float32([0, 1, 10, 100, 1e-20])[:, None, None]
    others = tuple(i for i in range(3) if axis is None or i != axis % 3)
    largest = np.maximum(abs(w).max(others, keepdims=True), np.float32(1e-30))
    quantized = cinter.quantize(w, dtype, axis)
    np.testing.assert_array_equal(quantized.largest, largest.squeeze(), strict=True)
    expected = np.round(np.float64(w) / largest * levels).astype(dtype)
    np.testing.assert_array_equal(quantized.values, expected, strict=True)
    assert (abs(cinter.dequantize(quantized) - w) <= largest * (0.5 / levels + 1e-7)).all()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((np.float32([1, np.nan]),), "nan at offset 1"),
        ((np.int32([1]),), "only floats"),
        ((A, np.int32), "i16 or i8"),
        ((A, np.int8, 2), "no axis 2"),
    ],
)
def test_quantize_refuses(arguments, cause):
    with pytest.raises(cinter.Error, match=cause):
        cinter.quantize(*arguments)
