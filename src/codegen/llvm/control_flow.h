#pragma once

#include <functional>
#include <string>
#include <unordered_map>

#include "base/target.h"
#include "codegen/llvm/access.h"

namespace cinter::llvm_backend {

/// Emits a kernel's loops, branches and masks. Each opens a scope, and what is computed inside it
/// is forgotten at its end, where it no longer dominates.
class ControlFlow {
 protected:
  /// Emits one side of a branch, and gives its value if it has one.
  using Side = std::function<Value*()>;

  ControlFlow(const Target& target, llvm::LLVMContext& context) : target_(target), b_(context) {}

  llvm::BasicBlock* new_block(const std::string& name);

  /// Where the stack is allocated.
  Builder entry();

  Value* field(std::size_t offset);

  /// Runs `side` in `block`, which `branch` leads to. What it computes is forgotten afterwards.
  Value* scoped(llvm::Instruction* branch, llvm::BasicBlock* block, const Side& side);

  Value* with_symbol(const Symbol& symbol, Value* value, const Side& side);

  /// A loop. If it `polls`, it does so between iterations, so a single one pays nothing.
  void count(Value* begin, Value* end, const std::string& name,
             const std::function<void(Value*)>& body, bool polls = false);

  /// Fills `block`, which returns from the kernel if that has been told to stop.
  void poll(llvm::BasicBlock* block, llvm::BasicBlock* otherwise);

  /// Branches on a scalar. If `then` gives a value and `otherwise` none, zero stands in.
  Value* branch(Value* condition, const Side& then, const Side& otherwise, bool rarely = false);

  /// Runs `side` for the active lanes where `condition` holds, unless there are none.
  Value* where(Value* condition, const Side& side, bool rarely = false);

  /// Whether any lane holds. Registers are joined first, since LLVM would narrow each to bytes.
  Value* any(Value* condition);

  Value* masked(Value* condition, const Side& side);

  const Target& target_;
  Builder b_;
  Indices indices_{b_};
  Lanes lanes_;
  llvm::Function* kernel_ = nullptr;
  llvm::BasicBlock* exit_ = nullptr;
  std::unordered_map<const void*, Value*> values_;  ///< Of the present statement's nodes.
};

}  // namespace cinter::llvm_backend
