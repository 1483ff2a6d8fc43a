#include "base/suppression.h"

#include <algorithm>
#include <array>
#include <vector>

#include "base/error.h"
#include "base/tensor.h"

namespace cinter {
namespace {

using Box = std::array<float, 4>;

float area_of(const Box& box) { return (box[2] - box[0]) * (box[3] - box[1]); }

bool overlap_exceeds(const Box& a, const Box& b, float most) {
  const Box both{std::max(a[0], b[0]), std::max(a[1], b[1]), std::min(a[2], b[2]),
                 std::min(a[3], b[3])};
  // One branch, which most pairs take, where a test of each axis would often be mispredicted.
  if (std::min(both[2] - both[0], both[3] - both[1]) <= 0) return false;
  return area_of(both) / (area_of(a) + area_of(b) - area_of(both)) > most;
}

bool are_well_typed(std::span<const Tensor> operands, std::span<const Tensor> results) {
  if (operands.size() != 4 || results.size() != 1) return false;
  const int64_t n = results[0].size();
  const auto is = [](const Tensor& tensor, DType dtype, const std::vector<int64_t>& shape) {
    return (is_float(dtype) ? is_float(tensor.dtype()) : tensor.dtype() == dtype) &&
           tensor.shape() == shape;
  };
  return is(operands[0], DType::kF32, {n, 4}) && is(operands[1], DType::kI64, {n}) &&
         is(operands[2], DType::kI64, {}) && is(operands[3], DType::kF32, {}) &&
         is(results[0], DType::kBool, {n});
}

float float_at(const Tensor& tensor, int64_t position) {
  return static_cast<float>(element(tensor, position).to_double());
}

}  // namespace

void suppress(std::span<const Tensor> operands, std::span<const Tensor> results) {
  if (!are_well_typed(operands, results)) {
    fail("suppress takes f32[n, 4], i64[n], i64[] and f32[], and gives bool[n]");
  }
  const auto groups = operands[1].elements<const int64_t>();
  const int64_t limit = element(operands[2], 0).to_int();
  const float overlap = float_at(operands[3], 0);
  const auto keeps = results[0].elements<bool>();

  std::vector<Box> kept;
  for (int64_t i = 0; i < std::ssize(groups); ++i) {
    if (i > 0 && groups[i] != groups[i - 1]) kept.clear();
    keeps[i] = std::ssize(kept) < limit;
    if (!keeps[i]) continue;
    Box box;
    for (int k = 0; k < 4; ++k) box[k] = float_at(operands[0], 4 * i + k);
    keeps[i] = std::ranges::none_of(
        kept, [&](const Box& better) { return overlap_exceeds(box, better, overlap); });
    if (keeps[i]) kept.push_back(box);
  }
}

}  // namespace cinter
