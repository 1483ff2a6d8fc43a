#include "lower/tuning_key.h"

#include <fmt/format.h>

#include "fusion/contraction.h"
#include "graph/rewriter.h"
#include "graph/text.h"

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

}  // namespace

std::string tuning_key(const Program& group) {
  Program viewed = rewrite(group, Rule(unpack_by_views));
  viewed.guards = group.guards;
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char byte : to_string(viewed, {.anonymous = true}))
    hash = (hash ^ byte) * 0x100000001b3;
  return fmt::format("{:016x}", hash);
}

}  // namespace cinter::lower
