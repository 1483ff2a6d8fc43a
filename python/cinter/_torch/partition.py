"""Cuts a graph into compiled parts, and the nodes that PyTorch runs between them.

A view or a constant belongs to no one part. Each part that reads it has it again, and PyTorch makes
it for whatever else does. So a view that leaves the graph shares its base's memory, and is free.
"""

import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node
from torch.fx.experimental.symbolic_shapes import free_symbols
from torch.utils._pytree import tree_leaves

from cinter._core import _composites as composites
from cinter._torch.failures import cause_of, is_limit_or_fault
from cinter._torch.gpu import device_of
from cinter._torch.layouts import fills_its_storage
from cinter._torch.part import Part
from cinter._torch.rules import aten
from cinter._torch.sizes import Sizes, is_size, lone_symbol
from cinter._torch.translate import Translator, example_of


def _origin(node: Node) -> Node:
    """The op of which `node` is one result."""
    source = node.args[0] if node.target is operator.getitem else node
    assert isinstance(source, Node)
    return source


def _is_view(node: Node) -> bool:
    return getattr(_origin(node).target, "is_view", False)


def _tensors(*nodes: Node) -> list[torch.Tensor]:
    return [x for x in tree_leaves([example_of(n) for n in nodes]) if isinstance(x, torch.Tensor)]


def survey(graph: Graph) -> tuple[set[Node], dict[Node, str]]:
    """The nodes that can be compiled, and for each other op on tensors, why it can't.

    The one way to tell is to try, so no second list of what each rule takes can fall behind.
    """
    translator = Translator(Sizes(), composites.fresh_key, device_of(graph.nodes))
    compiled: set[Node] = set()
    refused: dict[Node, str] = {}
    for node in graph.nodes:
        if node.op in ("placeholder", "output") or not _tensors(node, *node.all_input_nodes):
            continue
        is_plain = node.op == "get_attr" or node.target is operator.getitem
        if is_size(example_of(node)) and node.target is not aten._local_scalar_dense.default:
            continue
        if node.target is operator.getitem and _origin(node) not in compiled:
            continue
        try:
            for operand in node.all_input_nodes:
                example = example_of(operand)
                if operand not in translator.values and not is_size(example):
                    translator.values[operand] = translator.input(operand.name, example)
            translator.add(node)
            compiled.add(node)
        except Exception as error:
            if not is_limit_or_fault(error):
                raise
            if not is_plain:
                refused[node] = cause_of(error)
    if any("as_strided" in str(node.target) for node in refused):
        # It sees what lies between and around the elements, which a compiled part leaves out.
        for node in compiled.copy():
            if not _is_view(node) and not all(map(fills_its_storage, _tensors(_origin(node)))):
                compiled.remove(node)
                refused[_origin(node)] = "under as_strided"
    return compiled, refused


def _reach(roots: Iterable[Node], goes_through: Callable[[Node], bool]) -> set[Node]:
    """The roots and their operands, and so on from each that it `goes_through`."""
    found, waiting = set(), list(roots)
    while waiting:
        if (node := waiting.pop()) not in found:
            found.add(node)
            waiting += node.all_input_nodes if goes_through(node) else []
    return found


def _symbol_sources(nodes: Iterable[Node]) -> Iterator[tuple[Any, torch.SymInt, Node, int | None]]:
    """Each symbol that is a node, or the size of an axis of one."""
    for node in nodes:
        example = example_of(node)
        sizes = enumerate(example.shape) if isinstance(example, torch.Tensor) else [(None, example)]
        for axis, size in sizes:
            if isinstance(size, torch.SymInt) and (symbol := lone_symbol(size)) is not None:
                yield symbol, size, node, axis


def _free_sizes_from_results(graph: Graph) -> None:
    """Tracing reads a size off any tensor that has it, which would then have to leave its part."""
    known = {symbol for symbol, *_ in _symbol_sources(graph.find_nodes(op="placeholder"))}
    for target in aten.sym_size.int, aten.sym_numel.default:
        for node in graph.find_nodes(op="call_function", target=target):
            size = example_of(node)
            has_formula = is_size(size) and known >= set(free_symbols(size))
            if node.all_input_nodes[0].op == "placeholder" or not has_formula:
                continue
            with graph.inserting_before(node):
                formula = graph.materialize_symint(size)
            if isinstance(formula, Node):
                node.replace_all_uses_with(formula)
                graph.erase_node(node)


