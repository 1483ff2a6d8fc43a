"""Turns the keywords of `load` and `compile` into the compiler's options."""

import copy
import copyreg
import os
import reprlib
from collections.abc import Callable, Mapping, Sequence, Set
from pathlib import Path
from typing import (
    Any,
    Literal,
    NamedTuple,
    Protocol,
    TypeAlias,
    TypedDict,
    Unpack,
    cast,
    runtime_checkable,
)

from cinter import _core
from cinter._core import Model, Program, te

_Path: TypeAlias = str | os.PathLike[str]
Precision: TypeAlias = Literal["f32", "f16", "bf16", "i16", "i8", "i4"]
# A GPU may also have its number, as in "cuda:1".
Target: TypeAlias = Literal["cpu", "c", "cuda", "opencl", "reference"] | str
Stage: TypeAlias = Literal[
    "graph", "groups", "loops", "llvm", "asm", "c", "cuda", "opencl", "plan", "dot"
]


class GraphPass(NamedTuple):
    """A rewrite that keeps the names and types of a program's inputs and outputs.

    It runs after the first run of the pass `after`, or by default before all passes.
    """

    name: str
    run: Callable[[Program], Program]
    after: str = ""


class LoopPass(NamedTuple):
    """A rewrite of each kernel that has ops from all of the source `nodes`."""

    nodes: Sequence[str]
    run: Callable[[te.Function], te.Function]


class _Options(TypedDict, total=False):
    target: Target
    threads: int | None
    precision: Precision
    keep_f32: Sequence[str] | None
    verbose: bool
    tf32: bool
    check: bool | str | None
    dims: Mapping[str, int] | None
    shapes: Mapping[str, Sequence[int]] | None
    likely_shapes: Mapping[str, Sequence[int]] | None
    outputs: Sequence[str] | None
    keep: Sequence[str] | None
    keep_all: bool
    data_dir: _Path | None
    initializers: Mapping[str, Any] | None
    fuse: bool
    tuning: bool
    groups: Sequence[Sequence[str]] | None
    skip: Sequence[str] | Set[str] | None
    passes: Sequence[GraphPass] | None
    loop_passes: Sequence[LoopPass] | None
    dump: Callable[[str, Program], object] | None
    cache: bool
    memory_limit: int | None


_EXPECTED = {
    "target": "a str",
    "threads": "a positive int",
    "precision": "a str",
    "keep_f32": "a list of layer names",
    "verbose": "a bool",
    "tf32": "a bool",
    "check": "a bool, or a str of settings",
    "dims": "a dict of dimension names to ints",
    "shapes": "a dict of input names to sequences of ints",
    "likely_shapes": "a dict of input names to sequences of ints",
    "outputs": "a list of one or more output names",
    "keep": "a list of value names",
    "keep_all": "a bool",
    "data_dir": "a path",
    "initializers": "a dict of initializer names to arrays",
    "fuse": "a bool",
    "tuning": "a bool",
    "groups": "a list of lists of names",
    "skip": "a list of pass names",
    "passes": "a list of GraphPass",
    "loop_passes": "a list of LoopPass",
    "dump": "a function of a pass's name and a program",
    "cache": "a bool",
    "memory_limit": "a number of bytes",
}

# These say how a model runs here, and nothing of what a library computes.
_OF_A_PROCESS = {"threads", "check", "memory_limit", "verbose", "dump"}


@runtime_checkable
class _Proto(Protocol):
    def SerializeToString(self) -> bytes: ...  # noqa: N802  Protobuf's name.


def load(
    model: _Path | bytes | bytearray | memoryview | _Proto, **options: Unpack[_Options]
) -> Model:
    """Compiles the ONNX, `.pt2`, `.cir` or Paddle model at a path, or an ONNX model in memory.

    A `.so` is an exported library, and opening one runs its code.

    Keyword Args:
        target: "cpu", "c", "cuda", "opencl", or "reference" for the slow interpreter.
        threads: By default, as many as there are CPUs that the process may use.
        precision: "f32", "f16", "bf16", "i16", "i8" or "i4", for the layers with constant weights.
        keep_f32: Layers that stay in f32, by their nodes or weights. A final `*` is a wildcard.
        verbose: Prints a summary of each weight, before and after `precision`, to standard error.
        tf32: Lets cuBLASLt round the f32 operands of large matmuls to TF32.
        check: Checks the kernels in each run, as `Model.check` does, and raises on failure. By
            default, the environment variable CINTER_CHECK decides.
        dims: Fixes named dimensions at these values.
        shapes: Fixes inputs at these shapes.
        likely_shapes: Plans the kernels for inputs of these shapes. They still serve any.
        outputs: Computes only these outputs or other named values, in this order.
        keep: Values to return as extra outputs.
        keep_all: Returns every value as an output.
        data_dir: The folder of an ONNX model's external data. By default, that of its file.
        initializers: Arrays to take the place of an ONNX model's initializers. They are copied.
        fuse: If False, each op that is in none of `groups` is a kernel of its own.
        tuning: If False, the results of `cinter tune` are ignored.
        groups: Each list of source nodes or values is one kernel.
        skip: Passes to skip, from `pass_names()`.
        passes: Graph passes to add.
        loop_passes: Loop passes to add.
        dump: Called with the name of each graph pass, and the program after it.
        cache: If False, compiled code is neither read from disk nor kept there.
        memory_limit: The most bytes that one run may allocate. One that needs more is refused.
    """
    if isinstance(model, _Proto):
        try:
            model = model.SerializeToString()
        except Exception as error:
            advice = "one past 2 GiB must be saved with external data, and loaded by its path"
            raise _core.Error(f"can't serialise the model: {error}; {advice}") from None
    if isinstance(model, bytes | bytearray | memoryview):
        return _noting(options, _core.load_bytes(bytes(model), _convert(options)))
    path = _path("model", "a path, or an ONNX model or its bytes", model)
    return _noting(options, _core.load_file(path, _convert(options)))


