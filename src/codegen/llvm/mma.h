#pragma once

#include <functional>

#include "base/target.h"
#include "codegen/llvm/access.h"
#include "loop/mma.h"

namespace cinter::llvm_backend {

/// The control flow that a kernel's emitter lends to that of its matrix instructions.
struct MmaControl {
  using Body = std::function<void()>;

  /// An index, with the iterations of the unrolled loops around the `Mma` put in.
  std::function<Dim(const Dim&)> here;
  /// Runs the body for each iteration of the `Mma`'s loop over K, after its prefetches if asked.
  std::function<void(const loop::MmaOperands&, bool prefetches, const Body&)> along_depth;
  std::function<void(const loop::For&, const Body&)> vectorize;
  std::function<void(Value* condition, const Body&)> when;
};

/// Emits the matrix instructions of one kernel. None of them saturates.
class MmaEmitter {
 public:
  MmaEmitter(Builder& builder, const Target& target, Indices& indices, Access& access,
             MmaControl control)
      : b_(builder),
        target_(target),
        indices_(indices),
        access_(access),
        control_(std::move(control)) {}

  void emit(const MmaInstruction& row, const loop::MmaOperands& x);

  /// At the kernel's exit. A thread that holds AMX's tiles is slower to switch, and to sleep.
  void release_tiles();

 private:
  struct Span;

  /// Each lane of sums takes a dot product of 32 bits of each operand.
  void by_lanes(const MmaInstruction& row, const loop::MmaOperands& x);
  /// Each lane holds two sums of 16 bits, which are added at the end.
  void by_halves(const loop::MmaOperands& x);
  /// Each register holds 2x2 sums.
  void by_pairs(const MmaInstruction& row, const loop::MmaOperands& x);
  /// Two tiles of each operand make 2x2 tiles of sums, which fills AMX's eight registers.
  void by_tiles(const MmaInstruction& row, const loop::MmaOperands& x);

  /// The one or two tiles that cover up to `2 * side` of `extent` places, from `first` on.
  std::vector<Span> spans_of(const Dim& extent, int first, int side);
  void configure_tiles(const std::vector<Span>& rows, const std::vector<Span>& columns);

  /// `position` at the first term of the instruction, in that row of the register tile.
  [[nodiscard]] Dim in_row(const Dim& position, const loop::MmaOperands& x, int64_t row) const;
  Value* load_terms(const loop::Expr& operand, const loop::MmaOperands& x, int64_t row, DType word);
  Value* call(std::string_view name, std::vector<Value*> operands);
  Value* in_one_register(const MmaInstruction& row, Value* sum, Value* a, Value* b);
  Value* stack_slot(llvm::Constant* initial);

  Builder& b_;
  const Target& target_;
  Indices& indices_;
  Access& access_;
  MmaControl control_;
  Value* tile_shapes_ = nullptr;  ///< On the stack: those that AMX has been configured for, or 0.
  Value* tile_config_ = nullptr;
};

/// Emits nothing, but no value stays in a vector register across it. It follows a register tile.
/// LLVM would otherwise hoist an epilogue's constants out of all loops, and might spill the sums.
void clobber_vector_registers(Builder& builder, const Target& target);

}  // namespace cinter::llvm_backend
