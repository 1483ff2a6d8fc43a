#include "passes/taps.h"

#include <algorithm>
#include <utility>

#include "base/rounding.h"
#include "cost/convolution.h"
#include "fusion/quantization.h"
#include "graph/rewriter.h"
#include "ops/ops.h"
#include "passes/contraction.h"

namespace cinter::passes {
namespace {

/// For each filter, what these weights make of padding: 0, or NaN if one is not finite.
Value times_zero(Value w) { return ops::sum(ops::flatten(w * 0, -1), {0}); }

/// The results from `first` on for which a tap lies in the image, and where it lies for the first.
struct Reach {
  Dim first;
  Dim count;
  Dim input;
};

/// A convolution with no stride. A tap's number runs through all the windows.
class Taps {
 public:
  Taps(Value x, Value w, op::Convolution o, Shape result)
      : x_(x), w_(w), o_(std::move(o)), result_(std::move(result)) {
    for (const op::Window& window : o_.windows) count_ *= window.size;
  }

  [[nodiscard]] int64_t count() const { return count_; }

  /// The share of all terms that meet no padding, or 1 where sizes are open.
  [[nodiscard]] double share_inside() const {
    double share = 1;
    for (int axis = 1; axis <= rank(); ++axis) {
      Dim inside;
      for (int64_t place = 0; place < window(axis).size; ++place)
        inside += reach(axis, place).count;
      const Dim all = window(axis).size * result_[axis];
      if (!is_static({inside, all}) || all == 0) return 1;
      share *= static_cast<double>(inside.value()) / static_cast<double>(all.value());
    }
    return share;
  }

  [[nodiscard]] Value one_matmul_for_each() const {
    return sum([&](int64_t tap) {
      Value x = x_;
      Value w = w_;
      op::Pad rest{Shape(x.rank()), Shape(x.rank()), std::vector<int64_t>(x.rank())};
      for (int axis = 1; axis <= rank(); ++axis) {
        const auto [first, count, input] = reach(axis, place_of(tap, axis));
        x = ops::slice(x, axis, input, count);
        w = ops::slice(w, axis - 1, place_of(tap, axis), 1);
        rest.low[axis] = first;
        rest.high[axis] = result_[axis] - first - count;
      }
      const Value y = pointwise(x, w);
      const Value all =
          ops::broadcast_to(ops::cast(ops::scalar_like(y, 1), DType::kBool), y.shape());
      return ops::where(padded(all, rest), padded(y, rest), times_zero(w));
    });
  }

  [[nodiscard]] Value one_matmul_for_all() const {
    op::Convolution unpadded = o_;
    const std::optional<op::Pad> border = take_padding(unpadded);
    const Dim inputs = x_.shape().back();
    const Dim& outputs = result_.back();
    Shape side_by_side(rank(), 1);
    side_by_side.insert(side_by_side.end(), {inputs, count_ * outputs});
    const Value filters = ops::transpose(ops::reshape(w_, {count_, inputs, outputs}), {1, 0, 2});
    const Value all =
        pointwise(border ? padded(x_, *border) : x_, ops::reshape(filters, side_by_side));
    return sum([&](int64_t tap) {
      Value y = ops::slice(all, rank() + 1, tap * outputs, outputs);
      for (int axis = 1; axis <= rank(); ++axis)
        y = ops::slice(y, axis, place_of(tap, axis) * window(axis).dilation, result_[axis]);
      return y;
    });
  }

 private:
  [[nodiscard]] int rank() const { return static_cast<int>(o_.windows.size()); }
  [[nodiscard]] const op::Window& window(int axis) const { return o_.windows[axis - 1]; }

  [[nodiscard]] int64_t place_of(int64_t tap, int axis) const {
    for (int later = rank(); later > axis; --later) tap /= window(later).size;
    return tap % window(axis).size;
  }

  [[nodiscard]] Reach reach(int axis, int64_t place) const {
    const Dim shift = place * window(axis).dilation - window(axis).low;
    const Dim& length = x_.shape()[axis];
    const Dim first = min(max(-shift, 0), result_[axis]);
    const Dim count = max(min(length - shift, result_[axis]) - first, 0);
    return {first, count, min(max(shift, 0), length)};
  }

