#include "passes/layout.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <set>

#include "base/dim_bounds.h"
#include "base/overloaded.h"
#include "base/tensor.h"
#include "graph/rewriter.h"
#include "graph/views.h"
#include "ops/ops.h"

namespace cinter::passes {
namespace {

using Axes = std::vector<int>;

/// A quantisation with its blocks on the axis that theirs was before the transpose.
template <class O>
O along(const Axes& permutation, O o) {
  if (o.axis >= 0 && o.axis < std::ssize(permutation)) o.axis = permutation[o.axis];
  return o;
}

/// The same for the axes of a reduction.
template <class O>
O reducing(const Axes& permutation, O o) {
  for (int& axis : o.axes) axis = permutation[axis];
  std::ranges::sort(o.axes);
  return o;
}

/// The op that does to a transpose's operand what `op` does to its result, if there is one.
std::optional<Op> op_before(const Axes& p, const Op& op) {
  using Result = std::optional<Op>;
  return match(
      op, [&](const op::Elementwise&) -> Result { return op; },
      [&](const op::Cast&) -> Result { return op; },
      [&](const op::Bitcast&) -> Result { return op; },
      [&](op::Quantize o) -> Result { return along(p, o); },
      [&](op::Dequantize o) -> Result { return along(p, o); },
      [&](const op::Concat& o) -> Result { return op::Concat{p[o.axis]}; },
      [&](const op::Gather& o) -> Result { return op::Gather{p[o.axis]}; },
      [&](const op::ReduceWindow& o) -> Result {
        return op::ReduceWindow{o.combiner, before_transpose(p, o.windows)};
      },
      [&](const op::Slice& o) -> Result {
        return op::Slice{before_transpose(p, o.starts), before_transpose(p, o.steps),
                         before_transpose(p, o.shape)};
      },
      [&](const op::Pad& o) -> Result {
        return op::Pad{before_transpose(p, o.low), before_transpose(p, o.high),
                       before_transpose(p, o.interior)};
      },
      [&](const op::Reduce& o) -> Result { return reducing(p, o); },
      [&](const op::ReduceTuple& o) -> Result { return reducing(p, o); },
      [](const auto&) -> Result { return std::nullopt; });
}

/// What is left of a permutation once `dropped` are reduced.
Axes without(const Axes& permutation, const Axes& dropped) {
  Axes kept;
  for (const int axis : permutation) {
    const auto later = std::ranges::lower_bound(dropped, axis);
    if (later == dropped.end() || *later != axis)
      kept.push_back(axis - static_cast<int>(later - dropped.begin()));
  }
  return kept;
}

/// The fewest axes into which those of two shapes can both be split, leaving out any of size 1.
/// [6, 4] and [2, 12] give [2, 3, 4].
struct Refinement {
  Shape sizes;
  Axes in_first;  ///< For each, the axis of that shape which it is a part of.
  Axes in_second;

  static std::optional<Refinement> of(const Shape& first, const Shape& second) {
    Refinement r;
    Dim a = 1;
    Dim b = 1;
    for (int i = -1, j = -1;;) {
      while (a == 1 && i + 1 < std::ssize(first)) a = first[++i];
      while (b == 1 && j + 1 < std::ssize(second)) b = second[++j];
      if (a == 1 || b == 1) return a == b ? std::optional(r) : std::nullopt;
      const Dim part = divide_exactly(a, b) ? b : a;
      const std::optional<Dim> rest_a = divide_exactly(a, part);
      const std::optional<Dim> rest_b = divide_exactly(b, part);
      if (part == 0 || !rest_a || !rest_b) return std::nullopt;
      r.sizes.push_back(part);
      r.in_first.push_back(i);
      r.in_second.push_back(j);
      std::tie(a, b) = std::pair(*rest_a, *rest_b);
    }
  }
};

/// For each value, whether a convolution reads it transposed, after ops that suit any layout.
std::vector<bool> find_images(const Program& program) {
  std::vector<bool> is_image(program.values.size());
  for (const Node& node : std::views::reverse(program.nodes)) {
    if (node.as<op::Convolution>() || node.as<op::MaskedConvolution>()) {
      // In the gradient of a convolution's weights, both operands are images.
      for (const ValueId operand : std::span(node.operands).first(2)) {
        const Node* source = program.producer(operand);
        if (source && source->as<op::Transpose>()) is_image[source->operands[0]] = true;
        if (source && source->as<op::Reshape>()) is_image[behind_views(program, operand)] = true;
      }
    }
    if (node.results.size() != 1 || !is_image[node.results[0]] ||
        !(node.as<op::Reshape>() || kind_of(node.op) == OpKind::kElementwise ||
          node.as<op::Concat>() || node.as<op::Gather>() || node.as<op::Pad>() ||
          node.as<op::Slice>() || node.as<op::ReduceWindow>()))
      continue;
    for (const ValueId operand : node.operands) is_image[operand] = true;
  }
  return is_image;
}

/// Values are those of the new program. One that is *transposed back* is a transpose of a value
/// that is channels-last. It may then be reshaped to merge axes, as a group norm's operand is.
class Sinker {
 public:
  explicit Sinker(const Program& program) : program_(program), is_image_(find_images(program)) {}

