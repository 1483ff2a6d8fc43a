#include "import/paddle/description.h"

#include "base/error.h"

namespace cinter::paddle_import {

const Declared& Description::type_of(const std::string& variable) const {
  const auto found = types.find(variable);
  if (found == types.end()) fail("it is not declared as a dense tensor");
  if (!found->second.dtype) fail("its dtype is not supported");
  return found->second;
}

std::optional<DType> dtype_numbered(int64_t number) {
  switch (number) {
    case 0: return DType::kBool;
    case 1: return DType::kI16;
    case 2: return DType::kI32;
    case 3: return DType::kI64;
    case 4: return DType::kF16;
    case 5: return DType::kF32;
    case 6: return DType::kF64;
    case 20: return DType::kU8;
    case 21: return DType::kI8;
    case 22: return DType::kBF16;
    default: return std::nullopt;
  }
}

}  // namespace cinter::paddle_import
