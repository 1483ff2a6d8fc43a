#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "base/kernel_abi.h"
#include "cinter/te.h"
#include "codegen/llvm/compile.h"
#include "codegen/llvm/jit.h"
#include "codegen/llvm/targets.h"

/// Measures the compiled f32 math functions against libm's doubles.
namespace cinter::accuracy {

inline constexpr double kMaxUlps = 4;
inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct Function {
  ScalarOp op;
  double (*exact)(double);
  int symmetry;    ///< f(-x) / f(x), or 0 if that is not constant.
  double largest;  ///< No result may have a greater magnitude, even by rounding.
};

inline const auto kFunctions = std::to_array<Function>({
    {ScalarOp::kExp, [](double x) { return std::exp(x); }, 0, kInfinity},
    {ScalarOp::kLog, [](double x) { return std::log(x); }, 0, kInfinity},
    {ScalarOp::kExpm1, [](double x) { return std::expm1(x); }, 0, kInfinity},
    {ScalarOp::kLog1p, [](double x) { return std::log1p(x); }, 0, kInfinity},
    {ScalarOp::kTanh, [](double x) { return std::tanh(x); }, -1, 1},
    {ScalarOp::kErf, [](double x) { return std::erf(x); }, -1, 1},
    {ScalarOp::kSigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }, 0, 1},
    {ScalarOp::kSin, [](double x) { return std::sin(x); }, -1, 1},
    {ScalarOp::kCos, [](double x) { return std::cos(x); }, 1, 1},
    {ScalarOp::kAtan, [](double x) { return std::atan(x); }, -1, kInfinity},
    {ScalarOp::kAsin, [](double x) { return std::asin(x); }, -1, kInfinity},
    {ScalarOp::kAcos, [](double x) { return std::acos(x); }, 0, kInfinity},
    {ScalarOp::kSinh, [](double x) { return std::sinh(x); }, -1, kInfinity},
    {ScalarOp::kCosh, [](double x) { return std::cosh(x); }, 1, kInfinity},
    {ScalarOp::kAsinh, [](double x) { return std::asinh(x); }, -1, kInfinity},
    {ScalarOp::kAcosh, [](double x) { return std::acosh(x); }, 0, kInfinity},
    {ScalarOp::kAtanh, [](double x) { return std::atanh(x); }, -1, kInfinity},
    {ScalarOp::kTan, [](double x) { return std::tan(x); }, -1, kInfinity},
});

/// `op` over an array, in vectors of `lanes`, or one element at a time if that is 1.
class Kernel {
 public:
  explicit Kernel(ScalarOp op, int lanes = llvm_backend::host_target().lanes(DType::kF32)) {
    const Type type{DType::kF32, {Symbol("count")}};
    const te::Tensor input = te::placeholder("input", type);
    const te::Tensor result = te::compute(
        "result", type.shape, [&](const Dim& i) { return loop::apply(op, {input(i)}); });
    te::Schedule schedule({result});
    te::Stage& stage = schedule[result];
    if (lanes > 1) stage.vectorize(stage.split(result->axes[0], lanes).inner);
    const loop::Function function = te::lower(schedule, "kernel", {input, result});
    jit_.add(llvm_backend::compile({&function, 1}, llvm_backend::host_target()));
    code_ = reinterpret_cast<KernelFunction>(jit_.find("kernel"));
  }

  [[nodiscard]] std::vector<float> operator()(const std::vector<float>& input) const {
    std::vector<float> output(input.size());
    const std::array<int64_t, 3> arguments = {std::bit_cast<int64_t>(input.data()),
                                              std::bit_cast<int64_t>(output.data()),
                                              std::ssize(input)};
    KernelCall call{.arguments = arguments.data(), .begin = 0, .end = 1};
    code_(&call);
    return output;
  }

 private:
  llvm_backend::Jit jit_;
  KernelFunction code_ = nullptr;
};

/// The distance in units of the last place of the floats around `exact`. It is infinite for a wrong
/// NaN, infinity or sign, that of a zero included.
inline double ulps(float got, double exact) {
  if (std::isnan(exact) || std::isnan(got)) {
    return std::isnan(exact) && std::isnan(got) ? 0 : kInfinity;
  }
  if (std::signbit(got) != std::signbit(exact)) return kInfinity;
  const auto rounded = static_cast<float>(exact);
  if (std::isinf(rounded) || exact == 0) return got == rounded ? 0 : kInfinity;
  constexpr std::uint64_t kExponentField = std::uint64_t{0x7ff} << 52;
  const auto binade = std::bit_cast<double>(std::bit_cast<std::uint64_t>(exact) & kExponentField);
  return std::abs(got - exact) / std::max(binade * 0x1p-23, 0x1p-149);
}

struct Worst {
  double ulps = 0;
  float input = 0;
};

/// Tries each of `inputs` and its negation.
inline void measure(const Function& function, const Kernel& kernel,
                    const std::vector<float>& inputs, Worst& worst) {
  std::vector<float> negated = inputs;
  for (float& x : negated) x = -x;
  const auto record = [&](float x, float got, double exact) {
    const double error = std::abs(got) > function.largest ? kInfinity : ulps(got, exact);
    if (error > worst.ulps) worst = {error, x};
  };
  const std::vector<float> results = kernel(inputs);
  const std::vector<float> mirrored = kernel(negated);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const double exact = function.exact(inputs[i]);
    record(inputs[i], results[i], exact);
    record(negated[i], mirrored[i],
           function.symmetry != 0 ? function.symmetry * exact : function.exact(negated[i]));
  }
}

/// Tries every `stride`th bit pattern of each sign.
inline Worst sweep(const Function& function, std::uint32_t stride) {
  constexpr std::uint64_t kPatterns = std::uint64_t{1} << 31;
  constexpr std::size_t kBatch = 4096;
  const Kernel kernel(function.op);
  Worst worst;
  std::vector<float> inputs;
  for (std::uint64_t bits = 0; bits < kPatterns;) {
    for (inputs.clear(); inputs.size() < kBatch && bits < kPatterns; bits += stride) {
      inputs.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(bits)));
    }
    measure(function, kernel, inputs, worst);
  }
  return worst;
}

}  // namespace cinter::accuracy
