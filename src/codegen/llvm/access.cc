#include "codegen/llvm/access.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/GlobalVariable.h>

#include "base/dim_bounds.h"
#include "base/memory.h"
#include "loop/expr.h"
#include "loop/shuffles.h"

namespace cinter::llvm_backend {
namespace {

/// Weights mapped from a file may lie at any address.
constexpr llvm::Align kUnaligned;

bool is_in_registers(const loop::Array& buffer) {
  return buffer.memory == loop::Array::Memory::kRegisters;
}

/// The number of active lanes, if the mask is a constant prefix. Otherwise 0.
int fixed_count(Value* mask) {
  const auto* flags = llvm::dyn_cast<llvm::ConstantVector>(mask);
  if (flags == nullptr) return 0;
  const auto is_set = [](Value* flag) { return llvm::cast<llvm::Constant>(flag)->isOneValue(); };
  const auto* end = llvm::find_if_not(flags->operands(), is_set);
  return std::none_of(end, flags->op_end(), is_set) ? static_cast<int>(end - flags->op_begin()) : 0;
}

}  // namespace

void Access::place(const loop::Array& buffer, Value* base, const Dim& offset) {
  places_[&buffer] = {base, offset};
}

std::optional<Dim> Access::stride(const Dim& index) const {
  const std::vector<Symbol> varying = indices_.varying(index);
  if (varying.empty()) return Dim(0);
  if (varying.size() > 1 || varying.front() != lanes_.index) return std::nullopt;
  return stride_in(index, varying.front());
}

Value* Access::non_negative(const Dim& index) {
  // The lanes are compared in 32 bits, with a bound that is clamped to lie just beyond them.
  constexpr int64_t kLongestStep = 1 << 16;
  const Dim step = stride(index).value_or(0);
  if (step == 0 || !step.is_constant() || std::abs(step.value()) > kLongestStep)
    return b_.CreateIsNotNeg(indices_.value(index));
  std::vector<std::uint32_t> offsets(lanes_.width);
  for (int lane = 0; lane < lanes_.width; ++lane) offsets[lane] = lane * step.value();
  const int64_t reach = lanes_.width * std::abs(step.value());
  Value* bound = indices_.value(min(max(-at_lane(index, 0), -reach), reach));
  return b_.CreateICmpSGE(llvm::ConstantDataVector::get(b_.getContext(), offsets),
                          spread(b_, b_.CreateTrunc(bound, b_.getInt32Ty()), lanes_.width));
}

bool Access::obeys_any_mask(const loop::Array& buffer, const Dim& index) const {
  const std::optional<Dim> step = stride(index);
  return has_masked_loads_ && !is_in_registers(buffer) && size_of(buffer.type.dtype) >= 4 &&
         (step == Dim(1) || step == Dim(2));
}

Value* Access::load(const loop::Array& buffer, const Dim& index) {
  Value* bits = load_bits(buffer, index);
  return buffer.type.dtype == DType::kBool ? b_.CreateIsNotNull(bits) : bits;
}

Value* Access::load_bits(const loop::Array& buffer, const Dim& index) {
  llvm::Type* element = memory_type(buffer.type.dtype, 1);
  const std::optional<Dim> step = stride(index);
  if (step == Dim(0)) return b_.CreateAlignedLoad(element, address(buffer, index), kUnaligned);

  if (step == Dim(1))
    return load_contiguous(buffer, index, address(buffer, at_lane(index, 0)), buffer.type.dtype);

  llvm::Type* type = memory_type(buffer.type.dtype, lanes_.width);
  Value* vector = llvm::Constant::getNullValue(type);
  if ((step == Dim(2) || step == Dim(3) || step == Dim(-1)) && !is_in_registers(buffer) &&
      size_of(buffer.type.dtype) >= 4)
    return load_strided(buffer, index, static_cast<int>(step->value()));
  if (Value* repeated = step || is_in_registers(buffer) ? nullptr : load_repeating(buffer, index))
    return repeated;
  if (!step || lanes_.mask) {
    if (const auto runs = runs_of(buffer, index)) return load_runs(buffer, *runs);
    return b_.CreateMaskedGather(type, address(buffer, index), kUnaligned, lanes_.mask, vector);
  }
  for (int lane = 0; lane < lanes_.width; ++lane) {
    Value* one = b_.CreateAlignedLoad(element, address(buffer, at_lane(index, lane)), kUnaligned);
    vector = b_.CreateInsertElement(vector, one, lane);
  }
  return vector;
}

Value* Access::load_words(const loop::Array& buffer, const Dim& index, DType word) {
  if (stride(index) == Dim(0))
    return b_.CreateAlignedLoad(memory_type(word, 1), address(buffer, index), kUnaligned);
  return load_contiguous(buffer, index, address(buffer, at_lane(index, 0)), word);
}

Value* Access::load_contiguous(const loop::Array& buffer, const Dim& index, Value* first,
                               DType dtype) {
  llvm::Type* type = memory_type(dtype, lanes_.width);
  if (!lanes_.mask || is_in_registers(buffer) || reads_past_tail(buffer, index))
    return b_.CreateAlignedLoad(type, first, kUnaligned);
  fetch_ahead(buffer, first, lanes_.width * size_of(dtype));
  return b_.CreateMaskedLoad(type, first, kUnaligned, lanes_.mask,
                             llvm::Constant::getNullValue(type));
}

void Access::fetch_ahead(const loop::Array& buffer, Value* first, int64_t bytes) {
  constexpr int64_t kLeastBytes = 512 << 10;
  constexpr int64_t kAhead = 4096;  // A concat took 4 times as long with none, and 1.1 with 1,024.
  // The lanes that a tail or a fixed mask leaves out are read by the loads beside it.
  if (lanes_.mask == lanes_.tail || llvm::isa<llvm::Constant>(lanes_.mask) ||
      buffer.memory != loop::Array::Memory::kGlobal || estimate(buffer.type.bytes()) < kLeastBytes)
    return;
  for (int64_t line = 0; line < bytes; line += kAlignment)
    prefetch(b_.CreatePtrAdd(first, b_.getInt64(kAhead + line)), /*to_write=*/false);
}

Value* Access::load_or(const loop::Array& buffer, const Dim& index, Value* wanted,
                       const Scalar& fill) {
  auto* fills = llvm::cast<llvm::Constant>(spread(b_, emit_constant(b_, fill), lanes_.width));
  Value*& stand_in = fill_constants_[fills];
  if (stand_in == nullptr) {
    stand_in =
        new llvm::GlobalVariable(*b_.GetInsertBlock()->getModule(), fills->getType(),
                                 /*isConstant=*/true, llvm::GlobalValue::PrivateLinkage, fills);
  }
  Value* first = b_.CreateSelect(wanted, address(buffer, at_lane(index, 0)), stand_in);
  return load_contiguous(buffer, index, first, buffer.type.dtype);
}

bool Access::reads_past_tail(const loop::Array& buffer, const Dim& index) const {
  return !has_masked_loads_ && lanes_.mask == lanes_.tail &&
         provably_le(at_lane(index, lanes_.width), buffer.type.size());
}

Value* Access::load_repeating(const loop::Array& buffer, const Dim& index) {
  const std::vector<Symbol> varying = indices_.varying(index);
  if (varying.size() != 1 || varying.front() != lanes_.index || lanes_.mask != lanes_.tail)
    return nullptr;
  const int width = lanes_.width;
  const std::optional<int> times = loop::repeats_in(index, *lanes_.index, width);
  if (!times) return nullptr;
  std::vector<int> places(width);
  std::vector<int> lanes(width / *times);
  for (int lane = width; lane-- > 0;) lanes[places[lane] = lane / *times] = lane;
  // The first of each run is active if any is.
  Value* wanted =
      b_.CreateShuffleVector(lanes_.mask ? lanes_.mask : spread(b_, b_.getTrue(), width), lanes);
  llvm::Type* type = memory_type(buffer.type.dtype, width / *times);
  Value* few = b_.CreateMaskedLoad(type, address(buffer, at_lane(index, 0)), kUnaligned, wanted,
                                   llvm::Constant::getNullValue(type));
  return b_.CreateShuffleVector(few, places);
}

std::optional<loop::Runs> Access::runs_of(const loop::Array& buffer, const Dim& index) const {
  const int active = lanes_.mask ? fixed_count(lanes_.mask) : lanes_.width;
  if (active == 0 || is_in_registers(buffer) ||
      indices_.varying(index) != std::vector{lanes_.index.value()})
    return std::nullopt;
  return loop::runs_in(index, *lanes_.index, 0, active);
}

Value* Access::load_runs(const loop::Array& buffer, const loop::Runs& runs) {
  Value* all = llvm::Constant::getNullValue(memory_type(buffer.type.dtype, lanes_.width));
  int first = 0;
  for (const auto& [start, length] : runs.runs) {
    Value* run =
        b_.CreateAlignedLoad(llvm::FixedVectorType::get(memory_type(buffer.type.dtype, 1), length),
                             address(buffer, start), kUnaligned);
    run = b_.CreateShuffleVector(run, llvm::createSequentialMask(0, length, lanes_.width - length));
    std::vector<int> picks(lanes_.width);
    std::iota(picks.begin(), picks.end(), 0);
    std::iota(picks.begin() + first, picks.begin() + first + length, lanes_.width);
    all = b_.CreateShuffleVector(all, run, picks);
    first += length;
  }
  std::vector<int> places = runs.places;
  places.resize(lanes_.width, lanes_.width - 1);
  return b_.CreateShuffleVector(all, places);
}

void Access::store_runs(const loop::Array& buffer, const loop::Runs& runs, Value* value) {
  std::vector<int> owners(runs.places.size());
  for (int lane = 0; lane < std::ssize(owners); ++lane) owners[runs.places[lane]] = lane;
  llvm::ArrayRef<int> rest = owners;
  for (const auto& [start, length] : runs.runs) {
    b_.CreateAlignedStore(b_.CreateShuffleVector(value, rest.take_front(length)),
                          address(buffer, start), kUnaligned);
    rest = rest.drop_front(length);
  }
}

Value* Access::load_strided(const loop::Array& buffer, const Dim& index, int step) {
  const int width = lanes_.width;
  const int lowest = std::min(step * (width - 1), 0);
  std::vector<int> places(width);
  // For each element of the span, the lane that wants it, or else an always-false lane.
  std::vector<int> lanes(std::bit_ceil<unsigned>(std::abs(step) * width), width);
  for (int lane = 0; lane < width; ++lane) lanes[places[lane] = step * lane - lowest] = lane;
  Value* active = lanes_.mask ? lanes_.mask : spread(b_, b_.getTrue(), width);
  Value* wanted = b_.CreateShuffleVector(active, spread(b_, b_.getFalse(), width), lanes);
  llvm::Type* type = memory_type(buffer.type.dtype, static_cast<int>(lanes.size()));
  Value* span = b_.CreateMaskedLoad(type, address(buffer, at_lane(index, 0) + lowest), kUnaligned,
                                    wanted, llvm::Constant::getNullValue(type));
  return b_.CreateShuffleVector(span, places);
}

void Access::store(const loop::Array& buffer, const Dim& index, Value* value) {
  if (buffer.type.dtype == DType::kBool) {
    value = b_.CreateZExt(value, memory_type(DType::kBool, lanes_of(value)));
  }
  const std::optional<Dim> step = stride(index);
  if (step == Dim(0)) {
    // Two iterations never write the same element, so only the first lane can be active.
    if (lanes_of(value) > 1) value = b_.CreateExtractElement(value, std::uint64_t{0});
    b_.CreateAlignedStore(value, address(buffer, index), kUnaligned);
    return;
  }
  value = spread(b_, value, lanes_.width);
  const bool may_shuffle =
      !step && !lanes_.mask && indices_.varying(index) == std::vector{lanes_.index.value()};
  if (const auto owners =
          may_shuffle ? loop::shuffle_in(index, *lanes_.index, lanes_.width) : std::nullopt) {
    value = b_.CreateShuffleVector(value, *owners);
  } else if (const auto runs = step ? std::nullopt : runs_of(buffer, index)) {
    return store_runs(buffer, *runs, value);
  } else if (step != Dim(1)) {
    b_.CreateMaskedScatter(value, address(buffer, index), kUnaligned, lanes_.mask);
    return;
  }
  Value* first = address(buffer, at_lane(index, 0));
  const bool whole = !lanes_.mask || (buffer.padded && lanes_.mask == lanes_.tail);
  if (!whole && !is_in_registers(buffer)) return store_where(lanes_.mask, value, first);
  if (!whole) value = b_.CreateSelect(lanes_.mask, value, load_bits(buffer, index));
  if (streamed_.contains(&buffer) && lanes_.width * size_of(buffer.type.dtype) % kAlignment == 0)
    return store_non_temporal(value, first);
  b_.CreateAlignedStore(value, first, kUnaligned);
}

void Access::store_interleaved(const loop::Array& buffer, const Dim& index,
                               std::vector<Value*> parts) {
  for (Value*& part : parts) part = spread(b_, part, lanes_.width);
  const auto count = static_cast<unsigned>(parts.size());
  Value* all = b_.CreateShuffleVector(count == 1 ? parts[0] : llvm::concatenateVectors(b_, parts),
                                      llvm::createInterleaveMask(lanes_.width, count));
  Value* first = address(buffer, at_lane(index, 0));
  if (!lanes_.mask) {
    b_.CreateAlignedStore(all, first, kUnaligned);
    return;
  }
  store_where(b_.CreateShuffleVector(lanes_.mask, llvm::createReplicatedMask(count, lanes_.width)),
              all, first);
}

void Access::store_where(Value* mask, Value* value, Value* first) {
  // A masked store takes dozens of cycles on some CPUs. A few narrow stores do the same job.
  if (const int count = fixed_count(mask)) {
    value = b_.CreateShuffleVector(value, llvm::createSequentialMask(0, count, 0));
    b_.CreateAlignedStore(value, first, kUnaligned);
  } else {
    b_.CreateMaskedStore(value, first, kUnaligned, mask);
  }
}

void Access::store_non_temporal(Value* value, Value* first) {
  llvm::LLVMContext& context = b_.getContext();
  const auto block = [&](const char* name) {
    return llvm::BasicBlock::Create(context, name, b_.GetInsertBlock()->getParent());
  };
  llvm::BasicBlock* aligned = block("aligned");
  llvm::BasicBlock* unaligned = block("unaligned");
  llvm::BasicBlock* stored = block("stored");
  Value* offset = b_.CreateAnd(b_.CreatePtrToInt(first, b_.getInt64Ty()), kAlignment - 1);
  b_.CreateCondBr(b_.CreateIsNull(offset), aligned, unaligned);
  b_.SetInsertPoint(aligned);
  b_.CreateAlignedStore(value, first, llvm::Align(kAlignment))
      ->setMetadata(llvm::LLVMContext::MD_nontemporal,
                    llvm::MDNode::get(context, llvm::ConstantAsMetadata::get(b_.getInt32(1))));
  b_.CreateBr(stored);
  b_.SetInsertPoint(unaligned);
  b_.CreateAlignedStore(value, first, kUnaligned, /*isVolatile=*/true);
  b_.CreateBr(stored);
  b_.SetInsertPoint(stored);
}

void Access::prefetch(const loop::Array& buffer, const Dim& index, bool to_write) {
  prefetch(address(buffer, index), to_write);
}

void Access::prefetch(Value* place, bool to_write) {
  // The last two arguments select the L2 cache, and data rather than instructions.
  b_.CreateIntrinsic(llvm::Intrinsic::prefetch, {b_.getPtrTy()},
                     {place, b_.getInt32(to_write ? 1 : 0), b_.getInt32(2), b_.getInt32(1)});
}

int Access::block_size(DType dtype) { return 16 / static_cast<int>(size_of(dtype)); }

std::vector<Value*> Access::load_transposed(const loop::Array& buffer, const Dim& index) {
  const DType dtype = buffer.type.dtype;
  const int n = block_size(dtype);
  std::vector<Value*> rows;
  for (int row = 0; row < n; ++row) {
    std::vector<Value*> pieces;
    for (int lane = row; lane < lanes_.width; lane += n) {
      Value* first = address(buffer, at_lane(index, lane));
      pieces.push_back(b_.CreateAlignedLoad(memory_type(dtype, n), first, kUnaligned));
    }
    rows.push_back(pieces.size() == 1 ? pieces.front() : llvm::concatenateVectors(b_, pieces));
  }
  std::vector<Value*> columns = transpose_blocks(b_, std::move(rows));
  if (dtype == DType::kBool) {
    for (Value*& column : columns) column = b_.CreateIsNotNull(column);
  }
  return columns;
}

Value* Access::address(const loop::Array& buffer, const Dim& index) {
  const auto& [base, offset] = places_.at(&buffer);
  return indices_.address(base, offset + index * size_of(buffer.type.dtype));
}

Dim Access::at_lane(const Dim& index, int lane) const {
  return lanes_.index ? substitute(index, {{*lanes_.index, lane}}) : index;
}

llvm::Type* Access::memory_type(DType dtype, int lanes) const {
  return value_type(b_, dtype == DType::kBool ? DType::kU8 : dtype, lanes);
}

}  // namespace cinter::llvm_backend
