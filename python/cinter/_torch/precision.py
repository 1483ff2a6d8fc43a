"""Has the options `precision` and `keep_f32` take effect, or says why they can't.

They are given for a model, but we see one graph at a time, and compile it in parts. A part with no
layer is no fault, nor is such a graph if it lies between two breaks.
"""

import inspect
import warnings
from collections.abc import Collection, Iterable, Mapping

import numpy as np
import torch
from torch.fx import GraphModule, Node

from cinter._core import Error, Program, Value, _has_layer, _has_layers, _parameter_at
from cinter._core import _composites as composites
from cinter._load import _convert, _Options
from cinter._torch.rules import aten
from cinter._torch.sizes import Sizes, is_size
from cinter._torch.translate import Translator, example_of

_LAYERS = (aten.mm, aten.addmm, aten.bmm, aten.convolution, aten.embedding)
_CANT = "the option 'precision' can't take effect"


def lowers_precision(options: _Options) -> bool:
    return options.get("precision") not in ("f32", None)


def options_for(part: Program, options: _Options) -> _Options:
    """Without what is meant for the layers of other parts."""
    own = options.copy()
    if lowers_precision(own) and not _has_layers(part, _convert(own)):
        return own | {"precision": "f32", "keep_f32": None}
    own["keep_f32"] = [name for name in own.get("keep_f32") or () if _has_layer(part, name)]
    return own


def _compiled_module() -> torch.nn.Module | None:
    """The outermost one whose `torch.compile` wrapper is running, unless that wraps a function."""
    frame, found = inspect.currentframe(), None
    while frame:
        if frame.f_code.co_name == "compile_wrapper":
            callee = frame.f_locals.get("fn")
            found = getattr(callee, "__self__", callee)
        frame = frame.f_back
    return found if isinstance(found, torch.nn.Module) else None


def _modules_named(pattern: str, root: torch.nn.Module) -> list[torch.nn.Module]:
    """Those whose layers a name in `keep_f32` stands for, or for some of."""
    head = pattern.removesuffix("*")
    return [
        module
        for name, module in root.named_modules(remove_duplicate=False)
        if (head != pattern and f"{name}/".startswith(head)) or head.startswith(f"{name}/")
    ]


def keeping_by_weights(options: _Options, weights: Mapping[str, torch.Tensor]) -> _Options:
    """With the names of those `weights` added to `keep_f32` whose modules it names.

    Past a graph break inside `encoder`, Dynamo knows `encoder.head` only as `head`, and shares the
    graph among all modules of that class. Only the weights then tell which one is running.
    """
    patterns = list(options.get("keep_f32") or ())
    if not patterns or (root := _compiled_module()) is None:
        return options
    modules = [m for p in patterns if p.endswith("*") for m in _modules_named(p, root)]
    kept = {id(x) for m in modules for x in (*m.parameters(False), *m.buffers(False))}
    return options | {"keep_f32": patterns + [name for name, x in weights.items() if id(x) in kept]}


def is_whole_model(captured: GraphModule) -> bool:
    """Whether the graph that Dynamo is compiling is all that the compiled callable does.

    It is if it ends in no break, and `torch.compile`'s wrapper has called its function directly.
    The code after a break, and a module that such code calls, have more frames above them.
    """
    reason = getattr(captured, "compile_subgraph_reason", None)
    if reason is None or reason.graph_break:
        return False
    frame, callees = inspect.currentframe(), []
    while frame and frame.f_code.co_name != "compile_wrapper":
        if frame.f_code.co_name not in ("_wrapped_call_impl", "_call_impl"):
            callees.append(frame.f_globals.get("__name__"))
        frame = frame.f_back
    return frame is not None and callees[-1] == "torch._dynamo.convert_frame"


def refuse_training(options: _Options) -> None:
    if lowers_precision(options):
        raise Error(
            f"{_CANT} where gradients are wanted: call the module under torch.no_grad() or "
            "torch.inference_mode()"
        )


def expect_layers(
    module: GraphModule,
    compiled: Collection[Node],
    weights: Collection[Node],
    options: _Options,
    is_whole: bool,
) -> None:
    """Refuses a graph that shows that the model has no use for these options."""
    if not lowers_precision(options):
        return
    # Never touched, so it takes no memory.
    zeros = np.zeros(max((example_of(node).nbytes for node in weights), default=0), np.uint8)
    outline = _outline(module, compiled, weights, zeros.ctypes.data)
    if not _has_layers(outline, _convert(options)):
        layers = find_layers(module.graph.nodes, weights)
        if any(example_of(layer).dtype == torch.float64 for layer in layers):
            raise Error(f"{_CANT}: it does not apply to layers in float64")
        if is_whole:
            raise Error(
                f"{_CANT}: the model has no matmul, convolution or embedding that "
                f"{options['precision']} applies to. Their weights must be parameters or buffers"
            )
    for name in options.get("keep_f32") or ():
        if _has_layer(outline, name):
            continue
        root = None if is_whole else _compiled_module()
        if root is not None and _modules_named(name, root):
            continue
        if is_whole or (root is not None and any(True for _ in root.parameters())):
            raise Error(f"keep_f32: the model has no layer {name!r}. Write one as 'MODULE/*'")
        warnings.warn(f"keep_f32: this graph has no layer {name!r}", stacklevel=1)


def _outline(
    module: GraphModule, compiled: Collection[Node], weights: Collection[Node], address: int
) -> Program:
    """All that we compile of the graph, with all its weights at one address. It is never run."""
    translator = Translator(Sizes(), composites.fresh_key)
    builder, values = translator.builder, translator.values
    for node in filter(compiled.__contains__, module.graph.nodes):
        for operand in node.all_input_nodes:
            example = example_of(operand)
            if operand in values or is_size(example):
                continue
            if operand in weights:
                type = translator.type_of(example)
                values[operand] = _parameter_at(builder, operand.name, type, address)
            else:
                values[operand] = translator.input(operand.name, example)
        translator.add(node)
        if isinstance(values[node], Value):
            builder.output(node.name, values[node])
    return builder.build()


def find_layers(nodes: Iterable[Node], weights: Collection[Node]) -> dict[Node, set[Node]]:
    """Each matmul, convolution or embedding with a constant operand, and the weights behind it."""
    origins = {node: {node} for node in weights}
    layers = {}
    for node in nodes:
        operands = node.all_input_nodes
        behind = {weight for operand in operands for weight in origins.get(operand, ())}
        if node.op != "placeholder" and all(operand in origins for operand in operands):
            origins[node] = behind
        elif behind and getattr(node.target, "overloadpacket", None) in _LAYERS:
            layers[node] = behind
    return layers
