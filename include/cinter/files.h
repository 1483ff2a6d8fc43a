#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "cinter/tensor.h"

/// The files that a model's inputs come from, and that its outputs go to. An error starts with the
/// file's name. A file is replaced whole or not at all.
namespace cinter {

/// Reads what `numpy.save` writes, in either order of axes and of bytes. The tensor has elements of
/// its own, so the file may change afterwards.
[[nodiscard]] Tensor read_npy(const std::filesystem::path& path);
/// The format has no bf16, and none of the narrow dtypes.
void write_npy(const std::filesystem::path& path, const Tensor& tensor);

/// Copies little-endian elements with no header. `shape_path` has a tuple, as in `(1, 418, 80)`.
[[nodiscard]] Tensor read_raw(const std::filesystem::path& path, DType dtype,
                              const std::filesystem::path& shape_path);

/// Without a byte-order mark, or the white space around each line. Blank lines are empty.
[[nodiscard]] std::vector<std::string> read_lines(const std::filesystem::path& path);
void write_text(const std::filesystem::path& path, std::string_view text);

/// The ids of the samples in a folder, in the order of their numbers. An id is the digits that the
/// name of a file starts with, before a `_` or a `.`. A folder with none is an error.
[[nodiscard]] std::vector<std::string> list_samples(const std::filesystem::path& folder);

}  // namespace cinter
