"""Takes a `torch.export` program to a `Program`."""

import dataclasses
import importlib
import operator
import re
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Node
from torch.utils._pytree import tree_flatten_with_path, tree_unflatten

from cinter._core import Error, Program, Symbol, Value, ops
from cinter._core import _composites as composites
from cinter._torch.decompositions import decompositions
from cinter._torch.partition import survey
from cinter._torch.rules import RULES, UnsupportedError, aten, dtype_of
from cinter._torch.sizes import Sizes, lone_symbol, symbol
from cinter._torch.translate import Translator, describe, example_of

_RELATIONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def program_of(
    module: object, example_inputs: Any, dynamic_shapes: Any, *, for_a_step: bool = False
) -> Program:
    """`for_a_step` of a decoder, a matrix is held in 16 bits where that loses nothing.

    Its two sizes may then also pass their bounds by 2. Tracing takes each to be 2 or more, and so a
    bound on their sum, which the caller must keep, leaves each of them that much less.
    """
    exported = _decomposed(_exported(module, example_inputs, dynamic_shapes))
    compiled, refused = survey(exported.graph)
    if refused:
        raise Error(f"can't compile {describe(refused)}. torch.compile lets PyTorch run them")
    translator = Translator(Sizes(_symbols(exported, 2 if for_a_step else 0)), composites.fresh_key)
    try:
        _add_inputs(translator, exported, narrow=for_a_step)
        for node in exported.graph.nodes:
            if node in compiled:
                translator.add(node)
            elif node.target is aten._assert_scalar.default:
                _add_assertion(translator, *node.args)
        _add_outputs(translator, exported, for_a_step)
    except UnsupportedError as error:
        raise Error(f"can't compile a program {error}") from None
    return translator.builder.build()


def load(path: Path) -> ExportedProgram:
    """Reads a file of `torch.export.save`."""
    if not zipfile.is_zipfile(path):
        raise Error("this is no file of torch.export.save, or it is truncated")
    # A file names the classes of what its module returns, which only an import makes known.
    with zipfile.ZipFile(path) as archive:
        graphs = b"".join(archive.read(x) for x in archive.namelist() if x.endswith("model.json"))
    try:
        for module in set(re.findall(rb'(transformers(?:\.\w+)+)\.\w+\\"', graphs)):
            importlib.import_module(module.decode())
        with path.open("rb") as file:
            return torch.export.load(file)
    except Exception as error:
        raise Error(f"torch.export.load refuses it: {error.__context__ or error}") from error


def _exported(module: object, inputs: Any, dynamic_shapes: Any) -> ExportedProgram:
    if isinstance(module, ExportedProgram):
        if inputs is not None or dynamic_shapes is not None:
            raise Error("an ExportedProgram has its own example inputs and dynamic shapes")
        return module
    if not isinstance(module, torch.nn.Module):
        raise Error(
            f"expected a torch.nn.Module or an ExportedProgram, got {type(module).__name__}"
        )
    if isinstance(inputs, torch.Tensor):
        inputs = [inputs]
    if not isinstance(inputs, Sequence | Mapping):
        raise Error(f"example_inputs: expected the module's arguments, got {type(inputs).__name__}")
    in_order, by_name = ((), dict(inputs)) if isinstance(inputs, Mapping) else (tuple(inputs), {})
    try:
        return torch.export.export(module, in_order, by_name, dynamic_shapes=dynamic_shapes)
    except Exception as error:
        raise Error(f"torch.export refuses the module: {error}") from error


def _decomposed(exported: ExportedProgram) -> ExportedProgram:
    table = {**torch.export.default_decompositions().materialize(), **decompositions()}
    wanted = {op: f for op, f in table.items() if op not in RULES}
    decomposed: ExportedProgram = exported.run_decompositions(wanted)
    return decomposed


