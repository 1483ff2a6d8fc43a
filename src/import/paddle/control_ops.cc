// Branches, loops and assertions.

#include <algorithm>
#include <array>
#include <functional>
#include <ranges>
#include <set>

#include "import/common/idioms.h"
#include "import/paddle/table.h"

namespace cinter::paddle_import {
namespace {

using namespace ops;

void collect_writes(const std::vector<Block>& blocks, std::set<std::string>& variables) {
  for (const Block& block : blocks) {
    for (const Operation& op : block.operations) {
      for (const Slot& slot : op.results)
        variables.insert(slot.variables.begin(), slot.variables.end());
      collect_writes(op.blocks, variables);
    }
  }
}

/// The outer variables that the op's blocks write, and that anything reads.
Names changed_by(const Call& call) {
  std::set<std::string> variables;
  collect_writes(call.operation().blocks, variables);
  std::erase_if(variables, [&](const std::string& variable) {
    return !call.scope().has(variable) || !call.scope().context().read.contains(variable);
  });
  return {variables.begin(), variables.end()};
}

const std::vector<Block>& blocks_of(const Call& call, std::size_t count) {
  const std::vector<Block>& blocks = call.operation().blocks;
  if (blocks.size() != count) fail("it has {} blocks, and must have {}", blocks.size(), count);
  return blocks;
}

template <class T>
std::vector<T> joined(std::vector<T> first, const std::vector<T>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Values one_each(const Scope& scope, const Names& variables) {
  Values values;
  for (const std::string& variable : variables) values.push_back(scope.tensor(variable));
  return values;
}

/// Gives `variables` the last of `values`, and returns the others.
Values pass_on(Scope& scope, const Names& variables, Values values) {
  for (const std::string& variable : std::views::reverse(variables)) {
    scope.define(variable, {values.back()});
    values.pop_back();
  }
  return values;
}

/// What a block sees, where it is a region of its own.
struct Inside {
  Inside(const Call& call, Body& body) : site(body, call.site()), scope(call.scope(), site) {}

  Site site;
  Scope scope;
};

/// The type of `x`, with 0 for each symbol that has a value only in its own program.
Type type_outside(Value x) {
  Substitution zeros;
  for (const Node& node : x.builder().program().nodes) {
    for (const Symbol& symbol : bound_by(node.op)) zeros.emplace(symbol, 0);
  }
  Type type = x.type();
  for (Dim& size : type.shape) size = substitute(size, zeros);
  return type;
}

/// Whether a variable holds the old format's placeholder for "undefined": a magic number, or a
/// scalar where several axes are declared.
bool is_undefined(const Scope& scope, const std::string& variable) {
  if (!scope.context().program.is_legacy || !scope.has(variable)) return false;
  const Values held = scope.tensors({variable});
  if (held.size() != 1 || held[0].type().size() != 1) return false;
  const std::optional<Scalar> value = uniform_value(held[0]);
  const auto& types = scope.context().program.types;
  const bool lacks_axes =
      held[0].shape().empty() && types.contains(variable) && types.at(variable).shape.size() > 1;
  return value && (lacks_axes || static_cast<float>(value->to_double()) == 1.77113e27F);
}

/// A region can only update a variable that has a type, which an empty array and an undefined
/// variable lack. So `block` is converted once as a trial, and each such variable in `before` gets
/// the type of its counterpart in `after`. The first entries of `before` are the block's arguments.
void find_types(Call& call, const Block& block, const Names& before, const Names& after) {
  Scope& scope = call.scope();
  const auto is_untyped = [&](const std::string& variable) {
    return scope.tensors({variable}).empty() || is_undefined(scope, variable);
  };
  if (std::ranges::none_of(before, is_untyped)) return;
  Body trial(call.builder());
  Inside inside(call, trial);
  for (std::size_t i = 0; i < before.size(); ++i) {
    Values held = inside.scope.tensors({before[i]});
    // Known values would decide its branches as in the first iteration, which may write nothing.
    if (!is_untyped(before[i])) held = {trial.builder().input("", scope.tensor(before[i]).type())};
    inside.scope.define(i < block.arguments.size() ? block.arguments[i] : before[i], held);
  }
  inside.scope.run(block);
  for (std::size_t i = 0; i < before.size(); ++i) {
    if (!is_untyped(before[i]) || inside.scope.tensors({after[i]}).empty()) continue;
    if (is_undefined(inside.scope, after[i])) continue;
    auto [dtype, shape] = type_outside(inside.scope.tensor(after[i]));
    if (scope.is_array(before[i]) && !shape.empty()) shape[0] = 0;
    scope.define(before[i], {call.builder().full(shape, 0, dtype)});
  }
}

Value truth_of(Value condition) { return cast(reshape(condition, {}), DType::kBool); }

/// Keeps only the branch that is taken where that is known, or where the two can't be one op: they
/// differ in rank, or one is wrong for these sizes.
Values branch(Call& call, Value condition, const std::function<Values()>& both,
              const std::function<Values(bool)>& one) {
  const auto taken = [&] {
    return one(call.site().decide_or_assume(condition, "the condition holds"));
  };
  const auto* known = call.site().evaluator().known(condition);
  return known && known->front().count.is_constant() ? taken() : importing::either(both, taken);
}

Outputs convert_if(Call& call) {
  const Value condition = truth_of(call.tensor("condition"));
  const std::vector<Block>& blocks = blocks_of(call, 2);
  const Names changed = changed_by(call);
  const auto region = [&](const Block& block) {
    return [&](Body& body) {
      Inside inside(call, body);
      inside.scope.run(block);
      return one_each(inside.scope, joined(block.results, changed));
    };
  };
  const auto both = [&] {
    for (const Block& block : blocks) find_types(call, block, changed, changed);
    return pass_on(call.scope(), changed, choose(condition, region(blocks[0]), region(blocks[1])));
  };
  return branch(call, condition, both, [&](bool truth) {
    const Block& block = blocks[truth ? 0 : 1];
    call.scope().run(block);
    return one_each(call.scope(), block.results);
  });
}

/// The old format's `if` has no `else`. Where it is skipped, its new variables hold zeros, which
/// the `select_input` after it never picks.
Outputs convert_conditional_block(Call& call) {
  call.expect("is_scalar_condition", 1);
  const Value condition = truth_of(call.tensor("condition"));
  const Block& block = blocks_of(call, 1)[0];
  const Names changed = changed_by(call);
  Names fresh;
  std::vector<Type> types;
  const auto then = [&](Body& body) {
    Inside inside(call, body);
    inside.scope.run(block);
    for (const Slot& slot : call.operation().results) {
      for (const std::string& variable : slot.variables) {
        if (call.scope().has(variable) || !inside.scope.has(variable)) continue;
        fresh.push_back(variable);
        types.push_back(type_outside(inside.scope.tensor(variable)));
      }
    }
    return one_each(inside.scope, joined(changed, fresh));
  };
  const auto otherwise = [&](Body& body) {
    Values values = one_each(Inside(call, body).scope, changed);
    for (const auto& [dtype, shape] : types) values.push_back(body.builder().full(shape, 0, dtype));
    return values;
  };
  const auto both = [&] {
    find_types(call, block, changed, changed);
    const Values values = choose(condition, then, otherwise);
    return pass_on(call.scope(), joined(changed, fresh), values);
  };
  branch(call, condition, both, [&](bool truth) {
    if (truth) call.scope().run(block);
    return Values();
  });
  return std::vector<Values>();
}

Outputs convert_select_input(Call& call) {
  const Names options = call.variables("x");
  if (options.size() != 2) fail("it has {} inputs, and only 2 are supported", options.size());
  const Value condition = truth_of(call.tensor("mask"));
  // If one branch leaves the variable undefined, only the other branch's value can matter.
  for (const int way : {0, 1}) {
    if (is_undefined(call.scope(), options[way]) && call.scope().has(options[1 - way]))
      return call.scope().tensor(options[1 - way]);
  }
  const auto pick = [&](const std::string& variable) {
    return [&](Body& body) { return Values{body.capture(call.scope().tensor(variable))}; };
  };
  return branch(
      call, condition, [&] { return choose(condition, pick(options[1]), pick(options[0])); },
      [&](bool truth) { return Values{call.scope().tensor(options[truth ? 1 : 0])}; });
}

Outputs convert_while(Call& call) {
  const Value condition = truth_of(call.tensor("condition"));
  const Block& block = blocks_of(call, 1)[0];
  const Names given = call.variables("carried");
  if (block.arguments.size() != given.size() || block.results.size() != given.size() + 1) {
    fail("it carries {} values, but its block takes {} and gives {}", given.size(),
         block.arguments.size(), block.results.size());
  }
  const Names changed = changed_by(call);
  const Names before = joined(given, changed);
  const Names after = joined(Names(block.results.begin() + 1, block.results.end()), changed);
  find_types(call, block, before, after);
  const auto step = [&](Body& body, Value /*iteration*/, const Values& carried) {
    Inside inside(call, body);
    pass_on(inside.scope, joined(block.arguments, changed), carried);
    inside.scope.run(block);
    return Iteration{
        one_each(inside.scope, after), {}, truth_of(inside.scope.tensor(block.results[0]))};
  };
  return pass_on(call.scope(), changed,
                 repeat({}, condition, one_each(call.scope(), before), step));
}

Outputs convert_assert(Call& call) {
  call.ignore("data summarize");
  return assert_true(cast(call.tensor("cond"), DType::kBool), "the model's assertion failed");
}

constexpr auto kConverters = std::to_array<Converter>({
    {"assert", convert_assert, "cond data"},
    {"conditional_block", convert_conditional_block, "condition"},
    {"if", convert_if, "condition"},
    {"select_input", convert_select_input, "x mask"},
    {"while", convert_while, "condition carried"},
});

}  // namespace

Converters control_converters() { return kConverters; }

}  // namespace cinter::paddle_import
