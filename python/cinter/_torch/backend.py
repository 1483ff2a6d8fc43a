"""`torch.compile(module, backend="cinter")`."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch._aot_autograd.utils import make_boxed_func
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch._guards import TracingContext
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import free_symbols

from cinter._core import Error, _expect_consistent
from cinter._load import _convert, _Options
from cinter._torch import gpu
from cinter._torch.call import CompiledPart
from cinter._torch.decompositions import decompositions
from cinter._torch.idle_memory import releasing_afterwards
from cinter._torch.partition import partition, survey
from cinter._torch.precision import expect_layers, is_whole_model, lowers_precision, refuse_training
from cinter._torch.saved_layouts import save_channels_last
from cinter._torch.translate import describe, example_of

# These choose a model's inputs and outputs, which here are PyTorch's to choose.
_NOT_FOR_PARTS = (
    "dims",
    "shapes",
    "likely_shapes",
    "outputs",
    "keep",
    "keep_all",
    "data_dir",
    "initializers",
)


def backend(
    module: GraphModule,
    example_inputs: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
    name: str | None = None,
) -> Callable[..., Any]:
    """Dynamo finds it by the entry point, and calls it for each graph that it captures."""
    if mode is not None:
        raise Error(f"there is no mode {mode!r}: the backend 'cinter' takes only options")
    given = dict(options or {})
    fallback = given.pop("fallback", True)
    if not isinstance(fallback, bool):
        raise Error(f"fallback: expected a bool, got {fallback!r}")
    if unfit := [option for option in _NOT_FOR_PARTS if option in given]:
        raise Error(f"the option {unfit[0]!r} is for cinter.from_torch, and not for torch.compile")
    _expect_consistent(_convert(given))
    given["threads"] = given.get("threads") or torch.get_num_threads()

    compiler = _Compiler(cast(_Options, given), fallback, is_whole_model(module))
    return aot_autograd(
        inference_compiler=compiler.for_inference,
        partition_fn=compiler.split,
        fw_compiler=compiler.for_training,
        bw_compiler=compiler.for_backward,
        decompositions=decompositions,
    )(module, example_inputs)


@dataclass(frozen=True)
class _Compiler:
    options: _Options
    fallback: bool
    is_whole_model: bool

    def for_inference(self, module: GraphModule, _: object) -> Callable[..., Any]:
        compiled, refused = survey(module.graph)
        self._warn(refused)
        # No mark on a device's storage proves it unchanged, so there weights are plain inputs.
        is_on_gpu = gpu.target_of(gpu.device_of(module.graph.nodes)) is not None
        if is_on_gpu and lowers_precision(self.options):
            raise Error(
                "the option 'precision' can't take effect on CUDA tensors: use module.half() or "
                "autocast, or cinter.from_torch with target='cuda'"
            )
        weights = set() if is_on_gpu else _weights_of(module)
        expect_layers(module, compiled, weights, self.options, self.is_whole_model)
        return self._compile(module, compiled, refused, weights)

    def split(self, joint: GraphModule, *arguments: Any, **settings: Any) -> Sequence[GraphModule]:
        """Into forward and backward. Only here are both at hand, for one warning."""
        refuse_training(self.options)
        halves = min_cut_rematerialization_partition(joint, *arguments, **settings)
        refused = {node: why for half in halves for node, why in survey(half.graph)[1].items()}
        self._warn(refused)
        if not refused:
            save_channels_last(*halves, settings["num_fwd_outputs"])
        return halves

    def for_training(self, module: GraphModule, _: object) -> Callable[..., Any]:
        return self._compile(module, *survey(module.graph), weights=set())

    def for_backward(self, module: GraphModule, inputs: object) -> Callable[..., Any]:
        examples = [example_of(node) for node in module.graph.find_nodes(op="placeholder")]
        varies = any(free_symbols(x.shape) for x in examples if isinstance(x, torch.Tensor))
        backward = self.for_training(module, inputs)
        return releasing_afterwards(backward) if varies else backward

    def _warn(self, refused: Mapping[Node, str]) -> None:
        if refused and self.fallback:
            message = f"PyTorch runs what Cinter can't compile: {describe(refused)}"
            warnings.warn(message, stacklevel=1)

    def _compile(
        self,
        module: GraphModule,
        compiled: set[Node],
        refused: Mapping[Node, str],
        weights: set[Node],
    ) -> Callable[..., Any]:
        if refused and not self.fallback:
            raise Error(
                f"can't compile {describe(refused)}. The option 'fallback' lets PyTorch run them"
            )
        make_callable = partial(
            CompiledPart, weights=weights, options=self.options, fallback=self.fallback
        )
        return make_boxed_func(partition(module, compiled, make_callable).forward)


def _weights_of(module: GraphModule) -> set[Node]:
    """The parameters and buffers that the graph leaves as they are.

    This is only a guess at what is worth compiling in. Each call proves that they are unchanged.
    """
    facts = TracingContext.get().fw_metadata
    assert facts is not None
    inputs = module.graph.find_nodes(op="placeholder")
    changed = {place for place, each in enumerate(facts.input_info) if each.mutates_data}
    return {
        inputs[place]
        for place in set(facts.static_input_indices) - changed
        if isinstance(example := example_of(inputs[place]), torch.Tensor)
        and not free_symbols(example)
    }
