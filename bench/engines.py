"""How each engine is set up. Imports are local, so that a process loads only its own engine."""

import copy
import os
import tempfile
import timeit
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any
from unittest.mock import patch

import numpy as np

from bench.store import Array, Export
from bench.workloads import SUITE_OF

if TYPE_CHECKING:
    import torch

Call = Callable[[], Mapping[str, Array]]


@dataclass(frozen=True)
class Prepared:
    call: Call  # The whole of what is timed, up to numpy outputs.
    facts: Callable[[], dict[str, float]] = field(default=dict)  # Asked after the first call.


def prepare_cinter(export: Export, threads: int) -> Prepared:
    import cinter

    with tempfile.TemporaryDirectory() as cold, patch.dict(os.environ, CINTER_CACHE_DIR=cold):
        model = cinter.load(
            str(export.model), threads=threads, tuning=False, precision=export.precision
        )
    feeds = export.feeds()
    return Prepared(
        lambda: model.run(feeds),
        lambda: {"kernels": model.stats.kernels, "compile_seconds": model.stats.compile_seconds},
    )


def onnxruntime_session(model: Path | bytes, threads: int) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def prepare_onnxruntime(export: Export, threads: int) -> Prepared:
    session = onnxruntime_session(export.model, threads)
    feeds, names = export.feeds(), export.outputs
    return Prepared(lambda: dict(zip(names, session.run(names, feeds), strict=True)))


def prepare_openvino(export: Export, threads: int) -> Prepared:
    import openvino

    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": export.precision,  # The default is bf16 where the CPU has it.
    }
    request = openvino.Core().compile_model(export.model, "CPU", settings).create_infer_request()
    feeds = export.feeds()

    def call() -> dict[str, Array]:
        outputs = request.infer(feeds, share_inputs=True, share_outputs=True)
        return dict(zip(export.outputs, outputs.to_tuple(), strict=True))

    return Prepared(call)


def _torch_module(export: Export, threads: int) -> "torch.nn.Module":
    import torch

    from bench.workloads.definition import build

    torch.set_num_threads(threads)
    return build(export.name).module


def _torch_call(module: Callable[..., object], export: Export) -> Call:
    import torch

    inputs = [torch.from_numpy(array) for array in export.feeds().values()]

    @torch.inference_mode()
    def call() -> dict[str, Array]:
        result = module(*inputs)
        outputs = result if isinstance(result, tuple) else (result,)
        return {name: y.numpy() for name, y in zip(export.outputs, outputs, strict=True)}

    return call


def prepare_eager(export: Export, threads: int) -> Prepared:
    import torch

    module = _torch_module(export, threads)
    if not any(isinstance(layer, torch.nn.Conv2d) for layer in module.modules()):
        return Prepared(_torch_call(module, export))
    # Eager mode leaves the layout to its user, and neither layout always wins.
    channels_last = copy.deepcopy(module)
    torch.nn.utils.convert_conv2d_weight_memory_format(channels_last, torch.channels_last)
    calls = [_torch_call(variant, export) for variant in (module, channels_last)]
    return Prepared(min(calls, key=lambda call: min(timeit.repeat(call, number=1, repeat=5))))


def prepare_inductor(export: Export, threads: int) -> Prepared:
    import torch
    from torch._inductor import config
    from torch._inductor.cpu_vec_isa import pick_vec_isa

    if not pick_vec_isa():
        raise RuntimeError("Inductor found no vector instruction set, and would emit scalar code")
    config.freezing = True
    compiled = torch.compile(_torch_module(export, threads), fullgraph=True, dynamic=False)
    return Prepared(_torch_call(compiled, export))


def prepare_cinter_torch(export: Export, threads: int) -> Prepared:
    import torch

    compiled = torch.compile(
        _torch_module(export, threads),
        backend="cinter",
        fullgraph=True,
        dynamic=False,
        options={"fallback": False, "tuning": False},
    )
    return Prepared(_torch_call(compiled, export))


def prepare_xla(export: Export, threads: int) -> Prepared:
    """XLA has no setting for `threads`: it sizes its pool by the CPUs that the process may use."""
    import jax

    from bench.onnx_to_jax import translate

    jax.config.update("jax_cpu_enable_async_dispatch", False)  # type: ignore[no-untyped-call]
    function = jax.jit(translate(export.model))
    feeds = jax.device_put(export.feeds())
    return Prepared(
        lambda: dict(zip(export.outputs, map(np.asarray, function(feeds)), strict=True))
    )


ENGINES: dict[str, Callable[[Export, int], Prepared]] = {
    "cinter": prepare_cinter,
    "cinter_torch": prepare_cinter_torch,
    "onnxruntime": prepare_onnxruntime,
    "openvino": prepare_openvino,
    "eager": prepare_eager,
    "inductor": prepare_inductor,
    "xla": prepare_xla,
}
OURS = ("cinter", "cinter_torch")  # The others are peers.
_MODULES = ("kernels", "dense", "models")  # PyTorch has only these.
_SUITES_OF = {
    "cinter_torch": ("models",),
    "onnxruntime": (*_MODULES, "deployed", "zoo"),
    "eager": _MODULES,
    "inductor": _MODULES,
    "xla": ("kernels",),
}


def enters(engine: str, workload: str) -> bool:
    return engine not in _SUITES_OF or SUITE_OF[workload] in _SUITES_OF[engine]


def environment(engine: str, threads: int) -> dict[str, str]:
    """Variables for the engine's process. Cinter gets no help that its users wouldn't have."""
    if engine in OURS:
        return {}
    return {
        # Otherwise glibc hands large outputs back to the kernel, and each call faults them in.
        "MALLOC_MMAP_MAX_": "0",
        "MALLOC_TRIM_THRESHOLD_": str(2**40),
        "OMP_NUM_THREADS": str(threads),
        "JAX_PLATFORMS": "cpu",
    }
