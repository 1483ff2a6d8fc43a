#include "passes/precision.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "base/error.h"
#include "fusion/contraction.h"
#include "graph/rewriter.h"
#include "graph/views.h"
#include "ops/attention.h"
#include "ops/convert.h"
#include "ops/ops.h"
#include "passes/block_precision.h"
#include "passes/contraction.h"

namespace cinter::passes {
namespace {

using namespace ops;
using enum DType;

/// About `values * scale`.
struct Quantized {
  Value values;
  Value scale;
};

// ---- 16-bit floats ----

/// For f16 the scale is a power of two that puts the largest weight just inside its range, so that
/// none overflows and few underflow.
Quantized to_half(Value w, DType dtype) {
  // A table that is also a product's weights then stays one value.
  if (const auto* permuted = w.from<op::Transpose>()) {
    const auto [values, scale] = to_half(w.operand(0), dtype);
    return {transpose(values, permuted->permutation), scale};
  }
  w = widen(w);
  if (dtype == kBF16) return {cast(w, dtype), scalar_like(w, 1)};
  const Value finite = where(less(abs(w), HUGE_VAL), abs(w), 0);
  const Value bits = bitcast(maximum(reduce_max(finite, axes_from(0, w.rank())), 0x1p-100), kU32);
  const Value scale = bitcast(bits & scalar_like(bits, 0x7f800000), kF32) * 0x1p-14;
  return {cast(w * (1 / scale), dtype), scale};
}

/// Whether a matmul takes `table` for its weights too.
bool is_tied(const Program& program, ValueId table) {
  return std::ranges::any_of(program.nodes, [&](const Node& node) {
    return node.as<op::Dot>() &&
           behind_views(program, node.operands[1]) == behind_views(program, table);
  });
}

// ---- Integers ----

/// The largest magnitude among the terms of a sum, and the sum of their squares relative to it.
struct Spread {
  Value largest;
  Value squares;
};

constexpr double kLeastMagnitude = 1e-30;

/// Never zero, so that it can divide.
Value largest_along(Value magnitudes, const Axes& axes) {
  return maximum(reduce_max(magnitudes, axes, kKeepDims), kLeastMagnitude);
}

Spread spread_along(Value x, const Axes& axes) {
  const Value largest = largest_along(abs(x), axes);
  return {largest, sum_of_squares(x * (1 / largest), axes, kKeepDims)};
}

/// The same for weights, which kernels read in many orders. So that each rounds them alike, the
/// squares are summed exactly, as whole steps that are rounded up.
Spread exact_spread_along(Value w, const Axes& axes, int64_t terms) {
  const Value largest = largest_along(abs(w), axes);
  const Value share = w * (1 / largest);
  const double steps = std::max(std::floor(0x1p30 / static_cast<double>(terms)), 1.0);
  const Value total = sum(cast(ceil(share * share * steps), kI32), axes, kKeepDims);
  return {largest, cast(total, kF32) / steps};
}

Value over_windows(ScalarOp combiner, Value pixels, Windows windows) {
  windows.emplace(windows.begin());
  windows.emplace_back();
  return pixels.builder().emit(op::ReduceWindow{combiner, windows}, {pixels});
}

/// For each image, and of its worst window.
Spread spread_under(const Spread& pixels, const Windows& windows) {
  const Axes space = axes_from(1, pixels.largest.rank() - 1);
  const Value largest = largest_along(pixels.largest, space);
  const Value share = pixels.largest / largest;
  const Value sums = over_windows(ScalarOp::kAdd, pixels.squares * share * share, windows);
  return {largest, reduce_max(sums, space, kKeepDims)};
}

/// If the Euclidean norms of a row and a column are each under the root of 2^31, then so is every
/// partial sum of their matmul under 2^31. Rounding adds at most a half to each term, and so half
/// the root of their number to a norm. Room is left for that, and for the error of the norm itself.
Quantized quantize_symmetric(Value x, const Spread& spread, int64_t terms, DType dtype) {
  const double root = std::sqrt(static_cast<double>(terms));
  const double room = 0.999 * (std::sqrt(0x1p31) - root / 2);
  const double most = Scalar::highest(dtype).to_double();
  const Value levels = room / root >= most ? scalar_like(x, most)
                                           : minimum(floor(room / sqrt(spread.squares)), most);
  const Value scale = spread.largest / levels;
  return {quantize_linear(x, scale, {}, dtype), scale};
}

/// Which pixels are not finite, or are over so many `octaves` larger than those of their image are
/// on average. Exponents are averaged, which is exact in any order.
Value find_outliers(Value magnitudes, int octaves) {
  const Axes space = axes_from(1, magnitudes.rank() - 1);
  const Value is_finite = less(magnitudes, HUGE_VAL);
  const Value counts = cast(is_finite & greater(magnitudes, kLeastMagnitude), kI64);
  const Value exponents = cast(bitcast(magnitudes, kI32) / (1 << 23), kI64) * counts;
  const Value usual = sum(exponents, space, kKeepDims) / sum(counts, space, kKeepDims);
  return ~is_finite | greater(exponents - usual, octaves);
}

LoweredLayer quantized_matmul(const Contraction& matmul, Value x, const Spread& spread, Value w,
                              DType dtype) {
  const int64_t terms = matmul.terms.value();
  const Quantized a = quantize_symmetric(x, spread, terms, dtype);
  const Quantized b =
      quantize_symmetric(w, exact_spread_along(w, matmul.right_axes, terms), terms, dtype);
  return {cast(matmul.of(a.values, b.values, kI32), kF32) * matmul.by_column(b.scale) * a.scale,
          dequantize_linear(x.builder().emit(op::Materialize{}, {b.values}), b.scale, {})};
}

/// An image has one scale, which leaves out its outliers, such as the markers of missing data. A
/// window that holds one, or that is too faint for the scale, takes its input in f32.
LoweredLayer quantized_convolution(const op::Convolution& o, const Contraction& matmul, Value x,
                                   Value w, DType dtype) {
  const auto [octaves, faintest] = dtype == kI8 ? std::pair(4, 0x1p-6) : std::pair(6, 0x1p-10);
  const Spread pixels = spread_along(x, {-1});
  const Value is_outlier = find_outliers(pixels.largest, octaves);
  const Spread image = spread_under(
      {where(is_outlier, 0, pixels.largest), where(is_outlier, 0, pixels.squares)}, o.windows);
  const auto [y, weights] = quantized_matmul(matmul, x, image, w, dtype);

  const Value largest = over_windows(ScalarOp::kMax, pixels.largest, o.windows);
  const Value fits =
      less_equal(largest, image.largest) &
      (greater(largest, image.largest * faintest) | ~greater(largest, kLeastMagnitude));
  Builder& builder = x.builder();
  const Value mask = broadcast_to(builder.emit(op::Materialize{}, {~fits}), y.shape());
  return {builder.emit(op::MaskedConvolution{o.windows, o.groups}, {x, weights, mask, y}), weights};
}

/// The axis of space along which a convolution is 1-D, if it is. On each other axis,
/// every result has one tap that meets the input, in its own place.
std::optional<int> conv1d_axis(const Program& program, const Node& node) {
  const auto* o = node.as<op::Convolution>();
  if (!o) return std::nullopt;
  std::vector<int> sliding;
  for (int axis = 0; axis < std::ssize(o->windows); ++axis) {
    const op::Window& window = o->windows[axis];
    const bool is_flat = o->windows.size() > 1 &&
                         program.type(node.operands[0]).shape[1 + axis] == 1 &&
                         window.places(1) == 1 && window.dilation == 1 &&
                         window.low.is_constant() && window.low.value() < window.size;
    if (!is_flat && window != op::Window()) sliding.push_back(axis);
  }
  return sliding.size() == 1 ? std::optional(sliding[0]) : std::nullopt;
}

/// With one scale for all of a recording, its quiet parts would lose their bits to its loud ones.
/// So this is im2col: each window becomes a row with a scale of its own, and the convolution a
/// matmul.
LoweredLayer quantized_conv1d(const op::Window& window, Value x, Value w, DType dtype) {
  Builder& builder = x.builder();
  const Dim places = window.places(x.shape()[1]);
  const Value starts = reshape(arange(builder, places), {places, 1}) * window.stride;
  const Value padded = pad(x, {{}, {window.low, window.high}, {}}, scalar_like(x, 0));
  const Value cells = take(builder.emit(op::Materialize{}, {padded}),
                           starts + arange(builder, window.size) * window.dilation, 1);

  const int64_t terms = window.size * w.shape()[1].value();
  const Quantized a = quantize_symmetric(cells, spread_along(cells, {2, 3}), terms, dtype);
  const Quantized b = quantize_symmetric(w, exact_spread_along(w, {0, 1}, terms), terms, dtype);
  const Value sums = builder.emit(
      op::Dot{.accumulator = kI32},
      {reshape(a.values, {x.shape()[0], places, terms}), reshape(b.values, {terms, w.shape()[2]})});
  return {cast(sums, kF32) * b.scale * squeeze(a.scale, {3}),
          dequantize_linear(b.values, b.scale, {})};
}

/// The same for an input that has other axes of space too, which join the batch.
LoweredLayer quantized_conv1d_along(int axis, const Windows& windows, Value x, Value w,
                                    DType dtype) {
  for (int other = 0; other < std::ssize(windows); ++other) {
    if (other != axis) w = slice(w, other, windows[other].low, 1);
  }
  x = move_axis(x, 1 + axis, -2);
  Shape shape(x.shape().begin(), x.shape().end() - 2);
  const auto [y, weights] = quantized_conv1d(
      windows[axis], reshape(x, {product(shape), x.shape().end()[-2], x.shape().back()}),
      reshape(w, {windows[axis].size, x.shape().back(), w.shape().back()}), dtype);
  shape.insert(shape.end(), {y.shape()[1], y.shape()[2]});
  return {move_axis(reshape(y, shape), -2, 1 + axis), reshape(weights, w.shape())};
}

/// The one tensor that `value` is made from element by element, as a norm's result is. All its
/// other operands are broadcast.
ValueId sole_origin(const Program& program, ValueId value) {
  while (const Node* node = program.producer(value)) {
    std::vector<ValueId> full = node->operands;
    std::erase_if(full, [&](ValueId operand) {
      const Node* source = program.producer(operand);
      return source && kind_of(source->op) == OpKind::kBroadcast;
    });
    if (kind_of(node->op) != OpKind::kElementwise || full.size() != 1) break;
    value = full[0];
  }
  return value;
}

// ---- Blocks ----

bool is_plain_matmul(const Node& node) {
  return node.as<op::Dot>() && node.as<op::Dot>()->batch_rank == 0;
}

LoweredLayer block_matmul(Value x, Value w, int bits) {
  const Dim terms = ceil_div(w.shape()[0], kPrecisionBlock) * kPrecisionBlock;
  Value source = w;
  while (source.from<op::Transpose>()) source = source.operand(0);
  // Weights that are in blocks already would only lose by being rounded again.
  if (const auto* o = source.from<op::Dequantize>();
      o && o->block > 1 && mod(w.shape()[0], o->block) == 0)
    return {x.builder().emit(op::Dot{}, {rounded_by_blocks(x, o->block), w}), w};
  // A table that is also these weights then gives the same ops.
  const Value rows =
      w.producer()->op == Op(op::Transpose{{1, 0}}) ? w.operand(0) : transpose(w, {1, 0});
  const Value weights = transpose(quantized_by_blocks(pad_to(rows, 1, terms, 0), bits), {1, 0});
  return {x.builder().emit(op::Dot{},
                           {rounded_by_blocks(pad_to(x, -1, terms, 0), kPrecisionBlock), weights}),
          slice(weights, 0, 0, w.shape()[0])};
}

/// For each value, whether an output follows from it by views, biases and activations alone.
std::vector<bool> find_last_values(const Program& program) {
  std::vector<bool> is_last(program.values.size());
  for (const Program::Named& output : program.outputs) {
    ValueId value = output.value;
    while (!is_last[value]) {
      is_last[value] = true;
      value = sole_origin(program, behind_views(program, value));
    }
  }
  return is_last;
}

/// Leaves 8 bits to the layers where they buy the most. Nothing averages out the error of one that
/// gives an output. All others add about the same error whatever their size, so the smallest are
/// the cheapest to spare.
void choose_bits(const Program& program, std::vector<Layer>& layers) {
  // On SmolLM2-360M these are the keys' and values' matmuls. They add 4% to its bytes, and take a
  // quarter off its divergence from f32.
  constexpr double kSparedShare = 0.08;
  const auto size = [&](const Layer& layer) { return program.type(layer.weights).size().value(); };
  std::vector<Layer*> matmuls;
  std::set<ValueId> tables;
  int64_t all = 0;
  for (Layer& layer : layers) {
    if (layer.node->as<op::Gather>()) tables.insert(behind_views(program, layer.weights));
    if (is_plain_matmul(*layer.node)) all += size(*matmuls.emplace_back(&layer));
  }
  const std::vector<bool> is_last = find_last_values(program);
  std::erase_if(matmuls, [&](const Layer* layer) {
    return tables.contains(behind_views(program, layer->weights)) ||
           (is_last[layer->node->results[0]] && 2 * size(*layer) < all);
  });
  std::map<int64_t, int64_t> weights_by_size;
  for (const Layer* layer : matmuls) weights_by_size[size(*layer)] += size(*layer);
  int64_t largest_spared = 0;
  for (int64_t spared = 0; const auto& [each, weights] : weights_by_size) {
    spared += weights;
    if (static_cast<double>(spared) <= kSparedShare * static_cast<double>(all))
      largest_spared = each;
  }
  for (Layer* layer : matmuls) layer->bits = size(*layer) > largest_spared ? 4 : 8;
}

// ---- Layers ----

/// The operand of `node` that holds its weights, if it is a layer.
std::optional<int> weights_in(const Program& program, const Node& node,
                              const std::vector<bool>& fixed, const Precision& precision) {
  if (node.results.size() != 1 || fixed[node.results[0]] ||
      program.type(node.results[0]).dtype != kF32)
    return std::nullopt;
  if (const auto* gather = node.as<op::Gather>()) {
    constexpr int64_t kLeastWidth = 32;
    const Shape& table = program.type(node.operands[0]).shape;
    const bool embeds = fixed[node.operands[0]] && table.size() == 2 && gather->axis == 0 &&
                        node.operands.size() == 2 && table[1].value() >= kLeastWidth;
    return embeds ? std::optional(0) : std::nullopt;
  }
  if (kind_of(node.op) != OpKind::kContraction || !fusion::is_gemm(program, node))
    return std::nullopt;
  if (is_float(precision.dtype))
    return fixed[node.operands[1]] || precision.halves_activations ? std::optional(1)
                                                                   : std::nullopt;
  if (const std::optional<int> axis = conv1d_axis(program, node)) {
    constexpr int64_t kMostOverlap = 16;  // How many times over the rows would hold the input.
    const op::Window& window = node.as<op::Convolution>()->windows[*axis];
    if (node.as<op::Convolution>()->groups > 1 || window.input_dilation > 1 ||
        window.size > kMostOverlap * window.stride)
      return std::nullopt;
  }
  // With few channels, as in a picture, rounding the input would cost more than the matmul.
  constexpr int64_t kLeastChannels = 8;
  const Type& weights = program.type(node.operands[1]);
  const bool pays = fixed[node.operands[1]] && weights.shape.end()[-2].value() >= kLeastChannels;
  return pays ? std::optional(1) : std::nullopt;
}

std::vector<Layer> all_layers(const Program& program, const Precision& precision) {
  const std::vector<bool> fixed = find_fixed_values(program);
  std::vector<Layer> layers;
  for (const Node& node : program.nodes) {
    const std::optional<int> place = weights_in(program, node, fixed, precision);
    if (!place) continue;
    const ValueId weights = node.operands[*place];
    const Node* origin = fixed[weights] ? program.producer(weights) : nullptr;
    while (origin && !origin->operands.empty()) origin = program.producer(origin->operands[0]);
    const std::string weights_name = origin ? origin->source : "";
    layers.push_back({&node, weights, fixed[weights],
                      node.source.empty() ? weights_name : node.source, weights_name});
  }
  if (precision.dtype == kI4) choose_bits(program, layers);
  return layers;
}

bool names(std::string_view pattern, const Layer& layer) {
  const auto matches = [&](std::string_view name) {
    return name == pattern ||
           (pattern.ends_with('*') && name.starts_with(pattern.substr(0, pattern.size() - 1)));
  };
  return !pattern.empty() && (matches(layer.name) || matches(layer.weights_name));
}

}  // namespace

Program with_named_weights(Program program) {
  for (const auto& [name, value] : program.names) {
    const int node = program.values[value].node;
    if (node >= 0 && program.nodes[node].as<op::Constant>()) program.nodes[node].source = name;
  }
  return program;
}

std::vector<Layer> find_layers(const Program& program, const Precision& precision) {
  std::vector<Layer> layers = all_layers(program, precision);
  std::erase_if(layers, [&](const Layer& layer) {
    return std::ranges::any_of(precision.kept,
                               [&](const std::string& kept) { return names(kept, layer); });
  });
  return layers;
}

bool has_layer(const Program& program, std::string_view pattern) {
  const auto is_named = [&](const Layer& layer) { return names(pattern, layer); };
  return std::ranges::any_of(all_layers(program, {kF16, true}), is_named) ||
         std::ranges::any_of(program.nodes, [&](Node node) {
           return std::ranges::any_of(regions_of(node.op), [&](const Region* region) {
             return has_layer(**region, pattern);
           });
         });
}

void expect_known_layers(const Program& program, const Precision& precision) {
  for (const std::string& pattern : precision.kept) {
    if (!has_layer(program, pattern))
      fail("there is no layer '{}' to keep in f32: a check in that precision lists them", pattern);
  }
}

void expect_no_grouped_layer(const Program& program, const Program& grouped,
                             const Precision& precision) {
  const std::vector<Layer> left = find_layers(grouped, precision);
  for (const Layer& layer : find_layers(program, precision)) {
    if (std::ranges::count(left, layer.name, &Layer::name) == 0) {
      fail("the layer '{}' is in a group, and so can't be lowered to {}: keep it in f32",
           layer.name, name_of(precision.dtype));
    }
  }
}

LoweredLayer lower_layer(const Program& program, const Layer& layer, std::vector<Value> operands,
                         const Precision& precision) {
  const Node& node = *layer.node;
  if (!node.as<op::Gather>() && layer.is_constant) {
    // The input may leave its channels open, where a guard ties them to those of the weights.
    Shape shape = operands[0].shape();
    shape.back() = operands[1].shape().end()[-2] * fusion::groups_of(node);
    operands[0] = retyped(operands[0], shape);
  }
  if (precision.dtype == kI4 && is_plain_matmul(node))
    return block_matmul(widen(operands[0]), widen(operands[1]), layer.bits);
  if (precision.dtype == kI4 && node.as<op::Gather>() &&
      mod(operands[0].shape()[1], kPrecisionBlock) == 0) {
    operands[0] = quantized_by_blocks(widen(operands[0]), layer.bits);
    return {operands[0].builder().emit(node.op, operands), operands[0]};
  }
  const DType dtype = precision.dtype == kI4 ? kI8 : precision.dtype;
  if (node.as<op::Gather>()) {
    const auto [values, scale] =
        to_half(operands[0], dtype == kBF16 && is_tied(program, node.operands[0]) ? kBF16 : kF16);
    operands[0] = widen(values);
    return {values.builder().emit(node.op, operands) * scale, operands[0] * scale};
  }
  const Contraction matmul(program, node);
  Value x = widen(operands[0]);
  if (is_integer(dtype)) {
    if (const std::optional<int> axis = conv1d_axis(program, node))
      return quantized_conv1d_along(*axis, node.as<op::Convolution>()->windows, x,
                                    widen(operands[1]), dtype);
    // Rounding reads each row three times, so a transpose is better done once.
    if (node.as<op::Dot>() && !has_contiguous_rows(program, sole_origin(program, node.operands[0])))
      x = x.builder().emit(op::Materialize{}, {x});
    if (matmul.left_axes.size() > 1)
      return quantized_convolution(*node.as<op::Convolution>(), matmul, x, widen(operands[1]),
                                   dtype);
    return quantized_matmul(matmul, x, spread_along(x, {-1}), widen(operands[1]), dtype);
  }
  const auto [values, scale] = layer.is_constant
                                   ? to_half(operands[1], dtype)
                                   : Quantized{cast(operands[1], dtype), scalar_like(x, 1)};
  const Value sums = precision.halves_activations ? matmul.of(cast(x, dtype), values, kF32)
                                                  : matmul.of(x, widen(values), kF32);
  return {sums * scale, widen(values) * scale};
}

Program lower_precision(const Program& program, const Precision& precision) {
  if (precision.dtype == kF32) return program;
  std::map<const Node*, Layer> layers;
  for (const Layer& layer : find_layers(program, precision)) layers.emplace(layer.node, layer);
  return rewrite(program, [&](const Node& node, Rewriter& rewriter) -> Value {
    if (!layers.contains(&node)) return {};
    return lower_layer(program, layers.at(&node), rewriter.operands_of(node), precision).result;
  });
}

}  // namespace cinter::passes
