#include "codegen/llvm/emit.h"

#include <cstddef>
#include <functional>
#include <numeric>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include <llvm/IR/Module.h>

#include "base/dim_bounds.h"
#include "base/error.h"
#include "base/kernel_abi.h"
#include "base/overloaded.h"
#include "base/watch.h"
#include "codegen/llvm/access.h"
#include "codegen/llvm/control_flow.h"
#include "codegen/llvm/float_control.h"
#include "codegen/llvm/mma.h"
#include "loop/mma.h"
#include "loop/polling.h"

namespace cinter::llvm_backend {
namespace {

using enum ScalarOp;
using loop::Expr;
using loop::LoopKind;

class Emitter : ControlFlow {
 public:
  Emitter(const Target& target, llvm::Module& module)
      : ControlFlow(target, module.getContext()), module_(module) {}

  void emit(const loop::Function& function) {
    auto* type = llvm::FunctionType::get(b_.getVoidTy(), {b_.getPtrTy()}, false);
    kernel_ = llvm::Function::Create(type, llvm::Function::ExternalLinkage, function.name, module_);
    kernel_->setDoesNotThrow();
    // A call of the C library stays that call, whatever LLVM believes that it gives.
    kernel_->addFnAttr("no-builtins");
    b_.SetInsertPoint(new_block("entry"));
    exit_ = new_block("exit");

    if (loop::flushes_subnormals(function.body)) control_.emplace(b_, target_);

    Value* arguments = b_.CreateLoad(b_.getPtrTy(), field(offsetof(KernelCall, arguments)));
    int slot = 0;
    const auto argument = [&](llvm::Type* as, const std::string& name) {
      return b_.CreateLoad(as, b_.CreateConstGEP1_32(b_.getInt64Ty(), arguments, slot++), name);
    };
    for (const loop::Buffer& buffer : function.buffers) {
      access_.place(*buffer, argument(b_.getPtrTy(), buffer->name));
    }
    written_ = loop::arrays_written_in(function.body);
    const std::vector<loop::Buffer> streamed = loop::outputs_past(function, target_.l3_bytes);
    for (const loop::Buffer& buffer : streamed) access_.stream(*buffer);
    for (const Symbol& size : function.sizes)
      indices_.bind(size, argument(b_.getInt64Ty(), "size"));
    scratch_ = b_.CreateLoad(b_.getPtrTy(), field(offsetof(KernelCall, scratch)), "scratch");

    const std::vector<const loop::For*> grid = parallel_loops(function);
    Value* begin = b_.CreateLoad(b_.getInt64Ty(), field(offsetof(KernelCall, begin)));
    Value* end = b_.CreateLoad(b_.getInt64Ty(), field(offsetof(KernelCall, end)));
    count(begin, end, "task", [&](Value* task) {
      for (std::size_t i = grid.size(); i-- > 0;) {
        Value* extent = indices_.value(grid[i]->index.extent());
        indices_.bind(grid[i]->index, i == 0 ? task : b_.CreateURem(task, extent));
        task = b_.CreateUDiv(task, extent);
      }
      emit(grid.empty() ? function.body : grid.back()->body);
    });
    b_.CreateBr(exit_);
    exit_->moveAfter(&kernel_->back());
    b_.SetInsertPoint(exit_);
    // Stores past the caches are not ordered with those that tell other threads of the end.
    if (!streamed.empty()) b_.CreateFence(llvm::AtomicOrdering::SequentiallyConsistent);
    mma_.release_tiles();
    if (control_) control_->restore();
    b_.CreateRetVoid();
  }

 private:
  [[nodiscard]] Dim here(const Dim& index) const { return substitute(index, unrolled_); }

  Value* non_negative(const Dim& written) {
    Dim index = here(written);
    // Dividing keeps the sign, and drops the lane where the boundary falls between vectors.
    if (lanes_.index && depends_on(index, *lanes_.index)) {
      const Dim coarse = floor_div(index, lanes_.width);
      if (!depends_on(coarse, *lanes_.index)) index = coarse;
    }
    if (provably_le(0, index)) return b_.getTrue();
    if (provably_le(index, -1)) return b_.getFalse();
    return access_.non_negative(index);
  }

  // ---- Statements ----

