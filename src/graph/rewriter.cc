#include "graph/rewriter.h"

#include <algorithm>

#include "base/tensor.h"
#include "graph/verify.h"
#include "host/registry.h"

namespace cinter {
namespace {

/// `values` has what each old value has become.
void emit_again(const Node& node, std::vector<Value>& values, Builder& builder) {
  std::vector<Value> operands;
  operands.reserve(node.operands.size());
  for (const ValueId operand : node.operands) operands.push_back(values[operand]);
  builder.set_source(node.source);
  const std::vector<Value> results = builder.emit_all(node.op, operands);
  for (std::size_t i = 0; i < results.size(); ++i) values[node.results[i]] = results[i];
}

}  // namespace

Rewriter::Rewriter(const Program& old) : old_(old), values_(old.values.size()) {
  for (const auto& [name, value] : old.inputs)
    values_[value] = builder_.input(name, old.type(value));
  for (const Guard& guard : old.guards) builder_.require(guard);
}

std::vector<Value> Rewriter::operands_of(const Node& node) {
  std::vector<Value> operands;
  operands.reserve(node.operands.size());
  for (const ValueId operand : node.operands) operands.push_back(values_[operand]);
  return operands;
}

void Rewriter::keep(const Node& node) { emit_again(node, values_, builder_); }

Program Rewriter::finish() {
  for (const auto& [name, value] : old_.outputs) builder_.output(name, values_[value]);
  return std::move(builder_).build();
}

Program rewrite(const Program& program, const Rule& rule) {
  Rewriter rewriter(program);
  for (const Node& node : program.nodes) {
    rewriter.builder().set_source(node.source);
    const Value result = node.results.size() == 1 ? rule(node, rewriter) : Value();
    if (result) {
      rewriter[node.results[0]] = result;
    } else {
      rewriter.keep(node);
    }
  }
  return rewriter.finish();
}

Program rewrite(const Program& program, const RewriteRule& rule) {
  verify(program);
  return rewrite(program, [&](const Node& node, Rewriter& rewriter) {
    return rule(node, rewriter.builder(), rewriter.operands_of(node));
  });
}

std::vector<Value> splice(const Program& program, std::span<const Value> arguments,
                          Builder& builder) {
  std::vector<Value> values(program.values.size());
  for (std::size_t i = 0; i < arguments.size(); ++i) values[program.inputs[i].value] = arguments[i];
  for (const Node& node : program.nodes) emit_again(node, values, builder);
  return values;
}

std::vector<Value> splice_fixed(const Program& program, const std::vector<bool>& fixed,
                                Builder& builder) {
  std::vector<Value> values(program.values.size());
  for (const Node& node : program.nodes) {
    if (!node.results.empty() && fixed[node.results[0]]) emit_again(node, values, builder);
  }
  return values;
}

std::vector<bool> find_fixed_values(const Program& program) {
  int64_t most_bytes = kMaxConjuredBytes;
  for (const Node& node : program.nodes) {
    if (const auto* constant = node.as<op::Constant>()) most_bytes += 64 * constant->value.bytes();
  }
  std::vector<bool> fixed(program.values.size());
  for (const Node& node : program.nodes) {
    const auto* call = node.as<op::CustomCall>();
    if (has_symbols(node.op) || has_effect(node) || (call && call->name == kEntropy) ||
        !std::ranges::all_of(node.operands, [&](ValueId x) { return fixed[x]; }))
      continue;
    for (const ValueId result : node.results) {
      const Type& type = program.type(result);
      fixed[result] = is_static(type.shape) && type.bytes().value() <= most_bytes;
    }
  }
  return fixed;
}

}  // namespace cinter
