#include "codegen/llvm/mma.h"

#include <algorithm>

#include <fmt/format.h>
#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/Module.h>

namespace cinter::llvm_backend {
namespace {

/// LLVM splits wide vectors of its own ops, but not those of a machine's intrinsics.
int lanes_in_a_register(const Target& target) {
  const int lanes = target.has_feature("avx512bw") ? 16 : target.has_feature("avx2") ? 8 : 4;
  return std::min(target.lanes(DType::kI32), lanes);
}

/// So many lanes of `x` from `first` on, with zeros past its end.
Value* lanes_from(Builder& b, Value* x, int first, int lanes) {
  if (lanes_of(x) == 1) return spread(b, x, lanes);
  std::vector<int> picks(lanes);
  for (int i = 0; i < lanes; ++i) picks[i] = std::min(first + i, lanes_of(x));
  return b.CreateShuffleVector(x, llvm::Constant::getNullValue(x->getType()), picks);
}

Value* call(Builder& b, const std::string& name, std::vector<Value*> operands) {
  llvm::Function* callee = llvm::Intrinsic::getOrInsertDeclaration(
      b.GetInsertBlock()->getModule(), llvm::Intrinsic::lookupIntrinsicID("llvm.x86." + name));
  for (std::size_t i = 0; i < operands.size(); ++i)
    operands[i] = b.CreateBitCast(operands[i], callee->getArg(i)->getType());
  return b.CreateCall(callee, operands);
}

Value* in_one_register(Builder& b, const MmaInstruction& instruction, Value* x, Value* y,
                       Value* sum) {
  const int bits = 32 * lanes_of(sum);
  if (instruction.name == "vdpbf16ps")
    return call(b, fmt::format("avx512bf16.dpbf16ps.{}", bits), {sum, x, y});
  // LLVM has one name for the AVX-512 and the AVX-VNNI forms.
  if (instruction.name != "vpmaddwd")
    return call(b, fmt::format("avx512.{}.{}", instruction.name, bits), {sum, x, y});
  const char* name = bits == 512   ? "avx512.pmaddw.d.512"
                     : bits == 256 ? "avx2.pmadd.wd"
                                   : "sse2.pmadd.wd";
  return b.CreateAdd(sum, call(b, name, {x, y}));
}

}  // namespace

Value* emit_mma(Builder& b, const Target& target, const MmaInstruction& instruction, Value* x,
                Value* y, Value* sum) {
  const int lanes = std::max({lanes_of(x), lanes_of(y), lanes_of(sum)});
  const int step = lanes_in_a_register(target);
  std::vector<Value*> parts;
  for (int first = 0; first < lanes; first += step) {
    const auto part = [&](Value* whole) { return lanes_from(b, whole, first, step); };
    Value* left = part(x);
    Value* right = part(y);
    parts.push_back(in_one_register(b, instruction, left, right, part(sum)));
  }
  Value* all = parts.size() == 1 ? parts.front() : llvm::concatenateVectors(b, parts);
  return lanes == 1 ? b.CreateExtractElement(all, std::uint64_t{0}) : lanes_from(b, all, 0, lanes);
}

}  // namespace cinter::llvm_backend
