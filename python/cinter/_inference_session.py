"""ONNX Runtime's `InferenceSession`, over a `Model`."""

import functools
import os
import traceback
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cinter._core import Error, Model, TensorInfo, is_library, question_marks, with_outputs
from cinter._load import load
from cinter._ort_options import (
    CPU,
    CUDA,
    DATA_DIR_KEY,
    ProviderOptions,
    Providers,
    RunOptions,
    SessionOptions,
    target_of,
    usable_providers,
    warn_ignored,
)
from cinter._ort_values import Array, IOBinding, OrtValue, from_numbers, on_host, type_name

_NO_VERSION = 2**63 - 1  # What ONNX Runtime gives for a file that has none.
_MOST_SELECTIONS = 8  # The sets of outputs that a session keeps a compilation for.


@dataclass(frozen=True, slots=True)
class NodeArg:
    """An input or an output. An open size is its name, or None if the file gives it none."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True, slots=True)
class ModelMetadata:
    version: int
    custom_metadata_map: dict[str, str]
    producer_name: str = ""
    graph_name: str = ""
    domain: str = ""
    description: str = ""
    graph_description: str = ""


def _describe_input(port: TensorInfo) -> NodeArg:
    # The importer names a size that has no name after its input and axis.
    shape = [None if size == f"{port.name}_{i}" else size for i, size in enumerate(port.shape)]
    return NodeArg(port.name, type_name(port.dtype), shape)


def _describe_output(port: TensorInfo, declared: Sequence[int | str], names: set[Any]) -> NodeArg:
    """A size is the number that we infer, or else what the file says, or one of the `names`."""
    if len(declared) != len(port.shape):
        declared = [""] * len(port.shape)
    shape: list[int | str | None] = []
    for inferred, said in zip(port.shape, declared, strict=True):
        if isinstance(inferred, int) or (said == "" and inferred in names):
            shape.append(inferred)
        else:
            shape.append(None if said == "" else said)
    return NodeArg(port.name, type_name(port.dtype), shape)


@functools.cache
def _background() -> ThreadPoolExecutor:
    os.register_at_fork(after_in_child=_background.cache_clear)
    return ThreadPoolExecutor(thread_name_prefix="cinter")


class InferenceSession:
    """Compiles and runs an ONNX model through ONNX Runtime's interface.

    The first of `providers` that this machine has runs the whole model, and by default the CPU.
    """

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: ProviderOptions | None = None,
        **kwargs: object,
    ) -> None:
        if not isinstance(sess_options, SessionOptions | None):
            raise Error(f"sess_options: expected cinter.SessionOptions, got {sess_options!r}")
        # Libraries read these, which ONNX Runtime's sessions have.
        self._model_path: Any = None
        self._model_bytes: Any = None
        if isinstance(path_or_bytes, str | os.PathLike):
            self._model_path = os.fspath(path_or_bytes)
        else:
            self._model_bytes = path_or_bytes
        self._sess_options = options = sess_options or SessionOptions()
        ignored = [*options._ignored(), *options._idle_calls, *kwargs]
        warn_ignored(ignored, options.log_severity_level)
        self._compile(providers, provider_options)

    def _compile(self, providers: Providers | None, options: ProviderOptions | None) -> None:
        usable = usable_providers(providers, options)
        name, given = next(iter(usable.items()))
        ignored = [f"{key!r} of {name}" for key in given if (name, key) != (CUDA, "device_id")]
        model = self._load(target_of(name, given), ignored)
        warn_ignored(ignored, self._sess_options.log_severity_level, stacklevel=4)

        self._compiled = model
        self._selections: dict[frozenset[str], Model] = {}
        self._provider_options = {name: given, CPU: usable[CPU]}
        self._providers = list(self._provider_options)
        self._dtypes = {port.name: port.dtype for port in [*model.inputs, *model.optional_inputs]}
        self._output_names = [port.name for port in model.outputs]

    def _load(self, target: str, ignored: list[str]) -> Model:
        """Notes in `ignored` each override of what the model lacks, as one that shares them may."""
        options = self._sess_options
        dims = dict(options._dims)
        initializers = {name: x.numpy() for name, x in options._initializers.items()}
        while True:
            try:
                return load(
                    self._model_bytes if self._model_path is None else self._model_path,
                    target=target,
                    # Libraries give -1 for the default, as well as 0.
                    threads=max(options.intra_op_num_threads, 0) or None,
                    dims=dims,
                    data_dir=options._entries.get(DATA_DIR_KEY),
                    initializers=initializers,
                )
            except Error as error:
                given: dict[str, dict[str, Any]] = {"dimension": dims, "initializer": initializers}
                lacking = [
                    (kind, name)
                    for kind, names in given.items()
                    for name in names
                    if f"there is no {kind} '{name}'" in str(error)
                ]
                if not lacking:
                    raise
                kind, name = lacking[0]
                del given[kind][name]
                what = (
                    "a dimension that no input has"
                    if name in options._dims
                    else "which is no initializer"
                )
                ignored.append(f"The override of {name!r}, {what},")

    def _model_for(self, names: Sequence[str] | None) -> Model:
        """One that computes only these outputs. The first run that asks for them compiles it."""
        wanted = frozenset(names or ())
        if len(wanted) in (0, len(self._output_names)) or is_library(self._compiled):
            return self._compiled
        model = self._selections.get(wanted)
        if model is None:
            model = with_outputs(self._compiled, sorted(wanted))
            # A new dict, since other threads may be reading the old one.
            kept = list(self._selections.items())[1 - _MOST_SELECTIONS :]
            self._selections = dict([*kept, (wanted, model)])
        return model

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_selections": {}}

    # ---- Describing ----

    def __getattr__(self, name: str) -> Model:
        """`model` is what Cinter compiled. As no property, a subclass may set its own."""
        if name != "model":
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return self._compiled

    def get_inputs(self) -> list[NodeArg]:
        return self._as_written([_describe_input(port) for port in self._compiled.inputs])

    def get_overridable_initializers(self) -> list[NodeArg]:
        return self._as_written([_describe_input(port) for port in self._compiled.optional_inputs])

    def get_outputs(self) -> list[NodeArg]:
        model = self._compiled
        declared = {port.name: port.shape for port in model.declared_outputs}
        names = {size for port in model.inputs for size in _describe_input(port).shape}
        return self._as_written(
            [_describe_output(port, declared.get(port.name, ()), names) for port in model.outputs]
        )

    def _as_written(self, ports: list[NodeArg]) -> list[NodeArg]:
        """The importer takes "?" for no name."""
        marks = question_marks(self._compiled)
        for port in ports:
            for axis, size in enumerate(port.shape):
                if size is None and (port.name, axis) in marks:
                    port.shape[axis] = "?"
        return ports

    def get_modelmeta(self) -> ModelMetadata:
        origin = self._compiled.origin
        version = int(origin.pop("version", "") or _NO_VERSION)
        return ModelMetadata(**origin, version=version, custom_metadata_map=self._compiled.metadata)

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        return list(self._providers)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {name: dict(options) for name, options in self._provider_options.items()}

    def set_providers(
        self, providers: Providers | None = None, provider_options: ProviderOptions | None = None
    ) -> None:
        """Compiles the model again."""
        self._compile(providers, provider_options)

    def disable_fallback(self) -> None:
        """That is how it always is: a failure on one provider is never tried on the next."""

    def enable_fallback(self) -> None:
        warn_ignored(["enable_fallback"], self._sess_options.log_severity_level)

    def end_profiling(self) -> str:
        """The name of no file, as in ONNX Runtime when it has not profiled."""
        return ""

    # ---- Running ----

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[NDArray[Any]]:
        """Gives these outputs, or all. Lists and Python's numbers take the dtype of their input."""
        return [on_host(array) for array in self._run(output_names, input_feed, run_options)]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[NDArray[Any]], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Runs on another thread, which calls `callback(outputs, user_data, error)`.

        The error is "" after a success. The inputs must not change until then.
        """
        feeds = dict(input_feed)

        def work() -> None:
            try:
                outputs, failure = self.run(output_names, feeds, run_options), ""
            except Exception as error:
                outputs, failure = [], str(error)
            try:
                callback(outputs, user_data, failure)
            except Exception:
                # Nobody waits on the pool's future, where it would be lost.
                traceback.print_exc()

        _background().submit(work)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return list(map(OrtValue, self._run(output_names, input_dict_ort_values, run_options)))

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        names = list(iobinding._outputs)
        if not names:
            raise Error("no output is bound")
        buffers = iobinding._direct_buffers()
        iobinding._deliver(self._run(names, iobinding._inputs, run_options, buffers))

    def _run(
        self,
        names: Sequence[str] | None,
        feeds: Mapping[str, Any],
        options: RunOptions | None,
        buffers: Mapping[str, Array] | None = None,
    ) -> list[Array]:
        if options is not None:
            if not isinstance(options, RunOptions):
                raise Error(f"run_options: expected cinter.RunOptions, got {options!r}")
            severities = options.log_severity_level, self._sess_options.log_severity_level
            warn_ignored(list(options._ignored()), *severities, stacklevel=4)
            if options.terminate:
                raise Error("the run did not start, since RunOptions.terminate is set")
        if isinstance(names, str):
            raise Error(f"output_names: expected a list or None, got {names!r}")
        for name in set(names or ()).difference(self._output_names):
            known = "', '".join(self._output_names)
            raise Error(f"there is no output '{name}': the outputs are '{known}'")
        if not hasattr(feeds, "items"):
            raise Error(f"expected a dict of input names to arrays, got {type(feeds).__name__}")
        arrays = {name: self._feed(name, value) for name, value in feeds.items()}
        outputs = self._model_for(names).run(
            arrays, buffers, cancel=options._cancel if options else None
        )
        return [outputs[name] for name in names or self._output_names]

    def _feed(self, name: str, value: Any) -> Any:
        if isinstance(value, OrtValue):
            return value._array
        if not isinstance(value, list | tuple | int | float) or isinstance(value, np.generic):
            return value
        try:
            # The model has the words for a name that is no input.
            return from_numbers(value, self._dtypes.get(name, np.dtype(float)))
        except Error as error:
            raise Error(f"input '{name}': {error}") from None