  void emit(const loop::Block& block) {
    for (const loop::Stmt& stmt : block) {
      checkpoint();
      values_.clear();
      std::visit([&](const auto& s) { emit(s); }, stmt.form);
    }
  }

  Side side_of(const loop::Block& block) {
    return [this, &block] {
      emit(block);
      return nullptr;
    };
  }

  void emit(const loop::For& s) {
    const Dim extent = here(s.index.extent());
    switch (s.kind) {
      case LoopKind::kSerial:
      case LoopKind::kThread: return iterate(s, extent);
      case LoopKind::kUnrolled: return unroll(s, extent.value());
      case LoopKind::kVector: return vectorize(s, side_of(s.body));
      case LoopKind::kParallel: internal_error("a parallel loop is not outermost");
    }
  }

  /// A long loop with a small body is strip-mined, and polls between strips.
  void iterate(const loop::For& s, const Dim& extent) {
    const std::optional<int64_t> interval = loop::polling_interval(s);
    const auto iteration = [&](Value* index) {
      indices_.bind(s.index, index);
      emit(s.body);
    };
    Value* zero = b_.getInt64(0);
    Value* end = indices_.value(extent);
    if (interval.value_or(1) == 1)
      return count(zero, end, s.index.name(), iteration, interval.has_value());
    const auto strip = [&](Value* number) {
      Value* length = b_.getInt64(*interval);
      Value* first = b_.CreateNSWMul(number, length);
      Value* last = b_.CreateNSWAdd(first, length);
      count(first, b_.CreateBinaryIntrinsic(llvm::Intrinsic::smin, last, end), s.index.name(),
            iteration);
    };
    count(zero, indices_.value(ceil_div(extent, *interval)), "strip", strip, /*polls=*/true);
  }

  void unroll(const loop::For& s, int64_t extent) {
    const loop::For* inner = s.body.size() == 1 ? s.body.front().as<loop::For>() : nullptr;
    if (inner && interleaves(s, *inner)) return interleave(s, *inner, extent);
    const bool one_vector_store = inner && inner->kind == LoopKind::kVector &&
                                  inner->index.extent() == inner->width &&
                                  inner->body.size() == 1 && inner->body.front().as<loop::Store>();
    if (one_vector_store) rows_ = {&s, inner->body.front().as<loop::Store>()->buffer, {}};
    for (int64_t i = 0; i < extent; ++i) {
      unrolled_[s.index] = i;
      emit(s.body);
    }
    unrolled_.erase(s.index);
    rows_ = {};
  }

  /// Whether the iterations of `s` store to neighbouring places, between those of `lanes`.
  [[nodiscard]] bool interleaves(const loop::For& s, const loop::For& lanes) const {
    const auto* store = lanes.body.size() == 1 ? lanes.body.front().as<loop::Store>() : nullptr;
    if (!store || lanes.kind != LoopKind::kVector || store->combiner) return false;
    return stride_in(store->index, s.index) == Dim(1) &&
           range_of(here(lanes.index.extent())).hi > 1 &&
           stride_in(store->index, lanes.index) == here(s.index.extent()) &&
           !depends_on(lanes.index.extent(), s.index) && store->value.dtype() != DType::kBool &&
           store->buffer->memory != loop::Array::Memory::kRegisters &&
           std::ranges::count(loop::loads_in(store->value), store->buffer, &loop::Load::buffer) ==
               0;
  }

  void interleave(const loop::For& s, const loop::For& lanes, int64_t extent) {
    const loop::Store& store = *lanes.body.front().as<loop::Store>();
    vectorize(lanes, [&] {
      std::vector<Value*> parts;
      for (int64_t i = 0; i < extent; ++i) {
        unrolled_[s.index] = i;
        values_.clear();
        parts.push_back(value(store.value));
      }
      unrolled_[s.index] = 0;
      access_.store_interleaved(*store.buffer, here(store.index), std::move(parts));
      return nullptr;
    });
    unrolled_.erase(s.index);
  }

