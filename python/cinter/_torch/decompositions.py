"""Which ops PyTorch takes apart before we see them."""

import functools
from collections.abc import Callable
from typing import Any

from torch._decomp import _core_aten_decompositions_post_autograd, get_decompositions

from cinter._torch.encoder_layer import encoder_layer
from cinter._torch.rules import RULES, aten

# PyTorch counts these as core ops, or leaves them whole, but has a good formula for them.
_FURTHER = [
    aten._adaptive_avg_pool2d,
    aten._addmm_activation,
    aten._batch_norm_no_update,
    aten._batch_norm_with_update_functional,
    aten._native_batch_norm_legit,
    aten._native_batch_norm_legit_functional,
    aten._upsample_nearest_exact1d,
    aten._upsample_nearest_exact2d,
    aten._upsample_nearest_exact3d,
    aten.adaptive_max_pool2d,
    aten.addmv,
    aten.batch_norm_backward,
    aten.dist,
    aten.elu,
    aten.narrow_copy,
    aten.native_batch_norm,
    aten.new_empty_strided,
    aten.permute_copy,
    aten.unbind_copy,
    aten.upsample_bicubic2d,
    aten.upsample_bilinear2d,
    aten.upsample_nearest1d,
    aten.upsample_nearest2d,
    aten.upsample_nearest3d,
    aten.upsample_trilinear3d,
    aten.view_copy,
]


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    """Those to the core ATen ops, but for the ops that have a rule of their own."""
    table = {**_core_aten_decompositions_post_autograd(), **get_decompositions(_FURTHER)}
    table[aten._transformer_encoder_layer_fwd.default] = encoder_layer
    return {op: formula for op, formula in table.items() if op not in RULES}
