"""The entries of PyTorch's OpInfo database that pass with no fallback. `F.` is `nn.functional.`."""


def _names(text):
    return [name.replace("F.", "nn.functional.") for name in text.split()]


# Their gradients are checked too.
DIFFERENTIATED = _names("""
    addmm bmm cat cumsum gather index_select log_softmax matmul softmax sort var
    F.avg_pool1d F.avg_pool2d F.avg_pool3d F.batch_norm F.conv1d F.conv2d F.conv3d
    F.conv_transpose1d F.conv_transpose2d F.cross_entropy F.gelu F.group_norm F.layer_norm F.linear
    F.max_pool2d F.max_pool3d F.interpolate.bilinear F.interpolate.nearest F.embedding
    F.scaled_dot_product_attention
""")

NAMES = DIFFERENTIATED + _names("""
    abs acos acosh add addcdiv addcmul addmv addr all amax amin aminmax any arange argmax argmin
    argsort asin asinh atan atan2 atanh baddbmm block_diag ceil clamp clamp_max
    clamp_min clone constant_pad_nd copysign cos cosh count_nonzero cumprod deg2rad diag diag_embed
    diagonal_copy diagonal_scatter diff div.floor_rounding div.no_rounding_mode div.trunc_rounding
    dot einsum eq erf exp exp2 expand_copy expm1 eye fill flip floor floor_divide fmax fmin fmod
    frac full full_like ge grid_sampler_2d gt heaviside hstack index_add index_copy index_fill
    index_put isclose isfinite isinf isnan kron le lerp linalg.cross linalg.vector_norm linspace log
    log10 log1p log2 logaddexp logcumsumexp logical_and logical_not logical_or logical_xor logit
    logsumexp lt masked_fill masked_scatter max.reduction_no_dim max.reduction_with_dim maximum mean
    min.reduction_no_dim min.reduction_with_dim minimum mm mul mv nan_to_num nansum narrow_copy ne
    neg ones_like outer permute_copy pow prod reciprocal remainder repeat roll rot90 round
    round.decimals_3 rsqrt rsub scatter scatter_add scatter_reduce.amax scatter_reduce.amin
    scatter_reduce.prod scatter_reduce.sum select_scatter sigmoid sign signbit sin sinc sinh
    slice_scatter split_with_sizes_copy sqrt square stack std sub sum take take_along_dim tan tanh
    tensordot tile topk trace tril triu trunc unfold_copy var_mean where xlogy zeros_like
    bitwise_and bitwise_left_shift bitwise_not bitwise_or bitwise_right_shift bitwise_xor
    F.adaptive_avg_pool2d F.binary_cross_entropy_with_logits F.celu F.conv_transpose3d
    F.cosine_similarity F.elu F.glu F.hardsigmoid F.hardswish F.hardtanh F.huber_loss
    F.instance_norm F.interpolate.bicubic F.interpolate.linear F.interpolate.trilinear F.l1_loss
    F.leaky_relu F.logsigmoid F.max_pool1d F.mish F.mse_loss F.nll_loss F.normalize F.pad.circular
    F.pad.reflect F.pad.replicate F.pixel_shuffle F.prelu F.relu F.relu6 F.rms_norm F.selu F.silu
    F.softplus F.softsign F.unfold
""")

# The default run has a few samples of these, which between them reach each family of rules.
USUAL = _names("""
    addmm argmax atan2 cat constant_pad_nd cumsum diagonal_scatter div.floor_rounding gather
    grid_sampler_2d index_put linspace lt scatter_reduce.amax slice_scatter sort var_mean
    F.avg_pool1d F.conv_transpose2d F.group_norm F.max_pool2d F.scaled_dot_product_attention
""")
