#include "passes/winograd.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <optional>
#include <span>

#include "base/dim_bounds.h"
#include "cost/convolution.h"
#include "fusion/quantization.h"
#include "graph/rewriter.h"
#include "graph/views.h"
#include "ops/ops.h"
#include "passes/narrow_operands.h"

namespace cinter::passes {
namespace {

using namespace ops;
using Matrix = std::vector<std::vector<double>>;

constexpr int kTaps = 3;

/// Toom and Cook's product of polynomials, by their values at some points and at infinity. Each
/// matrix has a row for each of its operands, with what that adds to each of its results.
struct Scheme {
  explicit Scheme(const std::vector<double>& points)
      : span(static_cast<int>(points.size()) + 1), side(span + 1 - kTaps) {
    inputs.assign(span, std::vector<double>(span));
    weights.assign(kTaps, std::vector<double>(span));
    products.assign(span, std::vector<double>(side));
    for (int i = 0; i < span; ++i) {
      // The polynomial that is zero at all the other points, and its value at this one.
      std::vector<double> terms = {1};
      double value = 1;
      for (int other = 0; other + 1 < span; ++other) {
        if (other == i) continue;
        terms.insert(terms.begin(), 0);
        for (std::size_t k = 0; k + 1 < terms.size(); ++k) terms[k] -= points[other] * terms[k + 1];
        if (i + 1 < span) value *= points[i] - points[other];
      }
      const auto power = [&](int k, int count) {
        return i + 1 < span ? std::pow(points[i], k) : k + 1 == count ? 1 : 0;
      };
      for (std::size_t k = 0; k < terms.size(); ++k) inputs[k][i] = terms[k];
      for (int k = 0; k < kTaps; ++k) weights[k][i] = power(k, kTaps) / value;
      for (int k = 0; k < side; ++k) products[i][k] = power(k, side);
    }
  }

