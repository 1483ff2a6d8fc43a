#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "cinter/weights.h"
#include "formats/mapped_file.h"

/// The two formats behind `load_weights`. Tensors to write lie in host memory.
namespace cinter {

inline constexpr std::string_view kManifestName = "weights_info.txt";

/// Whether `path` is named as weights are, or is a folder with a manifest.
[[nodiscard]] bool holds_weights(const std::filesystem::path& path);

/// The two halves of `load_weights`, for a caller that wants only some of the tensors. The first
/// leaves large ones in their files, and the second copies them out.
[[nodiscard]] Weights map_weights(const std::filesystem::path& path);
[[nodiscard]] Weights apart_from_their_files(const Weights& weights);

/// The whole of a file with no header.
[[nodiscard]] Tensor map_raw(const std::filesystem::path& path, DType dtype,
                             const std::vector<std::int64_t>& shape);

[[nodiscard]] NamedTensors read_weight_folder(const std::filesystem::path& folder);
void write_weight_folder(const std::filesystem::path& folder, const NamedTensors& tensors);

[[nodiscard]] NamedTensors parse_safetensors(const MappedFile& file);
void write_safetensors(const std::filesystem::path& path, const NamedTensors& tensors);

}  // namespace cinter
