"""ONNX Runtime's options and providers, and what each means here."""

import ctypes
import operator
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields
from enum import IntEnum
from pathlib import Path
from typing import Any, TypeAlias

from cinter._core import CancelToken, Error, open_device, seed_entropy
from cinter._ort_values import OrtValue

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
DATA_DIR_KEY = "session.model_external_initializers_file_folder_path"

Providers: TypeAlias = Sequence[str | tuple[str, Mapping[str, Any]]]
ProviderOptions: TypeAlias = Sequence[Mapping[str, Any]]

# ---- Warnings ----

_WARNING, _FATAL = 2, 4
_default_severity = _WARNING


def set_default_logger_severity(severity: int) -> None:
    """From 0 to 4. From 3 on, an option that has no meaning here gets no warning."""
    global _default_severity
    if severity not in range(_FATAL + 1):
        raise Error(f"the severity is {severity!r}, and must be from 0 to {_FATAL}")
    _default_severity = severity


def set_default_logger_verbosity(verbosity: int) -> None:
    """Cinter keeps no log, so any level but 0 only gets a warning."""
    if verbosity != 0:
        warn_ignored(["set_default_logger_verbosity"])


def warn_ignored(names: Sequence[str], *severities: int, stacklevel: int = 3) -> None:
    """The first of `severities` that is not negative overrides the default one."""
    if next((level for level in severities if level >= 0), _default_severity) <= _WARNING:
        for name in names:
            warnings.warn(f"{name} has no meaning in Cinter, and is ignored", stacklevel=stacklevel)


# ---- The process ----


def set_seed(seed: int) -> None:
    """Makes the random ops of later runs repeatable. The numbers are not ONNX Runtime's."""
    seed_entropy(operator.index(seed) % 2**64)


def preload_dlls(
    cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None
) -> None:
    """Loads NVIDIA's libraries from `directory`. Cinter finds those of pip's wheels by itself."""
    if not directory:
        return
    if not Path(directory).is_dir():
        raise Error(f"there is no folder {directory!r}")
    patterns = ["libnvrtc.so.*", "libcublasLt.so.*"] * cuda + ["libcudnn.so.*"] * cudnn
    for path in (path for pattern in patterns for path in sorted(Path(directory).glob(pattern))):
        try:
            ctypes.CDLL(str(path))
        except OSError as error:
            raise Error(str(error)) from None


# ---- Options ----


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


_HONOURED = {"honoured": True}


@dataclass(slots=True, kw_only=True)
class _Options:
    log_severity_level: int = field(default=-1, metadata=_HONOURED)
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def _entry(self, key: str) -> str:
        if key not in self._entries:
            raise Error(f"there is no config entry {key!r}")
        return self._entries[key]

    def _ignored(self) -> Iterator[str]:
        """The options that are set, and have no meaning here."""
        for option in fields(self):
            is_idle = option.default is not MISSING and option.metadata != _HONOURED
            if is_idle and getattr(self, option.name) != option.default:
                yield f"{type(self).__name__}.{option.name}"
        yield from (f"The config entry {key!r}" for key in self._entries if key != DATA_DIR_KEY)


