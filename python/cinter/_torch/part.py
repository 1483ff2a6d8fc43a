"""A piece of a graph that is compiled as one."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch.fx import Graph, GraphModule, Node

from cinter._torch.translate import example_of


@dataclass(frozen=True)
class Part:
    """Nodes that become one program. A call is given its `inputs`, and then its `symbols`."""

    inputs: Sequence[Node]
    symbols: Sequence[torch.SymInt]  # Those that no input has as a size.
    nodes: Sequence[Node]
    outputs: Sequence[Node]

    def in_pytorch(self) -> GraphModule:
        """A module that has the same arguments and results, and calls PyTorch's own kernels."""
        graph = Graph()
        examples = [*map(example_of, self.inputs), *self.symbols]
        arguments = [graph.placeholder(f"argument_{place}") for place in range(len(examples))]
        for argument, example in zip(arguments, examples, strict=True):
            argument.meta["val"] = example
        copies: dict[Node, Node | int] = dict(zip(self.inputs, arguments, strict=False))
        # Any other operand from outside is a size, which the part works out from its symbols.
        known = {*self.inputs, *self.nodes}
        sizes = list({x: None for n in self.nodes for x in n.all_input_nodes if x not in known})
        formulas = graph.materialize_symints([example_of(size) for size in sizes])
        copies.update(zip(sizes, formulas, strict=True))
        for node in self.nodes:
            copies[node] = copy = graph.node_copy(node, copies.__getitem__)
            # What a forward graph saves need not have the strides that it was traced with.
            if copy.target is torch.ops.aten.view.default:
                copy.target = torch.ops.aten.reshape.default
        graph.output([copies[node] for node in self.outputs])
        return GraphModule(self.nodes[0].graph.owning_module or {}, graph)
