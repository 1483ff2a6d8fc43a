"""Models that Paddle wrote, in both of its formats, judged by Paddle's own results."""

import json
import os
import pickle
import re
import shutil
import subprocess
import sys
from pathlib import Path

import cinter
import numpy as np
import paddle_twins
import pytest
from command import error_of, json_of, results_of

from bench.answers import mismatch
from bench.store import ROOT

FORMATS = ["json", "pdmodel"]
SHARED = """unary activations binary shapes slices creation indexing scattering reductions products
norms convolutions pools resizing rounded_resizing images recurrent branches loops lists
regions detection decoder greedy gate"""
CASES = [f"{suffix}/{name}" for name in SHARED.split() for suffix in FORMATS]
CASES += ["json/new_ops", "pdmodel/old_ops"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    root = tmp_path_factory.mktemp("paddle")
    writer = Path(__file__).parents[1] / "paddle_files.py"
    subprocess.run(
        [sys.executable, writer, root], env=os.environ | {"PYTHONPATH": str(ROOT)}, check=True
    )
    return root


def runs_of(folder):
    return pickle.loads((folder / "runs.pickle").read_bytes())


def outputs_of(model, feeds, names):
    return dict(zip(names, model.run(feeds).values(), strict=True))


@pytest.mark.parametrize("case", CASES)
def test_ops_match_paddle(files, case):
    # Both formats give much the same program, so compiling one of them is enough.
    model = cinter.load(files / case, target="cpu" if case.startswith("json") else "reference")
    for feeds, expected in runs_of(files / case):
        for name, got in outputs_of(model, feeds, expected).items():
            np.testing.assert_allclose(got, expected[name], 1e-5, 1e-5, err_msg=name, strict=True)
    assert model.stats.compilations == 1


@pytest.mark.parametrize("suffix", FORMATS)
def test_an_axis_to_squeeze_stays_unless_its_size_is_one(files, suffix):
    model = cinter.load(files / suffix / "ranks", target="reference")
    for feeds, expected in runs_of(files / suffix / "ranks"):
        got = outputs_of(model, feeds, expected)["squeezed"]
        np.testing.assert_array_equal(got, expected["squeezed"], strict=True)


def as_written_by(folder, minor, copy):
    """The model, with the version that Paddle 3.`minor` gives its files."""
    path = shutil.copytree(folder, copy) / f"model.{folder.parent.name}"
    if path.suffix == ".json":
        program = json.loads(path.read_text())
        program["base_code"]["version"] = minor + 1
        path.write_text(json.dumps(program))
    else:
        version = 3_000_000 + 1000 * minor
        digits = [version >> shift & 127 | 128 * (shift < 21) for shift in (0, 7, 14, 21)]
        path.write_bytes(path.read_bytes() + bytes([0x22, 5, 0x08, *digits]))  # The last counts.
    return cinter.load(path, target="reference")


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize(
    ("minor", "halves"), [(0, [-3, -2, -1, 1, 2, 3]), (1, [-2, -2, 0, 0, 2, 2])]
)
def test_halves_round_as_in_the_release_that_wrote_the_file(files, suffix, minor, halves, tmp_path):
    model = as_written_by(files / suffix / "ranks", minor, tmp_path / "old")
    x = np.float32([[-0.9, -0.5, -0.1, 0.1, 0.5, 0.9, np.inf]])
    assert outputs_of(model, {"x": x}, "ab")["b"].tolist() == [[*halves, np.inf]]


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_length_is_scaled_in_float32_before_paddle_3_3(files, suffix, tmp_path):
    feeds, expected = runs_of(files / suffix / "rounded_resizing")[0]
    model = as_written_by(files / suffix / "rounded_resizing", 2, tmp_path / "old")
    assert expected["scaled"].shape[-1] == 62
    assert outputs_of(model, feeds, expected)["scaled"].shape[-1] == 63


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_pickle_needs_no_files(files, suffix, tmp_path):
    folder = shutil.copytree(files / suffix / "norms", tmp_path / "norms")
    feeds, expected = runs_of(folder)[0]
    pickled = pickle.dumps(cinter.load(folder))
    shutil.rmtree(folder)
    for name, got in outputs_of(pickle.loads(pickled), feeds, expected).items():
        np.testing.assert_allclose(got, expected[name], 1e-5, 1e-5, err_msg=name, strict=True)


def test_the_page_lists_every_op_and_the_cases_reach_them(files):
    sources = (path.read_text() for path in (ROOT / "src/import/paddle").glob("*_ops.cc"))
    tables = "".join(text.split("kConverters =")[1] for text in sources)
    ops = set(re.findall(r'\{"(\w+)",', tables)) | {*cinter._core._LIBM_FUNCTIONS}
    page = (ROOT / "docs/paddle.md").read_text().split("| Kind | Ops |")[1].split("\n\n")[0]
    only_old = {"conditional_block", "select_input", "mul"}
    only_old |= {"legacy_bilinear_interp", "legacy_nearest_interp"}
    assert set(re.findall(r"`(\w+)`", page)) == ops - only_old
    texts = "".join(path.read_text() for path in files.glob("json/*/model.json"))
    assert ops - set(re.findall(r'"#":"1\.(\w+?)_?"', texts)) == only_old


@pytest.mark.filterwarnings("ignore")  # Of PyTorch's exporter.
@pytest.mark.parametrize("name", paddle_twins.TWINS)
def test_models_match_paddle_at_any_batch_and_fuse_as_from_onnx(files, name, tmp_path):
    feeds = runs_of(files / "json" / name)[-1][0]
    paddle_twins.export(name, feeds["x"], tmp_path / "twin.onnx")
    twin = cinter.load(tmp_path / "twin.onnx")
    twin.run(feeds)
    for suffix in FORMATS:
        model = cinter.load(files / suffix / name / f"model.{suffix}")
        for feeds, expected in runs_of(files / suffix / name):
            assert mismatch(outputs_of(model, feeds, expected), expected) is None
        assert model.stats.compilations == 1
        assert 0 < model.stats.kernels <= twin.stats.kernels


def test_a_failed_assertion_is_an_error(files):
    with pytest.raises(cinter.Error, match="the model's assertion failed"):
        cinter.load(files / "json/gate").run({"x": np.ones((5, 4), "f")})


@pytest.mark.parametrize("suffix", FORMATS)
def test_an_id_outside_the_table_is_an_error(files, suffix):
    encoder = cinter.load(files / suffix / "encoder")
    for wrong in -1, 1000:
        with pytest.raises(cinter.Error, match=r"embedding.*out of range"):
            encoder.run({"x": np.array([[1, wrong]])})


@pytest.fixture(params=FORMATS)
def program(request, files, tmp_path, monkeypatch):
    """A copy of a small model, in the folder `saved`."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(files / request.param / "products", "saved")
    return Path(f"saved/model.{request.param}")


def refusal(path):
    with pytest.raises(cinter.Error) as caught:
        cinter.read(path)
    return str(caught.value)


def test_the_command_takes_the_file_or_its_folder(program):
    feeds, expected = runs_of(program.parent)[0]
    np.save("x.npy", feeds["x"])
    Path("saved/config.json").write_text("{}")
    for path in program, program.parent:
        results = results_of(path, "--input", "x=x.npy", "--output-dir", "results")
        assert mismatch(dict(zip(expected, results.values(), strict=True)), expected) is None
    assert json_of("inspect", "saved")["inputs"][0]["shape"] == ["x_0", 4, 6]
    assert json_of("check", "saved", "--dim", "x_0=3")["failures"] == []
    program.with_suffix(".pdiparams").unlink()
    assert "model.pdiparams: can't open it" in error_of("run", program)


def test_sizes_can_be_fixed(program):
    for options in {"dims": {"x_0": 5}}, {"shapes": {"x": [5, 4, 6]}}:
        assert list(cinter.load(program, target="reference", **options).inputs[0].shape) == [
            5,
            4,
            6,
        ]


def test_loading_needs_no_paddle(program):
    cinter.read(program)
    assert "paddle" not in sys.modules


def test_weights_of_another_model_name_the_parameter(files, program):
    shutil.copy(files / program.suffix[1:] / "norms/model.pdiparams", "saved")
    assert re.fullmatch(
        r"saved/model.pdiparams: parameter 'create_parameter_\d+.w_0': the program has it as "
        r"f32\[6, 5\], but the file has f32\[4\]: are both from the same export\?",
        refusal(program),
    )


def test_too_few_or_too_many_weights_name_the_parameter(program):
    weights = program.with_suffix(".pdiparams")
    whole = weights.read_bytes()
    for length in range(len(whole)):
        weights.write_bytes(whole[:length])
        assert re.search(r"parameter 'create_parameter_\d+.w_0': the file ends", refusal(program))
    weights.write_bytes(whole * 2)
    assert f"{len(whole)} bytes follow the last parameter, 'create_parameter_" in refusal(program)


def test_what_is_no_inference_model_says_what_to_do(program):
    assert "give the .json or .pdmodel file" in refusal(program.with_suffix(".pdiparams"))
    for suffix in program.suffix, ".pdiparams":
        shutil.copy(program.with_suffix(suffix), f"saved/other{suffix}")
    assert f"so name one: model{program.suffix}, other{program.suffix}" in refusal("saved")

    Path("trained").mkdir()
    assert "has no Paddle model" in refusal("trained")
    Path("trained/config.json").write_text("{}")
    assert "it is JSON, but no Paddle program" in refusal("trained")
    Path("trained/model.pdparams").write_bytes(pickle.dumps({}))
    for path in "trained", "trained/model.pdparams":
        assert "paddle.jit.save" in refusal(path)


def test_all_unknown_ops_are_listed_at_once(program):
    program.write_bytes(program.read_bytes().replace(b"bmm", b"xyz").replace(b"einsum", b"zigzag"))
    assert "unsupported ops: xyz (1 node), zigzag (1 node)" in refusal(program)


def test_an_unknown_attribute_is_never_passed_over(files, tmp_path):
    root = json.loads((files / "json/unary/model.json").read_text())
    ops = root["program"]["regions"][0]["blocks"][0]["ops"]
    next(op for op in ops if op["#"] == "1.round")["A"][0]["AT"]["D"] = 2
    (tmp_path / "model.json").write_text(json.dumps(root))
    assert re.search(r"node 'round_\d+' \(round\): attribute 'decimals' is not", refusal(tmp_path))


def damaged(whole, rng):
    """Bytes are seldom still JSON after a random change, so digits mostly stay digits."""
    data = bytearray(whole)
    digits = [match.start() for match in re.finditer(rb"(?<=[:,\[])\d", whole)]
    for _ in range(rng.integers(1, 4)):
        if whole.startswith(b"{") and rng.random() < 0.9:
            data[rng.choice(digits)] = rng.choice(list(b"0123456789"))
        else:
            data[rng.integers(len(data))] = rng.choice([0, 1, 2, 127, 255, rng.integers(256)])
    return data[: rng.integers(len(data))] if rng.random() < 0.1 else data


@pytest.mark.parametrize("case", CASES)
def test_a_damaged_program_is_read_or_refused(files, case, tmp_path):
    shutil.copytree(files / case, tmp_path, dirs_exist_ok=True)
    path = tmp_path / f"model.{case.split('/')[0]}"
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    refusals = []
    for _ in range(40):
        path.write_bytes(damaged(whole, rng))
        try:
            cinter.read(path)
        except cinter.Error as error:
            refusals.append(str(error))
    assert refusals
    assert [text for text in refusals if "internal" in text or str(tmp_path) not in text] == []
