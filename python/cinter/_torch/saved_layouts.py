"""Chooses the layout of the images that a forward graph saves for its backward one."""

from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule

from cinter._torch.rules import aten
from cinter._torch.translate import example_of


def save_channels_last(forward: GraphModule, backward: GraphModule, results: int) -> None:
    """Convolutions work channels-last, and only the backward graph sees what is saved.

    So those tensors need not be transposed to PyTorch's layout and back. The first `results`
    outputs of `forward` are the caller's. No op of either graph may be left to PyTorch.
    """
    nodes = [*forward.graph.nodes, *backward.graph.nodes]
    if any("strided" in str(node.target) for node in nodes):
        return

    def kind_of(x: Tensor) -> str:
        return f"{x.shape[:2]} of rank {x.dim()}"

    images = {kind_of(example_of(x)) for x in nodes if x.target is aten.convolution.default}
    outputs: Any = forward.graph.output_node().args[0]
    readers = {node.name: node for node in backward.graph.find_nodes(op="placeholder")}
    for node in set(outputs[results:]) - set(outputs[:results]):
        if node is None or node.op == "placeholder" or node.name not in readers:
            continue
        if isinstance(x := example_of(node), Tensor) and kind_of(x) in images:
            with x.fake_mode:  # type: ignore[attr-defined]
                order = [0, *range(2, x.dim()), 1]
                moved = torch.empty_permuted(x.shape, order, dtype=x.dtype, device=x.device)
            node.meta["val"] = readers[node.name].meta["val"] = moved
