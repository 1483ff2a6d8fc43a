#include "runtime/journal.h"

#include <algorithm>
#include <ranges>

#include "base/tensor.h"

namespace cinter {

Journal::~Journal() {
  std::size_t end = 0;
  for (const std::span<std::byte> row : rows_) end += row.size();
  for (const std::span<std::byte> row : std::views::reverse(rows_)) {
    end -= row.size();
    std::copy_n(before_.data() + end, row.size(), row.data());
  }
}

std::optional<Journal::BadIndex> Journal::scatter(const Tensor& cache, int axis,
                                                  const std::byte* updates,
                                                  std::span<const std::byte* const> indices,
                                                  int64_t count) {
  const std::span shape(cache.shape());
  const int64_t outer = checked_size(cache.dtype(), shape.first(axis));
  const int64_t row_bytes = checked_bytes(cache.dtype(), shape.subspan(axis + indices.size()));
  for (int64_t update = 0; update < outer * count; ++update) {
    int64_t place = update / count;
    for (std::size_t i = 0; i < indices.size(); ++i) {
      const int64_t extent = shape[axis + i];
      const int64_t index =
          Scalar::load(DType::kI64, indices[i] + update % count * size_of(DType::kI64)).to_int();
      if (index < -extent || index >= extent) return BadIndex{index, extent};
      place = place * extent + (index < 0 ? index + extent : index);
    }
    const std::span row(cache.data() + place * row_bytes, row_bytes);
    before_.insert(before_.end(), row.begin(), row.end());
    rows_.push_back(row);
    std::copy_n(updates + update * row_bytes, row_bytes, row.data());
  }
  return std::nullopt;
}

}  // namespace cinter
