#include "import/common/evaluator.h"

#include <algorithm>
#include <span>
#include <utility>

#include "base/error.h"
#include "base/tensor.h"
#include "ops/ops.h"
#include "reference/interpreter.h"

namespace cinter::importing {
namespace {

using Elements = Evaluator::Elements;
using Result = std::optional<Element>;
using Point = std::vector<int64_t>;

/// More than any list of sizes has, and few enough that no weight is ever computed on.
constexpr int64_t kMaxElements = 256;
/// Products of sums grow fast. No real shape comes near this.
constexpr std::size_t kMaxTerms = 32;

Point point_at(int64_t position, const Shape& shape) {
  Point point(shape.size());
  for (std::size_t axis = shape.size(); axis-- > 0; position /= shape[axis].value()) {
    point[axis] = position % shape[axis].value();
  }
  return point;
}

struct Operand {
  const Type& type;
  const Elements& elements;

  [[nodiscard]] int64_t length(int axis) const { return type.shape[axis].value(); }

  /// Nothing outside the tensor: that is an error for the run to report.
  [[nodiscard]] Result at(const Point& point) const {
    int64_t position = 0;
    for (int axis = 0; axis < type.rank(); ++axis) {
      if (point[axis] < 0 || point[axis] >= length(axis)) return std::nullopt;
      position = position * length(axis) + point[axis];
    }
    return elements[position];
  }
};

/// One element of a result, with an overload for each primitive that shapes are computed with.
struct ElementAt {
  Builder& builder;
  std::span<const Operand> in;
  int64_t position;
  Point point;

  Result operator()(const op::Constant& o) const { return element_of(element(o.value, position)); }
  Result operator()(const op::Iota& /*o*/) const { return Element{position}; }
  Result operator()(const op::Size& o) const { return Element{o.value}; }
  Result operator()(const op::Reshape& /*o*/) const { return in[0].elements[position]; }

  Result operator()(const op::Elementwise& o) const {
    Elements operands;
    for (const Operand& operand : in) operands.push_back(operand.elements[position]);
    return compute(builder, o.op, in.back().type.dtype, operands);
  }

  Result operator()(const op::Cast& o) const {
    return convert(builder, in[0].elements[position], in[0].type.dtype, o.dtype);
  }

  Result operator()(const op::Broadcast& /*o*/) const {
    Point source(point.end() - in[0].type.rank(), point.end());
    for (int axis = 0; axis < in[0].type.rank(); ++axis) {
      if (in[0].length(axis) == 1) source[axis] = 0;
    }
    return in[0].at(source);
  }

  Result operator()(const op::Transpose& o) const {
    Point source(point.size());
    for (std::size_t axis = 0; axis < point.size(); ++axis)
      source[o.permutation[axis]] = point[axis];
    return in[0].at(source);
  }

  Result operator()(const op::Slice& o) const {
    if (!is_static(o.starts)) return std::nullopt;
    Point source;
    for (std::size_t axis = 0; axis < point.size(); ++axis) {
      source.push_back(o.starts[axis].value() + point[axis] * o.steps[axis]);
    }
    return in[0].at(source);
  }

  Result operator()(const op::Concat& o) const {
    Point source = point;
    auto part = in.begin();
    for (; source[o.axis] >= part->length(o.axis); ++part) source[o.axis] -= part->length(o.axis);
    return part->at(source);
  }

  Result operator()(const op::Gather& o) const {
    const auto first = point.begin() + o.axis;
    const auto last = first + in[1].type.rank();
    Point source(point.begin(), first);
    for (const Operand& indices : in.subspan(1)) {
      const Dim index = indices.at({first, last}).value().count;
      if (!index.is_constant()) return std::nullopt;
      const int64_t length = in[0].length(static_cast<int>(source.size()));
      source.push_back(index.value() + (index.value() < 0 ? length : 0));
    }
    source.insert(source.end(), last, point.end());
    return in[0].at(source);
  }

  Result operator()(const op::Reduce& o) const {
    const Type& type = in[0].type;
    if (is_float(type.dtype)) return std::nullopt;  // The order of rounding is unspecified.
    Result total = element_of(identity_of(o.combiner, type.dtype).value());
    bool first = true;
    for (int64_t i = 0; total && i < std::ssize(in[0].elements); ++i) {
      Point kept = point_at(i, type.shape);
      for (std::size_t a = o.axes.size(); a-- > 0;) kept.erase(kept.begin() + o.axes[a]);
      if (kept != point) continue;
      const Element& next = in[0].elements[i];
      total = first ? next : compute(builder, o.combiner, type.dtype, Elements{*total, next});
      first = false;
    }
    return total;
  }

