#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "cinter/tensor.h"

namespace cinter {

/// Scatters into a session's caches where they lie, and keeps what it overwrites, so that a run
/// which fails leaves them as they were. They must outlive it.
class Journal {
 public:
  struct BadIndex {
    int64_t index;
    int64_t extent;
  };

  Journal() = default;
  Journal(const Journal&) = delete;
  Journal& operator=(const Journal&) = delete;
  /// Undoes all that has not been committed.
  ~Journal();

  /// As `op::Scatter` with no combiner, on the host. Each of `indices` has `count` of i64.
  [[nodiscard]] std::optional<BadIndex> scatter(const Tensor& cache, int axis,
                                                const std::byte* updates,
                                                std::span<const std::byte* const> indices,
                                                int64_t count);

  void commit() { rows_.clear(); }

 private:
  std::vector<std::span<std::byte>> rows_;
  std::vector<std::byte> before_;  ///< What they held, end to end.
};

}  // namespace cinter
