#include "import/paddle/scope.h"

#include <algorithm>

#include "base/error.h"
#include "import/paddle/table.h"

namespace cinter::paddle_import {

void Scope::run(const Block& block) {
  // A loop's body may be converted several times, and so may each loop in it.
  constexpr int64_t kMaxOps = 500'000;
  const std::string caller = site_.builder().source();
  for (const Operation& op : block.operations) {
    if (++context_.converted > kMaxOps) fail("it takes more than {} ops to convert", kMaxOps);
    site_.builder().set_source(op.name);
    with_context(fmt::format("node '{}' ({})", op.name, op.type), [&] {
      try {
        convert(op);
      } catch (const NotStatic& error) {
        site_.need_static(error.size, error.what());
      }
    });
  }
  site_.builder().set_source(caller);
}

void Scope::convert(const Operation& op) {
  const Converter& converter = converters().at(op.type);
  Call call(*this, op, words_in(converter.operands));
  const std::vector<Values> results = converter.convert(call).slots;
  call.expect_all_used();
  // Other results serve only training. They stay undefined, so that a use of one is an error.
  const std::vector<std::string_view> names = words_in(converter.results);
  for (std::size_t i = 0; i < op.results.size(); ++i) {
    const auto& [name, variables] = op.results[i];
    const std::size_t place = name.empty() ? i : std::ranges::find(names, name) - names.begin();
    if (place < results.size() && !variables.empty()) store(variables, results[place]);
  }
}

void Scope::store(const Names& variables, Values values) {
  for (Value& value : values) value = site_.with_short_sizes(site_.evaluator().fold(value));
  if (variables.size() == 1 && values.size() != 1) return define(variables[0], values);
  if (variables.size() != values.size())
    fail("it gives {} tensors, but has {} results", values.size(), variables.size());
  const Description& program = context_.program;
  for (std::size_t i = 0; i < values.size(); ++i) {
    // Before Paddle 2.5 nothing had rank 0, and later ops count on the [1] that stood for it.
    const auto type = program.types.find(variables[i]);
    const bool is_boxed = program.is_legacy && values[i].rank() == 0 &&
                          type != program.types.end() && type->second.shape == Ints{1};
    define(variables[i], {is_boxed ? ops::reshape(values[i], {1}) : values[i]});
  }
}

void Scope::define(const std::string& variable, Values values) {
  variables_[variable] = std::move(values);
}

bool Scope::has(const std::string& variable) const {
  return variables_.contains(variable) || (outer_ && outer_->has(variable));
}

Values Scope::tensors(const Names& variables) const {
  Values values;
  for (const std::string& variable : variables) {
    const Scope* owner = this;
    while (owner && !owner->variables_.contains(variable)) owner = owner->outer_;
    if (!owner) fail("'{}' is never written, or is a result that only training has", variable);
    for (const Value value : owner->variables_.at(variable)) values.push_back(site_.admit(value));
    if (values.size() > kMaxListLength) fail("a list has more than {} tensors", kMaxListLength);
  }
  return values;
}

Value Scope::tensor(const std::string& variable) const {
  const Values values = tensors({variable});
  if (values.size() != 1) fail("'{}' must be a tensor, but is a list", variable);
  return values[0];
}

void Scope::name_values() const {
  for (const auto& [variable, values] : variables_) {
    if (values.size() == 1 && values[0].producer()) site_.builder().name(values[0], variable);
  }
}

}  // namespace cinter::paddle_import