  Result operator()(const auto& /*any other op*/) const { return std::nullopt; }
};

std::optional<Elements> by_rules(Value value, std::span<const Operand> operands) {
  Elements elements;
  for (int64_t i = 0; i < value.type().size().value(); ++i) {
    const ElementAt rule{value.builder(), operands, i, point_at(i, value.shape())};
    const Result result = std::visit(rule, value.producer()->op);
    if (!result || result->count.terms().size() > kMaxTerms) return std::nullopt;
    elements.push_back(*result);
  }
  return elements;
}

/// Any other op, where no symbol is involved.
std::optional<Elements> by_interpreter(Value value, std::span<const Operand> operands) {
  const Node& node = *value.producer();
  const bool is_plain =
      kind_of(node.op) != OpKind::kOpaque || node.as<op::Scan>() || node.as<op::Scatter>();
  if (!is_plain || has_symbols(node.op)) return std::nullopt;
  std::vector<Tensor> tensors;
  for (const auto& [type, elements] : operands) {
    std::byte* next = tensors.emplace_back(type.dtype, evaluate(type.shape, {})).data();
    for (const Element& x : elements) {
      if (!x.count.is_constant()) return std::nullopt;
      scalar_of(x, type.dtype).store(std::exchange(next, next + size_of(type.dtype)));
    }
  }
  std::vector<Type> types;
  for (const ValueId each : node.results) types.push_back(value.builder().program().type(each));
  const auto place = std::ranges::find(node.results, value.id()) - node.results.begin();
  const Tensor result = reference::evaluate(node, tensors, types)[place];
  Elements elements;
  for (int64_t i = 0; i < result.size(); ++i) {
    const Result x = element_of(element(result, i));
    if (!x) return std::nullopt;
    elements.push_back(*x);
  }
  return elements;
}

}  // namespace

bool is_small(const Type& type) {
  return is_static(type.shape) && type.size().value() <= kMaxElements && !is_narrow(type.dtype);
}

std::vector<Value> operands_of(Value value) {
  std::vector<Value> operands;
  for (int i = 0; value.producer() && i < std::ssize(value.producer()->operands); ++i) {
    operands.push_back(value.operand(i));
  }
  return operands;
}

const Elements* Evaluator::known(Value value) {
  // An explicit stack, since a long chain of ops could overflow the call stack.
  for (std::vector pending{value}; !pending.empty();) {
    const Value next = pending.back();
    const std::size_t depth = pending.size();
    if (!memo_.contains(next.id())) {
      const bool hopeful = next.producer() && is_small(next.type());
      for (const Value operand : operands_of(next)) {
        if (hopeful && !memo_.contains(operand.id())) pending.push_back(operand);
      }
      if (pending.size() > depth) continue;
      memo_.emplace(next.id(), hopeful ? evaluate_producer(next) : std::nullopt);
    }
    pending.pop_back();
  }
  const std::optional<Elements>& elements = memo_.at(value.id());
  return elements ? &*elements : nullptr;
}

std::optional<Elements> Evaluator::evaluate_producer(Value value) const {
  std::vector<Operand> operands;
  for (const Value operand : operands_of(value)) {
    const std::optional<Elements>& elements = memo_.at(operand.id());
    if (!elements) return std::nullopt;
    operands.push_back({operand.type(), *elements});
  }
  try {
    std::optional<Elements> elements = by_rules(value, operands);
    return elements ? elements : by_interpreter(value, operands);
  } catch (const Error& error) {
    // Sizes refuse to overflow. Integers wrap, so this is data, and is left to a kernel.
    if (error.kind() != Error::Kind::kBadInput) throw;
    return std::nullopt;
  }
}

const Elements* Evaluator::reconsider(Value value) {
  memo_.erase(value.id());
  return known(value);
}

const Elements& Evaluator::assume(Value value, Elements elements) {
  return memo_[value.id()].emplace(std::move(elements));
}

Value Evaluator::fold(Value value) {
  const bool plain = value.from<op::Constant>() || value.from<op::Size>() || value.from<op::Iota>();
  if (plain || value.dtype() != DType::kI64 || value.rank() > 1) return value;
  const Elements* elements = known(value);
  if (elements == nullptr) return value;
  Shape sizes;
  for (const Element& size : *elements) sizes.push_back(size.count);
  if (value.rank() == 0) return ops::size_value(value.builder(), sizes.front());
  // Each symbolic element costs ops of its own, which only a list as short as a shape repays.
  if (sizes.size() > kMaxRank && !is_static(sizes)) return value;
  return ops::size_vector(value.builder(), sizes);
}

}  // namespace cinter::importing
