// Schedules for CPUs that may not be at hand. LLVM makes any width run here, and prints theirs.

#include <regex>
#include <sstream>

#include <gmock/gmock.h>
#include <llvm-c/Target.h>

#include "driver/differential.h"
#include "driver/native.h"
#include "ops/ops.h"

namespace cinter {
namespace {

struct Cpu {
  std::string name;
  std::string triple;
  int vector_bytes;
  int vector_registers;
  int64_t l2_bytes;
};

class OtherCpu : public ::testing::TestWithParam<Cpu> {
 protected:
  /// With this CPU's own instructions.
  static Target schedules() {
    Target target = native::host_target();
    target.vector_bytes = GetParam().vector_bytes;
    target.vector_registers = GetParam().vector_registers;
    target.l2_bytes = GetParam().l2_bytes;
    // So that outputs of a test's size are written past the caches.
    target.l3_bytes = 64 << 10;
    return target;
  }
};

/// Small whole numbers, whose sums are exact.
Tensor filled(const std::vector<int64_t>& shape) {
  Tensor tensor(DType::kF32, shape);
  std::minstd_rand random(tensor.size());
  for (float& x : tensor.elements<float>()) x = static_cast<float>(random() % 7) - 3;
  return tensor;
}

std::vector<Program> dense_programs() {
  using namespace ops;
  std::vector<Program> programs;
  const auto add = [&](const Shape& shape, const auto& formula) {
    Builder builder;
    builder.output("y", formula(builder, builder.input("x", {DType::kF32, shape})));
    programs.push_back(std::move(builder).build());
  };
  for (const int64_t columns : {7, 150}) {
    add({29, 530},
        [&](Builder& b, Value x) { return relu(matmul(x, b.constant(filled({530, columns})))); });
  }
  add({2070, 21}, [](Builder& b, Value x) {
    return matmul(b.constant(filled({7, 21})), transpose(x, {1, 0}));
  });
  for (const Shape& shape : {Shape{2, 37, 20}, Shape{16, 137, 3}}) {
    add(shape, [](Builder& /*b*/, Value x) {
      const Value scores = matmul(x, move_axis(x, -1, -2));
      return matmul(scores - reduce_max(scores, {-1}, kKeepDims), x);
    });
  }
  add({1, 5, 13, 11}, [](Builder& b, Value x) {
    return conv(x, b.constant(filled({70, 5, 3, 3})), {}, Windows(2, {3, 2, 1, 1, 1}), 1);
  });
  add({130, 131}, [](Builder& b, Value x) {
    b.output("square", x * x);
    return x * x + 1;
  });
  return programs;
}

TEST_P(OtherCpu, GivesTheInterpretersResults) {
  for (const Program& program : dense_programs()) {
    const std::vector inputs = {filled(evaluate(program.type(program.inputs[0].value).shape, {}))};
    EXPECT_EQ(testing::mismatch(*make_runner(program, {}, schedules()), program, inputs),
              std::nullopt);
  }
  for (unsigned seed = 0; seed < 25; ++seed) {
    testing::RandomProgram random(seed);
    const auto runner = make_runner(random.program(), {}, schedules());
    EXPECT_EQ(testing::mismatch(*runner, random.program(), random.inputs()), std::nullopt) << seed;
  }
}

/// The blocks that jump back to their own start.
std::vector<std::string> innermost_loops(const std::string& assembly) {
  std::vector<std::string> loops;
  std::istringstream lines(assembly);
  std::string label = "none";
  std::string block;
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(".LBB")) {
      label = line.substr(0, line.find(':'));
      block.clear();
    }
    block += line + "\n";
    if (line.ends_with("\t" + label)) loops.push_back(block);
  }
  return loops;
}

TEST_P(OtherCpu, KeepsAMatmulsTileInRegisters) {
  LLVMInitializeAllTargetInfos();
  LLVMInitializeAllTargets();
  LLVMInitializeAllTargetMCs();
  LLVMInitializeAllAsmPrinters();
  Target target = schedules();
  target.triple = GetParam().triple;
  target.cpu = GetParam().name;
  target.features = "";
  target.has_fma = true;
  const std::regex multiplies("vfmadd|fmla");
  const std::regex vector_on_stack(R"([xyz]mm.*\(%rsp\)|\(%rsp\).*[xyz]mm|\tq\d.*\[sp)");
  int matmuls = 0;
  for (const Program& program : dense_programs()) {
    for (const loop::Function& kernel : lower_to_loops(program, target).lowered.functions()) {
      for (const std::string& loop : innermost_loops(native::listing(kernel, target, true))) {
        if (!std::regex_search(loop, multiplies)) continue;
        ++matmuls;
        EXPECT_FALSE(std::regex_search(loop, vector_on_stack)) << loop;
      }
    }
  }
  EXPECT_GE(matmuls, 5);
}

TEST_P(OtherCpu, MultipliesNoVectorPastTheLastColumn) {
  Target target = schedules();
  const int64_t lanes = target.lanes(DType::kF32);
  const int64_t panel = target.vector_registers / 8;
  const std::regex multiplies(R"(call <(\d+) x float> @llvm.fma)");
  const auto widths = [&](int64_t columns) {
    Builder b;
    b.output("y",
             ops::matmul(b.input("x", {DType::kF32, {60, 9}}), b.constant(filled({9, columns}))));
    std::set<int64_t> found;
    for (const loop::Function& kernel :
         lower_to_loops(std::move(b).build(), target).lowered.functions()) {
      const std::string ir = native::listing(kernel, target, false);
      for (std::sregex_iterator i(ir.begin(), ir.end(), multiplies), end; i != end; ++i)
        found.insert(std::stoi((*i)[1]));
    }
    return found;
  };
  target.has_fma = true;
  for (int64_t tail = 1; tail < panel; tail *= 2)
    EXPECT_THAT(widths((panel + tail) * lanes),
                ::testing::ElementsAre(tail * lanes, panel * lanes));
}

INSTANTIATE_TEST_SUITE_P(
    Settings, OtherCpu,
    ::testing::Values(Cpu{"haswell", "x86_64-linux-gnu", 32, 16, 256 << 10},
                      Cpu{"znver4", "x86_64-linux-gnu", 64, 32, 1 << 20},
                      Cpu{"neoverse-n1", "aarch64-linux-gnu", 16, 32, 1 << 20}),
    [](const auto& info) { return info.param.name.substr(0, info.param.name.find('-')); });

}  // namespace
}  // namespace cinter
