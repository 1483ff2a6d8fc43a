#pragma once

#include <map>
#include <span>
#include <string>

#include "base/signature.h"
#include "cinter/program.h"
#include "graph/op.h"

namespace cinter {

/// Every name that `Program::find` knows. An input's name takes priority over an output's, and that
/// over any other.
class NameTable {
 public:
  explicit NameTable(const Program& program);

  [[nodiscard]] bool contains(std::string_view name) const { return values_.contains(name); }
  [[nodiscard]] ValueId at(std::string_view name) const;

 private:
  std::map<std::string, ValueId, std::less<>> values_;
};

/// Adds inputs with no names, after the others.
void add_unused_inputs(Program& program, std::span<const Type> types);

/// The names of the model's nodes that the ops come from, without duplicates.
[[nodiscard]] std::vector<std::string> sources_of(const Program& program);

/// Whether there is a `node`, and it is this elementwise op.
[[nodiscard]] bool applies(const Node* node, ScalarOp op);

/// Whether `node` is needed even if its results are not: it binds a size, or it asserts something.
[[nodiscard]] bool has_effect(const Node& node);

/// Refuses a program whose weights lie in a file that has since been written to.
void expect_weights_unchanged(const Program& program);

/// For each node, whether an output or an effect needs it.
[[nodiscard]] std::vector<bool> find_live_nodes(const Program& program);

}  // namespace cinter