  void vectorize(const loop::For& s, const Side& body) {
    const Dim extent = here(s.index.extent());
    const int lanes = target_.lanes(DType::kF32);
    if (s.width == 4 * lanes && extent.is_constant() && extent.value() > 2 * lanes + 1 &&
        extent.value() <= 3 * lanes) {
      // LLVM's vectors fill a power of two of registers, and it would compute the fourth.
      for (const auto [first, width] : {std::pair(0, 2 * lanes), {2 * lanes, lanes}}) {
        const Symbol lane = Symbol::index(s.index.name(), min(extent - first, width));
        unrolled_[s.index] = lane + first;
        with_lanes({lane, s.kind, width, {}}, lane.extent(), body);
      }
      unrolled_.erase(s.index);
      return;
    }
    if (provably_le(1, extent)) return with_lanes(s, extent, body);
    where(non_negative(extent - 1), [&] {
      with_lanes(s, extent, body);
      return nullptr;
    });
  }

  /// `extent` is at least 1.
  void with_lanes(const loop::For& s, const Dim& extent, const Side& body) {
    const int64_t most = range_of(extent).hi;
    if (most == 1) {
      with_symbol(s.index, b_.getInt64(0), body);
      return;
    }
    // LLVM would keep a loop's sums in all the registers of a wide vector, however few are read.
    int width = s.width;
    while (width > target_.lanes(DType::kF32) && most <= width / 2) width /= 2;
    std::vector<std::uint64_t> numbers(width);
    std::iota(numbers.begin(), numbers.end(), 0);
    Value* lane = llvm::ConstantDataVector::get(b_.getContext(), numbers);
    Value* tail = nullptr;
    if (extent != width) {
      const auto narrow = [&](Value* x) { return emit_cast(b_, x, DType::kI64, DType::kI32); };
      tail = emit_op(b_, kLess, DType::kI32, {narrow(lane), narrow(indices_.value(extent))});
    }
    lanes_ = {s.index, width, tail, tail};
    with_symbol(s.index, lane, body);
    lanes_ = {};
  }

  void emit(const loop::If& s) {
    Value* condition = non_negative(s.index);
    if (lanes_of(condition) == 1) {
      branch(condition, side_of(s.then), side_of(s.otherwise));
      return;
    }
    where(condition, side_of(s.then));
    if (!s.otherwise.empty()) where(b_.CreateNot(condition), side_of(s.otherwise));
  }

  void emit(const loop::Allocate& s) {
    const Dim start = scratch_used_;
    if (const Dim bytes = scratch_bytes(*s.buffer); bytes != 0) {
      access_.place(*s.buffer, scratch_, start);
      scratch_used_ += bytes;
    } else {
      auto* type = llvm::ArrayType::get(b_.getInt8Ty(), s.buffer->type.bytes().value());
      llvm::AllocaInst* stack = entry().CreateAlloca(type, nullptr, s.buffer->name);
      stack->setAlignment(llvm::Align(target_.vector_bytes));
      if (control_ && s.buffer->memory != loop::Array::Memory::kRegisters) control_->pin(stack);
      access_.place(*s.buffer, stack);
    }
    const bool is_tile = s.buffer->memory == loop::Array::Memory::kRegisters;
    tiles_ += is_tile ? 1 : 0;
    emit(s.body);
    tiles_ -= is_tile ? 1 : 0;
    const int64_t register_file = int64_t{target_.vector_registers} * target_.vector_bytes;
    if (is_tile && tiles_ == 0 && 2 * s.buffer->type.bytes().value() > register_file)
      clobber_vector_registers(b_, target_);
    scratch_used_ = start;
  }

  void emit(const loop::Bind& s) { with_symbol(s.symbol, value(s.value), side_of(s.body)); }

  void emit(const loop::Prefetch& s) {
    access_.prefetch(*s.buffer, here(s.index), written_.contains(s.buffer));
  }

  void emit(const loop::Subnormals& s) {
    if (s.flush == is_flushing_) return emit(s.body);
    control_.value().set(is_flushing_ = s.flush);
    emit(s.body);
    control_.value().set(is_flushing_ = !s.flush);
  }

  void emit(const loop::Mma& s) {
    const std::optional<loop::MmaOperands> operands = native_operands(s, target_);
    if (!operands) return emit(s.body);
    mma_.emit(mma_instruction(s.instruction), *operands);
  }

