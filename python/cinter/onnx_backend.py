"""Cinter as an `onnx.backend`. This module and its class `Backend` both have the interface."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from cinter._core import Error, Model, open_device
from cinter._load import load

__all__ = [
    "Backend",
    "BackendRep",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]

_Source: TypeAlias = onnx.ModelProto | str | os.PathLike[str] | bytes
_OLDEST_OPSET = 7


def _target(device: str) -> str:
    """Maps ONNX's "CPU", "CUDA" or "CUDA:1" to a Cinter target."""
    kind = device.partition(":")[0]
    if kind not in ("CPU", "CUDA"):
        raise Error(f"there is no device {device!r}: choose CPU or CUDA")
    return "cpu" if kind == "CPU" else device.lower()


def _is_unchanged(node: onnx.NodeProto, since: int) -> bool:
    """Whether the node's op is unchanged between opset `since` and the oldest supported one."""
    return (
        onnx.defs.has(node.op_type, _OLDEST_OPSET, node.domain)
        and onnx.defs.get_schema(node.op_type, _OLDEST_OPSET, node.domain).since_version <= since
        and not any(attribute.HasField("g") for attribute in node.attribute)
    )


def _loadable(model: _Source) -> str | os.PathLike[str] | bytes:
    """ONNX's tests name the opset where their op last changed, which may be before our oldest."""
    if not isinstance(model, onnx.ModelProto):
        return model
    for i, opset in enumerate(model.opset_import):
        is_old = opset.domain == "" and opset.version < _OLDEST_OPSET
        if is_old and all(_is_unchanged(node, opset.version) for node in model.graph.node):
            model = onnx.load_from_string(model.SerializeToString())
            model.opset_import[i].version = _OLDEST_OPSET
    return bytes(model.SerializeToString())


class BackendRep(base.BackendRep):
    """A compiled model."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._outputs = base.namedtupledict("Outputs", [port.name for port in model.outputs])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a dict, a list in input order, or one array. Index outputs by position or name."""
        if not isinstance(inputs, Mapping):
            names = [port.name for port in self.model.inputs]
            arrays = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(arrays) != len(names):
                raise Error(f"expected {len(names)} inputs, {names}, got {len(arrays)}")
            inputs = dict(zip(names, arrays, strict=True))
        outputs = self.model.run(inputs, **kwargs)
        return self._outputs(*(outputs[port.name] for port in self.model.outputs))


class Backend(base.Backend):
    """Further keywords are the options of `cinter.load`."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        try:
            if (target := _target(device)) != "cpu":
                open_device(target)
        except Error:
            return False
        return True

    @classmethod
    def is_compatible(cls, model: _Source, device: str = "CPU", **kwargs: Any) -> bool:
        """Whether the device is there, and the importer takes the model. `prepare` says why not."""
        try:
            cls.prepare(model, **{**kwargs, "target": "reference"})
        except Error:
            return False
        return cls.supports_device(device)

    @classmethod
    def prepare(cls, model: _Source, device: str = "CPU", **kwargs: Any) -> BackendRep:
        # ONNX's test runner passes its own tolerances on.
        options = {name: value for name, value in kwargs.items() if name not in ("rtol", "atol")}
        options.setdefault("target", _target(device))
        return BackendRep(load(_loadable(model), **options))

    @classmethod
    def run_model(
        cls, model: _Source, inputs: Any, device: str = "CPU", **kwargs: Any
    ) -> tuple[Any, ...]:
        return cls.prepare(model, device, **kwargs).run(inputs)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Takes a dict, or a list with an array for each input that has a name.

        The opset is `opset_version`, or the newest. The types of the outputs are inferred.
        """
        if not isinstance(inputs, Mapping):
            names = [name for name in node.input if name]
            if len(inputs) != len(names):
                raise Error(f"expected {len(names)} inputs, {names}, got {len(inputs)}")
            inputs = dict(zip(names, inputs, strict=True))
        feeds = {name: np.asarray(array) for name, array in inputs.items()}
        ports = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        ]
        results = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opsets = {node.domain: 1, "": kwargs.pop("opset_version", onnx.defs.onnx_opset_version())}
        model = helper.make_model(
            helper.make_graph([node], node.op_type, ports, results),
            opset_imports=[helper.make_opsetid(*opset) for opset in opsets.items()],
        )
        return cls.run_model(model, feeds, device, **kwargs)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
