#include "codegen/llvm/float_control.h"

#include <llvm/IR/IntrinsicsAArch64.h>
#include <llvm/IR/IntrinsicsX86.h>

namespace cinter::llvm_backend {

namespace intrinsic = llvm::Intrinsic;

FloatControl::FloatControl(Builder& builder, const Target& target)
    : b_(builder),
      is_x86_(target.triple.starts_with("x86")),
      pinned_(builder.CreateAlloca(builder.getPtrTy())) {
  if (!is_x86_) {
    constexpr int kFlushToZero = 1 << 24;
    keeping_ = callers_ = b_.CreateIntrinsic(intrinsic::aarch64_get_fpcr, {});
    flushing_ = b_.CreateOr(keeping_, kFlushToZero);
    return;
  }
  // All exception flags are set. Otherwise each switch would clear them, only to be raised again.
  constexpr int kRaised = 0x3f;
  constexpr int kDenormalsAreZero = 1 << 6;
  constexpr int kFlushToZero = 1 << 15;
  callers_ = b_.CreateAlloca(b_.getInt32Ty());
  b_.CreateIntrinsic(intrinsic::x86_sse_stmxcsr, {callers_});
  Value* word = b_.CreateOr(b_.CreateLoad(b_.getInt32Ty(), callers_), kRaised);
  keeping_ = hold(word);
  flushing_ = hold(b_.CreateOr(word, kDenormalsAreZero | kFlushToZero));
}

void FloatControl::set(bool flush) { write(flush ? flushing_ : keeping_); }

void FloatControl::pin(llvm::AllocaInst* array) {
  auto* slot = llvm::cast<llvm::Instruction>(pinned_);
  Builder(slot->getNextNode()).CreateStore(array, slot, /*isVolatile=*/true);
}

Value* FloatControl::hold(Value* word) {
  Value* place = b_.CreateAlloca(word->getType());
  b_.CreateStore(word, place);
  return place;
}

void FloatControl::write(Value* held) {
  const auto fence = [&] {
    b_.CreateFence(llvm::AtomicOrdering::SequentiallyConsistent, llvm::SyncScope::SingleThread);
  };
  fence();
  b_.CreateIntrinsic(is_x86_ ? llvm::Intrinsic::ID{intrinsic::x86_sse_ldmxcsr}
                             : llvm::Intrinsic::ID{intrinsic::aarch64_set_fpcr},
                     {held});
  fence();
}

}  // namespace cinter::llvm_backend
