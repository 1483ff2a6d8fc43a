"""Programs that reach every Paddle op that Cinter converts. Only `paddle_files.py` imports this.

A case takes the inputs that `case` declares, and gives a dict of results. A letter in a shape is a
dynamic size. One program holds many ops, since each compilation takes time.
"""

import numpy as np
import paddle
import paddle.nn.functional as F  # noqa: N812
from paddle import nn
from paddle.pir.core import create_persistable_value
from paddle.static import nn as control
from paddle.vision.ops import deform_conv2d, roi_align, yolo_box

from bench.trials.paddle_legacy import old_op

CASES = {}


def case(only=None, **inputs):
    """Each input is a shape, or a dtype and a shape. Paddle can write some in `only` one format."""

    def add(function):
        CASES[function.__name__] = function, inputs, only
        return function

    return add


def weight(*shape, low=-1.0):
    values = np.random.default_rng(shape).uniform(low, 1, shape).astype("float32")
    return paddle.create_parameter(
        shape, "float32", default_initializer=nn.initializer.Assign(values)
    )


def each(module, names, *operands):
    return {name: getattr(module, name)(*operands) for name in names.split()}


@case(x=["n", 7])
def unary(x):
    unit, wide = paddle.tanh(x), x * 4
    return {
        **each(paddle, "abs ceil floor round sign square sin cos erf exp expm1 atan tanh", wide),
        **each(paddle, "asin acos atanh tan sinh cosh asinh", unit * 0.9),
        **each(paddle, "sqrt rsqrt log log1p log2 log10 reciprocal acosh", paddle.abs(x) + 1.1),
        **each(paddle, "isnan isinf isfinite", paddle.log(paddle.round(x))),
        "halves": paddle.round(paddle.floor(wide) + 0.5),
    }


@case(x=["n", 4, 3])
def activations(x):
    x = x * 4
    return {
        **each(F, "relu relu6 sigmoid silu swish mish gelu elu celu selu hardswish", x),
        **each(F, "hardsigmoid hardtanh softplus softsign log_sigmoid leaky_relu", x),
        "gelu_tanh": F.gelu(x, approximate=True),
        "hardsigmoid_ocr": F.hardsigmoid(x, 0.2, 0.5),
        "softplus_sharp": F.softplus(x, 2, 5),
        "elu_2": F.elu(x, 2),
        "prelu": F.prelu(x, weight(4)),
        "prelu_all": F.prelu(x, weight(1)),
        "prelu_last": F.prelu(x, weight(3), data_format="NLC"),
        "dropout": F.dropout(x, 0.3, training=False),
        "dropout_scaled": F.dropout(x, 0.3, training=False, mode="downscale_in_infer"),
    }


@case(x=["n", 3, 4], y=[3, 1], i=("int64", ["n", 4]))
def binary(x, y, i):
    a, b, j = x > 0, y < 0.5, 7 - 3 * i
    compare = "equal not_equal less_than less_equal greater_than greater_equal"
    return {
        **each(paddle, "add subtract multiply divide maximum minimum remainder", x, y),
        **each(paddle, compare, paddle.round(x), paddle.round(y)),
        **each(paddle, "logical_and logical_or logical_xor", a, b),
        **each(paddle, "bitwise_and bitwise_or bitwise_xor", i, j),
        "logical_not": paddle.logical_not(a),
        "bitwise_not": paddle.bitwise_not(j),
        "floor_divide": paddle.floor_divide(j, i + 1),
        "integer_remainder": j % (i + 1),
        "pow": paddle.pow(x, 3),
        "elementwise_pow": paddle.pow(paddle.abs(x), y),
        "scale": paddle.scale(x, 1.5, 2, bias_after_scale=False),
        "scale_by_tensor": paddle.scale(x, y[0], 2),
        "clip": paddle.clip(x, -0.5, 0.25),
        "clip_low": paddle.clip(j, min=1),
        "where": paddle.where(a, x, -x),
        "add_n": paddle.add_n([x, x * x, x]),
        "cast": paddle.cast(x * 5, "int32"),
    }


