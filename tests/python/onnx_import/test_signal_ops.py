"""Fourier transforms and mel filters, in the forms that ONNX's node tests leave out."""

import cinter
import numpy as np
import pytest
from example_runs import Runs, formula
from onnx_text import model_bytes
from single_nodes import normal, reference


def as_parts(z):
    return np.stack([z.real, z.imag], -1)


@pytest.mark.parametrize(
    ("name", "lengths"),
    [
        *((name, [n]) for name in ("fft", "ifft", "rfft", "irfft") for n in (7, 400, 263)),
        ("rfft", [2 * 263]),
        ("fft", [1, 2, 33, 600]),
        ("irfft", [1, 33]),
    ],
    ids=str,
)
def test_dft(name, lengths):
    """The lengths are short, composite, prime, with a large factor, and symbolic."""
    parts = 1 if name == "rfft" else 2
    runs = [[normal(n // 2 + 2 if name == "irfft" else n, 2, parts)] for n in lengths]
    constants = lengths if name == "irfft" and len(lengths) == 1 else []

    def judge(x):
        signal = x.astype(float) @ [1, 1j][:parts]
        y = getattr(np.fft, name)(signal, *constants, axis=0)
        return [np.float32(y[..., None] if name == "irfft" else as_parts(y))]

    attributes = {"inverse": name[0] == "i", "onesided": "r" in name}
    Runs("DFT", runs, constants, opset=17, axis=0, **attributes).check(formula(judge), 1e-4)


def test_dft_of_doubles_pads_and_crops():
    runs = [[normal(2, n, 1, dtype=np.float64)] for n in (3, 700)]
    Runs("DFT", runs, [512]).check(formula(lambda x: [as_parts(np.fft.fft(x[..., 0], 512))]), 1e-12)


@pytest.mark.parametrize(("parts", "onesided"), [(1, 1), (2, 0)])
def test_stft(parts, onesided):
    runs = [[normal(2, n, parts)] for n in (400, 1000)]
    Runs("STFT", runs, [160, normal(400)], onesided=onesided).check(reference, 1e-4)


def test_mel_weight_matrix():
    edges = [np.float32(20), np.float32(7600)]
    Runs("MelWeightMatrix", [[]], [80, 400, 16000, *edges]).check()


@pytest.mark.parametrize(
    ("op", "shape", "constants", "message"),
    [
        ("DFT", (2, 3), [], "last size of 1 or 2"),
        ("DFT", (0, 1), [], "can't be empty"),
        ("DFT", (4, 1), [2**62], "past the limit"),
        ("DFT", (4, 1), [None, -1], "is no signal"),
        ("STFT", (1, 8, 1), [0], "step must be positive"),
        ("STFT", (1, 8, 1), [2, normal(9)], "shorter than a frame"),
        ("STFT", (1, 8, 1), [2, normal(4), 5], "as long as a frame"),
    ],
)
def test_refusals(op, shape, constants, message):
    with pytest.raises(cinter.Error, match=message):
        Runs(op, [[normal(*shape)]], constants).results()


def test_one_dft_of_open_length_serves_many_short_rows_and_a_few_long_ones():
    model = cinter.load(model_bytes("(float[b,n,1] x) => (y) { y = DFT <onesided = 1> (x) }", {}))
    for shape in (70, 1024), (70, 1025), (40, 1), (1, 700), (0, 9):
        x = np.random.default_rng(0).standard_normal((*shape, 1), np.float32)
        y = model.run({"x": x})["y"]
        np.testing.assert_allclose(y[..., 0] + 1j * y[..., 1], np.fft.rfft(x[..., 0]), atol=3e-4)
    assert model.stats.compilations == 1
