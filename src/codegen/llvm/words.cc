#include "codegen/llvm/words.h"

#include <algorithm>

#include <fmt/format.h>
#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/Module.h>

namespace cinter::llvm_backend {
namespace {

/// LLVM splits wide vectors of its own ops, but not those of a machine's intrinsics.
int lanes_in_a_register(const Target& target) {
  const auto has = [&](const char* name) {
    return target.features.find(name) != std::string::npos;
  };
  return std::min(target.lanes(DType::kI32), has("+avx512bw") ? 16 : has("+avx2") ? 8 : 4);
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

Value* in_one_register(Builder& b, const Target& target, ScalarOp op, Value* x, Value* y,
                       Value* sum) {
  const int bits = 32 * lanes_of(sum);
  if (target.word_terms == 4) {
    const char* name = op == ScalarOp::kDotQuads ? "vpdpbusd" : "vpdpwssd";
    return call(b, fmt::format("avx512.{}.{}", name, bits), {sum, x, y});
  }
  const char* name = bits == 512   ? "avx512.pmaddw.d.512"
                     : bits == 256 ? "avx2.pmadd.wd"
                                   : "sse2.pmadd.wd";
  return b.CreateAdd(sum, call(b, name, {x, y}));
}

}  // namespace

Value* add_word_product(Builder& b, const Target& target, ScalarOp op, Value* x, Value* y,
                        Value* sum) {
  const int lanes = std::max({lanes_of(x), lanes_of(y), lanes_of(sum)});
  const int step = lanes_in_a_register(target);
  std::vector<Value*> parts;
  for (int first = 0; first < lanes; first += step) {
    const auto part = [&](Value* whole) { return lanes_from(b, whole, first, step); };
    Value* left = part(x);
    Value* right = part(y);
    parts.push_back(in_one_register(b, target, op, left, right, part(sum)));
  }
  Value* all = parts.size() == 1 ? parts.front() : llvm::concatenateVectors(b, parts);
  return lanes == 1 ? b.CreateExtractElement(all, std::uint64_t{0}) : lanes_from(b, all, 0, lanes);
}

}  // namespace cinter::llvm_backend
