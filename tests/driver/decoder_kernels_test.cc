// The kernels that are written as loops, flash attention and block matmuls, with each CPU's
// schedules.

#include <random>

#include <gmock/gmock.h>

#include "driver/differential.h"
#include "driver/native.h"
#include "ops/attention.h"
#include "ops/convert.h"

namespace cinter {
namespace {

using namespace ops;
using enum DType;

Tensor noise(DType dtype, const std::vector<int64_t>& shape, double low = -1, double high = 1) {
  Tensor tensor(dtype, shape);
  std::minstd_rand random(tensor.size() + 1);
  std::uniform_real_distribution<double> uniform(low, high);
  for (int64_t i = 0; i < tensor.size(); ++i)
    Scalar::from_double(dtype, uniform(random)).store(tensor.data() + i * size_of(dtype));
  return tensor;
}

/// This CPU, with the registers and the instruction of another.
struct Cpu {
  const char* name;
  int vector_bytes;
  int vector_registers;
  const char* instruction;

  [[nodiscard]] Target target() const {
    Target target = native::host_target();
    target.vector_bytes = vector_bytes;
    target.vector_registers = vector_registers;
    target.instructions = {&mma_instruction("fma"), &mma_instruction(instruction)};
    return target;
  }
};

class DecoderKernels : public ::testing::TestWithParam<Cpu> {
 protected:
  /// For each of the `runs`, which give the symbols their values in order.
  static void expect_close(const Program& program, std::string_view kernel,
                           const std::vector<std::vector<int64_t>>& runs) {
    const auto runner = make_runner(program, {.threads = 2}, GetParam().target());
    EXPECT_THAT(runner->explain("plan"), ::testing::HasSubstr(kernel));
    const std::vector<Symbol> symbols = symbols_in(program);
    for (const std::vector<int64_t>& run : runs) {
      Bindings sizes;
      for (const Symbol& symbol : symbols) sizes.emplace(symbol, run[sizes.size()]);
      std::vector<Tensor> inputs;
      for (const Port& port : program.ports(program.inputs))
        inputs.push_back(noise(port.type.dtype, evaluate(port.type.shape, sizes)));
      std::vector<Tensor> results(program.outputs.size());
      runner->run(inputs, results, nullptr);
      const std::vector<Tensor> expected = reference::run(program, inputs);
      for (std::size_t i = 0; i < results.size(); ++i) {
        ASSERT_EQ(results[i].shape(), expected[i].shape());
        for (int64_t j = 0; j < results[i].size(); ++j) {
          ASSERT_NEAR(results[i].elements<float>()[j], expected[i].elements<float>()[j], 2e-5)
              << j << " at " << ::testing::PrintToString(run);
        }
      }
    }
  }
};

TEST_P(DecoderKernels, AttendThroughEachKindOfMask) {
  const Dim rows = Symbol("rows");
  const Dim keys = Symbol("keys");
  for (const std::string_view mask : {"none", "sliding", "least", "matrix"}) {
    SCOPED_TRACE(mask);
    Builder b;
    const Value q = b.input("q", {kF32, {1, 6, rows, 21}});
    const Value k = b.input("k", {kF16, {1, 2, keys, 21}});
    const Value v = b.input("v", {kF32, {1, 2, keys, 70}});
    const Value age =
        unsqueeze(arange(b, rows), {1}) + size_value(b, keys - rows) - arange(b, keys);
    const Value is_recent = greater(age, -1) & less(age, 50);
    Scoring scoring;
    scoring.softcap = mask == "sliding" ? 2 : 0;
    if (mask == "sliding") scoring.visible = is_recent;
    if (mask == "least")
      scoring.bias = where(is_recent, scalar_like(q, 0), std::numeric_limits<float>::lowest());
    if (mask == "matrix")
      scoring.bias = where(is_recent, b.input("bias", {kF32, {6, rows, keys}}), -HUGE_VAL);
    b.output("y", merge_heads(attention(q, k, v, scoring).output));
    // With more rows than keys, the first rows see none.
    expect_close(b.build(), "_merge(",
                 {{1, 1}, {1, 400}, {2, 131}, {9, 5}, {70, 190}, {0, 3}, {2, 0}, {20, 0}});
  }
}

TEST_P(DecoderKernels, MultiplyEachFormatOfBlocks) {
  struct Format {
    int bits;
    int64_t block;
    DType zeros;  ///< An i8 stands for one zero point for all.
  };
  for (const auto [bits, block, zeros] :
       {Format{4, 32, kI8}, {4, 16, kU8}, {4, 64, kF32}, {0, 32, kI8}, {0, 64, kU8}}) {
    SCOPED_TRACE(fmt::format("{} bits in blocks of {}", bits, block));
    Builder b;
    const Value x = rounded_by_blocks(b.input("x", {kF32, {Symbol("rows"), 128}}), block);
    const double levels = bits == 4 ? 16 : 256;
    const Value one_zero = scalar(b, Scalar::from_double(kU8, levels / 2));
    for (const int64_t columns : {37, 8}) {
      const Value codes = b.constant(noise(kU8, {bits == 4 ? 64 : 128, columns}, 0, 256));
      const Value scales = b.constant(noise(kF32, {128 / block, columns}, -1 / levels, 1 / levels));
      const Value zero =
          zeros == kI8 ? one_zero : b.constant(noise(zeros, {128 / block, columns}, 0, levels));
      b.output(std::to_string(columns),
               matmul(x, dequantize_linear(codes, scales, zero, {0, block}, bits)));
    }
    expect_close(b.build(), "_streamed(", {{0}, {1}, {3}, {4}, {13}, {270}});
  }
}

INSTANTIATE_TEST_SUITE_P(Cpus, DecoderKernels,
                         ::testing::Values(Cpu{"avx512", 64, 32, "vpdpbusd"},
                                           Cpu{"avx2", 32, 16, "vpmaddubsw"},
                                           Cpu{"neon", 16, 32, "sdot"}),
                         [](const auto& each) { return std::string(each.param.name); });

}  // namespace
}  // namespace cinter
