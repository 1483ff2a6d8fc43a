#include "passes/sorts.h"

#include <algorithm>
#include <map>
#include <optional>

#include "graph/rewriter.h"
#include "host/sorting.h"
#include "ops/ops.h"
#include "passes/cleanup.h"

namespace cinter::passes {
namespace {

/// For each sort, how much of a row is read, if that is the same for all its readers.
std::map<const Node*, std::optional<Dim>> find_counts(const Program& program) {
  std::map<const Node*, std::optional<Dim>> counts;
  const auto note = [&](ValueId value, const std::optional<Dim>& count) {
    const Node* sort = program.producer(value);
    if (!sort || !sort->as<op::Sort>()) return;
    std::optional<Dim>& known = counts.try_emplace(sort, count).first->second;
    if (known != count) known.reset();
  };
  for (const Program::Named& output : program.outputs) note(output.value, std::nullopt);
  for (const Node& node : program.nodes) {
    const auto* slice = node.as<op::Slice>();
    const bool is_start =
        slice && !slice->shape.empty() && slice->starts.back() == 0 && slice->steps.back() == 1;
    for (const ValueId operand : node.operands)
      note(operand, is_start ? std::optional(slice->shape.back()) : std::nullopt);
  }
  return counts;
}

/// The one row that `x` repeats, as the positions beside a top-k's keys do, or else `x`.
Value one_row_if_alike(Value x) {
  if (!x.from<op::Broadcast>()) return x;
  const Value row = x.operand(0);
  const Dim& length = x.shape().back();
  const bool is_a_row =
      row.rank() > 0 && row.shape().back() == length && row.type().size() == length;
  return is_a_row ? ops::reshape(row, {length}) : x;
}

}  // namespace

Program shorten_sorts(const Program& program) {
  const std::map<const Node*, std::optional<Dim>> counts = find_counts(program);
  std::map<const Node*, std::vector<Value>> shortened;
  // k may be bound after the sort, so the top-k call is emitted at the sort's first reader.
  const Rule shorten = [&](const Node& node, Rewriter& rewriter) -> Value {
    const Node* sort = node.as<op::Slice>() ? program.producer(node.operands[0]) : nullptr;
    const std::optional<Dim> count = counts.contains(sort) ? counts.at(sort) : std::nullopt;
    if (!count) return {};
    Builder& builder = rewriter.builder();
    if (!shortened.contains(sort)) {
      op::CustomCall call{std::string(sort->as<op::Sort>()->descending ? kGreatest : kLeast), {}};
      std::vector<Value> operands = rewriter.operands_of(*sort);
      for (const Value x : operands) call.results.emplace_back(x.type()).shape.back() = *count;
      std::transform(operands.begin() + 1, operands.end(), operands.begin() + 1, one_row_if_alike);
      const Value flag = ops::scalar(builder, Scalar::from_int(DType::kBool, 0));
      operands.insert(operands.begin(), ops::broadcast_to(flag, {*count, 0}));
      shortened[sort] = builder.emit_all(call, operands);
    }
    const auto place = std::ranges::find(sort->results, node.operands[0]) - sort->results.begin();
    return builder.emit(node.op, {shortened[sort][place]});
  };
  return counts.empty() ? program : remove_dead_code(rewrite(program, shorten));
}

}  // namespace cinter::passes