  MmaControl control_for_mma() {
    using Body = MmaControl::Body;
    const auto side = [](const Body& body) -> Side { return [&body] { return body(), nullptr; }; };
    const auto along_depth = [this](const loop::MmaOperands& x, bool prefetches, const Body& body) {
      if (!x.depth) return body();
      Value* end = indices_.value(here(x.depth->index.extent()));
      count(b_.getInt64(0), end, x.depth->index.name(), [&](Value* index) {
        indices_.bind(x.depth->index, index);
        for (std::size_t i = 0; prefetches && i < x.prefetches.size(); ++i) emit(*x.prefetches[i]);
        body();
      });
    };
    return {[this](const Dim& index) { return here(index); }, along_depth,
            [=, this](const loop::For& s, const Body& body) { vectorize(s, side(body)); },
            [=, this](Value* condition, const Body& body) { where(condition, side(body)); }};
  }

  static void emit(const loop::Barrier& /*s*/) {}

  static void emit(const loop::Invoke& /*s*/) { internal_error("a call was not outlined"); }

  void emit(const loop::Store& s) {
    const loop::Array& buffer = *s.buffer;
    const DType dtype = buffer.type.dtype;
    const Dim index = here(s.index);
    if (!s.combiner) return access_.store(buffer, index, value(s.value));

    const bool across_lanes = lanes_.width > 1 && access_.stride(index) == Dim(0);
    const auto* root = s.value.as<loop::Apply>();
    if (s.contracts && target_.has_fma && is_float(dtype) && root && root->op == kMul &&
        !across_lanes) {
      std::vector<Value*> operands = values(s.value.operands());
      operands.push_back(access_.load(buffer, index));
      return access_.store(buffer, index, emit_op(b_, kFma, dtype, operands));
    }
    Value* addend = value(s.value);
    if (across_lanes) {
      if (lanes_.mask) {
        Value* identity = emit_constant(b_, identity_of(*s.combiner, dtype).value());
        addend = emit_op(b_, kSelect, dtype, {lanes_.mask, addend, identity});
      }
      addend = reduce_lanes(b_, *s.combiner, dtype, spread(b_, addend, lanes_.width));
    }
    access_.store(buffer, index,
                  emit_op(b_, *s.combiner, dtype, {addend, access_.load(buffer, index)}));
  }

  // ---- Expressions ----

  std::vector<Value*> values(const std::vector<Expr>& exprs) {
    std::vector<Value*> results;
    for (const Expr& expr : exprs) results.push_back(value(expr));
    return results;
  }

  Value* value(const Expr& expr) {
    if (const auto found = values_.find(expr.identity()); found != values_.end())
      return found->second;
    const DType dtype = expr.dtype();
    const std::vector<Expr>& x = expr.operands();
    Value* result = match(
        expr.form(), [&](const loop::Constant& e) { return emit_constant(b_, e.value); },
        [&](const loop::IndexValue& e) { return indices_.value(here(e.index)); },
        [&](const loop::NonNegative& e) { return non_negative(e.index); },
        [&](const loop::Apply& e) { return emit_op(b_, e.op, x.back().dtype(), values(x)); },
        [&](const loop::Cast&) { return emit_cast(b_, value(x[0]), x[0].dtype(), dtype); },
        [&](const loop::Bitcast&) {
          Value* bits = value(x[0]);
          return b_.CreateBitCast(bits, value_type(b_, dtype, lanes_of(bits)));
        },
        [&](const loop::Load& e) { return load(e); },
        [&](const loop::Call& e) { return emit_call(b_, e.name, dtype, values(x)); },
        [&](const loop::Variable& e) -> Value* {
          llvm::Type* type = value_type(b_, dtype);
          return b_.CreateLoad(type, module_.getOrInsertGlobal(e.name, type));
        },
        [&](const loop::Choose& e) { return choose(expr, e.rarely); },
        [&](const loop::CheckedIndex& e) { return check(value(x[0]), e); },
        [&](const loop::Let& e) { return let(e.symbol, x[0], x[1]); },
        [&](const loop::Sum& e) { return sum(x[0], e.index); },
        [](const loop::Tuple&) -> Value* { fail("a function can't hold a tuple"); },
        [](const loop::Shuffle&) -> Value* { fail("only a GPU's threads can shuffle"); },
        [](const loop::Field&) -> Value* { fail("a function can't hold a tuple"); });
    return values_[expr.identity()] = result;
  }

