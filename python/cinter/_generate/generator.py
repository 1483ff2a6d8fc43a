"""`cinter.Generator`."""

import contextlib
import itertools
import operator
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cinter import _core
from cinter._core import Error
from cinter._generate import onnx_decoder, store
from cinter._generate.decoder import Decoder
from cinter._generate.folders import folder_of, is_checkpoint, settings_in
from cinter._generate.sampling import Sampler, Settings
from cinter._generate.text import Prompt, Tokenizer, save_tokenizer
from cinter._load import _convert, _Options

# The options that a snapshot has spent, and those of them that only an ONNX file takes.
_OF_A_FILE = "dims", "shapes", "likely_shapes", "data_dir"
_SPENT = "precision", "keep_f32", *_OF_A_FILE
_CONTEXT_NAMES = (
    "context_length",
    "max_position_embeddings",
    "max_target_positions",
    "n_positions",
    "max_seq_len",
)


@contextlib.contextmanager
def _needing_the_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise Error(f"this needs {error.name}: pip install 'cinter[generate]'") from error


def _sources_of(folder: Path, options: Mapping[str, Any]) -> list[Path]:
    """The folders that the model's files lie in."""
    if is_checkpoint(folder):
        return [folder]
    own = onnx_decoder.file_in(folder).parent
    return sorted({x.resolve() for x in (folder, own, Path(options.get("data_dir") or own))})


def _write_entry(folder: Path, options: Mapping[str, Any], entry: Path) -> None:
    save_tokenizer(folder, entry)
    of_a_file = {name: options[name] for name in _OF_A_FILE if options.get(name) is not None}
    if not is_checkpoint(folder):
        programs = {"step": onnx_decoder.step_of(folder, **of_a_file)}
    elif of_a_file:
        raise Error(f"the option {next(iter(of_a_file))!r} is for ONNX, and this is a checkpoint")
    else:
        from cinter._generate import checkpoint

        programs = checkpoint.programs_of(folder, options.get("precision") or "f32")
    for name, program in programs.items():
        (entry / name).mkdir()
        _core.save_snapshot(program, _convert(options), entry / name)


def _defaults_in(folder: Path) -> dict[str, Any]:
    config, genai = (settings_in(folder / f"{name}.json") for name in ("config", "genai_config"))
    own = settings_in(folder / "generation_config.json")
    layers = (
        config,
        config.get("text_config") or {},
        genai.get("model", {}),
        genai.get("search", {}),
        own,
    )
    return {name: value for layer in layers for name, value in layer.items() if value is not None}


def _context_of(settings: Mapping[str, Any]) -> int | None:
    rope = {**settings, **(settings.get("rope_parameters") or settings.get("rope_scaling") or {})}
    if "longrope" in (rope.get("rope_type"), rope.get("type")):
        # Past this, LongRoPE rotates every token in another way, and the whole cache is void.
        return int(rope["original_max_position_embeddings"])
    return next((settings[name] for name in _CONTEXT_NAMES if name in settings), None)


def _common_length(a: Sequence[int], b: Sequence[int]) -> int:
    return sum(1 for _ in itertools.takewhile(bool, map(operator.eq, a, b)))


