#include "codegen/llvm/arithmetic.h"

#include <algorithm>
#include <numeric>

#include <llvm/IR/Module.h>

#include "base/error.h"

namespace cinter::llvm_backend {
namespace {

using enum ScalarOp;
using llvm::Intrinsic::ID;
namespace intrinsic = llvm::Intrinsic;

bool is_number(Value* value) {
  auto* known = llvm::dyn_cast<llvm::Constant>(value);
  if (known && lanes_of(known) > 1) known = known->getSplatValue();
  const auto* number = llvm::dyn_cast_or_null<llvm::ConstantFP>(known);
  return number && !number->isNaN();
}

/// The machine's minimum and maximum give their second operand if either is NaN. So only the first
/// needs a test, which in a reduction is the new element and off the critical path.
Value* float_extreme(Builder& b, ScalarOp op, Value* x, Value* y) {
  if (is_number(y)) std::swap(x, y);
  Value* extreme = b.CreateSelect(op == kMin ? b.CreateFCmpOLT(x, y) : b.CreateFCmpOGT(x, y), x, y);
  return is_number(x) ? extreme : b.CreateSelect(b.CreateFCmpUNO(x, x), x, extreme);
}

/// Where a lane of both operands is known to be 0, as under a constant mask, LLVM 22 takes the
/// result for 0 and drops a select that would replace it. The fence emits no instruction.
Value* quotient(Builder& b, Value* x, Value* y) {
  Value* result = b.CreateFDiv(x, y);
  const bool has_unknown_lanes = lanes_of(result) > 1 && !llvm::isa<llvm::Constant>(result);
  return has_unknown_lanes ? b.CreateArithmeticFence(result, result->getType()) : result;
}

Value* float_op(Builder& b, ScalarOp op, const std::vector<Value*>& x) {
  const auto call = [&](ID id) { return b.CreateIntrinsic(id, {x[0]->getType()}, x); };
  switch (op) {
    case kNeg: return b.CreateFNeg(x[0]);
    case kAbs: return call(intrinsic::fabs);
    case kFloor: return call(intrinsic::floor);
    case kCeil: return call(intrinsic::ceil);
    case kRound: return call(intrinsic::nearbyint);
    case kSqrt: return call(intrinsic::sqrt);
    case kFma: return call(intrinsic::fma);
    case kAdd: return b.CreateFAdd(x[0], x[1]);
    case kSub: return b.CreateFSub(x[0], x[1]);
    case kMul: return b.CreateFMul(x[0], x[1]);
    case kDiv: return quotient(b, x[0], x[1]);
    case kMin:
    case kMax: return float_extreme(b, op, x[0], x[1]);
    case kEqual: return b.CreateFCmpOEQ(x[0], x[1]);
    case kNotEqual: return b.CreateFCmpUNE(x[0], x[1]);
    case kLess: return b.CreateFCmpOLT(x[0], x[1]);
    case kLessEqual: return b.CreateFCmpOLE(x[0], x[1]);
    default: internal_error(fmt::format("{} on floats was not legalised", info(op).name));
  }
}

Value* integer_op(Builder& b, ScalarOp op, bool sign, const std::vector<Value*>& x) {
  const auto call = [&](ID id) { return b.CreateBinaryIntrinsic(id, x[0], x[1]); };
  switch (op) {
    case kNeg: return b.CreateNeg(x[0]);
    case kAbs: return sign ? b.CreateBinaryIntrinsic(intrinsic::abs, x[0], b.getFalse()) : x[0];
    case kNot: return b.CreateNot(x[0]);
    case kAdd: return b.CreateAdd(x[0], x[1]);
    case kSub: return b.CreateSub(x[0], x[1]);
    case kMul: return b.CreateMul(x[0], x[1]);
    case kDiv: return sign ? b.CreateSDiv(x[0], x[1]) : b.CreateUDiv(x[0], x[1]);
    case kRem: return sign ? b.CreateSRem(x[0], x[1]) : b.CreateURem(x[0], x[1]);
    case kMin: return call(sign ? intrinsic::smin : intrinsic::umin);
    case kMax: return call(sign ? intrinsic::smax : intrinsic::umax);
    case kAnd: return b.CreateAnd(x[0], x[1]);
    case kOr: return b.CreateOr(x[0], x[1]);
    case kXor: return b.CreateXor(x[0], x[1]);
    case kShiftLeft: return b.CreateShl(x[0], x[1]);
    case kShiftRight: return sign ? b.CreateAShr(x[0], x[1]) : b.CreateLShr(x[0], x[1]);
    case kEqual: return b.CreateICmpEQ(x[0], x[1]);
    case kNotEqual: return b.CreateICmpNE(x[0], x[1]);
    case kLess: return sign ? b.CreateICmpSLT(x[0], x[1]) : b.CreateICmpULT(x[0], x[1]);
    case kLessEqual: return sign ? b.CreateICmpSLE(x[0], x[1]) : b.CreateICmpULE(x[0], x[1]);
    default: internal_error(fmt::format("{} does not take integers", info(op).name));
  }
}

/// As LLVM's saturating conversion, which goes a lane at a time. An i32 holds every `dtype` here.
Value* to_short_integer(Builder& b, Value* x, DType dtype) {
  llvm::Type* wide = value_type(b, DType::kI32, lanes_of(x));
  Value* whole = b.CreateFPToSI(x, wide);
  const auto instead = [&](llvm::CmpInst::Predicate test, int64_t bound) {
    Value* limit = llvm::ConstantFP::get(x->getType(), static_cast<double>(bound));
    whole = b.CreateSelect(b.CreateFCmp(test, x, limit), llvm::ConstantInt::getSigned(wide, bound),
                           whole);
  };
  instead(llvm::CmpInst::FCMP_OGE, Scalar::highest(dtype).to_int());
  instead(llvm::CmpInst::FCMP_OLE, Scalar::lowest(dtype).to_int());
  instead(llvm::CmpInst::FCMP_UNO, 0);
  return b.CreateTrunc(whole, value_type(b, dtype, lanes_of(x)));
}

}  // namespace

int lanes_of(const Value* value) {
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(value->getType());
  return vector ? static_cast<int>(vector->getNumElements()) : 1;
}

Value* spread(Builder& b, Value* value, int lanes) {
  return lanes_of(value) == lanes ? value : b.CreateVectorSplat(lanes, value);
}

void match_lanes(Builder& b, std::span<Value*> values) {
  int lanes = 1;
  for (const Value* value : values) lanes = std::max(lanes, lanes_of(value));
  for (Value*& value : values) value = spread(b, value, lanes);
}

llvm::Type* value_type(Builder& b, DType dtype, int lanes) {
  llvm::Type* type = b.getIntNTy(dtype == DType::kBool ? 1 : info(dtype).bits);
  if (dtype == DType::kF32) type = b.getFloatTy();
  if (dtype == DType::kF64) type = b.getDoubleTy();
  return lanes == 1 ? type : llvm::FixedVectorType::get(type, lanes);
}

Value* emit_constant(Builder& b, const Scalar& value) {
  llvm::Type* type = value_type(b, value.dtype());
  return b.CreateBitCast(b.getIntN(type->getScalarSizeInBits(), value.bits()), type);
}

Value* emit_op(Builder& b, ScalarOp op, DType dtype, std::vector<Value*> x) {
  match_lanes(b, x);
  if (op == kSelect) return b.CreateSelect(x[0], x[1], x[2]);
  return is_float(dtype) ? float_op(b, op, x) : integer_op(b, op, is_signed(dtype), x);
}

Value* emit_cast(Builder& b, Value* x, DType from, DType to) {
  llvm::Type* type = value_type(b, to, lanes_of(x));
  llvm::Type* halves = type->getWithNewType(b.getHalfTy());
  if (from == DType::kF16) return b.CreateFPExt(b.CreateBitCast(x, halves), type);
  if (to == DType::kF16) return b.CreateBitCast(b.CreateFPTrunc(x, halves), type);
  if (to == DType::kBool)
    return emit_op(b, kNotEqual, from, {x, llvm::Constant::getNullValue(x->getType())});
  if (is_float(from) && is_float(to)) return b.CreateFPCast(x, type);
  if (is_float(from) && (size_of(to) < 4 || to == DType::kI32)) return to_short_integer(b, x, to);
  if (is_float(from)) {
    const ID id = is_signed(to) ? intrinsic::fptosi_sat : intrinsic::fptoui_sat;
    return b.CreateIntrinsic(id, {type, x->getType()}, {x});
  }
  if (is_float(to)) return is_signed(from) ? b.CreateSIToFP(x, type) : b.CreateUIToFP(x, type);
  return b.CreateIntCast(x, type, is_signed(from));
}

Value* emit_call(Builder& b, const std::string& name, DType result, std::vector<Value*> x) {
  match_lanes(b, x);
  std::vector<llvm::Type*> parameters;
  for (const Value* operand : x) parameters.push_back(operand->getType()->getScalarType());
  llvm::BasicBlock* before = b.GetInsertBlock();
  const llvm::FunctionCallee callee = before->getModule()->getOrInsertFunction(
      name, llvm::FunctionType::get(value_type(b, result), parameters, false));
  const int lanes = x.empty() ? 1 : lanes_of(x.front());
  if (lanes == 1) return b.CreateCall(callee, x);

  auto* each = llvm::BasicBlock::Create(b.getContext(), "each_lane", before->getParent());
  auto* done = llvm::BasicBlock::Create(b.getContext(), "called", before->getParent());
  b.CreateBr(each);
  b.SetInsertPoint(each);
  llvm::Type* type = value_type(b, result, lanes);
  llvm::PHINode* lane = b.CreatePHI(b.getInt32Ty(), 2);
  llvm::PHINode* so_far = b.CreatePHI(type, 2);
  for (Value*& operand : x) operand = b.CreateExtractElement(operand, lane);
  Value* results = b.CreateInsertElement(so_far, b.CreateCall(callee, x), lane);
  Value* next = b.CreateAdd(lane, b.getInt32(1));
  b.CreateCondBr(b.CreateICmpEQ(next, b.getInt32(lanes)), done, each);
  lane->addIncoming(b.getInt32(0), before);
  lane->addIncoming(next, each);
  so_far->addIncoming(llvm::Constant::getNullValue(type), before);
  so_far->addIncoming(results, each);
  b.SetInsertPoint(done);
  return results;
}

Value* reduce_lanes(Builder& b, ScalarOp combiner, DType dtype, Value* x, int lanes) {
  for (int half = lanes_of(x) / 2; half >= lanes; half /= 2) {
    std::vector<int> low(half);
    std::vector<int> high(half);
    std::iota(low.begin(), low.end(), 0);
    std::iota(high.begin(), high.end(), half);
    const auto part = [&](const std::vector<int>& picks) {
      return half == 1 ? b.CreateExtractElement(x, picks.front()) : b.CreateShuffleVector(x, picks);
    };
    x = emit_op(b, combiner, dtype, {part(low), part(high)});
  }
  return x;
}

std::vector<Value*> transpose_blocks(Builder& b, std::vector<Value*> rows) {
  const int n = static_cast<int>(rows.size());
  const int lanes = lanes_of(rows.front());
  const auto interleave = [&](Value* x, Value* y, int from) {
    std::vector<int> picks(lanes);
    for (int i = 0; i < lanes; ++i) picks[i] = i % 2 * lanes + i / n * n + from + i % n / 2;
    return b.CreateShuffleVector(x, y, picks);
  };
  // A perfect shuffle rotates the bits of an element's number by one, and log n of them swap the
  // bits of its row with those of its column.
  for (int round = 1; round < n; round *= 2) {
    std::vector<Value*> next;
    for (int i = 0; i < n / 2; ++i) {
      next.push_back(interleave(rows[i], rows[i + n / 2], 0));
      next.push_back(interleave(rows[i], rows[i + n / 2], n / 2));
    }
    rows = std::move(next);
  }
  return rows;
}

}  // namespace cinter::llvm_backend