  /// A symbol that only names an index is hoisted with it, and so are the addresses that use it.
  Value* let(const Symbol& symbol, const Expr& index, const Expr& body) {
    const auto* formula = index.as<loop::IndexValue>();
    Value* number = formula ? nullptr : value(index);
    const auto known = values_;
    ++depth_;
    if (formula) unrolled_[symbol] = indices_.name(here(formula->index), symbol);
    Value* result =
        formula ? value(body) : with_symbol(symbol, number, [&] { return value(body); });
    unrolled_.erase(symbol);
    --depth_;
    values_ = known;
    return result;
  }

  Value* sum(const Expr& term, const Symbol& over) {
    const DType dtype = term.dtype();
    llvm::Type* type = value_type(b_, dtype, lanes_.width);
    Value* total = entry().CreateAlloca(type);
    b_.CreateStore(llvm::Constant::getNullValue(type), total);
    const auto* root = term.as<loop::Apply>();
    const bool contracts = target_.has_fma && root && root->op == kMul;
    count(b_.getInt64(0), indices_.value(over.extent()), over.name(), [&](Value* index) {
      indices_.bind(over, index);
      std::vector<Value*> operands = values(contracts ? term.operands() : std::vector{term});
      operands.push_back(b_.CreateLoad(type, total));
      b_.CreateStore(emit_op(b_, contracts ? kFma : kAdd, dtype, operands), total);
    });
    return b_.CreateLoad(type, total);
  }

  /// Where lanes are far apart but the iterations of an unrolled loop are neighbours, those
  /// iterations share one transposed block.
  Value* load(const loop::Load& e) {
    const Dim& written = e.indices.front();
    const Dim index = here(written);
    const int block = Access::block_size(e.buffer->type.dtype);
    const bool transposes = rows_.loop && depth_ == 0 && e.buffer != rows_.written &&
                            lanes_.width % block == 0 && access_.stride(index) != Dim(1) &&
                            indices_.varying(index) == std::vector{lanes_.index.value()} &&
                            rows_.loop->index.extent().value() % block == 0 &&
                            stride_in(written, rows_.loop->index) == Dim(1);
    if (!transposes) return access_.load(*e.buffer, index);
    const int64_t row = unrolled_.at(rows_.loop->index).value() % block;
    if (row == 0) rows_.blocks[&e] = access_.load_transposed(*e.buffer, index);
    return rows_.blocks.at(&e)[row];
  }

  Value* choose(const Expr& expr, bool rarely) {
    Value* condition = value(expr.operand(0));
    const Side then = [&] { return value(expr.operand(1)); };
    const Side otherwise = [&] { return value(expr.operand(2)); };
    ++depth_;
    Value* result = nullptr;
    if (const auto* known = llvm::dyn_cast<llvm::ConstantInt>(condition);
        known && lanes_of(known) == 1) {
      result = known->isOne() ? then() : otherwise();
    } else if (lanes_of(condition) == 1 && is_padded_run(expr)) {
      const auto& [buffer, at] = *expr.operand(1).as<loop::Load>();
      result = access_.load_or(*buffer, here(at.front()), condition,
                               expr.operand(2).as<loop::Constant>()->value);
    } else if (lanes_of(condition) == 1) {
      result = branch(condition, then, otherwise, rarely);
    } else if (rarely && is_pure(expr.operand(2))) {
      // With the test first, the usual side keeps nothing in registers for the rare one.
      const Side mended = [&] {
        Value* usual = otherwise();
        return emit_op(b_, kSelect, expr.dtype(), {condition, where(condition, then), usual});
      };
      result = branch(any(condition), mended, otherwise, true);
    } else if (const auto* read = expr.operand(1).as<loop::Load>();
               read && is_pure(expr.operand(2)) &&
               access_.obeys_any_mask(*read->buffer, here(read->indices.front()))) {
      result = load_where(expr.operand(0), *read, otherwise());
    } else {
      Value* a = is_pure(expr.operand(1)) ? then() : where(condition, then, rarely);
      Value* b = is_pure(expr.operand(2)) ? otherwise() : where(b_.CreateNot(condition), otherwise);
      result = emit_op(b_, kSelect, expr.dtype(), {condition, a, b});
    }
    --depth_;
    return result;
  }

  /// Whether a choice is between neighbouring numbers in memory and a constant.
  [[nodiscard]] bool is_padded_run(const Expr& choice) const {
    const auto* read = choice.operand(1).as<loop::Load>();
    return read && choice.operand(2).as<loop::Constant>() && choice.dtype() != DType::kBool &&
           access_.stride(here(read->indices.front())) == Dim(1);
  }