@case(x=["n", 6, "w"])
def shapes(x):
    n, _, w = paddle.shape(x)[0], 6, paddle.shape(x)[2]
    return {
        "shape": paddle.shape(x),
        "numel": paddle.numel(x),
        "reshape": x.reshape([0, 2, 3, -1]),
        "reshape_computed": x.reshape([n * 2, 3, w]),
        "reshape_by_tensor": x.flatten().reshape(paddle.shape(x)),
        "flatten": x.flatten(1),
        "squeeze": x.unsqueeze([0, -1]).squeeze([0, 2]),
        "squeeze_all": weight(1, 3, 1).squeeze(),
        "transpose": x.transpose([2, 0, 1]),
        "concat": paddle.concat([x, x * 2], -1),
        "stack": paddle.stack([x, x * 2], -1),
        "unstack": paddle.unstack(x, 1)[2],
        "unbind": paddle.unbind(x, 1)[5],
        "split": paddle.split(x, [1, -1, 2], 1)[1],
        "split_with_num": paddle.split(x, 3, 1)[2],
        "tile": paddle.tile(x, [2, 1]),
        "expand": paddle.expand(x[:, :1], [2, n, 4, -1]),
        "expand_as": paddle.expand_as(weight(1, 6, 1), x),
        "broadcast_tensors": paddle.broadcast_tensors([x[:, :1], x[:1]])[1],
        "flip": paddle.flip(x, [0, 2]),
        "roll": paddle.roll(x, [1, -8], [2, 1]),
        "roll_flat": paddle.roll(x, 3),
        "tril": paddle.tril(x, 1),
        "triu": paddle.triu(x, -1),
        "assign": (copy := paddle.assign(x)),
        "once_more": copy,
        "repeat_interleave": paddle.repeat_interleave(x, 3, 1),
    }


