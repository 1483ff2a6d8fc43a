"""Convolutions, pools and resampling, and their gradients."""

from collections.abc import Sequence
from typing import Any

from cinter._core import Value, ops
from cinter._core import _composites as composites
from cinter._torch.rules import Rule, Site, UnsupportedError, aten, rule

Ints = Sequence[int]


def _windows(
    count: int, size: Sequence[Any], stride: Ints, padding: Ints, dilation: Ints, more: Ints = (0,)
) -> list[ops.Window]:
    """A list of one stands for all `count` axes. The high padding is less by `more`."""
    settings = [size, stride or size, dilation, padding, more]
    if not all(isinstance(item, int) for setting in settings for item in setting):
        raise UnsupportedError("with a symbolic window")
    each = [list(setting) * (count // len(setting)) for setting in settings]
    return [
        ops.Window(length, step, gap, cells, cells - extra)
        for length, step, gap, cells, extra in zip(*each, strict=True)
    ]


@rule(aten.convolution)
def convolution(
    at: Site,
    x: Value,
    weights: Value,
    bias: Value | None,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    is_transposed: bool,
    output_padding: Ints,
    groups: int,
) -> Value:
    more = output_padding if is_transposed else [0]
    windows = _windows(len(x.shape) - 2, weights.shape[2:], stride, padding, dilation, more)
    convolve = composites.conv_transpose if is_transposed else composites.conv
    return convolve(x, weights, bias, windows, groups)


@rule(aten.convolution_backward)
def convolution_backward(
    at: Site,
    gradient: Value,
    x: Value,
    weights: Value,
    _bias_shape: object,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    is_transposed: bool,
    _output_padding: Ints,
    groups: int,
    wanted: Sequence[bool],
) -> list[Value | None]:
    space = range(2, len(x.shape))
    windows = _windows(len(space), weights.shape[2:], stride, padding, dilation)
    if is_transposed:
        # A transposed convolution is itself the gradient of an ordinary one.
        of_x = composites.conv(gradient, weights, None, windows, groups)
        for axis in space:
            of_x = ops.slice(of_x, axis, 0, x.shape[axis])
    else:
        of_x = composites.conv_input_gradient(gradient, weights, x.shape[2:], windows, groups)
    small, large = (x, gradient) if is_transposed else (gradient, x)
    of_weights = (
        composites.conv_weights_gradient(small, large, windows, groups)
        if wanted[1]
        else ops.broadcast_to(at.cast(0), weights.shape)
    )
    return [of_x, of_weights, ops.sum(gradient, [0, *space])]


def _batched(x: Value, count: int) -> Value:
    """A pool over `count` axes also takes a lone image."""
    return x if len(x.shape) == count + 2 else x[None]


def _max_pool(count: int) -> Rule:
    def translate(
        at: Site, x: Value, size: Ints, stride: Ints, padding: Ints, dilation: Ints, ceil_mode: bool
    ) -> tuple[Value, Value]:
        x, windows = _batched(x, count), _windows(count, size, stride, padding, dilation)
        places = composites.max_pool_places(x, windows, ceil_mode)
        return composites.max_pool(x, windows, ceil_mode), places

    return translate


def _max_pool_backward(count: int) -> Rule:
    def translate(at: Site, gradient: Value, x: Value, *arguments: Any) -> Value:
        *settings, _ceil_mode, places = arguments
        gradient, places = _batched(at.wide(gradient), count), _batched(places, count)
        windows = _windows(count, *settings)
        total = composites.max_pool_gradient(gradient, places, x.shape[-count:], windows)
        return ops.reshape(total, at.shape)

    return translate


def _average(count: int, size: Ints, stride: Ints, padding: Ints, *settings: Any) -> list[Any]:
    """The last arguments of `average_pool`."""
    ceil_mode, count_padding, divisor = settings
    if divisor is not None:
        raise UnsupportedError("with a divisor")
    return [_windows(count, size, stride, padding, [1]), ceil_mode, count_padding]


def _average_pool(count: int) -> Rule:
    return lambda at, x, *rest: composites.average_pool(_batched(x, count), *_average(count, *rest))


def _average_pool_backward(count: int) -> Rule:
    return lambda at, gradient, x, *rest: composites.average_pool_gradient(
        _batched(gradient, count), _batched(x, count), *_average(count, *rest)
    )


for _count in 2, 3:
    rule(getattr(aten, f"max_pool{_count}d_with_indices"))(_max_pool(_count))
    rule(getattr(aten, f"max_pool{_count}d_with_indices_backward"))(_max_pool_backward(_count))
    rule(getattr(aten, f"avg_pool{_count}d"))(_average_pool(_count))
    rule(getattr(aten, f"avg_pool{_count}d_backward"))(_average_pool_backward(_count))


@rule(aten._adaptive_avg_pool2d_backward)
def adaptive_average_pool_backward(at: Site, gradient: Value, x: Value) -> Value:
    lengths = list(zip(x.shape[-2:], gradient.shape[-2:], strict=True))
    if any(old % new != 0 for old, new in lengths):
        raise UnsupportedError("with windows of several sizes")
    windows = _windows(2, [old // new for old, new in lengths], [], [0], [1])
    gradient, x = _batched(gradient, 2), _batched(x, 2)
    return composites.average_pool_gradient(gradient, x, windows, False, False)


@rule(aten.grid_sampler_2d, aten.grid_sampler_3d)
def grid_sample(at: Site, x: Value, grid: Value, mode: int, border: int, corners: bool) -> Value:
    filter, outside = ["linear", "nearest", "cubic"][mode], ["zeros", "edge", "mirror"][border]
    return composites.grid_sample(x, grid, filter, outside, corners)
