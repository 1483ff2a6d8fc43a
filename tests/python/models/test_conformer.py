"""`cinter-conformer`, against an independent version in PyTorch and float64."""

import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import cinter
import numpy as np
import pytest
from wenet import Network, Sizes, seeded_weights

SMALL = Sizes(width=48, heads=4, hidden=100, kernel=5, blocks=2, tokens=31, decoders=2)
WIDER = Sizes(width=144, heads=2, hidden=320, kernel=15, blocks=3, tokens=517, decoders=1)
USUAL = Sizes(width=512, heads=8, hidden=2048, kernel=15, blocks=12, tokens=5538, decoders=3)
# The frames of each utterance, by sample.
BATCHES = {1: [7], 2: [131, 40, 77, 130], 10: [90, 203]}


class Case(NamedTuple):
    folder: Path
    answers: dict  # For each sample, what `Network.recognize` gives of each utterance.


def write_sample(folder, number, features, lengths):
    for name, array in ((f"{number}", features), (f"{number}_len", np.int32(lengths))):
        array.tofile(folder / f"{name}.dat")
        (folder / f"{name}_shape.txt").write_text(str(array.shape))
    names = "".join(f"talk {number}-{i}\r\n" for i in range(len(lengths)))
    (folder / f"{number}_wav.txt").write_text(names, encoding="utf-8-sig")


def make_case(folder, sizes):
    weights = seeded_weights(sizes)
    cinter.save_weights(folder / "model" / "model_weights", weights)
    network = Network(sizes, weights)
    (folder / "in").mkdir()
    answers = {}
    for number, lengths in BATCHES.items():
        # What pads an utterance is noise too, so that a leak from it shows.
        shape = (len(lengths), max(lengths), 80)
        features = np.random.default_rng(number).standard_normal(shape, np.float32)
        write_sample(folder / "in", number, features, lengths)
        answers[number] = [network.recognize(x[:n]) for x, n in zip(features, lengths, strict=True)]
    return Case(folder, answers)


@pytest.fixture(scope="module")
def case_of(tmp_path_factory):
    cases = {}

    def get(sizes):
        if sizes not in cases:
            cases[sizes] = make_case(tmp_path_factory.mktemp("conformer"), sizes)
        return cases[sizes]

    return get


def transcribe(folder, out, *flags):
    script = "import sys; from cinter.__main__ import conformer; sys.exit(conformer())"
    arguments = [folder / "model", folder / "in", "--output-dir", out, *flags]
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600)


def lines_of(answers):
    return [
        f"talk {number}-{i}:{' '.join(map(str, best))}"
        for number, batch in answers.items()
        for i, (_, _, best) in enumerate(batch)
    ]


def worst_error(case, out):
    """Relative to the largest log-probability."""
    errors = []
    for number, batch in case.answers.items():
        actual = np.load(out / f"{number}_log_probs.npy")
        assert actual.shape == (len(batch), *max(exact.shape for exact, _, _ in batch))
        for ours, (exact, _, _) in zip(actual, batch, strict=True):
            errors.append(abs(ours[: len(exact)] - exact).max() / abs(exact).max())
    return np.max(errors)


@pytest.mark.parametrize(
    ("sizes", "target"),
    [
        (SMALL, "cpu"),
        (SMALL, "opencl"),
        (WIDER, "cpu"),
        pytest.param(WIDER, "opencl", marks=pytest.mark.large),
        (SMALL._replace(decoders=0), "cpu"),
        pytest.param(USUAL, "cpu", marks=pytest.mark.large),
    ],
    ids=lambda x: x if isinstance(x, str) else f"{x.width}-{x.decoders}",
)
def test_matches_pytorch(case_of, sizes, target, tmp_path):
    case = case_of(sizes)
    done = transcribe(case.folder, tmp_path, "--target", target, "--threads", 2)
    assert (done.returncode, done.stderr) == (0, "")
    assert re.fullmatch(r"7 utterances, 6.78 s of speech in .* real-time factor .*\n", done.stdout)
    assert worst_error(case, tmp_path) < 1e-5
    assert (tmp_path / "token_id.txt").read_text().splitlines() == lines_of(case.answers)
    changed = any(first != best for batch in case.answers.values() for _, first, best in batch)
    assert changed == (sizes.decoders > 0)


@pytest.mark.parametrize("precision", ["i16", "f16"])
def test_a_lower_precision_is_near(case_of, precision, tmp_path):
    case = case_of(WIDER)
    kept = "ctc.ctc_lo,decoder.left_decoder.output*"
    done = transcribe(case.folder, tmp_path, "--precision", precision, "--keep-f32", kept)
    assert (done.returncode, done.stderr) == (0, "")
    assert 1e-5 < worst_error(case, tmp_path) < 3e-3


def test_bad_samples_are_reported_and_the_rest_go_on(case_of, tmp_path):
    case = case_of(SMALL)
    shutil.copytree(case.folder, tmp_path, dirs_exist_ok=True)
    ones = np.ones((1, 20, 80), np.float32)
    write_sample(tmp_path / "in", 3, ones, [21])
    write_sample(tmp_path / "in", 4, ones[..., :40], [20])
    write_sample(tmp_path / "in", 5, ones * np.nan, [20])
    write_sample(tmp_path / "in", 6, ones, [20, 20])
    write_sample(tmp_path / "in", 7, ones, [20])
    (tmp_path / "in" / "7.dat").write_bytes(b"cut")
    write_sample(tmp_path / "in", 11, ones, [2])
    done = transcribe(tmp_path, tmp_path / "out")
    assert done.returncode == 2
    causes = ["21 frames, of 20", "'features'", "NaN", "2 lengths", "the file has 3"]
    for number, (line, cause) in enumerate(zip(done.stderr.splitlines(), causes, strict=True), 3):
        assert re.match(f"error: sample {number}: .*{cause}", line)
    lines = (tmp_path / "out" / "token_id.txt").read_text().splitlines()
    assert lines == [*lines_of(case.answers), "talk 11-0:"]


@pytest.mark.parametrize("shape", [None, (100, 47)])
def test_a_missing_or_misshapen_weight_is_named(case_of, shape, tmp_path):
    layer = "encoder.encoders.1.feed_forward.w_1"
    weights = seeded_weights(SMALL)
    del weights[f"{layer}.weight"]
    if shape:
        weights[f"{layer}.weight"] = np.ones(shape, np.float32)
    cinter.save_weights(tmp_path / "model", weights)
    shutil.copytree(case_of(SMALL).folder / "in", tmp_path / "in")
    done = transcribe(tmp_path, tmp_path / "out")
    assert (done.returncode, done.stdout) == (2, "")
    assert layer in done.stderr
