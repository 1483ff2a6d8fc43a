#include "codegen/llvm/indices.h"

#include <algorithm>
#include <bit>

#include "base/dim_bounds.h"
#include "base/error.h"

namespace cinter::llvm_backend {

using enum ScalarOp;

void Indices::enter(llvm::Instruction* branch) {
  scopes_.back().branch = branch;
  scopes_.emplace_back();
}

void Indices::leave() {
  scopes_.pop_back();
  scopes_.back().branch = nullptr;
}

void Indices::bind(const Symbol& symbol, Value* value) {
  symbols_[symbol.atom()->newest] = {value, static_cast<int>(scopes_.size()) - 1};
}

template <class Make>
Value* Indices::hoist(int level, Value*& slot, Make make) {
  if (slot != nullptr) return slot;
  llvm::Instruction* branch = scopes_[level].branch;
  if (branch == nullptr) return slot = make();
  const Builder::InsertPointGuard guard(b_);
  b_.SetInsertPoint(branch);
  return slot = make();
}

Value* Indices::value(const Dim& index) {
  if (index.is_constant()) return b_.getInt64(index.value());
  const int level = level_of(index);
  return hoist(level, scopes_[level].values[index], [&] { return compute(index, level); });
}

Symbol Indices::name(const Dim& index, const Symbol& like) {
  const int level = level_of(index);
  Value* number = value(index);
  const Symbol fresh = Symbol::index(like.name(), like.extent());
  const Symbol& symbol = scopes_[level].names.try_emplace({number, like}, fresh).first->second;
  symbols_[symbol.atom()->newest] = {number, level};
  return symbol;
}

Value* Indices::address(Value* base, const Dim& bytes) {
  if (bytes == 0) return base;
  // A constant is added last, where it folds into the instruction that uses the address.
  if (const int64_t offset = bytes.offset(); offset != 0) {
    return b_.CreatePtrAdd(address(base, bytes - offset), b_.getInt64(offset));
  }
  const int level = level_of(bytes);
  return hoist(level, scopes_[level].addresses[base][bytes], [&] {
    const Dim step = terms_at(bytes, level);
    Value* outer = address(base, bytes - step);
    return b_.CreatePtrAdd(outer, value(step));
  });
}

std::vector<Symbol> Indices::varying(const Dim& index) const {
  std::vector<Symbol> symbols = symbols_in(index);
  std::erase_if(symbols, [&](const Symbol& symbol) {
    return lanes_of(symbols_.at(symbol.atom()->newest).value) == 1;
  });
  return symbols;
}

int Indices::level_of(const Atom& atom) const {
  if (atom.kind != Atom::Kind::kSymbol) return std::max(level_of(atom.a), level_of(atom.b));
  const auto found = symbols_.find(atom.newest);
  if (found == symbols_.end()) internal_error("a kernel uses the unbound symbol " + atom.name);
  return found->second.level;
}

int Indices::level_of(const Term& term) const {
  int level = 0;
  for (const AtomPtr& atom : term.factors) level = std::max(level, level_of(*atom));
  return level;
}

int Indices::level_of(const Dim& index) const {
  int level = 0;
  for (const Term& term : index.terms()) level = std::max(level, level_of(term));
  return level;
}

Dim Indices::terms_at(const Dim& index, int level) const {
  std::vector<Term> terms;
  for (const Term& term : index.terms()) {
    if (level_of(term) == level) terms.push_back(term);
  }
  return {std::move(terms), 0};
}

Value* Indices::compute(const Dim& index, int level) {
  if (const AtomPtr atom = index.as_atom()) return compute(*atom);
  const Dim own = terms_at(index, level);
  Value* sum = own == index ? nullptr : value(index - own);
  for (const Term& term : own.terms()) {
    Dim scale = term.coefficient;
    Value* result = nullptr;
    for (const AtomPtr& atom : term.factors) {
      if (level_of(*atom) < level) {
        scale *= Dim(atom);
      } else {
        Value* factor = value(Dim(atom));
        result = result ? apply(kMul, result, factor) : factor;
      }
    }
    if (scale != 1) result = apply(kMul, result, value(scale));
    sum = sum ? apply(kAdd, sum, result) : result;
  }
  return sum;
}

Value* Indices::compute(const Atom& atom) {
  if (atom.kind == Atom::Kind::kSymbol) return symbols_.at(atom.newest).value;
  Value* x = value(atom.a);
  Value* y = value(atom.b);
  switch (atom.kind) {
    case Atom::Kind::kMin: return apply(kMin, x, y);
    case Atom::Kind::kMax: return apply(kMax, x, y);
    case Atom::Kind::kBroadcast:
      return emit_op(b_, kSelect, DType::kI64, {apply(kEqual, x, b_.getInt64(1)), y, x});
    case Atom::Kind::kFloorDiv: {
      const auto divisor = static_cast<std::uint64_t>(atom.b.offset());
      if (atom.b.is_constant() && std::has_single_bit(divisor)) {
        return apply(kShiftRight, x, b_.getInt64(std::countr_zero(divisor)));
      }
      // A divisor is positive wherever the index is used, but maybe not where it is hoisted to.
      if (!atom.b.is_constant()) y = apply(kMax, y, b_.getInt64(1));
      if (provably_le(0, atom.a)) return emit_op(b_, kDiv, DType::kU64, {x, y});
      // Below zero, floor(x / y) is ~(~x / y).
      Value* sign = apply(kShiftRight, x, b_.getInt64(63));
      return apply(kXor, emit_op(b_, kDiv, DType::kU64, {apply(kXor, x, sign), y}), sign);
    }
    case Atom::Kind::kSymbol: break;
  }
  internal_error("unknown atom");
}

Value* Indices::apply(ScalarOp op, Value* x, Value* y) {
  return emit_op(b_, op, DType::kI64, {x, y});
}

}  // namespace cinter::llvm_backend
