"""Products, softmax, norms and attention."""

import math
from collections.abc import Sequence

from cinter._core import Value, ops
from cinter._core import _composites as composites
from cinter._torch.elementwise import scaled
from cinter._torch.rules import Operand, Site, Size, UnsupportedError, aten, rule, with_an_axis


@rule(aten.mm.default, aten.bmm.default)
def product(at: Site, a: Value, b: Value) -> Value:
    return a @ b


@rule(aten.addmm.default)
def addmm(at: Site, bias: Value, a: Value, b: Value, beta: Operand, alpha: Operand) -> Value:
    factors = [factor for factor in (beta, alpha) if isinstance(factor, int | float)]
    if factors == [1, 1] and bias.shape == b.shape[1:]:
        return composites.linear(a, b, bias)
    y = scaled(at, at.wide(a) @ at.wide(b), alpha)
    # Not even a NaN in the bias counts then.
    return y if isinstance(beta, int | float) and beta == 0 else y + scaled(at, bias, beta)


@rule(aten._softmax)
def softmax(at: Site, x: Value, axis: int, _: object) -> Value:
    return ops.softmax(with_an_axis(at.cast(x)), axis)


@rule(aten._safe_softmax)
def safe_softmax(at: Site, x: Value, axis: int, _: object) -> Value:
    return composites.safe_softmax(with_an_axis(at.wide(x)), axis)


@rule(aten._log_softmax)
def log_softmax(at: Site, x: Value, axis: int, _: object) -> Value:
    return ops.log_softmax(with_an_axis(at.cast(x)), axis)


@rule(aten.native_layer_norm)
def layer_norm(
    at: Site,
    x: Value,
    shape: Sequence[Size],
    gain: Value | None,
    bias: Value | None,
    epsilon: float,
) -> list[Value]:
    axes = list(range(-len(shape), 0))
    y = ops.layer_norm(x, gain, bias, axis=axes, epsilon=epsilon)
    return [y, *composites.statistics(x, axes, epsilon)]


def _per_channel(at: Site, vector: Value | None, default: int) -> Value:
    return ops.broadcast_to(at.cast(default), at.shape[1:2]) if vector is None else vector


@rule(aten.native_group_norm)
def group_norm(
    at: Site,
    x: Value,
    gain: Value | None,
    bias: Value | None,
    batch: Size,
    channels: Size,
    area: Size,
    groups: int,
    epsilon: float,
) -> list[Value]:
    gain, bias = _per_channel(at, gain, 1), _per_channel(at, bias, 0)
    y = ops.group_norm(x, groups, gain, bias, epsilon=epsilon)
    grouped = ops.reshape(x, [batch, groups, channels // groups * area])
    return [y, *composites.statistics(grouped, [2], epsilon)]


@rule(aten._native_batch_norm_legit_no_training)
def batch_norm(
    at: Site,
    x: Value,
    gain: Value | None,
    bias: Value | None,
    mean: Value,
    variance: Value,
    _: float,
    epsilon: float,
) -> list[Value]:
    gain, bias = _per_channel(at, gain, 1), _per_channel(at, bias, 0)
    y = ops.batch_norm(x, gain, bias, mean, variance, epsilon=epsilon)
    return [y, mean, ops.rsqrt(variance + epsilon)]


def _visible(
    at: Site, queries: Value, keys: Value, dropout: float, is_causal: bool
) -> Value | None:
    if dropout != 0:
        raise UnsupportedError("with dropout")
    rows, columns = (at.builder.arange(x.shape[-2]) for x in (queries, keys))
    return columns <= rows[:, None] if is_causal else None


@rule(aten._scaled_dot_product_flash_attention_for_cpu)
def attention(
    at: Site,
    queries: Value,
    keys: Value,
    values: Value,
    dropout: float,
    is_causal: bool,
    bias: Value | None,
    scale: float | None,
) -> tuple[Value, Value]:
    visible = _visible(at, queries, keys, dropout, is_causal)
    y, scores = composites.attention(queries, keys, values, scale, bias, visible)
    # For a query that sees no key, PyTorch has 0.
    log_total = ops.log_sum_exp(scores, -1)
    return y, ops.where(log_total == -math.inf, 0, log_total)


@rule(aten._scaled_dot_product_flash_attention_for_cpu_backward)
def attention_backward(
    at: Site,
    gradient: Value,
    queries: Value,
    keys: Value,
    values: Value,
    _output: Value,
    _log_total: Value,
    dropout: float,
    is_causal: bool,
    bias: Value | None,
    scale: float | None,
) -> list[Value]:
    visible = _visible(at, queries, keys, dropout, is_causal)
    return composites.attention_gradients(gradient, queries, keys, values, scale, bias, visible)