def compile(program: Program, **options: Unpack[_Options]) -> Model:
    """Compiles a program. The options are those of `load`."""
    return _noting(options, _core.compile(_program(program), _convert(options)))


def export(
    model: _Path | Program | Model,
    library: _Path,
    *,
    cpu: str = "",
    prefix: str = "",
    values: Mapping[str, Any] | None = None,
    **options: Unpack[_Options],
) -> None:
    """Writes a shared library that runs the model on its own, and its C header beside it.

    A `Model`, such as `from_torch` gives, keeps the options that it was compiled with.

    Keyword Args:
        cpu: The CPUs to hold kernels for, as in "x86-64-v3,x86-64-v4". The library picks the best
            that its machine can run. By default, "x86-64-v3" and this one.
        prefix: The prefix of its function names. By default, the name of its file.
        values: Inputs to fix at these arrays. They are no longer inputs of the library.
    """
    for name, text in {"cpu": cpu, "prefix": prefix}.items():
        if not isinstance(text, str):
            raise _wrong(name, "a str", text)
    if isinstance(model, Model):
        own = {name: x for name, x in model._keywords.items() if name not in _OF_A_PROCESS}
        options = cast(_Options, own | options)
    rest = _path("library", "a path", library), cpu, prefix, dict(values or {}), _convert(options)
    if isinstance(model, Program):
        _core.export_program(model, *rest)
    elif isinstance(model, Model):
        _core.export_model(model, *rest)
    else:
        _core.export_file(_path("model", "a path, a Program or a Model", model), *rest)


def read(path: _Path, **options: Unpack[_Options]) -> Program:
    """The program in a model's file, with the sizes and outputs that the options choose."""
    return _core.read(_path("path", "a path", path), _convert(options))


def explain(program: Program, stage: Stage = "groups", **options: Unpack[_Options]) -> str:
    """As `Model.explain`, but nothing is built. So a GPU's target needs no GPU."""
    if not isinstance(stage, str):
        raise _wrong("stage", "a str", stage)
    return _core.explain(_program(program), stage, _convert(options))


def _noting(options: Mapping[str, Any], model: Model) -> Model:
    """Records a copy of the options, with which unpickling reloads the model."""
    model._keywords = {
        name: copy.copy(value) if isinstance(value, list | dict | set) else value
        for name, value in options.items()
    }
    if initializers := options.get("initializers"):
        model._keywords["initializers"] = {
            name: copy.deepcopy(x) for name, x in initializers.items()
        }
    return model


def _describe(model: Model) -> str:
    def ports(infos: Sequence[_core.TensorInfo]) -> str:
        texts = [f"{x.name}: {x.dtype}[{', '.join(map(str, x.shape))}]" for x in infos]
        return ", ".join(texts if len(texts) <= 6 else [*texts[:4], f"and {len(texts) - 4} more"])

    options = getattr(model, "_keywords", {})
    how = f"{options.get('precision') or 'f32'} on {options.get('target') or 'cpu'}"
    if _core.is_library(model):
        how = "an exported library"
    return f"<Model ({ports(model.inputs)}) -> ({ports(model.outputs)}), {how}>"


def _pack(model: Model, **changes: object) -> tuple[Callable[..., Model], tuple[Any, ...]]:
    return _unpack, (*_core.pack(model), model._keywords | changes | {"data_dir": None})


def _unpack(kind: str, parts: dict[str, Any], options: dict[str, Any]) -> Model:
    return _noting(options, _core.unpack(kind, parts, _convert(options)))


Model.__repr__ = _describe  # type: ignore[method-assign, assignment]
copyreg.pickle(Model, _pack)
copyreg.pickle(Program, lambda program: (_parse, (str(program),)))


def _parse(text: str) -> Program:
    return _core.parse(text)


def _convert(given: Mapping[str, object]) -> _core.Options:
    options = _core.Options()
    for name, value in given.items():
        if name not in _EXPECTED:
            raise _core.Error(f"there is no option {name!r}: choose from {', '.join(_EXPECTED)}")
        if value is None:
            continue
        if name == "check" and isinstance(value, bool):
            value = str(value)
        try:
            is_unordered = name == "skip" and isinstance(value, Set)
            setattr(options, name, list(cast(Set[str], value)) if is_unordered else value)
        except (TypeError, AttributeError):
            raise _wrong(name, _EXPECTED[name], value) from None
    # The compiler reads 0 threads and an empty list of outputs as "all". Python uses None.
    if given.get("threads") is not None and options.threads < 1:
        raise _wrong("threads", _EXPECTED["threads"], given["threads"])
    if given.get("outputs") is not None and not options.outputs:
        raise _wrong("outputs", _EXPECTED["outputs"], given["outputs"])
    return options


def _path(name: str, expected: str, path: _Path) -> Path:
    try:
        return _core.as_path(path)
    except TypeError:
        raise _wrong(name, expected, path) from None


def _program(program: object) -> Program:
    if not isinstance(program, Program):
        raise _wrong("program", "a Program, from Builder.build, parse or read", program)
    return program


def _wrong(name: str, expected: str, value: object) -> _core.Error:
    return _core.Error(f"{name}: expected {expected}, got {reprlib.repr(value)}")
