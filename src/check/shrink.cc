#include "check/shrink.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "base/error.h"
#include "graph/rewriter.h"
#include "graph/text.h"
#include "reference/interpreter.h"

namespace cinter::check {
namespace {

/// A part of a program: what `outputs` need, back to `cuts`.
struct Part {
  std::vector<ValueId> outputs;
  std::set<ValueId> cuts;
};

class Shrinker {
 public:
  Shrinker(const Case& whole, const std::function<bool(const Case&)>& fails)
      : program_(whole.program),
        sizes_(bind_inputs(program_.ports(program_.inputs), whole.inputs)),
        fails_(fails) {
    Program open = program_;
    open.outputs.clear();
    for (ValueId value = 0; value < std::ssize(open.values); ++value)
      open.outputs.push_back({"", value});
    values_ = reference::run(open, whole.inputs, {.asserts = false});
    for (const Program::Named& output : program_.outputs) best_.outputs.push_back(output.value);
    for (const Program::Named& input : program_.inputs) best_.cuts.insert(input.value);
  }

  Case run() {
    while (end_earlier() || start_later()) {
    }
    return build(best_);
  }

 private:
  /// An earlier end drops more ops, so those are tried first. So are later starts.
  bool end_earlier() {
    return std::ranges::any_of(made_in(best_), [&](ValueId value) {
      return best_.outputs != std::vector{value} && accept({{value}, best_.cuts});
    });
  }

  bool start_later() {
    const std::vector<ValueId> values = made_in(best_);
    return std::ranges::any_of(std::views::reverse(values), [&](ValueId value) {
      Part part = best_;
      part.cuts.insert(value);
      const std::vector<Symbol> symbols = symbols_in(program_.type(value).size());
      const auto is_known = [&](const Symbol& symbol) { return sizes_.contains(symbol); };
      return std::ranges::count(part.outputs, value) == 0 &&
             std::ranges::all_of(symbols, is_known) && accept(part);
    });
  }

  bool accept(const Part& part) {
    if (!fails_(build(part))) return false;
    best_ = part;
    return true;
  }

  [[nodiscard]] std::vector<const Node*> nodes_in(const Part& part) const {
    std::set<ValueId> needed(part.outputs.begin(), part.outputs.end());
    const auto is_wanted = [&](ValueId x) { return needed.contains(x) && !part.cuts.contains(x); };
    std::vector<const Node*> nodes;
    for (const Node& node : std::views::reverse(program_.nodes)) {
      if (bound_by(node.op).empty() && std::ranges::none_of(node.results, is_wanted)) continue;
      needed.insert(node.operands.begin(), node.operands.end());
      nodes.insert(nodes.begin(), &node);
    }
    return nodes;
  }

  [[nodiscard]] std::vector<ValueId> made_in(const Part& part) const {
    std::vector<ValueId> values;
    for (const Node* node : nodes_in(part)) {
      std::ranges::copy_if(node->results, std::back_inserter(values),
                           [&](ValueId x) { return !part.cuts.contains(x); });
    }
    return values;
  }

  [[nodiscard]] Case build(const Part& part) const {
    Builder builder;
    std::vector<Tensor> inputs;
    std::map<ValueId, Value> copies;
    const auto copy_of = [&](ValueId value) {
      if (!copies.contains(value)) {
        copies[value] = builder.input("", program_.type(value));
        inputs.push_back(values_[value]);
      }
      return copies[value];
    };
    for (const Node* node : nodes_in(part)) {
      std::vector<Value> operands;
      for (const ValueId operand : node->operands) operands.push_back(copy_of(operand));
      builder.set_source(node->source);
      const std::vector<Value> results = builder.emit_all(node->op, operands);
      for (std::size_t i = 0; i < results.size(); ++i) {
        if (!part.cuts.contains(node->results[i])) copies[node->results[i]] = results[i];
      }
    }
    for (const ValueId output : part.outputs) builder.output("", copy_of(output));
    return make_case(builder.program(), std::move(inputs), sizes_);
  }

  const Program& program_;
  Bindings sizes_;
  const std::function<bool(const Case&)>& fails_;
  std::vector<Tensor> values_;
  Part best_;
};

}  // namespace

Case make_case(const Program& program, std::vector<Tensor> inputs, const Bindings& sizes) {
  Builder builder;
  std::vector<Value> arguments;
  std::vector<Dim> axes;
  for (const Port& port : program.ports(program.inputs)) {
    arguments.push_back(builder.input(fmt::format("x{}", arguments.size()), port.type));
    axes.insert(axes.end(), port.type.shape.begin(), port.type.shape.end());
  }
  for (const Symbol& symbol : symbols_in(program)) {
    if (std::ranges::count(axes, Dim(symbol)) > 0 || !sizes.contains(symbol)) continue;
    builder.input(fmt::format("size{}", inputs.size()), {DType::kBool, {symbol, 0}});
    inputs.push_back(Tensor(DType::kBool, {sizes.at(symbol), 0}));
  }
  const std::vector<Value> values = splice(program, arguments, builder);
  for (const Program::Named& output : program.outputs)
    builder.output(fmt::format("y{}", builder.program().outputs.size()), values[output.value]);
  return {std::move(builder).build(), std::move(inputs)};
}

Case shrink(const Case& failing, const std::function<bool(const Case&)>& fails) {
  return Shrinker(failing, fails).run();
}

}  // namespace cinter::check
