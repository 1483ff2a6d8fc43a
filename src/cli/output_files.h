#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cinter/model.h"

namespace cinter::cli {

/// NAME.npy. It escapes as a URL does, which keeps distinct names distinct. A name too long for a
/// file is cut, and marked with its port's `position` in a way that no escape spells.
[[nodiscard]] std::string file_name(std::string_view name, std::size_t position);

/// Writes `prefix` and NAME.npy in `folder` for every output, or else for none, and gives the
/// paths. Whatever the names are, each gets a file of its own, directly in the folder.
[[nodiscard]] std::vector<std::filesystem::path> write_outputs(const std::filesystem::path& folder,
                                                               std::span<const TensorInfo> ports,
                                                               std::span<const Tensor> tensors,
                                                               const std::string& prefix = "");

}  // namespace cinter::cli