  int span;  ///< The inputs of a patch, along one axis.
  int side;  ///< Its results.
  Matrix inputs;
  Matrix weights;
  Matrix products;
};

/// The results that are computed together.
struct Patch {
  const Scheme* down;
  const Scheme* across;
};

template <class T>
Value constant_of(Builder& builder, std::span<const double> numbers, std::vector<int64_t> shape) {
  const Tensor tensor(kDTypeOf<T>, std::move(shape));
  std::ranges::copy(numbers, tensor.elements<T>().begin());
  return builder.constant(tensor);
}

/// The sum of each `operand(k)` times row `k` of `matrix`, which runs along `axis`. `view` is
/// applied to both, since the shape of the sum is that of its loops.
Value mix(const Matrix& matrix, int axis, const std::function<Value(int)>& operand,
          const std::function<Value(Value)>& view = std::identity()) {
  Value sum;
  for (int k = 0; k < std::ssize(matrix); ++k) {
    const Value x = operand(k);
    std::vector<int64_t> along(x.rank() - axis, 1);
    along.front() = std::ssize(matrix[k]);
    const Value factor =
        view(broadcast_to(constant_of<float>(x.builder(), matrix[k], along), x.shape()));
    sum = apply(ScalarOp::kFmaFtz, {view(x), factor, sum ? sum : scalar_like(x, 0)});
  }
  return sum;
}

/// What follows from weights that each run is given would otherwise be computed by each task.
Value once(Value x, bool is_fixed) {
  return is_fixed ? x : x.builder().emit(op::Materialize{}, {x});
}

/// `x` with a new axis, along which it repeats.
Value repeated(Value x, int axis, int count) {
  Shape shape = x.shape();
  shape.insert(shape.begin() + axis, count);
  return broadcast_to(unsqueeze(x, {axis}), shape);
}

Value every(Value x, int axis, const Dim& first, int step, const Dim& count) {
  op::Slice part{Shape(x.rank()), std::vector<int64_t>(x.rank(), 1), x.shape()};
  part.starts[axis] = first;
  part.steps[axis] = step;
  part.shape[axis] = count;
  return x.builder().emit(part, {x});
}

/// `low` zeros before a value along `axis`, and enough after it to make `length`.
struct Margin {
  int axis;
  Dim low;
  Dim length;
};

Value padded(Value x, const std::vector<Margin>& margins) {
  const op::Pad none{Shape(x.rank()), Shape(x.rank()), std::vector<int64_t>(x.rank())};
  op::Pad cells = none;
  for (const auto& [axis, low, length] : margins) {
    cells.low[axis] = low;
    cells.high[axis] = length - low - x.shape()[axis];
  }
  return cells == none ? x : x.builder().emit(cells, {x, scalar_like(x, 0)});
}

/// From [n, height, width, c] to [n, down, span, span, across, c], where `down` by `across` patches
/// cover the result.
Value transform_inputs(Value x, Patch patch, const op::Convolution& o, const Shape& result) {
  const auto [tall, wide] = patch;
  const Dim down = ceil_div(result[1], tall->side);
  const Dim across = ceil_div(result[2], wide->side);
  // Each operand has padding of its own, so that no padded copy of the input is made.
  const Dim width = across * wide->side + kTaps - 1;
  const Value columns = mix(tall->inputs, 2, [&](int k) {
    const Dim shift = k - o.windows[0].low;
    const Dim first = min(max(ceil_div(-shift, tall->side), 0), down);
    const Dim last = max(min(ceil_div(x.shape()[1] - shift, tall->side), down), first);
    const Value rows = every(x, 1, first * tall->side + shift, tall->side, last - first);
    return padded(repeated(rows, 2, tall->span), {{1, first, down}, {3, o.windows[1].low, width}});
  });
  return mix(wide->inputs, 3, [&](int k) {
    return repeated(every(columns, 3, k, wide->side, across), 3, wide->span);
  });
}

/// From [3, 3, c, o] to [span, span, c, o]. These factors alone are not exact in f32. The sum is
/// elementwise, so that it fuses with packing and no f64 value is stored.
Value transform_weights(Value w, Patch patch) {
  const auto [tall, wide] = patch;
  Value sum;
  for (int down = 0; down < kTaps; ++down) {
    for (int across = 0; across < kTaps; ++across) {
      std::vector<double> both;
      for (const double a : tall->weights[down]) {
        for (const double b : wide->weights[across]) both.push_back(a * b);
      }
      const Value term = constant_of<double>(w.builder(), both, {tall->span, wide->span, 1, 1}) *
                         cast(slice(slice(w, 0, down, 1), 1, across, 1), DType::kF64);
      sum = sum ? sum + term : term;
    }
  }
  return cast(sum, w.dtype());
}

/// Turns the first axis of `x` into a patch's side, and joins that to the axis of patches.
Value transform_products(Value x, const Scheme& s, int patches, const Dim& length) {
  const auto operand = [&](int k) {
    return repeated(squeeze(slice(x, 0, k, 1), {0}), patches + 1, s.side);
  };
  return mix(s.products, patches + 1, operand, [&](Value y) {
    Shape shape = y.shape();
    shape[patches] *= s.side;
    shape.erase(shape.begin() + patches + 1);
    return slice(reshape(y, shape), patches, 0, length);
  });
}

// ---- Finding the results that the transforms spoil ----
//
// The transforms mix all the pixels of a patch, so each result gets the rounding error of the
// patch's largest term, and is NaN if any is not finite. That is harmless only where this term does
// not dwarf the result's own. We bound both by a pass over the input, in integer logarithms: those
// can't overflow, order NaN above infinity, and take no longer for subnormals.

constexpr double kOctave = 1 << 20;
constexpr double kLogOfOne = 127 * kOctave;

/// About `kLogOfOne + log2(|x|) * kOctave`, as an i32. Zero gives 0.
Value log_magnitude(Value x) {
  const Value bits = bitcast(x, DType::kI32);
  return apply(ScalarOp::kShiftRight, {bits & scalar_like(bits, INT32_MAX), scalar_like(bits, 3)});
}

/// Bounds on the weights, as logarithms. Filter `o` weighs channel `c` by at least
/// `least[c] + of_filter[o]`, and by at most `most[c] + of_filter[o]`.
struct Gains {
  Gains(Value w, bool is_fixed) {
    // Even a channel that has no weight passes on a NaN, which must still look huge.
    constexpr double kLeastShare = -40 * kOctave;
    const Value each = reduce_max(log_magnitude(w), {0, 1});
    const Value largest = reduce_max(each, {0});
    const Value share = each - largest;
    least = reduce_min(share, {1});
    most = maximum(reduce_max(where(equal(each, 0), kLeastShare, share), {1}), kLeastShare);
    of_filter = largest - kLogOfOne;
    for (Value* bound : {&least, &most, &of_filter}) *bound = once(*bound, is_fixed);
  }