class _Cutter:
    def __init__(self, graph: Graph, compiled: set[Node]) -> None:
        self._nodes = list(graph.nodes)
        self._everywhere = {n for n in compiled if n.op == "get_attr" or _is_view(n)}
        self._owned = compiled - self._everywhere
        # Stage k is part k, and then PyTorch's nodes. Each node takes the earliest that it can.
        self._stages: Mapping[int, list[Node]] = defaultdict(list)
        stage_of: dict[Node, int] = {}
        ready_for_part: dict[Node, int] = {}
        latest_effect = -1
        for node in self._nodes[:-1]:
            operands = node.all_input_nodes
            stage = max((stage_of[x] for x in operands), default=-1)
            ready = max((ready_for_part[x] for x in operands), default=0)
            if node in self._owned:
                stage = ready
            elif node not in self._everywhere:
                if node.op == "call_function" and node.is_impure():
                    stage = latest_effect = max(stage, latest_effect)
                # A part works out a size for itself, unless data decides it.
                is_known = is_size(example_of(node)) and not node.meta.get("unbacked_bindings")
                ready = ready if is_known else stage + 1
            stage_of[node], ready_for_part[node] = stage, ready
            self._stages[stage].append(node)

        self._outer = Graph()
        self._copies: dict[Node, Node] = {}

    def cut(self, make_callable: Callable[[Part], Callable[..., Any]]) -> Graph:
        stages = [self._stages[stage] for stage in sorted(self._stages)]
        parts = [self._members([n for n in stage if n in self._owned]) for stage in stages]
        roots = [n for n in self._nodes if n not in self._owned and n.is_impure()]
        roots += [node for node in self._nodes if node.meta.get("unbacked_bindings")]
        roots += [node for _, inputs in parts for node in inputs]
        needed = _reach(roots, lambda node: node not in self._owned)
        for stage, (members, inputs) in zip(stages, parts, strict=True):
            if members:
                outputs = [node for node in stage if node in self._owned and node in needed]
                self._call(inputs, members, outputs, make_callable)
            for node in stage:
                if node in needed and node not in self._owned:
                    self._copies[node] = self._outer.node_copy(node, self._copies.__getitem__)
        self._outer.output(torch.fx.map_arg(self._nodes[-1].args[0], self._result))
        return self._outer

    def _members(self, owned: list[Node]) -> tuple[list[Node], list[Node]]:
        """The nodes of a part, and its inputs."""
        inside = self._everywhere.union(owned)
        reached = _reach(owned, inside.__contains__)
        nodes = [node for node in self._nodes if node in reached]
        inputs = [node for node in nodes if node not in inside and not is_size(example_of(node))]
        return [node for node in nodes if node in inside], inputs

    def _call(
        self,
        inputs: list[Node],
        members: list[Node],
        outputs: list[Node],
        make_callable: Callable[[Part], Callable[..., Any]],
    ) -> None:
        arguments = [self._copies[node] for node in inputs]
        read = {operand for node in members for operand in node.all_input_nodes}
        sizes = [example_of(node) for node in read if is_size(example_of(node))]
        sizes += [size for tensor in _tensors(*members, *inputs) for size in tensor.shape]
        unbound = set(free_symbols(sizes)) - {symbol for symbol, *_ in _symbol_sources(inputs)}
        symbols = []
        for symbol, size, node, axis in _symbol_sources(self._copies):
            if symbol in unbound:
                unbound.remove(symbol)
                symbols.append(size)
                source = self._copies[node]
                is_axis = axis is not None
                arguments.append(
                    self._outer.call_method("size", (source, axis)) if is_axis else source
                )
        function = make_callable(Part(inputs, symbols, members, outputs))
        results = self._outer.call_function(function, tuple(arguments))
        for place, node in enumerate(outputs):
            self._copies[node] = self._outer.call_function(operator.getitem, (results, place))

    def _result(self, node: Node) -> Node:
        """Autograd refuses to change a view in place, and eager mode may have had none here."""
        base = node
        while _is_view(base):
            base = base.all_input_nodes[0]
        if base is node or base.op == "placeholder":
            return self._copies[node]
        return self._outer.call_method("detach", (self._copies[node],))


def partition(
    module: GraphModule, compiled: set[Node], make_callable: Callable[[Part], Callable[..., Any]]
) -> GraphModule:
    """A module that does the same, with as few parts as there can be."""
    _free_sizes_from_results(module.graph)
    return GraphModule(module, _Cutter(module.graph, compiled).cut(make_callable))
