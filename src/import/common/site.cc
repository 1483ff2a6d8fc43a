#include "import/common/site.h"

#include <algorithm>
#include <functional>

#include "base/dim_bounds.h"
#include "base/dim_simplify.h"
#include "base/error.h"
#include "ops/ops.h"

namespace cinter::importing {
namespace {

using Elements = Evaluator::Elements;

bool is_list_of_sizes(Value value) {
  const bool is_index = value.dtype() == DType::kI32 || value.dtype() == DType::kI64;
  return is_index && is_small(value.type()) && value.type().size().value() <= int64_t{2} * kMaxRank;
}

/// Whether `value` only moves its operands' elements, or adds, subtracts or multiplies them.
/// Binding symbols to the operands instead keeps the elements that are known, and lets other sizes
/// relate to them.
bool is_transparent(Value value) {
  const Node* node = value.producer();
  if (!node || !std::ranges::all_of(operands_of(value), is_list_of_sizes)) return false;
  if (const auto* o = node->as<op::Elementwise>())
    return o->op == ScalarOp::kAdd || o->op == ScalarOp::kSub || o->op == ScalarOp::kMul;
  const OpKind kind = kind_of(node->op);
  return kind == OpKind::kInjective || kind == OpKind::kBroadcast || node->as<op::Cast>();
}

bool is_flag(Value value) { return value.type().size() == 1 && !is_float(value.dtype()); }

}  // namespace

Value Site::admit(Value value) {
  if (!value || &value.builder() == &builder_) return value;
  const Value original = outer_->admit(value);
  const Value own = body_->capture(original);
  if (originals_.emplace(own.id(), original).second && !own.producer()) {
    if (const Elements* elements = outer_->evaluator_.known(original))
      evaluator_.assume(own, *elements);
  }
  return own;
}

Shape Site::sizes(Value value, bool fixes_inputs) {
  if (!is_small(value.type())) {
    fail("it has {} elements, which is too many for a list of sizes",
         ops::static_size(value.type().size(), "its length"));
  }
  constexpr int kMaxDepth = 32;
  Shape sizes;
  for (const Element& size : settle(value, fixes_inputs, kMaxDepth)) sizes.push_back(size.count);
  return sizes;
}

const Elements& Site::settle(Value value, bool fixes_inputs, int depth) {
  if (const Elements* elements = evaluator_.known(value)) return *elements;
  if (fixes_inputs && input_name(value)) return constants(value);
  if (depth > 0 && is_transparent(value)) {
    for (const Value operand : operands_of(value)) settle(operand, fixes_inputs, depth - 1);
    if (const Elements* elements = evaluator_.reconsider(value)) return *elements;
  }
  Causes causes;
  trace(value, causes);
  const Value list = ops::reshape(ops::cast(value, DType::kI64), {value.type().size()});
  Elements elements;
  for (int64_t i = 0; i < list.shape()[0].value(); ++i) {
    const Symbol size(builder_.source(), {-kMaxDim, kMaxDim});
    const Value one = ops::reshape(ops::slice(list, 0, i, 1), {});
    builder_.emit_all(op::BindSize{size}, {&one, 1});
    root().bound_.emplace(size, causes);
    elements.push_back({size});
  }
  return evaluator_.assume(value, std::move(elements));
}

const Elements& Site::constants(Value value) {
  const Elements* elements = evaluator_.known(value);
  if (elements && std::ranges::all_of(*elements, &Dim::is_constant, &Element::count))
    return *elements;
  Causes causes;
  trace(value, causes);
  causes.raise("it must be known before the run");
}

bool Site::decide(Value condition) {
  condition = ops::reshape(condition, {});
  const Elements* known = evaluator_.known(condition);
  Causes causes;
  trace(condition, causes);
  if (!known || known->front().count.is_constant() || !causes.values.empty() ||
      !causes.obstacle.empty())
    return constants(condition).front().count != 0;

  // Only the answer is fixed, so that all sizes which give it share one compilation.
  const Dim& truth = known->front().count;
  const Bindings* sizes = root().run_sizes_;
  if (!sizes ||
      !std::ranges::all_of(symbols_in(truth), [&](const Symbol& s) { return sizes->contains(s); }))
    causes.raise("the condition must be known before the run");
  const int64_t answer = evaluate(truth, *sizes);
  root().premises_.push_back({truth, Guard::Relation::kEqual, answer, "", ""});
  return answer != 0;
}

bool Site::assume(Value condition, bool likely, std::string_view claim) {
  condition = ops::reshape(condition, {});
  if (!evaluator_.known(condition)) {
    const Dim bound = sizes(ops::cast(condition, DType::kI64)).front();
    evaluator_.assume(condition, {{bound}});
  }
  const Dim truth = evaluator_.known(condition)->front().count;
  if (truth.is_constant()) return truth != 0;
  const auto asked = std::ranges::find(answers_, truth, &std::pair<Dim, bool>::first);
  if (asked != answers_.end()) return asked->second;

  const int question = questions_++;
  if (assumed_ && assumed_->probe == question) throw Question(likely ? ~condition : condition);
  const bool answer = likely != (assumed_ && assumed_->unlikely.contains(question));
  const std::string text = fmt::format("it is {} that {}", answer, claim);
  builder_.require({truth, Guard::Relation::kEqual, answer ? 1 : 0,
                    outer_ ? fmt::format("what follows only works where {}", text)
                           : describe_assumption(question, text),
                    ""});
  answers_.emplace_back(truth, answer);
  return answer;
}

bool Site::decide_or_assume(Value condition, std::string_view claim) {
  Causes causes;
  trace(condition, causes);
  return assumed_ && causes.has_data ? assume(condition, false, claim) : decide(condition);
}

Dim Site::abbreviate(const Dim& formula, Range range) {
  if (formula.is_constant()) return formula;
  if (const auto known = abbreviations_.find(formula); known != abbreviations_.end())
    return known->second;
  const Symbol size = ops::abbreviate(builder_, formula, range);
  trace(formula, root().bound_[size]);
  return abbreviations_[formula] = size;
}

Value Site::with_short_sizes(Value value) {
  // Well above what a pyramid of images comes to, since a symbol hides how sizes relate.
  constexpr int kMostAtoms = 64;
  Shape shape = value.shape();
  for (Dim& size : shape) {
    if (complexity(size) <= kMostAtoms) continue;
    const auto [lo, hi] = range_of(size);
    size = abbreviate(size, {std::max<int64_t>(lo, 0), std::min(hi, kMaxDim)});
  }
  return ops::retyped(value, shape);
}

void Site::need_static(const Dim& size, const std::string& message) {
  Causes causes;
  trace(size, causes);
  causes.raise(message);
}

void Site::Causes::raise(const std::string& message) const {
  if (!obstacle.empty()) fail("{}, and depends on {}", message, obstacle);
  if (values.empty() && sizes.empty()) fail("{}, and can't be evaluated that early", message);
  const std::string cause = values.empty()
                                ? fmt::format("the size '{}'", sizes.begin()->name())
                                : fmt::format("the value of input '{}'", *values.begin());
  throw NeedsRun(fmt::format("{}, and depends on {}", message, cause), values, sizes);
}

const std::string* Site::input_name(Value value) const {
  if (outer_) {
    const auto original = originals_.find(value.id());
    return original == originals_.end() ? nullptr : outer_->input_name(original->second);
  }
  const std::vector<Program::Named>& inputs = builder_.program().inputs;
  const auto input = std::ranges::find(inputs, value.id(), &Program::Named::value);
  return input == inputs.end() ? nullptr : &input->name;
}

void Site::trace(Value value, Causes& causes) {
  // Operands come before their users, so taking the latest first visits nothing twice.
  for (std::set<ValueId, std::greater<>> pending{value.id()};
       !pending.empty() && (causes.obstacle.empty() || !causes.has_data);) {
    const Value next(&builder_, pending.extract(pending.begin()).value());
    if (const Elements* elements = evaluator_.known(next)) {
      for (const Element& x : *elements) trace(x.count, causes);
      continue;
    }
    for (const Dim& size : next.shape()) trace(size, causes);
    if (is_static(next.shape()) && !is_small(next.type())) {
      const std::string* input = input_name(next);
      causes.obstacle =
          fmt::format("the {} of {} '{}'", to_string(next.type()), input ? "input" : "node",
                      input             ? *input
                      : next.producer() ? next.producer()->source
                                        : "");
      causes.has_data = true;
    } else if (next.producer()) {
      if (const auto* slice = next.from<op::Slice>()) {
        for (const Dim& start : slice->starts) trace(start, causes);
      }
      for (const Value operand : operands_of(next)) pending.insert(operand.id());
    } else if (originals_.contains(next.id())) {
      outer_->trace(originals_.at(next.id()), causes);
    } else {
      causes.has_data |= !is_flag(next);
      if (outer_) causes.obstacle = "a loop's iteration";
      if (!outer_ && is_static(next.shape())) causes.values.insert(*input_name(next));
    }
  }
}

void Site::trace(const Dim& size, Causes& causes) {
  const Program& whole = root().builder_.program();
  for (const Symbol& symbol : symbols_in(size)) {
    const auto has_it = [&](const Program::Named& input) {
      return std::ranges::count(whole.type(input.value).shape, Dim(symbol)) > 0;
    };
    if (const auto bound = root().bound_.find(symbol); bound != root().bound_.end()) {
      const Causes& its = bound->second;
      causes.values.insert(its.values.begin(), its.values.end());
      causes.sizes.insert(its.sizes.begin(), its.sizes.end());
      if (!its.obstacle.empty()) causes.obstacle = its.obstacle;
      causes.has_data |= its.has_data;
    } else if (std::ranges::any_of(whole.inputs, has_it)) {
      causes.sizes.insert(symbol);
    } else {
      causes.obstacle = fmt::format("the size '{}', which data decides", symbol.name());
      causes.has_data = true;
    }
  }
}

}  // namespace cinter::importing