  static Value padded(Value x, const op::Pad& pad) {
    return x.builder().emit(pad, {x, ops::scalar_like(x, 0)});
  }

  [[nodiscard]] Value pointwise(Value x, Value w) const {
    op::Convolution o = o_;
    std::ranges::fill(o.windows, op::Window());
    return x.builder().emit(o, {x, w});
  }

  [[nodiscard]] Value sum(const std::function<Value(int64_t tap)>& term) const {
    Value sum = term(0);
    for (int64_t tap = 1; tap < count_; ++tap) sum = sum + term(tap);
    return sum;
  }

  Value x_;
  Value w_;
  op::Convolution o_;
  Shape result_;
  int64_t count_ = 1;
};

}  // namespace

Program drop_taps_in_padding(const Program& program) {
  return rewrite(program, [&](const Node& node, Rewriter& rewriter) -> Value {
    if (!node.as<op::Convolution>()) return {};
    op::Convolution o = *node.as<op::Convolution>();
    const Value x = rewriter[node.operands[0]];
    Value w = rewriter[node.operands[1]];
    if (w.dtype() != o.accumulator || !is_float(w.dtype()) ||
        fusion::is_dequantized_on_load(program, node.operands[1]))
      return {};
    Value poison;  // For each filter, 0 or NaN.
    const auto drop = [&](int axis, int64_t first, int64_t count) {
      if (count == 0) return;
      const Value term = times_zero(ops::slice(w, axis, first, count));
      poison = poison ? poison + term : term;
    };
    for (int axis = 0; axis < std::ssize(o.windows); ++axis) {
      op::Window& window = o.windows[axis];
      const Dim& length = x.shape()[axis + 1];
      if (window.input_dilation != 1 || !length.is_constant() || !window.low.is_constant() ||
          !window.high.is_constant())
        continue;
      // How many taps at an end stay in its padding, even in the window that is furthest from it.
      const int64_t travel =
          (length + window.low + window.high).value() - (window.size - 1) * window.dilation - 1;
      const auto idle = [&](const Dim& padding) {
        return std::min(divide_up(std::max<int64_t>(padding.value() - travel, 0), window.dilation),
                        padding.value() / window.dilation);
      };
      const int64_t low = idle(window.low);
      const int64_t high = idle(window.high);
      if (travel < 0 || low + high == 0 || low + high >= window.size) continue;
      drop(axis, 0, low);
      drop(axis, window.size - high, high);
      window.size -= low + high;
      window.low = window.low - low * window.dilation;
      window.high = window.high - high * window.dilation;
      w = ops::slice(w, axis, low, window.size);
    }
    return poison ? rewriter.builder().emit(o, {x, w}) + poison : Value();
  });
}

Program split_taps(const Program& program, const Target& target) {
  const std::vector<bool> fixed = find_fixed_values(program);
  return rewrite(program, [&](const Node& node, Rewriter& rewriter) -> Value {
    const auto* o = node.as<op::Convolution>();
    const auto skips = [](const op::Window& window) {
      return window.stride != 1 || window.input_dilation != 1;
    };
    if (!o || o->groups != 1 || !fixed[node.operands[1]] || std::ranges::any_of(o->windows, skips))
      return {};
    const Value x = rewriter[node.operands[0]];
    const Value w = rewriter[node.operands[1]];
    const auto& [dtype, result] = program.type(node.results[0]);
    if (dtype != DType::kF32 || x.dtype() != dtype || w.dtype() != dtype ||
        fusion::is_dequantized_on_load(program, node.operands[1]) || !is_static(w.shape()))
      return {};
    const Taps taps(x, w, *o, result);
    switch (cost::choose_tap_form(result, x.shape().back(), taps.count(), taps.share_inside(),
                                  target)) {
      case cost::TapForm::kOneMatmulForEach: return taps.one_matmul_for_each();
      case cost::TapForm::kOneMatmulForAll: return taps.one_matmul_for_all();
      case cost::TapForm::kDirect: break;
    }
    return {};
  });
}

}  // namespace cinter::passes
