"""Programs that reach ONNX Runtime through a library, as its users write them.

None knows of Cinter. `python -m bench.libraries NAME FILE` runs one, and pickles its results and
times to FILE. `run` does that on plain ONNX Runtime, or under `python -m cinter.accelerate`.
"""

import io
import os
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
import wave
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

ROOT = Path(__file__).resolve().parents[1]
Call = Callable[[], dict[str, Any]]

SENTENCES = [
    "The train to the coast leaves at a quarter past nine.",
    "I loved this film, and would gladly see it again.",
    "Water boils at a lower temperature on a high mountain, because the air is thinner there.",
    "The soup was cold and the waiter was rude.",
    "Please close the window.",
    "A compiler turns a program that people can read into one that a machine can run.",
    "Nobody expected the old bridge to stand for another winter, and yet it did.",
    "What a waste of an evening!",
]


def speech(rate: int) -> NDArray[np.float32]:
    spoken = subprocess.check_output(["espeak-ng", "--stdout", "-g", "4", " ".join(SENTENCES)])
    with wave.open(io.BytesIO(spoken)) as recording:
        samples = np.frombuffer(recording.readframes(recording.getnframes()), np.int16) / 2**15
        times = np.arange(0, len(samples), recording.getframerate() / rate)
    return np.interp(times, np.arange(len(samples)), samples).astype(np.float32)


# Each of these imports its library, and gives a function that starts it up.


def sentence_transformers() -> Callable[[], Call]:
    from huggingface_hub import hf_hub_download
    from sentence_transformers import SentenceTransformer

    name = "Xenova/all-MiniLM-L6-v2"
    for file in "config.json", "tokenizer.json", "tokenizer_config.json", "onnx/model.onnx":
        folder = Path(hf_hub_download(name, file)).parents[1]

    def start() -> Call:
        how = {"file_name": "onnx/model.onnx", "provider": "CPUExecutionProvider"}
        model = SentenceTransformer(str(folder), backend="onnx", model_kwargs=how)
        return lambda: {"embeddings": model.encode(SENTENCES * 4)}

    return start


def optimum() -> Callable[[], Call]:
    from optimum.onnxruntime import ORTModelForSequenceClassification as Classifier
    from transformers import AutoTokenizer, pipeline

    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    folder = ROOT / "build" / "bench" / "optimum"
    if not (folder / "model.onnx").exists():
        Classifier.from_pretrained(name, export=True).save_pretrained(folder)
    tokenizer = AutoTokenizer.from_pretrained(name)

    def start() -> Call:
        model = Classifier.from_pretrained(folder)
        classify: Any = pipeline("text-classification", model, tokenizer=tokenizer)

        def call() -> dict[str, Any]:
            answers = classify(SENTENCES)
            return {key: [answer[key] for answer in answers] for key in ("label", "score")}

        return call

    return start


def rapidocr() -> Callable[[], Call]:
    from PIL import Image, ImageDraw
    from rapidocr import RapidOCR

    page = Image.new("RGB", (1200, 480), "white")
    for line, text in enumerate(SENTENCES):
        ImageDraw.Draw(page).text((30, 30 + 54 * line), text, "black", font_size=26)

    def start() -> Call:
        read = RapidOCR(params={"Global.log_level": "error"})

        def call() -> dict[str, Any]:
            result: Any = read(page)
            return {"text": list(result.txts), "scores": result.scores, "boxes": result.boxes}

        return call

    return start


def piper() -> Callable[[], Call]:
    from huggingface_hub import hf_hub_download
    from piper import PiperVoice, SynthesisConfig

    file = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    files = [hf_hub_download("rhasspy/piper-voices", file + end) for end in ("", ".json")]
    # With no noise, two engines can be held against each other.
    exact = SynthesisConfig(noise_scale=0.0, noise_w_scale=0.0)

    def start() -> Call:
        voice = PiperVoice.load(*files)

        def call() -> dict[str, Any]:
            chunks = voice.synthesize(" ".join(SENTENCES[:3]), exact)
            return {"sound": np.concatenate([chunk.audio_float_array for chunk in chunks])}

        return call

    return start


def silero_vad() -> Callable[[], Call]:
    import torch
    from silero_vad import get_speech_timestamps, load_silero_vad

    sound = torch.from_numpy(speech(16_000))

    def start() -> Call:
        model = load_silero_vad(onnx=True)
        return lambda: {
            "spans": [[x["start"], x["end"]] for x in get_speech_timestamps(sound, model)],
            "chances": model.audio_forward(sound, 16_000).numpy(),
        }

    return start


def scikit_learn() -> Callable[[], Call]:
    import onnxruntime
    from skl2onnx import to_onnx
    from sklearn.datasets import load_digits
    from sklearn.neural_network import MLPClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    images, digits = load_digits(return_X_y=True)
    images = images.astype(np.float32)
    network = MLPClassifier((256, 256), tol=1e-2, n_iter_no_change=2, random_state=0)
    fitted = make_pipeline(StandardScaler(), network).fit(images, digits)
    model = to_onnx(fitted, images[:1]).SerializeToString()

    def start() -> Call:
        session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])

        def call() -> dict[str, Any]:
            labels, chances = session.run(None, {"X": images})
            return {"labels": labels, "chances": [list(row.values()) for row in chances[:50]]}

        return call

    return start


PROGRAMS = {
    program.__name__: program
    for program in (sentence_transformers, optimum, rapidocr, piper, silero_vad, scikit_learn)
}
# These run in the environment that `./dev` makes of requirements/libraries.txt.
APART = ("sentence_transformers", "optimum")


class Outcome(NamedTuple):
    results: dict[str, Any]
    first_result: float  # Seconds after the imports.
    call: float
    said: list[str]  # By Cinter.


def run(name: str, *, accelerated: bool, seconds: float = 0, **variables: str) -> Outcome:
    """In a new process, which goes on calling for about `seconds`."""
    python = ROOT / "build/libraries/bin/python" if name in APART else sys.executable
    command = [python, *["-m", "cinter.accelerate"] * accelerated, "-m", "bench.libraries", name]
    with tempfile.NamedTemporaryFile() as file:
        done = subprocess.run(
            [*map(str, command), file.name, str(seconds)],
            cwd=ROOT,
            env=os.environ | {"PYTHONPATH": str(ROOT / "build/dev/python")} | variables,
            capture_output=True,
            text=True,
        )
        if done.returncode != 0:
            raise RuntimeError(done.stderr)
        results, first_result, call = pickle.load(file)
    said = [line for line in done.stderr.splitlines() if line.startswith("cinter: ")]
    return Outcome(results, first_result, call, said)


def _main(name: str, file: str, seconds: str) -> None:
    start = PROGRAMS[name]()
    began = time.perf_counter()
    call = start()
    results = call()
    first_result = time.perf_counter() - began
    times: list[float] = []
    while not times or sum(times) < float(seconds):
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    Path(file).write_bytes(pickle.dumps((results, first_result, statistics.median(times))))


if __name__ == "__main__":
    _main(*sys.argv[1:])
