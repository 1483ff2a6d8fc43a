"""Pretrained models, as their users get them, against ONNX Runtime and PyTorch."""

import json
import subprocess
import wave
from itertools import groupby
from pathlib import Path

import cinter
import numpy as np
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download
from real_models import EXPORTERS, MODELS, exported, exported_decoder, padding_mask
from tokenizers import Tokenizer

MINILM = "Xenova/all-MiniLM-L6-v2"

# Each entry is a batch, as the lengths of its sentences. Together they hold every batch size up
# to 8, and lengths on both sides of the usual vector and tile widths. Sizes shrink as well as
# grow, so that a run meets what a larger one left behind.
SENTENCE_LENGTHS = [
    [1],
    [2],
    [512],
    [1] * 8,
    [2, 1],
    [3, 1, 2],
    [5, 7, 6, 1],
    [8, 8],
    [15, 4, 9, 15, 2],
    [16, 1, 8, 9, 15, 16],
    [511, 256, 1],
    [17, 16, 3, 11, 1, 17, 5],
    [31],
    [33, 32, 7],
    [63, 20],
    [64, 10, 64, 33],
    [65, 64, 1, 2, 3, 30, 47, 60],
    [512, 511, 1, 2, 129, 255, 300, 384],
    [127, 90],
    [128],
    [129, 128, 40, 1, 77],
    [257, 13],
    [1],
]


@pytest.fixture(scope="module")
def minilm_path():
    return hf_hub_download(MINILM, "onnx/model.onnx")


@pytest.fixture(scope="module")
def minilm(minilm_path):
    return cinter.load(minilm_path, threads=2)


@pytest.fixture(scope="module")
def minilm_peer(minilm_path):
    return onnxruntime.InferenceSession(minilm_path)


def sentences(lengths):
    rng = np.random.default_rng(lengths)
    mask = padding_mask(lengths)
    return {
        "input_ids": rng.integers(1000, 30522, mask.shape) * mask,
        "attention_mask": mask,
        "token_type_ids": rng.integers(0, 2, mask.shape) * mask,
    }


def assert_matches_peer(model, peer, feeds):
    outputs = model.run(feeds)
    assert list(outputs) == [output.name for output in peer.get_outputs()]
    for actual, expected in zip(outputs.values(), peer.run(None, feeds), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-4, strict=True)


@pytest.mark.parametrize("lengths", SENTENCE_LENGTHS, ids=lambda row: f"{len(row)}x{max(row)}")
def test_minilm_matches_onnx_runtime_from_one_compilation(minilm, minilm_peer, lengths):
    assert_matches_peer(minilm, minilm_peer, sentences(lengths))
    assert minilm.stats.compilations == 1


def test_minilm_with_padding_on_the_left(minilm, minilm_peer):
    feeds = {name: array[:, ::-1].copy() for name, array in sentences([200, 3, 71]).items()}
    assert_matches_peer(minilm, minilm_peer, feeds)


def test_minilm_refuses_more_tokens_than_it_has_positions(minilm, minilm_peer):
    with pytest.raises(cinter.Error, match="input_ids") as error:
        minilm.run(sentences([513]))
    assert "513" in str(error.value)
    assert_matches_peer(minilm, minilm_peer, sentences([6, 4]))


@pytest.mark.parametrize(("precision", "least"), [("i16", 0.9999), ("f16", 0.9999), ("i8", 0.99)])
def test_minilm_keeps_its_embeddings_in_a_lower_precision(minilm, minilm_path, precision, least):
    texts = [
        "Hello!",
        "A compiler turns a model into a few fused kernels.",
        "The ferry leaves at 7:45, unless the harbour is frozen over.",
        "Why does bread rise? " * 30,
        "Rain.",
    ]
    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json"))
    tokenizer.no_truncation()
    tokenizer.enable_padding()
    encoded = tokenizer.encode_batch(texts)
    ids, mask = np.int64([x.ids for x in encoded]), np.int64([x.attention_mask for x in encoded])
    feeds = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}

    def embeddings(model):
        sums = (model.run(feeds)["last_hidden_state"] * mask[..., None]).sum(1)
        return sums / np.linalg.norm(sums, axis=1, keepdims=True)

    model = cinter.load(minilm_path, threads=2, precision=precision)
    assert least < (embeddings(model) * embeddings(minilm)).sum(1).min() < 1
    report = model.check(sentences([9, 5]))
    assert report.ok, report