@dataclass(slots=True, kw_only=True)
class SessionOptions(_Options):
    """As ONNX Runtime's. A session warns of each option that is set and has no meaning here."""

    intra_op_num_threads: int = field(default=0, metadata=_HONOURED)
    # Cinter is always deterministic.
    use_deterministic_compute: bool = field(default=False, metadata=_HONOURED)
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""
    use_per_session_threads: bool = True
    _dims: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _idle_calls: list[str] = field(default_factory=list, init=False, repr=False)
    _initializers: dict[str, OrtValue] = field(default_factory=dict, init=False, repr=False)

    def add_initializer(self, name: str, ortvalue: OrtValue, /) -> None:
        """Takes the place of the model's own. A session copies it when it is made."""
        if not isinstance(ortvalue, OrtValue):
            raise Error(
                f"initializer {name!r}: expected an OrtValue, got {type(ortvalue).__name__}"
            )
        if name in self._initializers:
            raise Error(f"the initializer {name!r} has been added already")
        self._initializers[name] = ortvalue

    def add_external_initializers(
        self, names: Sequence[str], ortvalues: Sequence[OrtValue], /
    ) -> None:
        """The same for several. The files of their external data need not exist."""
        if len(names) != len(ortvalues):
            raise Error(f"there are {len(names)} names for {len(ortvalues)} initializers")
        for name, ortvalue in zip(names, ortvalues, strict=True):
            self.add_initializer(name, ortvalue)

    def add_free_dimension_override_by_name(self, name: str, size: int, /) -> None:
        self._dims[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int, /) -> None:
        self._idle_calls.append(f"add_free_dimension_override_by_denotation({denotation!r})")

    def register_custom_ops_library(self, path: str, /) -> None:
        self._idle_calls.append(f"register_custom_ops_library({path!r})")

    def add_session_config_entry(self, key: str, value: str, /) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str, /) -> str:
        return self._entry(key)


@dataclass(slots=True, kw_only=True)
class RunOptions(_Options):
    """As ONNX Runtime's. `terminate` stops the runs that have these options, from any thread."""

    _cancel: CancelToken = field(default_factory=CancelToken, init=False, repr=False, compare=False)
    # Every run does.
    only_execute_path_to_fetches: bool = field(default=False, metadata=_HONOURED)

    @property
    def terminate(self) -> bool:
        return self._cancel.is_cancelled

    @terminate.setter
    def terminate(self, wanted: bool) -> None:
        (self._cancel.cancel if wanted else self._cancel.reset)()

    def add_run_config_entry(self, key: str, value: str, /) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str, /) -> str:
        return self._entry(key)


# ---- Providers ----


def get_all_providers() -> list[str]:
    """The providers that map to a Cinter target."""
    return [CUDA, CPU]


def get_available_providers() -> list[str]:
    """The providers that this machine can run."""
    return [name for name in get_all_providers() if _obstacle(name, {}) is None]


def get_device() -> str:
    return "GPU" if CUDA in get_available_providers() else "CPU"


def target_of(name: str, options: Mapping[str, str]) -> str:
    return f"cuda:{options.get('device_id', 0)}" if name == CUDA else "cpu"


def _obstacle(name: str, options: Mapping[str, str]) -> str | None:
    if name not in get_all_providers():
        return f"Cinter has only {CUDA} and {CPU}"
    try:
        if name == CUDA:
            open_device(target_of(name, options))
    except Error as error:
        return str(error)
    return None


def _pairs(providers: Providers, options: ProviderOptions | None) -> Iterator[tuple[str, Any]]:
    if isinstance(providers, str) or not isinstance(providers, Sequence):
        raise Error(f"providers: expected a list, got {providers!r}")
    if options is not None and len(options) != len(providers):
        raise Error("provider_options: expected one dict for each provider")
    for i, provider in enumerate(providers):
        match provider if options is None else (provider, options[i]):
            case str(name):
                yield name, {}
            case (str(name), Mapping() as given):
                yield name, given
            case wrong:
                raise Error(f"providers: expected a name, or one with a dict, got {wrong!r}")


def usable_providers(
    providers: Providers | None, options: ProviderOptions | None
) -> dict[str, dict[str, str]]:
    """The requested providers that are available, in order, with options. Includes the CPU."""
    usable: dict[str, dict[str, str]] = {}
    for name, given in _pairs([] if providers is None else providers, options):
        texts = {str(key): str(value) for key, value in given.items()}
        if obstacle := _obstacle(name, texts):
            warnings.warn(f"The provider {name!r} is skipped: {obstacle}", stacklevel=4)
        else:
            usable.setdefault(name, texts)
    usable.setdefault(CPU, {})
    return usable
