"""Makes ONNX Runtime's own sessions use the execution provider."""

import functools
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

from cinter import _core, ep
from cinter._load import Precision, _convert
from cinter._ort_options import CPU

# It runs no node of a local model, and comes first in `get_available_providers()`.
_AZURE = "AzureExecutionProvider"

_MOST_THREADS = 256

_options: dict[str, str] = {}
_said: set[str] = set()
_is_patched = False


def patch_onnxruntime(
    *, threads: int | None = None, precision: Precision = "f32", check: bool | str | None = None
) -> None:
    """From now on, each `onnxruntime.InferenceSession` for the CPU uses Cinter's provider.

    Each model's session says once, on standard error, what Cinter took and what it left.

    Keyword Args:
        threads: By default, the session's `intra_op_num_threads`, or else one for each CPU.
        precision: As for `load`.
        check: As for `load`.
    """
    import onnxruntime

    global _is_patched
    given = {"threads": threads, "precision": precision, "check": check}
    _core.expect_precision(_convert(given))
    if all(device.ep_name != ep.get_ep_name() for device in onnxruntime.get_ep_devices()):
        onnxruntime.register_execution_provider_library("cinter", ep.get_library_path())
    _options.clear()
    _options.update({name: str(value) for name, value in given.items() if value is not None})
    if not _is_patched:
        # The class itself changes, so this reaches those who have imported it, and its subclasses.
        session = onnxruntime.InferenceSession
        session.__init__ = _patched_init(session.__init__)
        session.set_providers = _patched_set_providers(session.set_providers)
        _is_patched = True


def _patched_init(original: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(original)
    def init(
        self: Any,
        path_or_bytes: Any,
        sess_options: Any = None,
        providers: Any = None,
        provider_options: Any = None,
        **kwargs: Any,
    ) -> None:
        chosen = _with_cinter(sess_options, providers, provider_options)
        original(self, path_or_bytes, sess_options, *chosen, **kwargs)
        _report(self)

    return init


def _patched_set_providers(original: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(original)
    def set_providers(self: Any, providers: Any = None, provider_options: Any = None) -> None:
        original(self, *_with_cinter(self.get_session_options(), providers, provider_options))
        _report(self)

    return set_providers


def _with_cinter(session_options: Any, providers: Any, options: Any) -> tuple[Any, Any]:
    """Puts Cinter first, if the CPU would have run the model. Bad arguments stay as they are."""
    import onnxruntime

    _core.take_provider_report()
    if isinstance(providers, str) or not isinstance(providers, Sequence | None):
        return providers, options
    if not providers and session_options and session_options.has_providers():
        return providers, options
    if options and (len(options) != len(providers or ()) or isinstance(options, dict)):
        return providers, options
    # Cinter is among the available providers now, which programs pass on as they get them.
    items = zip(providers, options, strict=True) if providers and options else providers or ()
    given: dict[str, Any] = dict(item if isinstance(item, tuple) else (item, {}) for item in items)
    own = given.pop(ep.get_ep_name(), {})
    if given.keys() & {*onnxruntime.get_available_providers()} - {CPU, _AZURE}:
        return providers, options
    if session_options and session_options.optimized_model_filepath:
        _say("cinter: took nothing of a session that saves its optimised model")
        return providers, options

    wanted = max(session_options.intra_op_num_threads, 0) if session_options else 0
    ours = {"threads": str(_core.thread_count(min(wanted, _MOST_THREADS)))} | _options
    return [(ep.get_ep_name(), ours | own), *(given or {CPU: {}}).items()], None


def _report(session: Any) -> None:
    if report := _core.take_provider_report():
        path = session._model_path
        _say(f"cinter: {os.fsdecode(path) if path else 'a model in memory'}: {report}")


def _say(line: str) -> None:
    if line not in _said:
        _said.add(line)
        print(line, file=sys.stderr)
