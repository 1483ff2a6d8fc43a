#include "lower/tuning_key.h"

#include <fmt/format.h>

#include "fusion/contraction.h"
#include "fusion/group_body.h"
#include "graph/rewriter.h"
#include "graph/text.h"
#include "graph/views.h"

namespace cinter::lower {
namespace {

Value unpack_by_views(const Node& node, Rewriter& rewriter) {
  const auto* unpack = node.as<op::Unpack>();
  if (!unpack || unpack->tiles.size() != 1 ||
      static_cast<const op::Layout&>(*unpack) !=
          fusion::Microkernel{.width = unpack->tiles[0]}.layout())
    return {};
  Builder& builder = rewriter.builder();
  const Value x = builder.emit(op::Transpose{{0, 3, 1, 2, 4}}, {rewriter[node.operands[0]]});
  Shape padded = unpack->shape;
  padded.back() = x.shape()[3] * x.shape()[4];
  return builder.emit(op::Slice{Shape(4), {1, 1, 1, 1}, unpack->shape},
                      {builder.emit(op::Reshape{padded}, {x})});
}

/// The group that a matmul would be on its own, with the views and casts of its operands.
Program alone(const Program& group, const Node& matmul) {
  std::set<int> nodes = {group.values[matmul.results[0]].node};
  for (ValueId value : matmul.operands) {
    for (const Node* node = group.producer(value); node && (is_view(*node) || node->as<op::Cast>());
         node = group.producer(value)) {
      nodes.insert(group.values[value].node);
      value = node->operands[0];
    }
  }
  return fusion::extract_body(group, nodes, matmul.results).program;
}

}  // namespace

std::string tuning_key(const Program& group) {
  Program viewed = rewrite(group, Rule(unpack_by_views));
  viewed.guards = group.guards;
  // FNV-1a, which is part of the tuning file's format.
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char byte : to_string(viewed, {.anonymous = true}))
    hash = (hash ^ byte) * 0x100000001b3;
  return fmt::format("{:016x}", hash);
}

Choices tuned_choices(const Program& group, const Tuning& tuning) {
  if (tuning.empty()) return {};
  auto entry = tuning.find(tuning_key(group));
  for (const Node& node : group.nodes) {
    if (entry == tuning.end() && kind_of(node.op) == OpKind::kContraction)
      entry = tuning.find(tuning_key(alone(group, node)));
  }
  return entry == tuning.end() ? Choices() : entry->second;
}

}  // namespace cinter::lower
