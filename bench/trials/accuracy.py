"""What each precision costs published models, on real inputs."""

import itertools
import re
from collections.abc import Callable, Iterator
from pydoc_data.topics import topics
from typing import TYPE_CHECKING, Any

import numpy as np

from bench import libraries

if TYPE_CHECKING:
    import torch

PRECISIONS: Any = ("f32", "f16", "bf16", "i16", "i8", "i4")
Case = tuple["torch.nn.Module", list["torch.Tensor"]]


def _text(name: str, kind: str) -> Case:
    """Sixteen passages of 64 tokens from Python's manual, so that no row is padding."""
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    chapters = [re.sub(r"[\s*=]+", " ", text) for text in topics.values() if len(text) > 2000]
    how: Any = {"max_length": 64, "truncation": True, "return_tensors": "pt"}
    model = getattr(transformers, kind).from_pretrained(name)
    model.config.use_cache = False
    return model, [tokenizer(text, **how).input_ids for text in chapters[:16]]


def _pictures(name: str) -> Case:
    """Eight crops of each of scikit-learn's two photographs."""
    import transformers
    from sklearn.datasets import load_sample_images

    process: Any = transformers.AutoImageProcessor.from_pretrained(name)
    corners = itertools.product(load_sample_images().images, (0, 127), (0, 110, 220, 340))
    crops = [image[y : y + 300, x : x + 300].copy() for image, y, x in corners]
    model = transformers.AutoModelForImageClassification.from_pretrained(name)
    return model, [process(crop, return_tensors="pt").pixel_values for crop in crops]


def _speech(name: str) -> Case:
    """Half a minute of eSpeak NG."""
    import transformers

    extract = transformers.WhisperFeatureExtractor.from_pretrained(name)
    features = extract(libraries.speech(16_000), sampling_rate=16_000, return_tensors="pt")
    return transformers.WhisperModel.from_pretrained(name).encoder, [features.input_features]


CASES: dict[str, Callable[[str], Case]] = {
    "sentence-transformers/all-MiniLM-L6-v2": lambda name: _text(name, "AutoModel"),
    "google-bert/bert-base-uncased": lambda name: _text(name, "AutoModel"),
    "distilbert/distilgpt2": lambda name: _text(name, "AutoModelForCausalLM"),
    "google/vit-base-patch16-224": _pictures,
    "microsoft/resnet-50": _pictures,
    "openai/whisper-tiny": _speech,
}


def on_published_weights() -> Iterator[str]:
    """The first output's relative RMS error against PyTorch, and the mean cosine of its rows."""
    import cinter
    import torch

    def rows(arrays: list[Any]) -> Any:
        return np.concatenate([np.float64(x).reshape(-1, x.shape[-1]) for x in arrays])

    for name, case in CASES.items():
        module, samples = case(name)
        with torch.no_grad():
            exact = rows([module.eval()(x)[0].numpy() for x in samples])
        program = cinter.from_torch(module, samples[0]).program
        figures = []
        for precision in PRECISIONS:
            model = cinter.compile(program, precision=precision)
            feed, output = model.inputs[0].name, model.outputs[0].name
            ours = rows([model.run({feed: x.numpy()})[output] for x in samples])
            norms = np.linalg.norm(ours, axis=1) * np.linalg.norm(exact, axis=1)
            error = np.linalg.norm(ours - exact) / np.linalg.norm(exact)
            figures.append(
                f"{precision} {error:.1e} ({np.mean((ours * exact).sum(1) / norms):.5f})"
            )
        yield f"{name}: {', '.join(figures)}"
