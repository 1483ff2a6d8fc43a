#include "passes/insert_checks.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "base/error.h"
#include "graph/library_call.h"
#include "graph/rewriter.h"
#include "graph/text.h"
#include "ops/ops.h"
#include "passes/cleanup.h"
#include "passes/fuse.h"
#include "passes/reductions.h"
#include "passes/sensitivity.h"

namespace cinter::passes {
namespace {

Program without_sources(Program program) {
  for (Node& node : program.nodes) {
    node.source.clear();
    for (Region* region : regions_of(node.op))
      *region = std::make_shared<const Program>(without_sources(**region));
  }
  return program;
}

/// Computes `Subject::sums`.
std::vector<ValueId> find_sensitive_sums(const Program& body) {
  std::vector<bool> is_read(body.values.size());
  std::vector<bool> feeds_discontinuity(body.values.size());
  std::vector<ValueId> sums;
  for (const Node& node : std::views::reverse(body.nodes)) {
    // The tolerances already allow for a final cast between floats that rounds the other way.
    const bool is_tolerated = node.as<op::Cast>() && is_float(body.type(node.results[0]).dtype) &&
                              !is_read[node.results[0]];
    bool jumps = is_discontinuous(body, node) && !is_tolerated;
    for (const ValueId result : node.results) {
      if (feeds_discontinuity[result] && depends_on_order(body, node)) sums.push_back(result);
      jumps = jumps || feeds_discontinuity[result];
    }
    for (const ValueId operand : node.operands) {
      is_read[operand] = true;
      feeds_discontinuity[operand] = feeds_discontinuity[operand] || jumps;
    }
  }
  return sums;
}

/// Computes `Subject::unfused`.
Program unfuse(const Program& body, const std::vector<ValueId>& sums) {
  Rewriter rewriter(body);
  std::map<ValueId, Value> others;
  for (const ValueId sum : sums) others[sum] = rewriter.builder().input("", body.type(sum));
  for (const Node& node : body.nodes) {
    rewriter.keep(node);
    for (const ValueId result : node.results) {
      if (others.contains(result)) std::swap(others.at(result), rewriter[result]);
    }
  }
  Program program = rewriter.finish();
  for (const ValueId sum : sums) program.outputs.push_back({"", others.at(sum).id()});
  return group_op_by_op(program);
}

/// The fused kernel's values of `subject.sums`, from a copy of the kernel that also outputs them.
std::vector<Value> expose_sums(const Subject& subject, const std::vector<Value>& operands,
                               Builder& builder) {
  if (subject.sums.empty()) return {};
  Program twin = without_sources(*subject.body);
  for (const ValueId sum : subject.sums) twin.outputs.push_back({"", sum});
  builder.set_source("");
  const std::vector<Value> results =
      builder.emit_all(op::Fusion{std::make_shared<const Program>(std::move(twin))}, operands);
  return {results.end() - std::ssize(subject.sums), results.end()};
}

class Inserter {
 public:
  Inserter(const Target& target, const fusion::KernelNames& names,
           const std::function<Tolerance(DType)>& tolerance, std::vector<Subject>& subjects)
      : target_(target), names_(names), tolerance_(tolerance), subjects_(subjects) {}

  Program run(const Program& program, bool prepares, std::map<ValueId, std::string> outputs = {}) {
    Rewriter rewriter(program);
    for (Node node : program.nodes) {
      if (!node.as<op::Fusion>()) {
        for (Region* region : regions_of(node.op))
          *region = std::make_shared<const Program>(run(**region, prepares));
      }
      rewriter.keep(node);
      if (!fusion::is_group(node)) continue;

      Subject subject = describe(program, node, prepares);
      std::vector<Value> results;
      for (const ValueId result : node.results) {
        const Program* body = subject.body.get();
        const Node* maker = body ? body->producer(body->outputs[results.size()].value) : &node;
        subject.result_names.push_back(
            outputs.try_emplace(result, maker ? maker->source : "").first->second);
        results.push_back(rewriter[result]);
      }
      for (const ValueId sum : subject.sums)
        subject.result_names.push_back(subject.body->producer(sum)->source);
      emit_check(subject, rewriter.operands_of(node), results, rewriter.builder());
      subjects_.push_back(std::move(subject));
    }
    return rewriter.finish();
  }

