"""Exports workloads to the store: `python -m bench.export WORKLOAD...`."""

import importlib
import sys
from dataclasses import replace
from pathlib import Path

import onnxruntime
import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from bench.answers import mismatch
from bench.store import Export, current_key, read
from bench.workloads import ORIGINAL_OF, SUITE_OF
from bench.workloads.definition import Workload, build

OPSET = 18


def count_flops(workload: Workload) -> int:
    # The counter sees attention's products only when they run as separate ops.
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        workload.module(*workload.inputs.values())
    return int(counter.get_total_flops())


def weight_bytes(module: nn.Module) -> int:
    """Leaves out tables that serve only as embeddings, since a run reads few of their rows."""
    weights = {
        weight
        for layer in module.modules()
        if not isinstance(layer, nn.Embedding)
        for weight in layer.parameters(recurse=False)
    }
    return sum(weight.nbytes for weight in weights)


def write_onnx(workload: Workload, path: Path, *, dynamo: bool = True) -> None:
    # The optimiser stays on, as it is for users: ONNX Runtime is much slower without it.
    torch.onnx.export(
        workload.module,
        tuple(workload.inputs.values()),
        path,
        input_names=list(workload.inputs),
        output_names=list(workload.outputs),
        opset_version=OPSET,
        dynamo=dynamo,
        optimize=True,
        external_data=False,
        verbose=False,
    )


def export_module(name: str) -> Export:
    workload = build(name)
    inputs = tuple(workload.inputs.values())
    result = workload.module(*inputs)
    outputs = result if isinstance(result, tuple) else (result,)
    moved = weight_bytes(workload.module) + sum(tensor.nbytes for tensor in (*inputs, *outputs))
    names = list(workload.inputs), list(workload.outputs)
    stored = Export(name, current_key(name), *names, count_flops(workload), moved)
    stored.write_tensors(
        {name: x.numpy() for name, x in workload.inputs.items()},
        {name: y.numpy() for name, y in zip(workload.outputs, outputs, strict=True)},
    )
    # Most published files are the older exporter's, and no suite has those.
    write_onnx(workload, stored.model, dynamo=SUITE_OF[name] != "zoo")

    # Exporters have written wrong files, for which an engine would otherwise take the blame.
    answers = onnxruntime.InferenceSession(stored.model).run(stored.outputs, stored.feeds())
    if fault := mismatch(dict(zip(stored.outputs, answers, strict=True)), stored.expected()):
        sys.exit(f"error: {stored.model} disagrees with PyTorch under ONNX Runtime: {fault}")
    return stored


def export_file(name: str) -> Export:
    """ONNX Runtime, with its optimiser off, computes each op as the standard has it."""
    file = getattr(importlib.import_module("bench.workloads.deployed"), name)()
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(file.model, options)
    outputs = [output.name for output in session.get_outputs()]
    answers = session.run(outputs, file.inputs)
    moved = len(file.model) + sum(x.nbytes for x in (*file.inputs.values(), *answers))
    stored = Export(
        name,
        current_key(name),
        list(file.inputs),
        outputs,
        None,
        moved,
        is_coarse=file.is_quantized,
    )
    stored.write_tensors(file.inputs, dict(zip(outputs, answers, strict=True)))
    stored.model.write_bytes(file.model)
    return stored


def export_in_bf16(name: str) -> Export:
    original = read(ORIGINAL_OF[name])
    stored = replace(
        original, name=name, key=current_key(name), flops=None, precision="bf16", is_coarse=True
    )
    stored.write_tensors(original.feeds(), original.expected())
    stored.model.hardlink_to(original.model)
    return stored


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        print(f"exporting {argument}", file=sys.stderr)
        export = {"deployed": export_file, "bf16": export_in_bf16}.get(
            SUITE_OF[argument], export_module
        )
        export(argument).save()
