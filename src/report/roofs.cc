#include "report/roofs.h"

#include <algorithm>
#include <array>

#include "cinter/builder.h"
#include "cinter/ops.h"
#include "report/profile.h"

namespace cinter::report {
namespace {

constexpr int64_t kWidth = 1024;

Tensor matrix(int64_t rows) {
  Tensor tensor(DType::kF32, {rows, kWidth});
  int count = 0;
  for (float& x : tensor.elements<float>()) x = static_cast<float>(++count % 7) - 3;
  return tensor;
}

/// Compiles `function` of a matrix with any number of rows.
std::unique_ptr<Runner> compile(const Options& options, const auto& function) {
  Builder builder;
  builder.output("y", function(builder.input("x", DType::kF32, {"rows", kWidth})));
  return make_runner(std::move(builder).build(), {.target = options.target,
                                                  .device = options.device,
                                                  .threads = options.threads,
                                                  .tf32 = options.tf32,
                                                  .cache = false});
}

/// The group that does the work, without the copies to and from a device.
Profile::Row time(const Runner& runner, int64_t rows) {
  const std::array inputs = {matrix(rows)};
  const Profile all = profile(runner, inputs, std::chrono::milliseconds(50));
  return *std::ranges::find(all.rows, 0, &Profile::Row::group);
}

}  // namespace

Roofs measure_roofs(const Options& options) {
  constexpr int64_t kMostRows = 32 << 10;
  constexpr double kLongEnough = 0.005;
  Roofs roofs;
  const auto gemm = compile(
      options, [](Value x) { return ops::matmul(x, x.builder().constant(matrix(kWidth))); });
  for (int64_t rows = 24; rows <= kMostRows; rows *= 4) {
    const Profile::Row row = time(*gemm, rows);
    roofs.flops = std::max(roofs.flops, row.flops_per_second());
    if (row.seconds > kLongEnough) break;
  }
  const auto negation = compile(options, [](Value x) { return -x; });
  for (int64_t rows = 32; rows <= kMostRows; rows *= 4) {
    roofs.memory_bytes = time(*negation, rows).bytes_per_second();
    roofs.cache_bytes = std::max(roofs.cache_bytes, roofs.memory_bytes);
  }
  return roofs;
}

}  // namespace cinter::report
