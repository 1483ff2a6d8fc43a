#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "cinter/tensor.h"

namespace cinter {

/// A file's bytes, which stay mapped while any copy of `data` lives. They can't be written, but
/// follow whatever is written to the file.
struct MappedFile {
  std::shared_ptr<void> data;  ///< Null for an empty file.
  std::int64_t size = 0;

  [[nodiscard]] std::span<const std::byte> bytes() const {
    return {static_cast<const std::byte*>(data.get()), static_cast<std::size_t>(size)};
  }
  [[nodiscard]] std::string_view text() const {
    return {static_cast<const char*>(data.get()), static_cast<std::size_t>(size)};
  }
  /// Throws if the file has been written to since it was mapped. Passing validates earlier reads.
  void expect_unchanged() const;
};

/// Maps a regular file. An error starts with its name.
[[nodiscard]] MappedFile map_file(const std::filesystem::path& path);

/// The same in memory of its own, which lies in no file.
[[nodiscard]] MappedFile copy_of(std::span<const std::byte> bytes);

/// A copy of `bytes` in a file that has no name, so that nobody can write to it. Code may run from
/// it. It lies on disk where the folder for temporary files allows that, and else in memory.
class UnnamedFile {
 public:
  explicit UnnamedFile(std::span<const std::byte> bytes);
  UnnamedFile(const UnnamedFile&) = delete;
  UnnamedFile& operator=(const UnnamedFile&) = delete;
  ~UnnamedFile();

  /// Opens it, in this process and while this lives.
  [[nodiscard]] std::filesystem::path path() const;

 private:
  int descriptor_ = -1;
};

/// The tensor whose elements lie in `file` from `offset` on. A small one is a copy.
[[nodiscard]] Tensor tensor_in(const MappedFile& file, std::int64_t offset, DType dtype,
                               std::vector<std::int64_t> shape);

/// Makes it and its parents, unless they exist.
void make_folder(const std::filesystem::path& path);

/// Writes `parts` one after another to a new file, and renames it to `path`. A reader, or whoever
/// has the old file mapped, never sees half of it, and a failure leaves the old one as it was.
/// Its permissions and any link to it are kept. A pipe or a device is simply written to.
void write_file_atomically(const std::filesystem::path& path,
                           const std::vector<std::span<const std::byte>>& parts);

}  // namespace cinter