  Program run() {
    Rewriter rewriter(program_);
    for (const Node& node : program_.nodes) {
      rewriter.builder().set_source(node.source);
      const std::vector<Value> operands = rewriter.operands_of(node);
      const auto is_last = [&](Value x) { return is_transposed_back(x); };
      std::vector<Value> results = {Value()};
      if (node.as<op::ReduceTuple>() && std::ranges::any_of(operands, is_last)) {
        results = sunk(node.op, operands);
      } else if (node.results.size() == 1) {
        results = {rewritten(node, operands, rewriter)};
      }
      if (!results.front()) rewriter.keep(node);
      for (std::size_t i = 0; results.front() && i < results.size(); ++i)
        rewriter[node.results[i]] = results[i];
    }
    return rewriter.finish();
  }

 private:
  Value rewritten(const Node& node, const std::vector<Value>& operands, Rewriter& rewriter) {
    const Shape& shape = program_.type(node.results[0]).shape;
    const bool is_image = is_image_[node.results[0]];
    const auto has = [&](auto test) {
      return std::ranges::any_of(operands, [&](Value x) { return (this->*test)(x); });
    };
    if (node.as<op::Convolution>() || node.as<op::MaskedConvolution>())
      return marked(rewriter.builder().emit(node.op, operands));
    // Tokens that become an image again are channels-last already.
    if (const auto* o = node.as<op::Transpose>();
        o && is_image && shape.size() > 2 && o->permutation[1] + 1 == std::ssize(shape))
      marked(operands[0]);
    if (node.as<op::Reshape>()) return reshaped(operands[0], shape);
    // An image that is enlarged for the caller is transposed while it is small.
    if (node.as<op::Gather>() && !is_image &&
        estimate(product(shape)) > estimate(operands[0].type().size()))
      return {};
    if (has(&Sinker::is_transposed_back)) return sunk(node.op, operands).front();
    if (has(&Sinker::is_merged)) return unmerged(node.op, operands, shape);
    // A bias, a cast or a crop may come between a convolution and its transpose.
    const bool keeps_layout = kind_of(node.op) == OpKind::kElementwise || node.as<op::Slice>() ||
                              node.as<op::Pad>() || node.as<op::Concat>();
    const bool follows = keeps_layout && has(&Sinker::is_marked);
    return follows ? marked(rewriter.builder().emit(node.op, operands)) : Value();
  }

  Value marked(Value x) {
    channels_last_.insert(x.id());
    return x;
  }
  [[nodiscard]] bool is_marked(Value x) const { return channels_last_.contains(x.id()); }
  [[nodiscard]] bool is_transposed_back(Value x) const {
    return x.from<op::Transpose>() && is_marked(x.operand(0));
  }
  [[nodiscard]] bool is_merged(Value x) const {
    return x.from<op::Reshape>() && is_transposed_back(x.operand(0));
  }

  /// The results of `original`, which are absent if it needs its own layout.
  std::vector<Value> sunk(const Op& original, std::vector<Value> operands) {
    const auto transposed =
        std::ranges::find_if(operands, [&](Value x) { return is_transposed_back(x); });
    Axes permutation = transposed->from<op::Transpose>()->permutation;
    const std::optional<Op> op = op_before(permutation, original);
    // Only a list of indices into one axis leaves the rank as it is.
    const bool gathers = std::holds_alternative<op::Gather>(original);
    if (!op || (gathers && (operands.size() != 2 || operands[1].rank() != 1 ||
                            transposed != operands.begin())))
      return {Value()};

    Axes inverse(permutation.size());
    for (int axis = 0; axis < std::ssize(inverse); ++axis) inverse[permutation[axis]] = axis;
    for (Value& operand : std::span(operands).first(gathers ? 1 : operands.size())) {
      if (operand.rank() > 0) operand = ops::transpose(operand, inverse);
    }
    if (const auto* reduce = std::get_if<op::Reduce>(&*op))
      permutation = without(permutation, reduce->axes);
    if (const auto* tuple = std::get_if<op::ReduceTuple>(&*op))
      permutation = without(permutation, tuple->axes);
    std::vector<Value> results = operands.front().builder().emit_all(*op, operands);
    for (Value& result : results) result = ops::transpose(marked(result), permutation);
    return results;
  }