  /// As at the edge of an image. Only the tests that all lanes share are worth a branch.
  Value* load_where(const Expr& condition, const loop::Load& read, Value* fill) {
    std::array<Value*, 2> shared_and_own{};
    for (std::vector<Expr> tests = {condition}; !tests.empty();) {
      const Expr test = tests.back();
      tests.pop_back();
      if (const auto* both = test.as<loop::Apply>(); both && both->op == kAnd) {
        tests.insert(tests.end(), test.operands().begin(), test.operands().end());
        continue;
      }
      Value*& all = shared_and_own[lanes_of(value(test)) > 1 ? 1 : 0];
      all = all ? b_.CreateAnd(all, value(test)) : value(test);
    }
    const auto [shared, own] = shared_and_own;
    const Side inside = [&] {
      return emit_op(b_, kSelect, read.buffer->type.dtype,
                     {own, masked(own, [&] { return load(read); }), fill});
    };
    return shared ? branch(shared, inside, [&] { return fill; }) : inside();
  }

  /// Whether what is left to compute of `root` is arithmetic, which any lane may do.
  bool is_pure(const Expr& root) const {
    std::unordered_set<const void*> seen;
    std::vector<const Expr*> pending = {&root};
    while (!pending.empty()) {
      const Expr& expr = *pending.back();
      pending.pop_back();
      if (values_.contains(expr.identity()) || !seen.insert(expr.identity()).second) continue;
      if (expr.as<loop::Load>() || expr.as<loop::Call>() || expr.as<loop::CheckedIndex>())
        return false;
      for (const Expr& operand : expr.operands()) pending.push_back(&operand);
    }
    return true;
  }

  Value* check(Value* index, const loop::CheckedIndex& e) {
    const auto op = [&](ScalarOp scalar_op, std::vector<Value*> x, DType dtype = DType::kI64) {
      return emit_op(b_, scalar_op, dtype, std::move(x));
    };
    Value* zero = b_.getInt64(0);
    Value* extent = indices_.value(e.extent);
    Value* wrapped = op(kSelect, {op(kLess, {index, zero}), op(kAdd, {index, extent}), index});
    Value* outside = op(kLessEqual, {extent, wrapped}, DType::kU64);
    const Side report = [&] {
      Value* culprit = index;
      if (lanes_of(index) > 1) {
        Value* bits = b_.CreateBitCast(lanes_.mask, b_.getIntNTy(lanes_.width));
        culprit = b_.CreateExtractElement(
            index, b_.CreateBinaryIntrinsic(llvm::Intrinsic::cttz, bits, b_.getTrue()));
      }
      b_.CreateStore(b_.getInt64(e.site), field(offsetof(KernelCall, fault_site)));
      b_.CreateStore(culprit, field(offsetof(KernelCall, fault_index)));
      b_.CreateStore(extent, field(offsetof(KernelCall, fault_extent)));
      return nullptr;
    };
    where(outside, report, true);
    return op(kSelect, {outside, zero, wrapped});
  }

  /// The unrolled loop that holds just one store in one full vector loop, while it is emitted.
  struct Rows {
    const loop::For* loop = nullptr;
    loop::Buffer written;
    std::unordered_map<const loop::Load*, std::vector<Value*>> blocks;
  };

  llvm::Module& module_;
  Access access_{b_, indices_, lanes_, /*has_masked_loads=*/target_.vector_bytes > 16};
  MmaEmitter mma_{b_, target_, indices_, access_, control_for_mma()};
  Value* scratch_ = nullptr;
  Dim scratch_used_;
  std::set<loop::Buffer> written_;
  /// What stands for the index of each unrolled loop, and for each symbol that names an index.
  Substitution unrolled_;
  Rows rows_;
  std::optional<FloatControl> control_;  ///< Only where the kernel flushes subnormals.
  bool is_flushing_ = false;
  int tiles_ = 0;  ///< How many arrays in registers are alive.
  int depth_ = 0;  ///< How many choices and lets enclose the present expression.
};

}  // namespace

void emit_kernel(const loop::Function& function, const Target& target, llvm::Module& module) {
  Emitter(target, module).emit(function);
}

}  // namespace cinter::llvm_backend
