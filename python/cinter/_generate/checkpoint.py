"""Makes the programs of a transformers checkpoint by `torch.export`, whatever its architecture."""

import functools
import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor
from torch.export import Dim
from transformers.cache_utils import DynamicCache, DynamicLayer, EncoderDecoderCache
from transformers.modeling_outputs import BaseModelOutput

from cinter._core import Error, Program
from cinter._torch.exported import program_of

# Sizes for tracing, which takes 0 and 1 to be special.
_LENGTH, _PAST, _SOURCE = 3, 5, 7


class _Layer(DynamicLayer):  # type: ignore[no-untyped-call]
    """Appends in the dtype of the cache, and gives the result in that of the model."""

    keys: Tensor
    values: Tensor

    def __init__(self, keys: Tensor, values: Tensor) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.keys, self.values, self.is_initialized = keys, values, True

    def update(
        self, key_states: Tensor, value_states: Tensor, *_: Any, **__: Any
    ) -> tuple[Tensor, Tensor]:
        self.keys = torch.cat([self.keys, key_states.to(self.keys.dtype)], -2)
        self.values = torch.cat([self.values, value_states.to(self.values.dtype)], -2)
        return self.keys.float(), self.values.float()


def _cache_of(tensors: Sequence[Tensor]) -> DynamicCache:
    cache = DynamicCache()
    for each in tensors:
        torch._check(each.shape[2] == tensors[0].shape[2])
    if tensors:
        cache.layers = [_Layer(*pair) for pair in zip(tensors[::2], tensors[1::2], strict=True)]
    return cache


def _tensors_of(cache: Any) -> list[Tensor]:
    return [x for layer in cache.layers for x in (layer.keys, layer.values)]


def _step(model: Any, tokens: Tensor, past: list[Tensor], encoded: list[Tensor]) -> dict[str, Any]:
    cache: Any = _cache_of(past)
    own = cache
    given: dict[str, Any] = {"input_ids": tokens}
    if encoded:
        states, *cross = encoded
        if cross:
            torch._check(states.shape[1] == cross[0].shape[2])
        cache = EncoderDecoderCache(own, _cache_of(cross))
        given = {"decoder_input_ids": tokens, "encoder_outputs": BaseModelOutput(states)}
    name = "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"
    logits = model(**given, **{name: cache}, use_cache=True).logits
    results = {"logits": logits[0, -1].float(), "present": _tensors_of(own)}
    return (
        results | {"cross": _tensors_of(cache.cross_attention_cache)}
        if len(encoded) == 1
        else results
    )


def _encode(model: Any, source: Tensor) -> dict[str, Any]:
    """A step with no keys or values of the source makes them. The rest of it is dead code."""
    states = model.get_encoder()(source).last_hidden_state
    return {"encoded": [states, *_step(model, _tokens(1), [], [states])["cross"]]}


class _Part(torch.nn.Module):
    """The model's own children become ours, so that layers keep the names of the checkpoint."""

    def __init__(self, model: torch.nn.Module, run: Any) -> None:
        super().__init__()
        self._modules.update(model._modules)
        self.run = functools.partial(run, model)


class _Step(_Part):
    def forward(self, tokens: Tensor, past: list[Tensor], encoded: list[Tensor]) -> Any:
        return self.run(tokens, past, encoded)


class _Encoder(_Part):
    def forward(self, source: Tensor) -> Any:
        return self.run(source)


def _tokens(count: int) -> Tensor:
    return torch.zeros(1, count, dtype=torch.int64)


def _load(folder: Path) -> Any:
    try:
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
        kind: Any = transformers.AutoModelForCausalLM
        if config.is_encoder_decoder:
            hears = type(config) in transformers.MODEL_FOR_SPEECH_SEQ_2_SEQ_MAPPING
            kind = (
                transformers.AutoModelForSpeechSeq2Seq
                if hears
                else transformers.AutoModelForSeq2SeqLM
            )
        # Eager attention is a model's definition: the others leave out soft caps and sinks.
        model, report = kind.from_pretrained(
            folder,
            dtype=torch.float32,
            attn_implementation="eager",
            trust_remote_code=False,
            output_loading_info=True,
        )
    except Exception as error:
        raise Error(f"{folder}: transformers can't load it as a language model: {error}") from error
    if missing := report["missing_keys"]:
        raise Error(f"{folder}: the checkpoint lacks the weight '{min(missing)}'")
    # The default loops over the experts that the data chose, which no export can follow.
    if model._can_set_experts_implementation():
        model.set_experts_implementation("batched_mm")
    return model.eval().requires_grad_(False)


def _example_source(model: Any, folder: Path) -> Tensor:
    if model.main_input_name == "input_ids":
        return _tokens(_SOURCE)
    try:
        extractor: Any = transformers.AutoFeatureExtractor.from_pretrained(folder)
        rate = extractor.sampling_rate
        source: Tensor = extractor([0.0] * rate, sampling_rate=rate, return_tensors="pt")[
            model.main_input_name
        ]
    except Exception as error:
        raise Error(f"{folder}: can't tell what its encoder takes: {error}") from error
    return source


def _example_caches(model: Any, encoded: list[Tensor], dtype: torch.dtype) -> list[Tensor]:
    """Runs the model once, to see what it keeps."""
    refusal = f"can't compile {type(model).__name__}: its state is no cache of keys and values"
    try:
        kept = _step(model, _tokens(_PAST), [], encoded)["present"]
    except Exception as error:
        raise Error(f"{refusal} ({error})") from error
    if not kept or any(x is None or x.dim() != 4 or x.shape[2] != _PAST for x in kept):
        raise Error(refusal)
    return [torch.zeros(x.shape, dtype=dtype) for x in kept]


def _export(part: _Part, examples: tuple[Any, ...], sizes: tuple[Any, ...]) -> Program:
    try:
        exported = torch.export.export(
            part, examples, dynamic_shapes=sizes, prefer_deferred_runtime_asserts_over_guards=True
        )
    except Exception as error:
        raise Error(f"torch.export refuses {type(part.run.args[0]).__name__}: {error}") from error
    return program_of(exported, None, None, for_a_step=True)


def programs_of(folder: Path, precision: str) -> dict[str, Program]:
    """The step, and any encoder."""
    model, programs, encoded = _load(folder), {}, []
    if model.config.is_encoder_decoder:
        source = _example_source(model, folder)
        sizes = {1: Dim.DYNAMIC} if source.dim() == 2 else dict.fromkeys([1, 2], Dim.AUTO)
        programs["encoder"] = _export(_Encoder(model, _encode), (source,), (sizes,))
        encoded = [x.contiguous() for x in _encode(model, source)["encoded"]]
    dtype = {"f32": torch.float32, "bf16": torch.bfloat16}.get(precision, torch.float16)
    past = _example_caches(model, encoded, dtype)
    varying = (
        {1: Dim.DYNAMIC},
        [{2: Dim.DYNAMIC}] * len(past),
        [{x.dim() - 2: Dim.DYNAMIC} for x in encoded],
    )
    return programs | {
        "step": _export(_Step(model, _step), (_tokens(_LENGTH), past, encoded), varying)
    }