  Value least;
  Value most;
  Value of_filter;
};

/// Which elements of `fast`, the result of the transforms, must be computed directly.
Value find_spoilt_results(Value x, const Gains& gains, Value fast, Patch patch,
                          const op::Convolution& o) {
  constexpr double kLogOfInfinity = 255 * kOctave;
  constexpr double kMostContrast = 6 * kOctave;
  // Looser, since a result may be small by chance. In a pruned ResNet one in a thousand is.
  constexpr double kMostContrastInAFilter = 10 * kOctave;
  // Below these, no transform or product can overflow.
  constexpr double kLargestPixel = kLogOfOne + 80 * kOctave;
  constexpr double kLargestWeight = 16 * kOctave;

  Builder& builder = x.builder();
  const Shape& result = fast.shape();
  Windows covering(1);
  for (const Scheme* s : {patch.down, patch.across}) {
    const std::size_t axis = covering.size();
    const Dim& low = o.windows[axis - 1].low;
    const Dim length = ceil_div(result[axis], s->side) * s->side + kTaps - 1;
    covering.push_back({s->span, s->side, 1, low, length - low - x.shape()[axis]});
  }
  const auto over_patch = [&](ScalarOp combiner, Value pixels) {
    // Down first, since a window that strides across takes a load for each lane.
    const Value rows = builder.emit(op::ReduceWindow{combiner, {{}, covering[1], {}}}, {pixels});
    return builder.emit(op::ReduceWindow{combiner, {{}, {}, covering[2]}}, {rows});
  };

  // A pixel's largest term in any filter, and one that it has at least in every filter.
  const auto largest_term = [&](Value gain) {
    return builder.emit(op::Materialize{}, {reduce_max(log_magnitude(x) + gain, {3})});
  };
  const Value upper = largest_term(gains.most);
  const Value lower = largest_term(gains.least);
  const Value peak = over_patch(ScalarOp::kMax, upper);
  const Value trough = over_patch(ScalarOp::kMin, upper);
  // Inside a region of NaN, every result is one in either form.
  const Value is_uneven = ((greater(peak - trough, kMostContrast) | greater(peak, kLargestPixel)) &
                           ~greater(trough, kLogOfInfinity)) |
                          greater(reduce_max(gains.of_filter, {0}), kLargestWeight);
  // A loud channel evens out a patch, but not for a filter that ignores it. Where the weights leave
  // that open, a result is kept only if it is not far below the peak.
  const Value threshold = peak - kMostContrastInAFilter;
  const Value is_in_doubt = less(over_patch(ScalarOp::kMin, lower), threshold);
  constexpr double kBeyondAny = 512 * kOctave;
  Value least_kept =
      builder.emit(op::Materialize{},
                   {where(is_uneven, kBeyondAny, where(is_in_doubt, threshold, -kBeyondAny))});
  least_kept = repeat(least_kept, 1, patch.down->side, result[1]);
  least_kept = repeat(least_kept, 2, patch.across->side, result[2]);
  return less(log_magnitude(fast), unsqueeze(least_kept, {3}) + gains.of_filter);
}

const Scheme* scheme_for(int side) {
  // These points have short binary fractions, and a smaller error than the usual 1 and 2.
  static const Scheme two({0, 1, -1});
  static const Scheme four({0, 0.625, -0.625, 1.5, -1.5});
  return side == two.side ? &two : &four;
}

bool is_plain(const op::Window& window) {
  return window.size == kTaps && window.stride == 1 && window.dilation == 1 &&
         window.input_dilation == 1;
}

}  // namespace

Program use_winograd(const Program& program, const Target& target) {
  const std::vector<bool> fixed = find_fixed_values(program);
  return rewrite(program, [&](const Node& node, Rewriter& rewriter) -> Value {
    const auto* o = node.as<op::Convolution>();
    if (!o || o->groups != 1 || o->windows.size() != 2 ||
        !std::ranges::all_of(o->windows, is_plain))
      return {};
    const Value x = rewriter[node.operands[0]];
    const Value w = rewriter[node.operands[1]];
    const auto& [dtype, shape] = program.type(node.results[0]);
    if (fixed[node.operands[0]] || dtype != DType::kF32 || x.dtype() != dtype ||
        w.dtype() != dtype || !is_static(w.shape()))
      return {};
    const bool has_half_weights = w.from<op::Cast>() && is_half(w.operand(0).dtype());
    if (!has_half_weights && fusion::is_dequantized_on_load(program, node.operands[1])) return {};
    const bool is_fixed = fixed[node.operands[1]];
    const MmaInstruction* direct = float_instruction_for(x, w, target);
    const auto chosen = cost::choose_winograd_patch(
        shape, w.shape()[2].value(), is_fixed, direct ? *direct : mma_instruction("fma"), target);
    if (!chosen) return {};
    const Patch patch{scheme_for(chosen->height), scheme_for(chosen->width)};

    // Each element is read several times, so a transpose is better done once.
    const Value plain = has_contiguous_rows(program, node.operands[0])
                            ? x
                            : rewriter.builder().emit(op::Materialize{}, {x});
    const Value taps = once(w, is_fixed);
    const Value patches = transform_inputs(plain, patch, *o, shape);
    const Value products = rewriter.builder().emit(
        op::Dot{2, dtype},
        {transpose(patches, {2, 3, 0, 1, 4, 5}), once(transform_weights(taps, patch), is_fixed)});
    const Value rows = transform_products(products, *patch.down, 2, shape[1]);
    const Value fast = transform_products(rows, *patch.across, 2, shape[2]);

    // Here padding holds zeros, which an infinite weight makes NaN.
    const Value whole = padded(plain, {{1, o->windows[0].low, shape[1] + kTaps - 1},
                                       {2, o->windows[1].low, shape[2] + kTaps - 1}});
    return rewriter.builder().emit(
        op::MaskedConvolution{{{kTaps}, {kTaps}}},
        {whole, w, find_spoilt_results(plain, Gains(taps, is_fixed), fast, patch, *o), fast});
  });
}

}  // namespace cinter::passes
