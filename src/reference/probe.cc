#include "reference/probe.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"
#include "reference/arithmetic.h"
#include "reference/elements.h"
#include "reference/interpreter.h"
#include "reference/pointwise.h"
#include "reference/reductions.h"

namespace cinter::reference {

/// One element of one node. There is an overload for each primitive.
class Probe::Evaluator {
 public:
  Evaluator(Probe& probe, const Node& node, ValueId result, int64_t position)
      : probe_(probe),
        node_(node),
        result_(result),
        dtype_(widened(probe.program_.type(result).dtype)),
        position_(position) {}

  Scalar operator()(const op::Constant& o) { return leaf(o.value, position_); }
  Scalar operator()(const op::Full& o) { return leaf(o.value, 0); }
  Scalar operator()(const op::Iota& /*o*/) { return Scalar::from_int(dtype_, position_); }
  Scalar operator()(const op::Size& o) { return Scalar::from_int(dtype_, o.value.value()); }
  Scalar operator()(const op::Cast& /*o*/) { return in(0, position_).cast(dtype_); }
  Scalar operator()(const op::Bitcast& o) {
    const std::uint64_t bits =
        in(0, position_).cast(probe_.program_.type(node_.operands[0]).dtype).bits();
    return Scalar::load(o.dtype, &bits).cast(dtype_);
  }
  Scalar operator()(const op::Reshape& /*o*/) { return in(0, position_); }
  Scalar operator()(const op::Materialize& /*o*/) { return in(0, position_); }

  Scalar operator()(const op::Elementwise& o) {
    std::array<Scalar, 3> operands = {zero(), zero(), zero()};
    for (std::size_t i = 0; i < node_.operands.size(); ++i) operands.at(i) = in(i, position_);
    return reference::apply(o.op, std::span(operands).first(node_.operands.size()));
  }

  template <Pointwise O>
  Scalar operator()(const O& o) {
    Operands operands{{}, [&](std::size_t i, const Index& at) {
                        // A quantiser's division is in its own dtype, which decides the side of a
                        // half that it falls on.
                        const Scalar x = in(i, at);
                        return std::is_same_v<O, op::Quantize>
                                   ? x.cast(probe_.program_.type(node_.operands[i]).dtype)
                                   : x;
                      }};
    for (std::size_t i = 0; i < node_.operands.size(); ++i) operands.shapes.push_back(shape(i));
    return element_of(o, operands, index(), dtype_);
  }

  Scalar operator()(const op::Broadcast& /*o*/) {
    Index source = index();
    source.erase(source.begin(), source.end() - std::ssize(shape(0)));
    for (std::size_t a = 0; a < source.size(); ++a) source[a] *= shape(0)[a] == 1 ? 0 : 1;
    return in(0, source);
  }

  Scalar operator()(const op::Transpose& o) {
    const Index place = index();
    Index source(place.size());
    for (std::size_t a = 0; a < place.size(); ++a) source[o.permutation[a]] = place[a];
    return in(0, source);
  }

  Scalar operator()(const op::Slice& o) {
    Index source = index();
    for (std::size_t a = 0; a < source.size(); ++a)
      source[a] = o.starts[a].value() + source[a] * o.steps[a];
    return in(0, source);
  }

  Scalar operator()(const op::Pad& o) {
    Index source = index();
    for (std::size_t a = 0; a < source.size(); ++a) {
      if (!unpad(source[a], o.low[a].value(), o.interior[a] + 1, shape(0)[a])) return in(1, 0);
    }
    return in(0, source);
  }

  Scalar operator()(const op::Concat& o) {
    Index source = index();
    std::size_t part = 0;
    for (; source[o.axis] >= shape(part)[o.axis]; ++part) source[o.axis] -= shape(part)[o.axis];
    return in(part, source);
  }

