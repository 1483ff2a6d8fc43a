#include "base/mma.h"

#include <vector>

#include "base/error.h"

namespace cinter {

const MmaInstruction& mma_instruction(std::string_view name) {
  std::vector<std::string_view> names;
  for (const MmaInstruction& row : kMmaInstructions) {
    if (row.name == name) return row;
    names.push_back(row.name);
  }
  fail("there is no instruction '{}': choose one of {}", name, fmt::join(names, ", "));
}

}  // namespace cinter
