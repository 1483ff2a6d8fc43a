// Each row of the table of matrix instructions: as plain loops, as this CPU or a model of AMX runs
// it, and in the assembly of a CPU that has it. tests/python/serving/test_arm.py runs Arm's.

#include <regex>

#include <gmock/gmock.h>
#include <llvm-c/Target.h>

#include "driver/amx_model.h"
#include "driver/differential.h"
#include "driver/native.h"
#include "ops/ops.h"

namespace cinter {
namespace {

/// Integers from all of the dtype's range, or floats that are small and whole, whose sums are
/// exact.
Tensor noise(DType dtype, const std::vector<int64_t>& shape) {
  Tensor tensor(dtype, shape);
  std::minstd_rand random(tensor.size());
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const auto bits = static_cast<int64_t>(random() >> 8);
    Scalar::from_int(DType::kI64, is_float(dtype) ? bits % 15 - 7 : bits)
        .cast(dtype)
        .store(tensor.data() + i * size_of(dtype));
  }
  return tensor;
}

/// With tails in each axis, open sizes, convolutions, and right operands that are no constants.
std::vector<Program> programs_for(const MmaInstruction& row) {
  std::vector<Program> programs;
  const auto add = [&](const Shape& shape, const Op& op, const Shape& weights, bool is_constant) {
    Builder b;
    const Value x = b.input("x", {row.b, shape});
    const Value w = is_constant ? b.constant(noise(row.b, evaluate(weights, {})))
                                : b.input("w", {row.b, weights});
    b.output("y", b.emit(op, {ops::cast(x, row.sum), ops::cast(w, row.sum)}));
    programs.push_back(std::move(b).build());
  };
  const Dim n = Symbol("n");
  add({37, 2301}, op::Dot{0, row.sum}, {2301, 150}, true);
  add({1, 35}, op::Dot{0, row.sum}, {35, 7}, true);
  add({n, 128}, op::Dot{0, row.sum}, {128, 81}, true);
  add({2, 13, 37}, op::Dot{1, row.sum}, {2, 37, 20}, false);
  add({2, n, n}, op::Dot{1, row.sum}, {2, n, n}, false);
  add({1, 7, 39, 70}, op::Convolution{ops::Windows(2, {3, 2, 1, 1, 1}), 2, row.sum}, {3, 3, 35, 40},
      true);
  add({2, 5, 7, 64}, op::Convolution{ops::Windows(2), 1, row.sum}, {1, 1, 64, 65}, true);
  return programs;
}

class Instruction : public ::testing::TestWithParam<MmaInstruction> {
 protected:
  static const MmaInstruction& row() { return mma_instruction(GetParam().name); }

  static void expect_right_on(Target target) {
    target.instructions = {&row()};
    for (const Program& program : programs_for(row())) {
      const auto runner = make_runner(program, {.threads = 1}, target);
      const std::vector<Symbol> open = symbols_in(program);
      for (const int64_t n : open.empty() ? std::vector{0} : std::vector{0, 1, 16, 33, 81}) {
        Bindings sizes;
        for (const Symbol& symbol : open) sizes[symbol] = n;
        std::vector<Tensor> inputs;
        for (const Port& port : program.ports(program.inputs))
          inputs.push_back(noise(port.type.dtype, evaluate(port.type.shape, sizes)));
        EXPECT_EQ(testing::mismatch(*runner, program, inputs), std::nullopt) << n;
      }
    }
  }
};

TEST_P(Instruction, IsRightAsPlainLoops) {
  Target target = native::exported_target("x86-64-v3");
  // Every x86-64 CPU has this one.
  if (row().name == "vpmaddwd") target.features.clear();
  expect_right_on(target);
}

TEST_P(Instruction, IsRightOnThisCpuOrItsModel) {
  Target target = native::host_target();
  const testing::AmxModel amx;
  if (row().loads_tiles()) target.features += fmt::format(",+amx-tile,+{}", row().needs[0]);
  expect_right_on(target);
  EXPECT_FALSE(testing::AmxModel::holds_tiles());
}

TEST_P(Instruction, IsInTheAssemblyOfEachMatmul) {
  LLVMInitializeAllTargetInfos();
  LLVMInitializeAllTargets();
  LLVMInitializeAllTargetMCs();
  LLVMInitializeAllAsmPrinters();
  Target target = native::exported_target("neoverse-v1");
  if (!target.executes(row())) target = native::exported_target("znver5");
  if (row().loads_tiles()) target.features += fmt::format(",+amx-tile,+{}", row().needs[0]);
  target.instructions = {&row()};
  // LLVM joins this one with its addition, where the CPU can.
  const std::regex mnemonic(row().name == "fma"        ? "fmla"
                            : row().name == "vpmaddwd" ? "vpmaddwd|vpdpwssd"
                                                       : std::string(row().name));
  for (const Program& program : programs_for(row())) {
    std::string assembly;
    for (const loop::Function& kernel : lower_to_loops(program, target).lowered.functions())
      assembly += native::listing(kernel, target, true);
    EXPECT_TRUE(std::regex_search(assembly, mnemonic)) << to_string(program);
  }
}

/// Only a block matmul has operands of 4 bits, and decoder_kernels_test.cc runs those.
std::vector<MmaInstruction> rows_of_plain_matmuls() {
  std::vector rows(kMmaInstructions.begin(), kMmaInstructions.end());
  std::erase_if(rows, [](const MmaInstruction& row) { return is_narrow(row.b); });
  return rows;
}

INSTANTIATE_TEST_SUITE_P(Table, Instruction, ::testing::ValuesIn(rows_of_plain_matmuls()),
                         [](const auto& info) { return std::string(info.param.name); });

}  // namespace

void PrintTo(const MmaInstruction& row, std::ostream* out) { *out << row.name; }

}  // namespace cinter
