"""Makes the step of an ONNX decoder, as Optimum or ONNX Runtime GenAI's builder writes one."""

import re
from pathlib import Path
from typing import Any

from cinter import _core
from cinter._core import Builder, Error, Program, TensorInfo, Value, ops
from cinter._core import _composites as composites
from cinter._generate.folders import settings_in
from cinter._load import read

_CACHE = re.compile(r"past_key_values(\.\d+\.(key|value))")


def _settings_of(folder: Path) -> dict[str, Any]:
    return dict(settings_in(folder / "genai_config.json").get("model", {}).get("decoder", {}))


def file_in(folder: Path) -> Path:
    for name in _settings_of(folder).get("filename", "model.onnx"), "onnx/model.onnx":
        if (folder / name).is_file():
            return folder / name
    if len(files := list(folder.glob("*.onnx"))) != 1:
        raise Error(f"{folder}: expected a transformers checkpoint, or one ONNX decoder")
    return files[0]


def _fixed_sizes(inputs: list[TensorInfo], head_size: int | None) -> dict[str, int]:
    """A batch of one. GenAI's builder also leaves the size of a head open."""
    sizes = {each.shape[0]: 1 for each in inputs if each.shape}
    if head_size:
        sizes |= {each.shape[-1]: head_size for each in inputs if _CACHE.fullmatch(each.name)}
    return {name: size for name, size in sizes.items() if isinstance(name, str) and name}


def step_of(folder: Path, **options: Any) -> Program:
    """The options are those of `read`."""
    path = file_in(folder)
    sizes = _fixed_sizes(_core.declared_inputs(path), _settings_of(folder).get("head_size"))
    options["dims"] = sizes | dict(options.get("dims") or {})
    program = read(path, **options)

    builder = Builder()
    tokens = builder.input("tokens", "i64", [1, "length"])
    caches = [each for each in program.inputs if _CACHE.fullmatch(each.name)]
    if not caches or any(len(each.shape) != 4 for each in caches):
        raise Error(f"{path}: it has no cache. Export it for text-generation-with-past")
    given: dict[str, Value] = {
        each.name: builder.input(f"past_{i}", each.dtype, [1, each.shape[1], "past", each.shape[3]])
        for i, each in enumerate(caches)
    }
    length, past = builder.dim("length"), builder.dim("past")
    positions = builder.arange(length) + composites.size_value(builder, past)
    given |= {
        "input_ids": tokens,
        "attention_mask": builder.full([1, past + length], 1, "i64"),
        "position_ids": ops.reshape(positions, [1, length]),
        "cache_position": positions,
    }
    if unknown := [each.name for each in program.inputs if each.name not in given]:
        raise Error(f"{path}: a decoder has no input '{unknown[0]}'")
    arguments = [ops.cast(given[each.name], each.dtype) for each in program.inputs]
    names = [each.name for each in program.outputs]
    results = dict(zip(names, composites.call(program, arguments), strict=True))

    presents = [_CACHE.sub(r"present\1", each.name) for each in caches]
    if missing := [name for name in ["logits", *presents] if name not in results]:
        raise Error(f"{path}: it has no output '{missing[0]}'")
    builder.output("logits", ops.cast(results["logits"][0, -1], "f32"))
    for i, name in enumerate(presents):
        builder.output(f"present_{i}", results[name])
    return builder.build()
