#pragma once

#include <memory>
#include <span>
#include <string>

#include <sys/stat.h>

#include "base/truncation_guard.h"
#include "cinter/tensor.h"

namespace cinter {

/// The deleter of a file's mapped bytes. Through it, a tensor that lies there knows its file.
///
/// A writer may change those bytes at any moment. Reading them is always safe, but what was read
/// only counts if `expect_unchanged` passes afterwards.
struct Mapping {
  void operator()(void* /*start*/);

  /// Null if `data` lies in no file.
  [[nodiscard]] static const Mapping* of(const std::shared_ptr<void>& data);
  [[nodiscard]] static const Mapping* of(const Tensor& tensor);

  /// Takes the file's pages out of the process's memory. They come back when they are read.
  void drop_pages() const;
  /// The same for just those that hold `part` of it.
  void drop_pages(std::span<const std::byte> part) const;
  /// Refuses a file that has been written to, whose bytes are now others, or are gone. Deleting it,
  /// or renaming another over it, does no harm.
  void expect_unchanged() const;

  void* start;
  /// Absolute. No descriptor is kept, since a folder of weights may have thousands of files.
  std::string path;
  struct stat status;
  std::shared_ptr<const TruncationGuard> guard;
};

/// The same for a tensor, which may lie in no file.
void expect_unchanged(const Tensor& tensor);

/// `tensor`, or a copy of it if it lies in a file, which must be unchanged.
[[nodiscard]] Tensor apart_from_its_file(const Tensor& tensor);

}  // namespace cinter
