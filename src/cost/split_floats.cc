#include "cost/split_floats.h"

#include <algorithm>
#include <span>

#include "base/dim_bounds.h"
#include "base/rounding.h"
#include "cost/machine.h"

namespace cinter::cost {

bool splitting_pays(const Dim& rows, const Dim& elements, const Shape& weights,
                    const MmaInstruction& direct, const Target& target) {
  constexpr double kParts = 3;
  constexpr double kProducts = 6;
  // Loads hold a matrix unit below its nominal rate. Six products of 128x768x3072 on AMX ran at 1.6
  // times the speed of the FMAs, where the rates say 2.7.
  constexpr double kShareOfRate = 0.6;
  constexpr double kOpsToSplit = 12;
  constexpr double kOpsToJoin = 20;
  const auto for_parts = std::ranges::find(target.instructions, DType::kBF16, &MmaInstruction::a);
  if (for_parts == target.instructions.end()) return false;

  const Machine machine(target);
  const int64_t lanes = target.lanes(DType::kF32);
  const auto whole = [](const Dim& size, int64_t unit) {
    return static_cast<double>(divide_up(estimate(size), unit) * unit);
  };
  const double columns = whole(weights.back(), lanes);
  const double taps = whole(product(std::span(weights).first(weights.size() - 2)), 1);
  const auto matmuls = [&](const MmaInstruction& row, double products, double parts) {
    const double count = taps * whole(weights.end()[-2], row.k) * columns;
    const double terms = products * whole(rows, row.m) * count / static_cast<double>(lanes);
    return Machine::overlapped(
        machine.cycles_to_multiply(terms, &row),
        Machine::cycles_to_fetch(parts * count * static_cast<double>(size_of(row.b))));
  };
  const double bytes = kParts * whole(elements, 1) * static_cast<double>(size_of(DType::kBF16));
  const double around = Machine::kCyclesToLaunch * target.cores +
                        machine.cycles_to_compute(whole(elements, 1), kOpsToSplit) +
                        machine.cycles_to_write(bytes, bytes) +
                        machine.cycles_to_compute(whole(rows, 1) * columns, kOpsToJoin);
  return matmuls(**for_parts, kProducts / kShareOfRate, kParts) + around < matmuls(direct, 1, 1);
}

}  // namespace cinter::cost