 private:
  [[nodiscard]] Subject describe(const Program& program, const Node& node, bool prepares) const {
    Subject subject;
    subject.prepares = prepares;
    subject.id = static_cast<int>(subjects_.size());
    subject.message = fmt::format("group {} differs from its own ops", subject.id);
    subject.operands = node.operands.size();
    subject.kernel = name_of(node.op);
    if (const auto* fusion = node.as<op::Fusion>()) {
      subject.kernel = names_(*fusion->body);
      subject.body = fusion->body;
      subject.sums = find_sensitive_sums(*fusion->body);
      subject.unfused = std::make_shared<const Program>(unfuse(*fusion->body, subject.sums));
    } else if (const auto* call = node.as<op::CustomCall>()) {
      subject.kernel = call->name;
      subject.body = library_body(program, node);
      subject.in_library = subject.body != nullptr;
    }
    if (subject.body) {
      subject.nodes = sources_of(*subject.body);
      subject.sizes = symbols_in(*subject.body);
    } else if (!node.source.empty()) {
      subject.nodes = {node.source};
    }
    return subject;
  }

  void emit_check(const Subject& subject, std::vector<Value> operands, std::vector<Value> results,
                  Builder& builder) const {
    std::vector<Value> evidence = {Value()};
    evidence.insert(evidence.end(), operands.begin(), operands.end());
    for (const Value sum : expose_sums(subject, operands, builder))
      operands.push_back(results.emplace_back(sum));
    evidence.insert(evidence.end(), results.begin(), results.end());
    if (subject.unfused) {
      const std::vector<Value> copies =
          splice(without_sources(*subject.unfused), operands, builder);
      evidence.insert(evidence.end(), copies.begin(), copies.end());
      std::vector<Value> pairs;
      for (const Program::Named& output : subject.unfused->outputs)
        pairs.insert(pairs.end(), {results[pairs.size() / 2], copies[output.value]});
      const Program all_close = comparison(pairs);
      evidence[0] = splice(all_close, pairs, builder)[all_close.outputs[0].value];
    } else {
      evidence[0] = ops::scalar(builder, Scalar::from_int(DType::kBool, 1));
    }
    emit_assertion(subject, std::move(evidence));
  }

  /// A fused program that tells whether each pair of its inputs is close.
  [[nodiscard]] Program comparison(const std::vector<Value>& pairs) const {
    Builder builder;
    Value verdict;
    for (std::size_t i = 0; i < pairs.size(); i += 2) {
      const Value fused = builder.input("", pairs[i].type());
      const Value unfused = builder.input("", pairs[i + 1].type());
      const auto [rtol, atol, equal_nan] = tolerance_(fused.dtype());
      const Value close = ops::all(ops::isclose(fused, unfused, rtol, atol, equal_nan),
                                   ops::axes_from(0, fused.rank()));
      verdict = verdict ? verdict & close : close;
    }
    builder.output("", verdict);
    const Program program = std::move(builder).build();
    return fuse(remove_dead_code(target_.gpu ? split_long_reductions(program, target_) : program),
                target_);
  }

  const Target& target_;
  const fusion::KernelNames& names_;
  const std::function<Tolerance(DType)>& tolerance_;
  std::vector<Subject>& subjects_;
};

}  // namespace

void emit_assertion(const Subject& subject, std::vector<Value> evidence) {
  Builder& builder = evidence.front().builder();
  builder.set_source("");
  for (const Symbol& size : subject.sizes)
    evidence.push_back(
        builder.emit(op::Reshape{{size, 0}}, {builder.constant({DType::kBool, {0}})}));
  builder.emit(op::AssertTrue{subject.message}, evidence);
}

std::map<ValueId, std::string> output_names(const Program& program) {
  std::map<ValueId, std::string> names;
  for (auto [name, value] : program.outputs) {
    while (program.producer(value) && program.producer(value)->as<op::Reshape>())
      value = program.producer(value)->operands[0];
    names.emplace(value, name);
  }
  return names;
}

Phases insert_checks(const Phases& phases, const Target& target, const fusion::KernelNames& names,
                     const std::function<Tolerance(DType)>& tolerance,
                     std::vector<Subject>& subjects) {
  Inserter inserter(target, names, tolerance, subjects);
  Program main = inserter.run(phases.main, false, output_names(phases.main));
  return {inserter.run(phases.prepare, true), std::move(main)};
}

}  // namespace cinter::passes
