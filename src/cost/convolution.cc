// Prices a 3x3 convolution in each of its forms, without building them. A patch of 4x4 results
// takes 36 products for each pair of channels, where the direct sum takes 144. Against that stand
// the transforms, and weights that are four times as large, which count where the image is small.

#include "cost/convolution.h"

#include <algorithm>
#include <array>
#include <vector>

#include "base/dim_bounds.h"
#include "cost/machine.h"

namespace cinter::cost {
namespace {

using Method = std::optional<Patch>;

double cycles_of(Method method, double batch, const Shape& result, double inputs,
                 const MmaInstruction& direct, const Target& target) {
  constexpr int kTaps = 3;
  constexpr double kBytes = sizeof(float);
  const Machine machine(target);
  const auto outputs = static_cast<double>(result[3].value());
  const auto [height, width] = method.value_or(Patch{1, 1});
  const auto count = [&](int axis, int side) {
    return static_cast<double>(ceil_div(estimate(result[axis]), side).value());
  };
  const double rows = batch * count(1, height) * count(2, width);
  const double products = (height + kTaps - 1) * (width + kTaps - 1);
  const double weights = products * inputs * outputs;
  const MmaInstruction& row = method ? mma_instruction("fma") : direct;
  const double matmul = Machine::overlapped(
      machine.cycles_to_multiply(rows * weights / target.lanes(DType::kF32), &row),
      Machine::cycles_to_fetch(weights * static_cast<double>(size_of(row.b))));
  if (!method) return matmul;

  // Each of a transform's two passes loads and multiplies six terms.
  constexpr double kOpsToTransform = 24;
  // To find the results that the transforms spoil.
  constexpr double kOpsToScreen = 8;
  constexpr double kMoreKernels = 4;
  const double transformed = products * rows * (inputs + outputs);
  const double pixels = rows * height * width * (inputs + outputs);
  const double bytes = transformed * kBytes;
  return matmul + kMoreKernels * Machine::kCyclesToLaunch +
         Machine::overlapped(machine.cycles_to_compute(transformed, kOpsToTransform) +
                                 machine.cycles_to_compute(pixels, kOpsToScreen),
                             machine.cycles_between_kernels(2 * bytes, bytes / 2));
}

}  // namespace

std::optional<Patch> choose_winograd_patch(const Shape& result, int64_t input_channels,
                                           const MmaInstruction& direct, const Target& target) {
  // The matmuls' sums are then too short to run at their rate. With 24 channels, and with 16 into
  // 64, Winograd took 13% longer than the direct sum on an image of 56 x 56.
  constexpr int64_t kFewestChannels = 32;
  if (std::min(input_channels, result[3].value()) < kFewestChannels) return std::nullopt;
  constexpr std::array<Method, 5> kMethods = {std::nullopt, Patch{2, 2}, Patch{4, 2}, Patch{2, 4},
                                              Patch{4, 4}};
  const std::vector<double> batches = result[0].is_constant()
                                          ? std::vector{static_cast<double>(result[0].value())}
                                          : std::vector<double>{1, 8};
  const auto regret = [&](Method method) {
    double worst = 1;
    for (const double batch : batches) {
      const auto time = [&](Method of) {
        return cycles_of(of, batch, result, static_cast<double>(input_channels), direct, target);
      };
      for (const Method& other : kMethods) worst = std::max(worst, time(method) / time(other));
    }
    return worst;
  };
  return std::ranges::min(kMethods, {}, regret);
}

}  // namespace cinter::cost
