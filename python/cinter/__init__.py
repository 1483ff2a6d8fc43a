"""Cinter compiles a deep-learning model into a few fused native kernels, and runs them."""

import importlib as _importlib
from types import ModuleType as _ModuleType
from typing import TYPE_CHECKING as _TYPE_CHECKING

from cinter import ep, packed
from cinter._core import (
    Builder,
    CancelToken,
    CheckedGroup,
    CheckFailure,
    CheckReport,
    Device,
    DeviceArray,
    Dim,
    Error,
    ExecutionEngine,
    Instruction,
    Kernel,
    Model,
    Module,
    Node,
    Plan,
    PrecisionLoss,
    Profile,
    Program,
    Scope,
    Session,
    Stats,
    Stream,
    Symbol,
    TensorInfo,
    Type,
    Value,
    __version__,
    open_device,
    ops,
    parse,
    pass_names,
    rewrite,
    summarize,
    te,
)
from cinter._from_torch import from_torch
from cinter._generate.generator import Generator
from cinter._inference_session import InferenceSession, ModelMetadata, NodeArg
from cinter._load import GraphPass, LoopPass, compile, explain, export, load, read
from cinter._ort_options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    get_all_providers,
    get_available_providers,
    get_device,
    preload_dlls,
    set_default_logger_severity,
    set_default_logger_verbosity,
    set_seed,
)
from cinter._ort_values import IOBinding, OrtValue
from cinter._patch import patch_onnxruntime
from cinter._registry import register_function, register_op, register_variable
from cinter._weights import Quantized, dequantize, load_weights, quantize, save_weights

__all__ = [
    "Builder",
    "CancelToken",
    "CheckFailure",
    "CheckReport",
    "CheckedGroup",
    "Device",
    "DeviceArray",
    "Dim",
    "Error",
    "ExecutionEngine",
    "ExecutionMode",
    "ExecutionOrder",
    "Generator",
    "GraphOptimizationLevel",
    "GraphPass",
    "IOBinding",
    "InferenceSession",
    "Instruction",
    "Kernel",
    "LoopPass",
    "Model",
    "ModelMetadata",
    "Module",
    "Node",
    "NodeArg",
    "OrtValue",
    "Plan",
    "PrecisionLoss",
    "Profile",
    "Program",
    "Quantized",
    "RunOptions",
    "Scope",
    "Session",
    "SessionOptions",
    "Stats",
    "Stream",
    "Symbol",
    "TensorInfo",
    "Type",
    "Value",
    "__version__",
    "compile",
    "dequantize",
    "ep",
    "explain",
    "export",
    "from_torch",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "load",
    "load_weights",
    "open_device",
    "ops",
    "packed",
    "parse",
    "pass_names",
    "patch_onnxruntime",
    "preload_dlls",
    "quantize",
    "read",
    "register_function",
    "register_op",
    "register_variable",
    "rewrite",
    "save_weights",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
    "summarize",
    "te",
]

if _TYPE_CHECKING:
    from cinter import onnx_backend as onnx_backend
    from cinter import ray as ray
else:

    def __getattr__(name: str) -> _ModuleType:
        """These need the packages onnx and ray, so each is imported only when it is asked for."""
        if name not in ("onnx_backend", "ray"):
            raise AttributeError(f"module 'cinter' has no attribute {name!r}")
        return _importlib.import_module(f"cinter.{name}")
