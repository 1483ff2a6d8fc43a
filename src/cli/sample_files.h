#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "cli/trial.h"

/// A folder of samples has a file ID_NAME.npy for each sample and tensor.
namespace cinter::cli {

/// The file of each port, for one sample.
[[nodiscard]] std::vector<std::filesystem::path> files_of(const std::filesystem::path& folder,
                                                          const std::string& id,
                                                          const std::vector<TensorInfo>& ports);

[[nodiscard]] bool is_file(const std::filesystem::path& path);

/// What `--input` gave, but where the sample has a file of its own.
[[nodiscard]] NamedTensors read_sample(const Trial& trial, const std::filesystem::path& folder,
                                       const std::string& id);

}  // namespace cinter::cli