def _symbols(exported: ExportedProgram, slack: int) -> dict[Any, Symbol]:
    """Those that are sizes of inputs, with the names that `dynamic_shapes` gave them."""
    symbols = {}
    for node in exported.graph.find_nodes(op="placeholder"):
        for axis, size in enumerate(getattr(example_of(node), "shape", ())):
            if (expr := lone_symbol(size)) is None or expr in symbols:
                continue
            shapes, bounds = size.node.shape_env, exported.range_constraints[expr]
            # A saved program has lost those names, so its sizes go by their input and axis.
            sources = shapes.var_to_sources.get(expr, ())
            names = [shapes.source_name_to_debug_name.get(source.name) for source in sources]
            unnamed = expr.name if sources else f"{node.name}_{axis}"
            name = next((name for name in names if name and name.isidentifier()), unnamed)
            # Tracing takes every size to be 2 or more, but the program is meant for 0 and 1 too.
            symbols[expr] = symbol(
                name, bounds.lower if bounds.lower > 2 else 0, bounds.upper + slack
            )
    return symbols


def _narrowed(weight: torch.Tensor) -> torch.Tensor:
    if weight.dtype == torch.float32 and weight.dim() >= 2:
        for dtype in torch.bfloat16, torch.float16:
            if torch.equal((half := weight.to(dtype)).float(), weight):
                return half
    return weight


def _add_inputs(translator: Translator, exported: ExportedProgram, narrow: bool) -> None:
    weights = {**exported.state_dict, **exported.constants}
    nodes = exported.graph.find_nodes(op="placeholder")
    for node, spec in zip(nodes, exported.graph_signature.input_specs, strict=True):
        example = example_of(node)
        if spec.kind != InputKind.USER_INPUT:
            if node.users and spec.target is not None:
                weight = weights[spec.target]
                held = translator.constant(spec.target, _narrowed(weight) if narrow else weight)
                translator.values[node] = ops.cast(held, dtype_of(weight.dtype))
        elif isinstance(example, torch.Tensor):
            translator.values[node] = translator.input(node.name, example)
        elif isinstance(example, torch.SymInt):
            raise Error(f"input '{node.name}' is a number that varies: pass it as a tensor")


def _add_assertion(translator: Translator, condition: Any, message: Any) -> None:
    """Export leaves to the run those relations between sizes that no range implies."""
    truth = example_of(condition) if isinstance(condition, Node) else condition
    if truth is True or truth.node.expr == True:  # noqa: E712  SymPy's true is not Python's.
        return
    expr, shapes = truth.node.expr, truth.node.shape_env
    if not expr.is_Relational:
        raise UnsupportedError(f"with the condition {expr}")
    sizes = [translator.sizes.of(side, shapes) for side in expr.args]
    sides = [composites.size_value(translator.builder, size) for size in sizes]
    ops.assert_true(_RELATIONS[expr.rel_op](*sides), message)


def _output_names(exported: ExportedProgram) -> list[str]:
    """`output`, or the path to each one within what the module returns, as in `output_0`."""
    structure = exported.call_spec.out_spec
    assert structure is not None
    paths, _ = tree_flatten_with_path(tree_unflatten(range(structure.num_leaves), structure))
    names = []
    for path, _ in paths:
        # Each step has one field: an index, a key or an attribute's name.
        steps = [str(*dataclasses.astuple(step)) for step in path]  # type: ignore[call-overload]
        names.append("_".join(steps if steps and not steps[0].isdigit() else ["output", *steps]))
    return names


def _is_only_overwritten(exported: ExportedProgram, buffer: str | None) -> bool:
    """Such a buffer passes nothing on to the next call."""
    buffers = exported.graph_signature.inputs_to_buffers
    nodes = [
        x for x in exported.graph.find_nodes(op="placeholder") if buffers.get(x.name) == buffer
    ]
    return bool(nodes) and all(
        user.target is aten.copy.default and user.args[1] is not node
        for node in nodes
        for user in node.users
    )


def _add_outputs(translator: Translator, exported: ExportedProgram, for_a_step: bool) -> None:
    results = []
    specs = exported.graph_signature.output_specs
    for spec, result in zip(specs, exported.graph.output_node().args[0], strict=True):
        if spec.kind == OutputKind.USER_OUTPUT:
            results.append(result)
        elif not (for_a_step and _is_only_overwritten(exported, spec.target)):
            raise Error(
                f"the module changes '{spec.target}', and a Model changes nothing. "
                "Call eval() on it, or use torch.compile"
            )
    for name, result in zip(_output_names(exported), results, strict=True):
        if result is None:
            continue
        if not isinstance(value := translator.values.get(result), Value):
            raise Error(f"output '{name}' is no tensor")
        translator.builder.output(name, value)
