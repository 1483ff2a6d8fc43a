#pragma once

#include "base/target.h"
#include "codegen/llvm/arithmetic.h"

namespace cinter::llvm_backend {

/// Emits the code that turns flush-to-zero of subnormals on and off: through MXCSR on x86, and FPCR
/// on Arm.
///
/// LLVM does not know that arithmetic depends on those registers, but it moves no load or store
/// across a switch. So arithmetic stays on its side of one as long as its operands and results pass
/// through memory, which `pin` ensures.
class FloatControl {
 public:
  /// Must be constructed at the start of a kernel, where it saves the caller's mode.
  FloatControl(Builder& builder, const Target& target);

  void set(bool flush);
  /// Keeps a stack array from being promoted to registers.
  void pin(llvm::AllocaInst* array);
  /// Restores the caller's mode, at the end of the kernel.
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
