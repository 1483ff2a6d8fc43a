#include "cost/winograd.h"

#include <algorithm>

#include "base/dim_bounds.h"
#include "base/rounding.h"

namespace cinter::cost {

using namespace fusion;

namespace {

double weight_bytes(int64_t products, int64_t inputs, int64_t outputs) {
  return static_cast<double>(products * inputs) * static_cast<double>(outputs) * sizeof(float);
}

/// More patches share the reading of weights that don't stay in the second cache. On 128 channels
/// 30 took 5% less time than 16, and on 64 from 8 to 30 made no difference.
int64_t most_patches(double weight_bytes, const Target& target) {
  return weight_bytes <= 0.75 * static_cast<double>(target.l2_bytes) ? 16 : 30;
}

}  // namespace

/// Three kernels move each transformed value three times: to own its line, to write it and to read
/// it. One kernel reads the weights for each task instead, which costs half as much for a byte,
/// since the matmul runs meanwhile.
bool suits_one_kernel(int64_t across, int64_t products, int64_t inputs, int64_t outputs,
                      const Target& target) {
  constexpr int64_t kRowsInATile = 6;
  const double bytes = weight_bytes(products, inputs, outputs);
  const int64_t patches = std::min(across, most_patches(bytes, target));
  return patches >= kRowsInATile && 2 * bytes <= static_cast<double>(target.l3_bytes) &&
         inputs * outputs <= 2 * patches * 3 * (inputs + outputs);
}

std::optional<WinogradPlan> plan_winograd(const Program& group, const ComputeDag& dag,
                                          const Target& target) {
  const std::optional<Winograd> winograd = as_winograd(group);
  if (!winograd || target.gpu) return std::nullopt;
  const Stage& products = *std::ranges::find(dag.stages, winograd->dot, &Stage::node);
  const Stage& image = *std::ranges::find(dag.stages, winograd->direct, &Stage::node);
  const std::vector<Symbol>& axes = image.tensor->axes;
  if (!products.matmul || !products.matmul->rows || !products.matmul->has_weights ||
      axes.size() < 3)
    return std::nullopt;
  const Dim& patches = products.matmul->rows->extent();
  const Shape& weights = group.type(winograd->dot->operands[1]).shape;
  const int64_t count = estimate(weights[0] * weights[1]);
  const int64_t inputs = estimate(weights[2]);
  const int64_t outputs = estimate(weights[3]);
  if (!suits_one_kernel(estimate(patches), count, inputs, outputs, target)) return std::nullopt;

  std::vector<SharedAxis> shared = find_shared_axes(dag, &image);
  const int down = find_shared(shared, image, axes.end()[-3]);
  const int across = find_shared(shared, image, axes.end()[-2]);
  if (down < 0 || across < 0) return std::nullopt;

  MatmulConfig config = plan_matmuls({&products}, dag, {}, target, {}).configs.front();
  const int64_t most =
      divide_up(most_patches(weight_bytes(count, inputs, outputs), target), config.rows) *
      config.rows;
  const int64_t block = patches.is_constant() ? evenly(patches.value(), most) : most;
  config.rows = evenly(block, config.rows);
  config.block_rows = divide_up(block, config.rows) * config.rows;
  config.prefetch = true;
  return WinogradPlan{
      std::move(shared), down,  across, winograd->height, winograd->width * config.block_rows,
      &products,         config};
}

}  // namespace cinter::cost