def speech(text, folder):
    """At 16 kHz, with a mean of 0 and a variance of 1."""
    subprocess.run(
        ["espeak-ng", "-v", "en-us", "-s", "140", "-w", folder / "a.wav", text], check=True
    )
    with wave.open(str(folder / "a.wav")) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), np.int16)
        audio = np.fft.irfft(np.fft.rfft(samples), len(samples) * 16000 // file.getframerate())
    return np.float32((audio - audio.mean()) / audio.std())[None]


@pytest.mark.large
def test_wav2vec2_hears_the_same_in_i16(tmp_path):
    path, _ = exported("wav2vec2", "torchscript")
    vocabulary = Path(hf_hub_download("facebook/wav2vec2-base-960h", "vocab.json")).read_text()
    letters = {index: letter for letter, index in json.loads(vocabulary).items()} | {0: ""}

    def transcript(model, audio):
        best = model.run({"audio": audio})["logits"][0].argmax(1)
        return "".join(letters[index] for index, _ in groupby(best)).replace("|", " ").split()

    exact, rounded = (cinter.load(path, threads=2, precision=p) for p in ("f32", "i16"))
    for text in (
        "the weather will be cold and clear in the morning",
        "she opened the window and looked at the garden",
        "seven people were waiting at the station for the last train",
        "a small boat came slowly down the river",
        "please bring me a glass of water and something to read",
    ):
        audio = speech(text, tmp_path)
        words = transcript(exact, audio)
        assert len(set(words) & set(text.upper().split())) >= 3
        assert transcript(rounded, audio) == words


def exports(names, small):
    """Each name with each exporter. Only `./dev models` runs those that are not small."""
    return [
        pytest.param(name, exporter, marks=() if (name, exporter) in small else pytest.mark.large)
        for name in names
        for exporter in EXPORTERS
    ]


SMALL = {
    *((name, exporter) for name in ("resnet50", "distilgpt2") for exporter in EXPORTERS),
    *((name, "torchscript") for name in ("whisper_encoder", "whisper_decoder", "t5")),
}


def in_float64(name, samples):
    """PyTorch's result for each sample, all but free of its own rounding."""
    import torch

    wide = MODELS[name]()[0].eval().double()
    for feeds, _ in samples:
        inputs = [torch.from_numpy(x) for x in feeds.values()]
        with torch.no_grad():
            exact = wide(*(x.double() if x.is_floating_point() else x for x in inputs))
        yield exact.numpy()


@pytest.mark.parametrize(("name", "exporter"), exports(["whisper_encoder"], SMALL))
def test_export_is_as_near_to_float64_as_pytorch(name, exporter):
    """A few frames magnify rounding so much that PyTorch's own float32 misses its float64 by more
    than the tolerance below, and ONNX Runtime misses both. So the checker's rule judges this."""
    path, samples = exported(name, exporter)
    model = cinter.load(str(path), threads=2)
    for (feeds, logits), exact in zip(samples, in_float64(name, samples), strict=True):
        ours, theirs = (np.ravel(y - exact) for y in (model.run(feeds)["logits"], logits))
        for order in (2, np.inf):
            assert np.linalg.norm(ours, order) <= 4 * np.linalg.norm(theirs, order)
    assert model.stats.compilations == 1


@pytest.mark.parametrize(
    ("name", "exporter"), exports(sorted(MODELS.keys() - {"whisper_encoder"}), SMALL)
)
def test_export_matches_pytorch_at_every_size(name, exporter):
    path, samples = exported(name, exporter)
    assert len({logits.shape for _, logits in samples}) > 1
    if name == "whisper_decoder":  # With AVX2, PyTorch's own rounding uses up the tolerance.
        pairs = zip(samples, in_float64(name, samples), strict=True)
        samples = [(feeds, np.float32(exact)) for (feeds, _), exact in pairs]
    model = cinter.load(str(path), threads=2)
    for feeds, logits in samples:
        actual = model.run(feeds)["logits"]
        np.testing.assert_allclose(actual, logits, rtol=1e-3, atol=1e-4, strict=True)
    assert model.stats.compilations == 1


@pytest.mark.parametrize(
    "exporter", [pytest.param("dynamo", marks=pytest.mark.large), "torchscript"]
)
def test_a_decoder_with_a_cache_writes_what_pytorch_does(exporter):
    path, prompt, expected = exported_decoder(exporter)
    model = cinter.load(path, threads=2)
    session = model.session(state={f"present{i}": f"past{i}" for i in range(12)})
    text = new = prompt
    for _ in range(50):
        logits = session.run({"input_ids": new, "attention_mask": np.ones_like(text)})["logits"]
        new = logits[:, -1:].argmax(-1)
        text = np.hstack([text, new])
    np.testing.assert_array_equal(text, expected)
    assert model.stats.compilations == 1
    assert model.explain("plan").count("_append(") == 12


def test_a_piper_voice_without_noise_matches_onnx_runtime():
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    path = hf_hub_download("rhasspy/piper-voices", voice)
    model = cinter.load(path, threads=2)
    peer = onnxruntime.InferenceSession(path)
    for count, slowness in ((31, 1), (7, 1.3), (60, 0.9)):
        phonemes = np.random.default_rng(count).integers(14, 60, (1, count))
        feeds = {
            "input": phonemes,
            "input_lengths": np.int64([count]),
            "scales": np.float32([0, slowness, 0]),
        }
        assert_matches_peer(model, peer, feeds)
    assert model.stats.compilations == 1
