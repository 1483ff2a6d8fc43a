#pragma once

#include <map>
#include <vector>

#include "base/dim.h"
#include "codegen/llvm/arithmetic.h"

namespace cinter::llvm_backend {

/// Emits index arithmetic, with loop-invariant code motion and CSE built in. Each partial sum is
/// computed once, in the outermost scope where its symbols are bound, so an inner loop is left with
/// one addition to a pointer. For `a[i * n + j]`, `a + i * n` is computed before the loop over j.
/// No index expression can trap, so hoisting is always safe.
class Indices {
 public:
  explicit Indices(Builder& builder) : b_(builder), scopes_(1) {}

  /// Opens a scope. `branch` is the instruction that leads from the present scope into it.
  void enter(llvm::Instruction* branch);
  void leave();

  /// Binds `symbol` to an i64, or a vector of them, for the rest of the current scope.
  void bind(const Symbol& symbol, Value* value);

  /// A symbol that stands for `index`, as `like` would, but in the outermost scope that can have
  /// it.
  Symbol name(const Dim& index, const Symbol& like);

  Value* value(const Dim& index);
  /// `base` plus `bytes`. `base` must dominate every scope.
  Value* address(Value* base, const Dim& bytes);

  /// The symbols of `index` that are bound to vectors.
  [[nodiscard]] std::vector<Symbol> varying(const Dim& index) const;

 private:
  struct Scope {
    llvm::Instruction* branch = nullptr;  ///< Hoisted code goes before it.
    std::map<Dim, Value*, DimOrder> values;
    std::map<std::pair<Value*, Symbol>, Symbol> names;
    std::map<Value*, std::map<Dim, Value*, DimOrder>> addresses;
  };
  struct Bound {
    Value* value;
    int level;
  };

  [[nodiscard]] int level_of(const Atom& atom) const;
  [[nodiscard]] int level_of(const Term& term) const;
  [[nodiscard]] int level_of(const Dim& index) const;
  /// The terms of `index` that need the scope at `level`.
  [[nodiscard]] Dim terms_at(const Dim& index, int level) const;

  /// Fills `slot` by running `make` in the scope at `level`, unless it is filled.
  template <class Make>
  Value* hoist(int level, Value*& slot, Make make);

  Value* compute(const Dim& index, int level);
  Value* compute(const Atom& atom);
  Value* apply(ScalarOp op, Value* x, Value* y);

  Builder& b_;
  std::vector<Scope> scopes_;
  std::map<std::uint64_t, Bound> symbols_;
};

}  // namespace cinter::llvm_backend