  Scalar operator()(const op::Gather& o) {
    const Index place = index();
    const auto first = place.begin() + o.axis;
    const auto last = first + std::ssize(shape(1));
    Index source(place.begin(), first);
    for (std::size_t k = 1; k < node_.operands.size(); ++k) {
      const int64_t size = shape(0)[source.size()];
      const int64_t i = in(k, Index(first, last)).to_int();
      if (i < -size || i >= size) fail("index {} is out of range for an axis of size {}", i, size);
      source.push_back(i < 0 ? i + size : i);
    }
    source.insert(source.end(), last, place.end());
    return in(0, source);
  }

  Scalar operator()(const op::Reduce& o) {
    Index source = index();
    Sizes terms;
    for (const int axis : o.axes) {
      source.insert(source.begin() + axis, 0);
      terms.push_back(shape(0)[axis]);
    }
    Scalar total = identity_of(o.combiner, dtype_).value();
    for_each_index(terms, [&](const Index& term) {
      for (std::size_t k = 0; k < term.size(); ++k) source[o.axes[k]] = term[k];
      total = apply(o.combiner, total, in(0, source));
    });
    return total;
  }

  Scalar operator()(const op::ReduceTuple& o) {
    const auto operand = [&](std::size_t i, const Index& at) { return in(i, at); };
    const auto field = std::ranges::find(node_.results, result_) - node_.results.begin();
    return reduce_tuple_at(o, shape(0), index(), operand)[field];
  }

  Scalar operator()(const op::ReduceWindow& o) {
    Scalar total = identity_of(o.combiner, dtype_).value();
    for_each_tap(o.windows, 0, [&](const Index& source, bool is_inside) {
      if (is_inside) total = apply(o.combiner, total, in(0, source));
    });
    return total;
  }

  Scalar operator()(const op::Dot& o) {
    const int64_t depth = shape(0).back();
    const int64_t width = shape(1).back();
    Index corner = index();
    corner.resize(o.batch_rank);
    corner.insert(corner.end(), {0, position_ % width});
    const int64_t row = position_ / width * depth;
    const int64_t column = position_of(corner, shape(1));
    Scalar total = zero();
    for (int64_t k = 0; k < depth; ++k)
      add_product(total, in(0, row + k), in(1, column + k * width));
    return total;
  }

  Scalar operator()(const op::Convolution& o) { return convolve(o, /*skips_padding=*/false); }

  Scalar operator()(const op::MaskedConvolution& o) {
    if (in(2, position_).bits() == 0) return in(3, position_);
    return convolve({o.windows, o.groups}, /*skips_padding=*/true);
  }

  /// The other ops are left to the interpreter.
  template <class O>
  Scalar operator()(const O& /*o*/) {
    std::vector<Tensor> operands;
    for (std::size_t i = 0; i < node_.operands.size(); ++i) {
      const DType dtype = widened(probe_.program_.type(node_.operands[i]).dtype);
      operands.push_back(tabulate(dtype, shape(i), [&](const Index& at) { return in(i, at); }));
    }
    std::vector<Type> types;
    for (const ValueId result : node_.results) {
      types.push_back(probe_.program_.type(result));
      types.back().dtype = widened(types.back().dtype);
    }
    const std::vector<Tensor> results = evaluate(node_, operands, types);
    for (std::size_t i = 0; i < results.size(); ++i)
      probe_.states_[node_.results[i]].whole = results[i];
    return leaf(probe_.states_[result_].whole, position_);
  }

  [[nodiscard]] static Scalar leaf(const Tensor& tensor, int64_t position, Leaves leaves) {
    const Scalar x = element(tensor, position).cast(widened(tensor.dtype()));
    if (leaves == Leaves::kValues || !is_float(x.dtype())) return x;
    const double magnitude = std::abs(x.to_double());
    const bool is_flushed =
        leaves == Leaves::kNormalMagnitudes && magnitude < least_normal(tensor.dtype());
    return Scalar::from_double(x.dtype(), is_flushed ? 0 : magnitude);
  }

