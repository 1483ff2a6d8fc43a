#include "graph/mapped_weights.h"

#include "base/mapping.h"

namespace cinter {

Program apart_from_its_files(Program program) {
  for (Node& node : program.nodes) {
    if (auto* constant = std::get_if<op::Constant>(&node.op))
      constant->value = apart_from_its_file(constant->value);
    for (Region* region : regions_of(node.op))
      *region = std::make_shared<const Program>(apart_from_its_files(**region));
  }
  return program;
}

}  // namespace cinter
