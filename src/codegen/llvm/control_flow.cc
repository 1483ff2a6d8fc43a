#include "codegen/llvm/control_flow.h"

#include <algorithm>
#include <array>
#include <cstddef>

#include <llvm/IR/MDBuilder.h>

#include "base/kernel_abi.h"

namespace cinter::llvm_backend {

using enum ScalarOp;
using llvm::BasicBlock;

BasicBlock* ControlFlow::new_block(const std::string& name) {
  return BasicBlock::Create(b_.getContext(), name, kernel_);
}

Builder ControlFlow::entry() {
  return {&kernel_->getEntryBlock(), kernel_->getEntryBlock().begin()};
}

Value* ControlFlow::field(std::size_t offset) {
  return b_.CreatePtrAdd(kernel_->getArg(0), b_.getInt64(offset));
}

Value* ControlFlow::scoped(llvm::Instruction* branch, BasicBlock* block, const Side& side) {
  const auto known = values_;
  b_.SetInsertPoint(block);
  indices_.enter(branch);
  Value* result = side();
  indices_.leave();
  values_ = known;
  return result;
}

Value* ControlFlow::with_symbol(const Symbol& symbol, Value* value, const Side& side) {
  BasicBlock* block = new_block(symbol.name());
  return scoped(b_.CreateBr(block), block, [&] {
    indices_.bind(symbol, value);
    return side();
  });
}

void ControlFlow::count(Value* begin, Value* end, const std::string& name,
                        const std::function<void(Value*)>& body, bool polls) {
  BasicBlock* ahead = new_block(name + ".ahead");
  BasicBlock* top = new_block(name);
  BasicBlock* done = new_block(name + ".done");
  scoped(b_.CreateCondBr(b_.CreateICmpSLT(begin, end), ahead, done), top, [&] {
    Builder(ahead).CreateBr(top);
    llvm::PHINode* index = b_.CreatePHI(b_.getInt64Ty(), 2, name);
    body(index);
    Value* next = b_.CreateNSWAdd(index, b_.getInt64(1));
    index->addIncoming(begin, ahead);
    BasicBlock* again = polls ? new_block(name + ".poll") : top;
    index->addIncoming(next, polls ? again : b_.GetInsertBlock());
    b_.CreateCondBr(b_.CreateICmpEQ(next, end), done, again);
    if (polls) poll(again, top);
    return nullptr;
  });
  b_.SetInsertPoint(done);
}

void ControlFlow::poll(BasicBlock* block, BasicBlock* otherwise) {
  b_.SetInsertPoint(block);
  Value* flag = b_.CreateLoad(b_.getPtrTy(), field(offsetof(KernelCall, stop)));
  Value* is_set = b_.CreateIsNotNull(b_.CreateLoad(b_.getInt8Ty(), flag, /*isVolatile=*/true));
  b_.CreateCondBr(is_set, exit_, otherwise,
                  llvm::MDBuilder(b_.getContext()).createUnlikelyBranchWeights());
}

Value* ControlFlow::branch(Value* condition, const Side& then, const Side& otherwise, bool rarely) {
  std::array<BasicBlock*, 2> blocks = {new_block("then"), new_block("else")};
  llvm::MDNode* odds =
      rarely ? llvm::MDBuilder(b_.getContext()).createUnlikelyBranchWeights() : nullptr;
  llvm::Instruction* fork = b_.CreateCondBr(condition, blocks[0], blocks[1], odds);
  std::array<Value*, 2> results{};
  for (int i = 0; i < 2; ++i) {
    results[i] = scoped(fork, blocks[i], i == 0 ? then : otherwise);
    blocks[i] = b_.GetInsertBlock();
  }
  if (results[0] && !results[1]) results[1] = llvm::Constant::getNullValue(results[0]->getType());
  const int lanes = results[0] ? std::max(lanes_of(results[0]), lanes_of(results[1])) : 0;
  BasicBlock* join = new_block("join");
  for (int i = 0; i < 2; ++i) {
    b_.SetInsertPoint(blocks[i]);
    if (lanes > 0) results[i] = spread(b_, results[i], lanes);
    b_.CreateBr(join);
  }
  b_.SetInsertPoint(join);
  if (lanes == 0) return nullptr;
  llvm::PHINode* result = b_.CreatePHI(results[0]->getType(), 2);
  for (int i = 0; i < 2; ++i) result->addIncoming(results[i], blocks[i]);
  return result;
}

Value* ControlFlow::where(Value* condition, const Side& side, bool rarely) {
  const Side nothing = [] { return nullptr; };
  if (lanes_of(condition) == 1) return branch(condition, side, nothing, rarely);
  return masked(condition,
                [&] { return branch(b_.CreateOrReduce(lanes_.mask), side, nothing, rarely); });
}

Value* ControlFlow::any(Value* condition) {
  const int lanes = target_.lanes(DType::kI32);
  if (lanes_of(condition) <= lanes) return b_.CreateOrReduce(condition);
  Value* bits = b_.CreateSExt(condition, value_type(b_, DType::kI32, lanes_of(condition)));
  return b_.CreateOrReduce(b_.CreateIsNeg(reduce_lanes(b_, kOr, DType::kI32, bits, lanes)));
}

Value* ControlFlow::masked(Value* condition, const Side& side) {
  Value* outer = lanes_.mask;
  lanes_.mask = outer ? b_.CreateAnd(outer, condition) : condition;
  Value* result = side();
  lanes_.mask = outer;
  return result;
}

}  // namespace cinter::llvm_backend