 private:
  [[nodiscard]] Scalar leaf(const Tensor& tensor, int64_t position) const {
    return leaf(tensor, position, probe_.leaves_);
  }
  [[nodiscard]] Scalar zero() const { return Scalar::from_int(dtype_, 0); }
  [[nodiscard]] Index index() const { return index_at(position_, probe_.states_[result_].shape); }
  [[nodiscard]] const Sizes& shape(std::size_t operand) const {
    return probe_.states_[node_.operands[operand]].shape;
  }
  Scalar in(std::size_t operand, int64_t position) {
    return probe_.at(node_.operands[operand], position);
  }
  Scalar in(std::size_t operand, const Index& index) {
    return in(operand, position_of(index, shape(operand)));
  }

  Scalar convolve(const op::Convolution& o, bool skips_padding) {
    const int64_t outputs = shape(1).back();
    const int64_t depth = shape(0).back() / o.groups;
    const int64_t first_channel = position_ % outputs / (outputs / o.groups) * depth;
    int64_t weight = position_ % outputs;
    Scalar total = zero();
    for_each_tap(o.windows, 1, [&](Index source, bool is_inside) {
      for (int64_t k = 0; k < depth; ++k, weight += outputs) {
        if (skips_padding && !is_inside) continue;
        source.back() = first_channel + k;
        add_product(total, is_inside ? in(0, source) : zero(), in(1, weight));
      }
    });
    return total;
  }

  void add_product(Scalar& total, const Scalar& a, const Scalar& b) const {
    total = apply(ScalarOp::kAdd, total, apply(ScalarOp::kMul, a.cast(dtype_), b.cast(dtype_)));
  }

  /// Takes a place on a spread and padded axis back to the original, unless it is in the padding.
  static bool unpad(int64_t& place, int64_t low, int64_t spacing, int64_t size) {
    const int64_t spread = place - low;
    place = spread / spacing;
    return spread >= 0 && spread % spacing == 0 && place < size;
  }

  /// The windows slide along the first operand's axes from `first` on.
  void for_each_tap(const std::vector<op::Window>& windows, std::size_t first, const auto& visit) {
    const Index place = index();
    Sizes taps;
    for (const op::Window& window : windows) taps.push_back(window.size);
    for_each_index(taps, [&](const Index& tap) {
      Index source = place;
      bool is_inside = true;
      for (std::size_t k = 0; k < windows.size(); ++k) {
        const op::Window& w = windows[k];
        int64_t& at = source[first + k];
        at = at * w.stride + tap[k] * w.dilation;
        is_inside &= unpad(at, w.low.value(), w.input_dilation, shape(0)[first + k]);
      }
      visit(source, is_inside);
    });
  }

  Probe& probe_;
  const Node& node_;
  ValueId result_;
  DType dtype_;
  int64_t position_;
};

Probe::Probe(const Program& program, std::span<const Tensor> inputs, Leaves leaves)
    : program_(program), leaves_(leaves), states_(program.values.size()) {
  for (ValueId value = 0; value < std::ssize(states_); ++value)
    states_[value].shape = cinter::evaluate(program.type(value).shape, {});
  for (std::size_t i = 0; i < inputs.size(); ++i)
    states_[program.inputs[i].value].whole = inputs[i];
}

Scalar Probe::at(ValueId value, int64_t position) {
  State& state = states_[value];
  if (state.whole.data() != nullptr) return Evaluator::leaf(state.whole, position, leaves_);
  // Without this, a value that is read twice would double the work behind it.
  if (state.latest_position == position) return state.latest;
  if (const auto found = state.known.find(position); found != state.known.end())
    return found->second;

  const Node& node = *program_.producer(value);
  state.latest = std::visit(Evaluator(*this, node, value, position), node.op);
  state.latest_position = position;
  const OpKind kind = kind_of(node.op);
  if (kind == OpKind::kReduction || kind == OpKind::kContraction)
    state.known.emplace(position, state.latest);
  return state.latest;
}

}  // namespace cinter::reference
