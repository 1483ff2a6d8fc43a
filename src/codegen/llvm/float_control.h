#pragma once

#include "base/target.h"
#include "codegen/llvm/arithmetic.h"

namespace cinter::llvm_backend {

/// Emits the switches of a CPU between keeping subnormals and flushing them to zero: through MXCSR
/// on x86, and FPCR on Arm.
///
/// LLVM does not know that arithmetic depends on those registers, but it moves no load or store
/// across a switch. So arithmetic stays on its side as long as its operands and results pass
/// through memory, which `pin` sees to.
class FloatControl {
 public:
  /// At the start of a kernel.
  FloatControl(Builder& builder, const Target& target);

  void set(bool flush);
  /// Keeps an array on the stack from being turned into registers.
  void pin(llvm::AllocaInst* array);
  /// At the end of the kernel.
  void restore() { write(callers_); }

 private:
  Value* hold(Value* word);
  /// Takes the address of a word for x86, and the word itself for Arm.
  void write(Value* held);

  Builder& b_;
  bool is_x86_;
  Value* callers_ = nullptr;
  Value* keeping_ = nullptr;
  Value* flushing_ = nullptr;
  Value* pinned_;
};

}  // namespace cinter::llvm_backend