@case(x=["n", 6, "w"])
def slices(x):
    w = paddle.shape(x)[2]
    filled, copied = x * 1, x * 2
    filled = paddle.static.setitem(filled, (slice(None), slice(1, 5, 2)), 3.0)
    copied = paddle.static.setitem(copied, (slice(None), -1), x[:, 0])
    return {
        "slice": x[:, 1:-1, 2:],
        "index": x[-1, :, 1],
        "computed": x[:, :, w // 2 : w - 1],
        "strided": x[:, ::2, ::-1],
        "strided_down": x[:, 4:0:-3],
        "set_value": filled,
        "set_value_with_tensor": copied,
    }


@case(x=["n", 5])
def creation(x):
    n = paddle.shape(x)[0]
    rows, columns = paddle.meshgrid(x[:, 0], x[0])
    return {
        "full": paddle.full([2, 3], 1.5) + x[0, 0],
        "full_computed": paddle.full([n, 2], 7, "int64"),
        "full_with_tensor": paddle.full([n], x[0, 0]),
        "full_like": paddle.full_like(x, float("-inf")),
        "assign_value": paddle.assign(np.float32([1, 2.5, 3, 4, 5])) * x,
        "assign_integers": paddle.assign(np.int64([[1, -2], [2**40, 4]])) + n.astype("int64"),
        "arange": paddle.arange(1, n * 3, 2),
        "arange_down": paddle.arange(n, 0, -1, dtype="int32"),
        "arange_floats": paddle.arange(0.5, 3, 0.5, dtype="float32") * x,
        "meshgrid": rows - columns,
        "eye": paddle.eye(3, 5) * x[0],
        "linspace": paddle.linspace(-1, 2, 5) * x,
        "increment": paddle.increment(x[0, :1] * 2, 3),
    }


@case(x=["n", 5, 6], i=("int64", ["n", 3]))
def indexing(x, i):
    values, places = paddle.topk(x, 2, axis=1)
    return {
        "embedding": F.embedding(i, weight(5, 4), padding_idx=2),
        "gather": paddle.gather(x, i[0], 2),
        "gather_nd": paddle.gather_nd(x[0], i[:, :2]),
        "index_select": paddle.index_select(x, i[0], 1),
        "take_along_axis": paddle.take_along_axis(x[:, 0], i, 1, broadcast=False),
        "one_hot": F.one_hot(i, 5),
        "nonzero": paddle.nonzero(x > 1),
        "masked_select": paddle.masked_select(x, x > 1),
        "topk": values,
        "topk_places": places,
        "argsort": paddle.argsort(x, 1, descending=True),
        "sort": paddle.sort(x),
        "sequence_mask": F.sequence_mask(i, 6, "float32"),
        "sequence_mask_longest": F.sequence_mask(i[0]),
        "index_sample": paddle.index_sample(x[:, 0], i),
    }


@case(x=["n", 5, 6], i=("int64", ["n", 3]))
def scattering(x, i):
    rows, updates = x[0], x[1, :3]
    return {
        "scatter": paddle.scatter(rows, i[0], updates),
        "scatter_sums": paddle.scatter(rows, i[0] // 3, updates, overwrite=False),
        "scatter_nd_add": paddle.scatter_nd_add(rows, i[0].unsqueeze(1), updates),
    }


@case(x=["n", 4, 6], i=("int64", ["n", 3]), only="json")
def new_ops(x, i):
    threes = nn.initializer.Constant(3)
    return {
        **each(paddle, "amax amin", x, 1),
        "put_along_axis": paddle.put_along_axis(x[:, 0], i, x[:, 1, :3], 1, "add", broadcast=False),
        "index_put": paddle.index_put(x[0].T, (i[0], i[1] // 2), x[1, 0, :3], accumulate=True),
        "index_put_mask": paddle.index_put(x, (x > 0,), paddle.full([1], 7.0)),
        "index_put_rows": paddle.index_put(x, (x[..., 0] > 0,), x[0, 0]),
        "masked_fill": paddle.masked_fill(x, x[0] > 0, -2.0),
        "normalize": F.normalize(x),
        "swiglu": F.swiglu(x),
        "swiglu_pair": F.swiglu(x, x + 1),
        "linear_v2": paddle._C_ops.linear_v2(x, weight(6, 5), weight(5), False),
        "linear_transposed": paddle._C_ops.linear_v2(x, weight(5, 6), weight(5), True),
        "empty": paddle.shape(paddle.empty_like(x)),
        "lerp": paddle.lerp(x, x[0], 0.3),
        "state": x * create_persistable_value("float32", [6], "state", initializer=threes),
        "assign_out": paddle.assign(x * 2, x * 3),
        "increment": paddle._C_ops.increment(x[0, 0, :1], 3),
        "shape": paddle._C_ops.shape(x),
        "share_data": paddle._C_ops.share_data_(x * 2),
        "last_of_array": paddle.tensor.create_array("float32", [x, x * 2])[-1],
        "memcpy": x.cpu(),
        "numpy_index": x[0][i[0] // 2, i[1]],
        "power_of_two": 2**x,
        "attention": F.scaled_dot_product_attention(*[x.unsqueeze(2)] * 3, is_causal=True),
    }


@case(x=["n", 4, 3, 5], only="pdmodel")
def old_ops(x):
    like_batch = {"shape": [2, -1], "value": 1.5, "dtype": 5, "output_dim_idx": 1}
    twice = {"scale": 2.0, "out_h": -1, "out_w": -1, "align_corners": False}
    return {
        "bias": old_op("elementwise_add", x, weight(4), axis=1),
        "mul": old_op("mul", x, weight(15, 2), x_num_col_dims=2),
        "matmul": old_op("matmul", x, x, transpose_Y=True, alpha=0.5),
        "like_batch": old_op("fill_constant_batch_size_like", x, slots="Input", **like_batch),
        "nearest": old_op("nearest_interp", x, interp_method="nearest", **twice),
        "bilinear": old_op("bilinear_interp", x, interp_method="bilinear", align_mode=0, **twice),
        "shuffle": old_op("shuffle_channel", x, group=2),
        "global": old_op("pool2d", x, pooling_type="max", ksize=[7, 7], global_pooling=True),
    }


@case(x=["n", 4, "w"])
def reductions(x):
    return {
        **each(paddle, "sum mean max min prod argmax argmin cumsum logsumexp", x, 1),
        **each(paddle, "all any", x > 0, 1),
        **each(F, "softmax log_softmax", x),
        "sum_all": paddle.sum(x),
        "sum_bools": paddle.sum(x > 0, [0, -1], keepdim=True),
        "mean_all": paddle.mean(x, keepdim=True),
        "argmax_flat": paddle.argmax(x, dtype="int32"),
        "argmax_kept": paddle.argmax(x, -1, keepdim=True),
        "cumprod": paddle.cumprod(x, 1),
        "cumsum_flat": paddle.cumsum(x),
        "norm_2": paddle.linalg.norm(x, 2, axis=1, keepdim=True),
        "norm_1": paddle.linalg.norm(x, 1, axis=2),
        "norm_inf": paddle.linalg.norm(x, float("inf"), axis=2),
    }


@case(x=["n", 4, 6])
def products(x):
    return {
        "linear": F.linear(x, weight(6, 5), weight(5)),
        "matmul": paddle.matmul(x, x, transpose_y=True),
        "matmul_transposed": paddle.matmul(x, weight(4, 3), transpose_x=True),
        "vector": paddle.matmul(x, weight(6), transpose_y=True),
        "bmm": paddle.bmm(x, x.transpose([0, 2, 1])),
        "addmm": paddle.addmm(x[:, 0], x[:, 1], weight(6, 6), 0.5, 2.0),
        "mv": paddle.mv(x[:, 0], x[0, 1]),
        "dot": paddle.dot(x[:, 0], x[:, 1]),
        "einsum": paddle.einsum("bij,bkj->ik", x, x),
    }


@case(x=["n", 4, 5, "w"])
def norms(x):
    last = x.transpose([0, 2, 3, 1])
    statistics = weight(4), weight(4, low=0.1), weight(4, low=0.5), weight(4, low=-2)
    return {
        "batch_norm": F.batch_norm(x, *statistics),
        "batch_norm_last": F.batch_norm(last, *statistics, data_format="NHWC"),
        "layer_norm": F.layer_norm(x[..., 0], [4, 5], weight(20), weight(20, low=0)),
        "layer_norm_plain": F.layer_norm(last, 4),
        "instance_norm": nn.InstanceNorm2D(4)(x),
        "group_norm": F.group_norm(x, 2, 1e-3, weight(4), weight(4, low=0)),
    }


@case(x=["n", 4, "h", "w"])
def convolutions(x):
    last = x.transpose([0, 2, 3, 1])
    return {
        "conv2d": F.conv2d(x, weight(6, 2, 3, 2), weight(6), (2, 1), [1, 0, 2, 1], groups=2),
        "dilated": F.conv2d(x, weight(3, 4, 3, 3), padding=2, dilation=2),
        "same": F.conv2d(x, weight(3, 4, 4, 4), stride=2, padding="SAME"),
        "valid": F.conv2d(last, weight(3, 4, 2, 2), padding="VALID", data_format="NHWC"),
        "depthwise": F.conv2d(x, weight(4, 1, 3, 3), padding=1, groups=4),
        "conv3d": F.conv3d(x.unsqueeze(1), weight(2, 1, 2, 2, 2), padding=[1, 0, 1]),
        "deformable": deform_conv2d(x, x[:, 1:3] * 2, weight(3, 4, 1, 1), mask=x[:, :1]),
        "transposed": F.conv2d_transpose(x, weight(4, 3, 2, 2), weight(3), stride=2),
        "transposed_3d": F.conv3d_transpose(x.unsqueeze(1), weight(1, 2, 2, 2, 3), stride=2),
        "unfold": F.unfold(x, [2, 3], [2, 1], [1, 0, 2, 1], [1, 2]),
        "transposed_padded": F.conv2d_transpose(x, weight(4, 1, 3, 3), None, 2, 1, 1, groups=4),
    }


@case(x=["n", 2, "h", "w"], fixed=["n", 2, 6, 7])
def pools(x, fixed):
    return {
        "max": F.max_pool2d(x, 3, 2, 1),
        "max_ceil": F.max_pool2d(x, 2, 2, ceil_mode=True),
        "max_same": F.max_pool2d(x, 3, 2, "SAME"),
        "average": F.avg_pool2d(x, 3, 2, 1),
        "inclusive": F.avg_pool2d(x, 3, 2, 1, exclusive=False),
        "inclusive_ceil": F.avg_pool2d(fixed, 3, 2, 1, ceil_mode=True, exclusive=False),
        "last": F.avg_pool2d(x.transpose([0, 2, 3, 1]), (2, 3), data_format="NHWC"),
        "pool3d": F.avg_pool3d(x.unsqueeze(1), 2, (1, 2, 1)),
        "global": F.adaptive_avg_pool2d(x, 1),
        "adaptive": F.adaptive_avg_pool2d(x, (3, 2)),
        "adaptive_fixed": F.adaptive_avg_pool2d(fixed, (2, 3)),
        "adaptive_max": F.adaptive_max_pool2d(fixed, (3, 4)),
    }


@case(x=["n", 1, "h", "w"], long=[1, 1, 2, 90])
def rounded_resizing(x, long):
    """Exact arithmetic would give other cells, or another length."""
    return {
        **{f"to_{n}": F.interpolate(long[..., :m], [2, n]) for m, n in [(14, 46), (26, 22)]},
        "scaled": F.interpolate(long, scale_factor=0.7),
        "dynamic": F.interpolate(x.tile([1, 1, 9, 18]), scale_factor=[1.15, 0.7]),
    }


@case(x=["n", "h"])
def ranks(x):
    """The first run has one column left, and the second has four."""
    return {"squeezed": x[:, 6:].squeeze(1), "halves": paddle.round(paddle.floor(x * 3) + 0.5)}


@case(x=["n", 4, "h", "w"], fixed=[1, 1, 3, 4])
def resizing(x, fixed):
    last = x.transpose([0, 2, 3, 1])
    return {
        "nearest": F.interpolate(x, scale_factor=2),
        "unchanged": F.interpolate(fixed, scale_factor=1.2, mode="bilinear"),
        "nearest_size": F.interpolate(x, [4, 16]),
        "bilinear": F.interpolate(x, [5, 13], mode="bilinear"),
        "corners": F.interpolate(x, scale_factor=2, mode="bilinear", align_corners=True),
        "first_cells": F.interpolate(x, scale_factor=1.5, mode="bilinear", align_mode=1),
        "like": F.interpolate(x[:, :, ::2, ::2], paddle.shape(x)[2:], mode="bilinear"),
        "listed": F.interpolate(x, [paddle.shape(x)[3], 1], mode="bilinear"),
        "linear": F.interpolate(x[:, 0], [11], mode="linear", data_format="NCW"),
        "trilinear": F.interpolate(x.unsqueeze(1), None, 2, "trilinear", data_format="NCDHW"),
        "bicubic": F.interpolate(last, [9, 5], mode="bicubic", data_format="NHWC"),
    }


@case(x=["n", 4, "h", "w"], grid=["n", 3, 2, 2])
def images(x, grid):
    return {
        **{
            mode: F.pad(x, [1, 2, 0, 3], mode, 1.5)
            for mode in ["constant", "reflect", "replicate", "circular"]
        },
        "pad_last": F.pad(x, [1, 2, 0, 3], data_format="NHWC"),
        "pad": F.pad(x, [0, 0, 1, 0, 0, 2, 1, 1], value=2),
        "pixel_shuffle": F.pixel_shuffle(x, 2),
        "pixel_unshuffle": F.pixel_unshuffle(grid.reshape([0, 1, 6, 2]), 2),
        "channel_shuffle": F.channel_shuffle(x, 2),
        "affine_grid": F.affine_grid(
            grid[:, :, 0].transpose([0, 2, 1]), [2, 1, 3, 4], align_corners=False
        ),
        "grid_sample": F.grid_sample(x, grid),
        "grid_border": F.grid_sample(x, grid, padding_mode="border", align_corners=False),
    }


@case(x=["n", "w", 4], i=("int64", ["n"]))
def recurrent(x, i):
    lstm, (hidden, cell) = nn.LSTM(4, 3, 2, "bidirect")(x, sequence_length=i + 1)
    gru, state = nn.GRU(4, 5)(x)
    return {
        "lstm": lstm,
        "hidden": hidden,
        "cell": cell,
        "gru": gru,
        "state": state,
        "tanh": nn.SimpleRNN(4, 2)(x)[0],
        "relu": nn.SimpleRNN(4, 2, activation="relu", time_major=True)(x)[0],
    }


@case(x=["n", 3])
def branches(x):
    w = weight(3, 3)

    def inner():
        return control.cond(x[0, 0] > 0, lambda: x + 1, lambda: x - 1), x.sum()

    first, second = control.cond(paddle.shape(x)[0] > 2, inner, lambda: (x @ w, x.max()))
    return {
        "first": first,
        "second": second,
        "ragged": control.cond(paddle.shape(x)[0] > 2, lambda: x[1:], lambda: x * 2),
    }


@case(x=["n", 3])
def loops(x):
    w, n = weight(3, 3), paddle.shape(x)[0].astype("int64")
    zero = paddle.zeros([], "int64")

    def step(i, h):
        h = control.cond(i % 2 == 0, lambda: h @ w, lambda: h + 1)
        return i + 1, paddle.tanh(h + x[i])

    turns, state = control.while_loop(lambda i, _: i < n, step, [zero, x * 1])
    _, grown = control.while_loop(
        lambda i, _: i < 2,
        lambda i, y: (i + 1, paddle.concat([y, y * 2])),
        [paddle.zeros([], "int64"), x * 1],
    )
    (never,) = control.while_loop(lambda y: y.sum() > 1e6, lambda y: [y * 0], [x * 3])
    return {"turns": turns, "state": state, "grown": grown, "never": never}


@case(x=["n", 2, 3])
def lists(x):
    n, zero = paddle.shape(x)[0].astype("int64"), paddle.zeros([], "int64")

    def step(i, rows):
        paddle.tensor.array_write(x[i] * 2, paddle.tensor.array_length(rows), rows)
        return [i + 1, rows]

    empty = paddle.tensor.create_array("float32")
    turns, rows = control.while_loop(lambda i, _: i < n, step, [zero, empty])
    paddle.tensor.array_write(x[0] + 1, paddle.ones([1], "int64"), rows)
    return {
        "turns": turns,
        "read": paddle.tensor.array_read(rows, (n - 1).reshape([1])),
        "joined": paddle.tensor.manipulation.tensor_array_to_tensor(rows, 1)[0],
    }


@case(x=["n", 2, "h", "w"], corners=["n", 2, 2])
def regions(x, corners):
    low = paddle.abs(corners.reshape([-1, 2])) * 4
    boxes = paddle.concat([low, low * 1.5 + 3], 1)
    counts = paddle.full(paddle.shape(x)[:1], 2, "int32")
    return {
        "aligned": roi_align(x, boxes, counts, (2, 3), 0.5),
        "unaligned": roi_align(x, boxes, counts, 2, sampling_ratio=2, aligned=False),
    }


def suppress(boxes, scores, **rules):
    rules |= {"normalized": True, "nms_eta": 1.0}
    order = "score_threshold nms_top_k keep_top_k nms_threshold normalized nms_eta background_label"
    if paddle.framework.in_pir_mode():
        return paddle._C_ops.multiclass_nms3(boxes, scores, None, *map(rules.get, order.split()))
    block = paddle.static.default_main_program().current_block()
    dtypes = {"Out": "float32", "Index": "int32", "NmsRoisNum": "int32"}
    results = {slot: block.create_var(dtype=dtype) for slot, dtype in dtypes.items()}
    operands = {"BBoxes": boxes, "Scores": scores}
    block.append_op(type="multiclass_nms3", inputs=operands, outputs=results, attrs=rules)
    return results.values()


@case(x=["n", 16, "h", "w"], i=("int64", ["n", 2]))
def detection(x, i):
    sizes = (i * 10 + 60).astype("int32")
    boxes, scores = yolo_box(x, sizes, [10, 13, 30, 23], 3, 0.3, 8, scale_x_y=1.05)
    by_class = scores.transpose([0, 2, 1])
    results = {"boxes": boxes, "scores": scores}
    results["unclipped"] = yolo_box(x, sizes, [10, 13, 30, 23], 3, 0.1, 16, clip_bbox=False)[0]
    for name, least, candidates, most, background in [
        ("capped", 0.2, 9, 12, -1),
        ("all", 0.4, -1, -1, 1),
        ("none", 1.0, 9, 12, -1),
    ]:
        found = suppress(
            boxes,
            by_class,
            score_threshold=least,
            nms_top_k=candidates,
            keep_top_k=most,
            nms_threshold=0.2,
            background_label=background,
        )
        results |= dict(zip([name, f"{name}_places", f"{name}_counts"], found, strict=True))
    return results
