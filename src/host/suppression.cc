#include "host/suppression.h"

#include <algorithm>
#include <array>
#include <vector>

#include "base/error.h"
#include "base/tensor.h"
#include "host/sorting.h"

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
  if (operands.size() != 5 || results.size() != 1) return false;
  if (operands[1].rank() != 3 || results[0].rank() != 3) return false;
  const std::vector<int64_t>& sizes = operands[1].shape();
  const auto is = [](const Tensor& tensor, DType dtype, const std::vector<int64_t>& shape) {
    return (is_float(dtype) ? is_float(tensor.dtype()) : tensor.dtype() == dtype) &&
           tensor.shape() == shape;
  };
  return is(operands[0], DType::kF32, {sizes[0], sizes[2], 4}) && is_float(operands[1].dtype()) &&
         is(operands[2], DType::kBool, sizes) && is(operands[3], DType::kI64, {}) &&
         is(operands[4], DType::kF32, {}) &&
         is(results[0], DType::kI64, {sizes[0], sizes[1], results[0].shape()[2]});
}

float float_at(const Tensor& tensor, int64_t position) {
  return static_cast<float>(element(tensor, position).to_double());
}

struct Suppressor {
  const Tensor& boxes;
  const Tensor& scores;
  const Tensor& passes;
  int64_t candidates;
  float overlap;

  /// Selects the boxes for one class of one image. It sorts lazily: first a few boxes, then more if
  /// those were not enough.
  void choose(int64_t row, std::span<int64_t> selected, Pacer& pacer) const {
    constexpr int64_t kGrowth = 4;
    const int64_t n = scores.shape()[2];
    const int64_t considered = std::min(candidates, n);
    BudgetedVector<Box> kept;
    BudgetedVector<int64_t> order;
    for (int64_t visited = 0, wanted = 0; visited < considered && kept.size() < selected.size();
         ++visited) {
      if (visited == wanted) {
        wanted = std::min(std::max(kGrowth * visited, 2 * std::ssize(selected)), considered);
        order = indices_of_greatest(scores, passes, row, wanted, pacer);
      }
      if (visited == std::ssize(order)) break;
      const int64_t place = row / scores.shape()[1] * n + order[visited];
      Box box;
      for (int k = 0; k < 4; ++k) box[k] = float_at(boxes, 4 * place + k);
      const auto suppresses = [&](const Box& better) {
        return overlap_exceeds(box, better, overlap);
      };
      pacer.advance(std::ssize(kept) + 1);
      if (std::ranges::any_of(kept, suppresses)) continue;
      selected[kept.size()] = order[visited];
      kept.push_back(box);
    }
    std::ranges::fill(selected.subspan(kept.size()), -1);
  }
};

}  // namespace

void suppress(std::span<const Tensor> operands, std::span<const Tensor> results) {
  if (!are_well_typed(operands, results)) {
    fail(
        "suppress takes f32[images, n, 4], f32[images, classes, n], bool[images, classes, n], "
        "i64[] and f32[], and gives i64[images, classes, limit]");
  }
  const Suppressor suppressor{operands[0], operands[1], operands[2],
                              element(operands[3], 0).to_int(), float_at(operands[4], 0)};
  const auto selected = results[0].elements<int64_t>();
  const int64_t limit = results[0].shape()[2];
  Pacer pacer;
  for (int64_t row = 0; row * limit < std::ssize(selected); ++row)
    suppressor.choose(row, selected.subspan(row * limit, limit), pacer);
}

}  // namespace cinter
