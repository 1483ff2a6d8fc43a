// Prices a 3x3 convolution in each of its forms, without building them. A patch of 4x4 results
// takes 36 products for each pair of channels, where the direct sum takes 144. Against that stand
// the transforms, and weights that are four times as large, which count where the image is small.

#include "cost/convolution.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "base/dim_bounds.h"
#include "base/rounding.h"
#include "cost/machine.h"
#include "cost/winograd.h"

namespace cinter::cost {
namespace {

using Method = std::optional<Patch>;

double cycles_of(Method method, double batch, const Shape& result, int64_t input_channels,
                 bool has_fixed_weights, const MmaInstruction& direct, const Target& target) {
  constexpr int kTaps = 3;
  constexpr double kBytes = sizeof(float);
  const Machine machine(target);
  const int64_t lanes = target.lanes(DType::kF32);
  const auto inputs = static_cast<double>(input_channels);
  const auto outputs = static_cast<double>(divide_up(result[3].value(), lanes) * lanes);
  const auto [height, width] = method.value_or(Patch{1, 1});
  const int64_t across = divide_up(estimate(result[2]), width);
  const double rows = batch * static_cast<double>(divide_up(estimate(result[1]), height) * across);
  const int products = (height + kTaps - 1) * (width + kTaps - 1);
  const double weights = products * inputs * outputs;
  const MmaInstruction& row = method ? mma_instruction("fma") : direct;
  const double matmul = Machine::overlapped(
      machine.cycles_to_multiply(rows * weights / target.lanes(DType::kF32), &row),
      Machine::cycles_to_fetch(weights * static_cast<double>(size_of(row.b))));
  if (!method) return matmul;

  // Shorter sums don't run at the matmul's rate. On an image of 56 x 56, three kernels took 13%
  // longer than the direct sum with 24 channels. One kernel took 30% less from 16 into 64.
  const bool is_one_kernel =
      suits_one_kernel(across, products, input_channels, result[3].value(), target);
  if (std::min(input_channels, result[3].value()) < (is_one_kernel ? 16 : 32)) return HUGE_VAL;

  // Each of a transform's two passes loads and multiplies six terms.
  constexpr double kOpsToTransform = 24;
  // To find the results that the transforms spoil.
  constexpr double kOpsToScreen = 8;
  const double more_kernels = is_one_kernel ? 2 : 4;
  const double transformed = products * rows * (inputs + outputs);
  const double pixels = rows * height * width * (inputs + outputs);
  const double bytes = is_one_kernel ? 0 : transformed * kBytes;
  // Each transformed weight is nine terms in f64, and is then written, and packed.
  constexpr double kOpsForAWeight = 60;
  constexpr double kKernelsForWeights = 4;
  const double preparing =
      has_fixed_weights ? 0
                        : machine.cycles_to_compute(weights, kOpsForAWeight) +
                              2 * machine.cycles_to_write(weights * kBytes, weights * kBytes) +
                              kKernelsForWeights * Machine::kCyclesToLaunch;
  return matmul + preparing + more_kernels * Machine::kCyclesToLaunch +
         Machine::overlapped(machine.cycles_to_compute(transformed, kOpsToTransform) +
                                 machine.cycles_to_compute(pixels, kOpsToScreen),
                             machine.cycles_between_kernels(2 * bytes, bytes / 2));
}

}  // namespace

std::optional<Patch> choose_winograd_patch(const Shape& result, int64_t input_channels,
                                           bool has_fixed_weights, const MmaInstruction& direct,
                                           const Target& target) {
  constexpr std::array<Method, 5> kMethods = {std::nullopt, Patch{2, 2}, Patch{4, 2}, Patch{2, 4},
                                              Patch{4, 4}};
  const std::vector<double> batches = result[0].is_constant()
                                          ? std::vector{static_cast<double>(result[0].value())}
                                          : std::vector<double>{1, 8};
  const auto regret = [&](Method method) {
    double worst = 1;
    for (const double batch : batches) {
      const auto time = [&](Method of) {
        return cycles_of(of, batch, result, input_channels, has_fixed_weights, direct, target);
      };
      for (const Method& other : kMethods) worst = std::max(worst, time(method) / time(other));
    }
    return worst;
  };
  return std::ranges::min(kMethods, {}, regret);
}

TapForm choose_tap_form(const Shape& result, const Dim& input_channels, int64_t taps,
                        double share_inside, const Target& target) {
  // Each tap adds code to compile, so there must be few, and a gain that is worth the wait.
  constexpr int64_t kMostTaps = 9;
  constexpr double kLeastGain = 1.25;
  constexpr double kBytes = sizeof(float);
  constexpr double kOpsToAddATap = 8;  // With its tests for padding.
  const int64_t outputs = estimate(result.back());
  // A single filter sums along its lanes, and so fills them as it is.
  if (taps > kMostTaps || outputs < 2) return TapForm::kDirect;

  const Machine machine(target);
  const int64_t lanes = target.lanes(DType::kF32);
  const auto count = static_cast<double>(taps);
  const auto inputs = static_cast<double>(estimate(input_channels));
  const auto pixels =
      static_cast<double>(estimate(product(std::span(result).first(result.size() - 1))));
  const auto vectors = [&](int64_t columns) {
    return static_cast<double>(divide_up(columns, lanes));
  };
  const auto matmuls = [&](double vectors_in_all) {
    return Machine::overlapped(
        machine.cycles_to_multiply(vectors_in_all * inputs, &mma_instruction("fma")),
        Machine::cycles_to_fetch(count * inputs * static_cast<double>(outputs) * kBytes));
  };
  const double terms = count * pixels * vectors(outputs);
  const double parts = share_inside * count * pixels * static_cast<double>(outputs) * kBytes;
  const double adding =
      machine.cycles_to_write(parts, parts) + machine.cycles_between_kernels(parts, parts) +
      machine.cycles_to_compute(terms * static_cast<double>(lanes), kOpsToAddATap);
  const double launch = Machine::kCyclesToLaunch * target.cores;
  const double for_each = matmuls(share_inside * terms) + count * launch;
  const double for_all = matmuls(pixels * vectors(taps * outputs)) + launch;
  if (kLeastGain * (std::min(for_each, for_all) + adding) >= matmuls(terms))
    return TapForm::kDirect;
  return for_each < for_all ? TapForm::kOneMatmulForEach : TapForm::kOneMatmulForAll;
}

}  // namespace cinter::cost
