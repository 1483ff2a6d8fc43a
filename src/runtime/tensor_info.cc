#include "runtime/tensor_info.h"

namespace cinter {

std::vector<TensorInfo> describe(std::span<const Port> ports) {
  std::vector<TensorInfo> infos;
  for (const auto& [name, type] : ports) {
    TensorInfo& info = infos.emplace_back(TensorInfo{name, type.dtype, {}});
    for (const Dim& dim : type.shape) {
      if (dim.is_constant()) {
        info.shape.emplace_back(dim.value());
      } else {
        info.shape.emplace_back(to_string(dim));
      }
    }
  }
  return infos;
}

}  // namespace cinter