class Generator:
    """Generates text with a language model. One thread at a time may use it.

    Args:
        model: A name on the Hugging Face hub, or a folder: a transformers checkpoint, or an ONNX
            decoder as Optimum or ONNX Runtime GenAI's builder writes it.
        options: Those of `load`, but for `outputs`.
    """

    def __init__(self, model: str | os.PathLike[str], **options: Unpack[_Options]) -> None:
        if not isinstance(model, str | os.PathLike):
            raise Error(f"model: expected a name or a folder, got {type(model).__name__}")
        if options.get("outputs") is not None:
            raise Error("the option 'outputs' is not for a generator, which needs them all")
        spent = {name: value for name, value in options.items() if name in _SPENT}
        rest = _convert({name: value for name, value in options.items() if name not in _SPENT})
        _core.expect_precision(_convert(spent))
        with _needing_the_extra():
            folder = folder_of(model)
            self._defaults = _defaults_in(folder)
            key = sorted(({"precision": "f32"} | spent).items())
            with store.entry_for(
                _sources_of(folder, options),
                key,
                lambda entry: _write_entry(folder, options, entry),
                cache=options.get("cache") is not False,
            ) as entry:
                self.model = _core.load_snapshot(entry / "step", rest)
                has_encoder = (entry / "encoder").exists()
                self._encoder = (
                    _core.load_snapshot(entry / "encoder", rest) if has_encoder else None
                )
                has_text = (entry / "tokenizer.json").exists()
                self._tokenizer = Tokenizer(entry) if has_text else None
        self._decoder = Decoder(self.model, _context_of(self._defaults))
        if self._defaults.get("num_beams", 1) > 1:
            warnings.warn("the checkpoint asks for a beam search, and gets none", stacklevel=2)

    @property
    def tokens(self) -> list[int]:
        """Those in the cache."""
        return list(self._decoder.tokens)

    def encode(self, source: ArrayLike) -> None:
        """Runs the encoder of an encoder-decoder, on tokens or on the features of one recording.

        It empties the cache. Each step after it attends to this source.
        """
        if self._encoder is None:
            raise Error("the model has no encoder")
        (port,) = self._encoder.inputs
        array = np.asarray(source, port.dtype)
        self.reset()
        self._decoder.encoded = self._encoder.run(
            {"source": array if array.ndim == len(port.shape) else array[None]}
        )

    def logits(self, tokens: Iterable[int]) -> NDArray[np.float32]:
        """Appends these tokens to the cache, and gives the last one's logits."""
        try:
            numbers = [operator.index(token) for token in tokens]
        except TypeError:
            raise Error("tokens: expected a sequence of ints") from None
        self._expect_source()
        return self._decoder.append(numbers)

    def reset(self) -> None:
        """Empties the cache."""
        self._decoder.keep(0)

    def generate(self, prompt: Prompt, **settings: Unpack[Settings]) -> str:
        """All the new text of `stream`."""
        return "".join(self.stream(prompt, **settings))

    def stream(self, prompt: Prompt, **settings: Unpack[Settings]) -> Iterator[str]:
        """Gives the new text piece by piece, up to a stop token or the end of the context.

        A str is continued as it is, and a list of messages goes through the chat template. Whatever
        the prompt starts with that is in the cache is not run again. An encoder of text takes the
        prompt instead, and its decoder starts afresh.
        """
        if self._tokenizer is None:
            raise Error("the model's folder has no tokenizer, so only `logits` works")
        sampler = Sampler.of(self._defaults, settings)
        hears = self._encoder is not None and self._encoder.inputs[0].dtype.kind == "f"
        with _needing_the_extra():
            tokens = self._tokenizer.encode(prompt, as_it_is=hears)
        self._decoder.expect(tokens, 0)
        if self._encoder is not None and not hears:
            self.encode(tokens)
            firsts = (
                self._defaults.get(f"{name}_token_id") for name in ("decoder_start", "forced_bos")
            )
            tokens = [token for token in firsts if token is not None]
        self._expect_source()
        new = self._continued(tokens, sampler)
        return self._tokenizer.decode(new, tokens[-4:] if isinstance(prompt, str) else [])

    def _expect_source(self) -> None:
        if self._encoder is not None and not self._decoder.encoded:
            raise Error("the model is an encoder-decoder: call `encode` first")

    def _continued(self, prompt: Sequence[int], sampler: Sampler) -> Iterator[int]:
        decoder, history = self._decoder, list(prompt)
        while len(history) - len(prompt) != sampler.max_new_tokens:
            # Between two tokens, the caller may have used the cache for something else.
            if decoder.tokens != history[:-1]:
                decoder.keep(_common_length(decoder.tokens, history[:-1]))
            logits = decoder.append(history[len(decoder.tokens) :])
            history.append(sampler.choose(logits, history, len(history) - len(prompt)))
            if history[-1] in sampler.eos_token_id:
                return
            yield history[-1]
            if len(decoder.tokens) == decoder.context:
                return
