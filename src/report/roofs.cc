#include "report/roofs.h"

#include <algorithm>
#include <array>

#include "cinter/builder.h"
#include "cinter/ops.h"
#include "report/profile.h"

namespace cinter::report {
namespace {

constexpr int64_t kWidth = 1024;

constexpr int64_t kMostRows = 32 << 10;

/// Every byte is 0x3f: in f32, about three quarters.
Tensor matrix(DType dtype, int64_t rows) {
  Tensor tensor(dtype, {rows, kWidth});
  std::fill_n(tensor.data(), tensor.bytes(), std::byte{0x3f});
  return tensor;
}

/// Compiles `function` of a matrix with any number of rows.
std::unique_ptr<Runner> compile(const Options& options, DType dtype, const auto& function) {
  Builder builder;
  builder.output("y", function(builder.input("x", dtype, {"rows", kWidth})));
  return make_runner(std::move(builder).build(), {.target = options.target,
                                                  .device = options.device,
                                                  .threads = options.threads,
                                                  .tf32 = options.tf32,
                                                  .cache = false});
}

/// The group that does the work, without the copies to and from a device.
Profile::Row time(const Runner& runner, int64_t rows) {
  const std::array inputs = {matrix(runner.inputs()[0].type.dtype, rows)};
  const Profile all = profile(runner, inputs, std::chrono::milliseconds(50));
  return std::ranges::max(all.rows, {}, [](const Profile::Row& row) {
    return std::pair(row.group >= 0, row.cost.flops);
  });
}

double best_flops(const Options& options, DType left, DType right, DType sum) {
  constexpr double kLongEnough = 0.005;
  const auto gemm = compile(options, left, [&](Value x) {
    return x.builder().emit(op::Dot{0, sum}, {x, x.builder().constant(matrix(right, kWidth))});
  });
  double best = 0;
  for (int64_t rows = 24; rows <= kMostRows; rows *= 4) {
    const Profile::Row row = time(*gemm, rows);
    best = std::max(best, row.flops_per_second());
    if (row.seconds > kLongEnough) break;
  }
  return best;
}

}  // namespace

Roofs measure_roofs(const Options& options, const Compilation& model) {
  Roofs roofs;
  roofs.flops = best_flops(options, DType::kF32, DType::kF32, DType::kF32);
  for (loop::Function& kernel : model.lowered.functions()) {
    visit(kernel.body, [&](const loop::Stmt& stmt) {
      const auto* mma = stmt.as<loop::Mma>();
      if (!mma || roofs.integer_flops.contains(mma->instruction)) return;
      if (const MmaInstruction& row = mma_instruction(mma->instruction); is_integer(row.sum))
        roofs.integer_flops[mma->instruction] = best_flops(options, row.a, row.b, row.sum);
    });
  }
  const auto negation = compile(options, DType::kF32, [](Value x) { return -x; });
  for (int64_t rows = 32; rows <= kMostRows; rows *= 4) {
    roofs.memory_bytes = time(*negation, rows).bytes_per_second();
    roofs.cache_bytes = std::max(roofs.cache_bytes, roofs.memory_bytes);
  }
  return roofs;
}

}  // namespace cinter::report