  /// reshape(transpose(x))  =>  transpose(reshape(x)), and then a reshape for the axes that merge
  /// but are no neighbours in `x`.
  Value reshaped(Value x, const Shape& shape) {
    if (is_merged(x)) x = x.operand(0);
    const auto fine = is_transposed_back(x) ? Refinement::of(x.shape(), shape) : std::nullopt;
    if (!fine) return {};
    const Axes& old = x.from<op::Transpose>()->permutation;
    const int parts = static_cast<int>(fine->sizes.size());
    Axes in_memory(parts);
    std::iota(in_memory.begin(), in_memory.end(), 0);
    std::ranges::sort(in_memory, {},
                      [&](int part) { return std::pair(old[fine->in_first[part]], part); });
    if (std::ranges::is_sorted(in_memory)) return marked(ops::reshape(x.operand(0), shape));

    // The new axes in memory, each with its axis of `shape` and its first part. Those of size 1
    // lead.
    Shape sizes;
    std::vector<std::pair<int, int>> places;
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
      if (shape[axis] != 1) continue;
      sizes.emplace_back(1);
      places.emplace_back(axis, 0);
    }
    for (int i = 0; i < parts; ++i) {
      const int part = in_memory[i];
      if (i > 0 && in_memory[i - 1] + 1 == part &&
          fine->in_second[part - 1] == fine->in_second[part]) {
        sizes.back() *= fine->sizes[part];
      } else {
        sizes.push_back(fine->sizes[part]);
        places.emplace_back(fine->in_second[part], part);
      }
    }
    Axes permutation(sizes.size());
    std::iota(permutation.begin(), permutation.end(), 0);
    std::ranges::sort(permutation, {}, [&](int axis) { return places[axis]; });
    const Value base = marked(ops::reshape(x.operand(0), sizes));
    return ops::reshape(ops::transpose(base, permutation), shape);
  }

  /// An elementwise op or a reduction, on the axes as they were before they merged.
  Value unmerged(Op op, std::vector<Value> operands, const Shape& result) {
    const Value merged = *std::ranges::find_if(operands, [&](Value x) { return is_merged(x); });
    const Shape split = merged.operand(0).shape();
    const auto fine = Refinement::of(split, merged.shape());
    if (!fine || std::ranges::adjacent_find(fine->in_first) != fine->in_first.end()) return {};
    Axes merged_into(split.size(), -1);
    for (std::size_t i = 0; i < fine->sizes.size(); ++i)
      merged_into[fine->in_first[i]] = fine->in_second[i];

    if (auto* reduce = std::get_if<op::Reduce>(&op)) {
      const Axes reduced = std::exchange(reduce->axes, {});
      for (int axis = 0; axis < std::ssize(split); ++axis) {
        if (std::ranges::count(reduced, merged_into[axis]) > 0) reduce->axes.push_back(axis);
      }
      if (reduce->axes.empty()) return {};
    } else if (!std::holds_alternative<op::Elementwise>(op) &&
               !std::holds_alternative<op::Cast>(op)) {
      return {};
    }
    for (Value& x : operands) x = x == merged ? x.operand(0) : split_as(x, split, merged_into);
    return ops::reshape(sunk(op, operands).front(), result);
  }

  /// A broadcast stays one, so that later passes can see it.
  static Value split_as(Value x, const Shape& split, const Axes& merged_into) {
    if (!x.from<op::Broadcast>()) return ops::reshape(x, split);
    Shape source = x.operand(0).shape();
    source.insert(source.begin(), x.rank() - source.size(), 1);
    Shape small = split;
    for (std::size_t axis = 0; axis < split.size(); ++axis) {
      const int whole = merged_into[axis];
      if (whole < 0 || source[whole] == x.shape()[whole]) continue;
      if (source[whole] != 1) return ops::reshape(x, split);
      small[axis] = 1;
    }
    return ops::broadcast_to(ops::reshape(x.operand(0), small), split);
  }

  const Program& program_;
  std::vector<bool> is_image_;
  std::set<ValueId> channels_last_;
};

}  // namespace

Program keep_channels_last(const Program& program) { return Sinker(program).run(); }

Program repeat_by_views(const Program& program) {
  return rewrite(program, [&](const Node& node, Rewriter& rewriter) -> Value {
    if (!node.as<op::Gather>() || node.operands.size() != 2) return {};
    const int axis = node.as<op::Gather>()->axis;
    const Value x = rewriter[node.operands[0]];
    const auto* indices = rewriter[node.operands[1]].from<op::Constant>();
    const Dim length = x.shape()[axis];
    if (!indices || indices->value.rank() != 1 || !length.is_constant() || length == 0) return {};
    const int64_t count = indices->value.size();
    const int64_t times = count / length.value();
    if (times < 2 || count != times * length.value()) return {};
    for (int64_t i = 0; i < count; ++i) {
      if (element(indices->value, i).to_int() != i / times) return {};
    }
    return ops::repeat(x, axis, times, count);
  });
}

}  // namespace cinter::passes
