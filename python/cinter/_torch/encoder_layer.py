"""The one op that `nn.TransformerEncoderLayer` becomes where no gradient is wanted."""

import math

import torch
from torch import Tensor
from torch.nn import functional

_MASKS_KEYS = 1  # The `mask_type` of a mask of [batch, keys].


def encoder_layer(
    x: Tensor,
    width: int,
    heads: int,
    qkv_weights: Tensor,
    qkv_bias: Tensor,
    out_weights: Tensor,
    out_bias: Tensor,
    uses_gelu: bool,
    norms_first: bool,
    epsilon: float,
    first_gain: Tensor,
    first_bias: Tensor,
    second_gain: Tensor,
    second_bias: Tensor,
    up_weights: Tensor,
    up_bias: Tensor,
    down_weights: Tensor,
    down_bias: Tensor,
    mask: Tensor | None = None,
    mask_type: int | None = None,
) -> Tensor:
    def attend(x: Tensor) -> Tensor:
        qkv = torch.unflatten(functional.linear(x, qkv_weights, qkv_bias), -1, (3, heads, -1))
        queries, keys, values = qkv.permute(2, 0, 3, 1, 4).unbind()
        scores = queries @ keys.mT / math.sqrt(width // heads)
        if mask is not None:
            # The op hides a key wherever the mask is not 0, even if that holds floats.
            hidden = mask[:, None, None] if mask_type == _MASKS_KEYS else mask
            scores = scores.masked_fill(hidden != 0, -math.inf)
        mixed = (scores.softmax(-1) @ values).transpose(1, 2).flatten(2)
        return functional.linear(mixed, out_weights, out_bias)

    def feed_forward(x: Tensor) -> Tensor:
        x = functional.linear(x, up_weights, up_bias)
        return functional.linear(
            functional.gelu(x) if uses_gelu else x.relu(), down_weights, down_bias
        )

    for block, gain, bias in (
        (attend, first_gain, first_bias),
        (feed_forward, second_gain, second_bias),
    ):
        if norms_first:
            x = x + block(functional.layer_norm(x, [width], gain, bias, epsilon))
        else:
            x = functional.layer_norm(x + block(x), [width], gain, bias, epsilon)
    return x.contiguous()
