#pragma once

#include <functional>
#include <vector>

#include "cinter/builder.h"
#include "graph/program.h"

namespace cinter {

/// Builds a new program from an old one, node by node. It starts with the old inputs and guards.
class Rewriter {
 public:
  explicit Rewriter(const Program& old);

  [[nodiscard]] Builder& builder() { return builder_; }
  /// What an old value has become, or an absent value.
  Value& operator[](ValueId old) { return values_[old]; }

  [[nodiscard]] std::vector<Value> operands_of(const Node& node);
  /// Emits `node` as it is, on the new operands.
  void keep(const Node& node);
  /// Adds the old outputs.
  [[nodiscard]] Program finish();

 private:
  const Program& old_;
  Builder builder_;
  std::vector<Value> values_;
};

/// The new result of an old node with one result, or an absent value to keep the node.
using Rule = std::function<Value(const Node& node, Rewriter& rewriter)>;

/// Applies `rule` to each node in turn. What it makes unused stays, for `remove_dead_code`.
[[nodiscard]] Program rewrite(const Program& program, const Rule& rule);

/// Emits the nodes of `program`, with `arguments` for its inputs, and gives all its values.
std::vector<Value> splice(const Program& program, std::span<const Value> arguments,
                          Builder& builder);

/// The same for just the nodes whose results are `fixed`.
std::vector<Value> splice_fixed(const Program& program, const std::vector<bool>& fixed,
                                Builder& builder);

/// For each value, whether it is a compile-time constant: it depends only on constants, and on no
/// symbol. A value far larger than all the program's constants together is left to run time, so
/// that loading a small file stays cheap.
[[nodiscard]] std::vector<bool> find_fixed_values(const Program& program);

}  // namespace cinter
