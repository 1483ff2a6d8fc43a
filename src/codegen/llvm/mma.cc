#include "codegen/llvm/mma.h"

#include <algorithm>

#include <fmt/format.h>
#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/InlineAsm.h>
#include <llvm/IR/Module.h>

#include "base/dim_bounds.h"
#include "base/rounding.h"

namespace cinter::llvm_backend {
namespace {

/// LLVM splits wide vectors of its own ops, but not those of a machine's intrinsics.
int lanes_in_a_register(const Target& target) {
  const int lanes = target.has_feature("avx512bw") ? 16 : target.has_feature("avx2") ? 8 : 4;
  return std::min(target.lanes(DType::kI32), lanes);
}

/// So many lanes of `x` from `first` on, with zeros past its end. A scalar fills them all.
Value* lanes_from(Builder& b, Value* x, int first, int lanes) {
  if (lanes_of(x) == 1) return spread(b, x, lanes);
  std::vector<int> picks(lanes);
  for (int i = 0; i < lanes; ++i) picks[i] = std::min(first + i, lanes_of(x));
  return b.CreateShuffleVector(x, llvm::Constant::getNullValue(x->getType()), picks);
}

/// The first `lanes` of `parts`, end to end.
Value* joined(Builder& b, const std::vector<Value*>& parts, int lanes) {
  Value* all = parts.size() == 1 ? parts.front() : llvm::concatenateVectors(b, parts);
  return lanes == 1 ? b.CreateExtractElement(all, std::uint64_t{0}) : lanes_from(b, all, 0, lanes);
}

const loop::Load& load_of(const loop::Expr& operand) { return *operand.as<loop::Load>(); }

// The registers of AMX, by their first numbers.
constexpr int kSumTiles = 0;
constexpr int kLeftTiles = 4;
constexpr int kRightTiles = 6;

}  // namespace

void MmaEmitter::emit(const MmaInstruction& row, const loop::MmaOperands& x) {
  if (row.loads_tiles()) return by_tiles(row, x);
  control_.vectorize(*x.columns, [&] {
    if (row.short_steps > 0) return by_halves(x);
    return row.m == 1 ? by_lanes(row, x) : by_pairs(row, x);
  });
}

// ---- Vector registers ----

Value* MmaEmitter::in_one_register(const MmaInstruction& row, Value* sum, Value* a, Value* b) {
  const int bits = 32 * lanes_of(sum);
  if (row.name == "vpmaddwd") {
    const char* name = bits == 512   ? "x86.avx512.pmaddw.d.512"
                       : bits == 256 ? "x86.avx2.pmadd.wd"
                                     : "x86.sse2.pmadd.wd";
    return b_.CreateAdd(sum, call(name, {a, b}));
  }
  if (row.name == "vdpbf16ps")
    return call(fmt::format("x86.avx512bf16.dpbf16ps.{}", bits), {sum, a, b});
  // LLVM has one name for the AVX-512 and the AVX-VNNI forms.
  if (row.name.starts_with("vpdp"))
    return call(fmt::format("x86.avx512.{}.{}", row.name, bits), {sum, a, b});
  return call(fmt::format("aarch64.neon.{}", row.name), {sum, a, b});
}

void MmaEmitter::by_lanes(const MmaInstruction& row, const loop::MmaOperands& x) {
  const Dim place = control_.here(x.sum->index);
  Value* a = load_terms(x.a, x, 0, DType::kI32);
  Value* b = load_terms(x.b, x, 0, DType::kI32);
  if (x.a.dtype() != row.a) std::swap(a, b);
  Value* sums = access_.load(*x.sum->buffer, place);
  const int step = lanes_in_a_register(target_);
  std::vector<Value*> parts;
  for (int first = 0; first < lanes_of(sums); first += step) {
    Value* left = lanes_from(b_, a, first, step);
    Value* right = lanes_from(b_, b, first, step);
    parts.push_back(in_one_register(row, lanes_from(b_, sums, first, step), left, right));
  }
  access_.store(*x.sum->buffer, place, joined(b_, parts, lanes_of(sums)));
}

void MmaEmitter::by_halves(const loop::MmaOperands& x) {
  const auto count = [&](const loop::For* loop) {
    return loop ? control_.here(loop->index.extent()).value() : 1;
  };
  const int step = lanes_in_a_register(target_);
  const char* multiply = step == 16  ? "x86.avx512.pmaddubs.w.512"
                         : step == 8 ? "x86.avx2.pmadd.ub.sw"
                                     : "x86.ssse3.pmadd.ub.sw.128";
  llvm::Type* halves = value_type(b_, DType::kI16, 2 * step);
  const auto registers = static_cast<int>(divide_up(x.columns->width, step));
  std::vector<Value*> slots(count(x.rows) * registers);
  for (Value*& slot : slots) {
    slot = stack_slot(llvm::Constant::getNullValue(halves));
    b_.CreateStore(llvm::Constant::getNullValue(halves), slot);
  }
  const auto add_step = [&](const Substitution& now) {
    for (int64_t row = 0; row < count(x.rows); ++row) {
      Value* bytes = load_terms(substitute(x.a, now), x, row, DType::kI32);
      Value* nibbles = load_terms(substitute(x.b, now), x, row, DType::kI32);
      if (x.b.dtype() != DType::kU4) std::swap(bytes, nibbles);
      for (int i = 0; i < registers; ++i) {
        Value* products = call(multiply, {lanes_from(b_, nibbles, i * step, step),
                                          lanes_from(b_, bytes, i * step, step)});
        Value* slot = slots[row * registers + i];
        b_.CreateStore(b_.CreateAdd(b_.CreateLoad(halves, slot), products), slot);
      }
    }
  };
  if (x.depth && x.depth->kind == loop::LoopKind::kUnrolled) {
    for (int64_t k = 0; k < count(x.depth); ++k) add_step({{x.depth->index, k}});
  } else {
    control_.along_depth(x, true, [&] { add_step({}); });
  }
  for (int64_t row = 0; row < count(x.rows); ++row) {
    const Dim place = in_row(x.sum->index, x, row);
    Value* sums = access_.load(*x.sum->buffer, place);
    std::vector<Value*> parts;
    for (int i = 0; i < registers; ++i) {
      parts.push_back(in_one_register(
          mma_instruction("vpmaddwd"), lanes_from(b_, sums, i * step, step),
          b_.CreateLoad(halves, slots[row * registers + i]), llvm::ConstantInt::get(halves, 1)));
    }
    access_.store(*x.sum->buffer, place, joined(b_, parts, lanes_of(sums)));
  }
}

void MmaEmitter::by_pairs(const MmaInstruction& row, const loop::MmaOperands& x) {
  const int64_t rows = x.rows ? control_.here(x.rows->index.extent()).value() : 1;
  // An odd last row is its own partner.
  const auto partner = [&](int64_t top) { return std::min(top + 1, rows - 1); };
  const loop::Array& sums = *x.sum->buffer;
  int columns = 0;
  std::vector<std::vector<Value*>> registers;  // For each pair of rows, and each of columns.
  for (int64_t top = 0; top < rows; top += 2) {
    Value* upper = access_.load(sums, in_row(x.sum->index, x, top));
    Value* lower = access_.load(sums, in_row(x.sum->index, x, partner(top)));
    columns = lanes_of(upper);
    registers.emplace_back();
    for (int first = 0; first < columns; first += 2) {
      Value* four =
          joined(b_, {lanes_from(b_, upper, first, 2), lanes_from(b_, lower, first, 2)}, 4);
      Value* slot = stack_slot(llvm::Constant::getNullValue(four->getType()));
      b_.CreateStore(four, registers.back().emplace_back(slot));
    }
  }
  const auto read = [&](Value* slot) { return b_.CreateLoad(value_type(b_, row.sum, 4), slot); };
  control_.along_depth(x, true, [&] {
    std::vector<Value*> a;
    for (int64_t top = 0; top < rows; top += 2) {
      Value* upper = spread(b_, load_terms(x.a, x, top, DType::kI64), 2);
      a.push_back(b_.CreateInsertElement(upper, load_terms(x.a, x, partner(top), DType::kI64), 1));
    }
    Value* b = load_terms(x.b, x, 0, DType::kI64);
    for (int first = 0; first < columns; first += 2) {
      for (std::size_t i = 0; i < a.size(); ++i) {
        Value* slot = registers[i][first / 2];
        Value* right = lanes_from(b_, b, first, 2);
        b_.CreateStore(in_one_register(row, read(slot), a[i], right), slot);
      }
    }
  });
  for (int64_t i = 0; i < rows; ++i) {
    std::vector<Value*> halves;
    for (Value* slot : registers[i / 2])
      halves.push_back(lanes_from(b_, read(slot), i % 2 == 0 ? 0 : 2, 2));
    access_.store(sums, in_row(x.sum->index, x, i), joined(b_, halves, columns));
  }
}

// ---- Tile registers ----

/// The rows or the columns of one tile.
struct MmaEmitter::Span {
  Value* first;
  Value* count;
};

std::vector<MmaEmitter::Span> MmaEmitter::spans_of(const Dim& extent, int first, int side) {
  const Span head{b_.getInt64(first), indices_.value(min(extent - first, side))};
  if (provably_le(extent, first + side)) return {head};
  // A tile can't be empty, so a second one that would be repeats the first, and stores the same.
  Value* rest = indices_.value(min(extent - first - side, side));
  Value* is_empty = b_.CreateICmpSLE(rest, b_.getInt64(0));
  return {head,
          {b_.CreateSelect(is_empty, head.first, b_.getInt64(first + side)),
           b_.CreateSelect(is_empty, head.count, rest)}};
}

/// Loading a configuration takes over a hundred cycles, so it is done only when a tail changes it.
void MmaEmitter::configure_tiles(const std::vector<Span>& rows, const std::vector<Span>& columns) {
  constexpr int kRowBytesAt = 16;
  constexpr int kRowsAt = 48;
  constexpr int kBytes = 64;
  if (tile_shapes_ == nullptr) {
    tile_shapes_ = stack_slot(b_.getInt64(0));
    tile_config_ = stack_slot(llvm::Constant::getNullValue(value_type(b_, DType::kU8, kBytes)));
  }
  const std::array heights = {rows.front().count, rows.back().count};
  const std::array widths = {columns.front().count, columns.back().count};
  Value* shapes = b_.getInt64(0);
  for (Value* count : {heights[0], heights[1], widths[0], widths[1]})
    shapes = b_.CreateOr(b_.CreateShl(shapes, 8), count);
  control_.when(b_.CreateICmpNE(shapes, b_.CreateLoad(b_.getInt64Ty(), tile_shapes_)), [&] {
    const auto write = [&](int at, Value* byte) {
      b_.CreateStore(b_.CreateTrunc(byte, b_.getInt8Ty()),
                     b_.CreatePtrAdd(tile_config_, b_.getInt64(at)));
    };
    const auto shape = [&](int tile, Value* height, Value* words) {
      write(kRowsAt + tile, height);
      write(kRowBytesAt + 2 * tile, b_.CreateShl(words, 2));
    };
    write(0, b_.getInt64(1));  // The palette.
    for (const int i : {0, 1}) {
      for (const int j : {0, 1}) shape(kSumTiles + 2 * i + j, heights[i], widths[j]);
      shape(kLeftTiles + i, heights[i], b_.getInt64(16));
      shape(kRightTiles + i, b_.getInt64(16), widths[i]);
    }
    call("x86.ldtilecfg", {tile_config_});
    b_.CreateStore(shapes, tile_shapes_);
  });
}

void MmaEmitter::by_tiles(const MmaInstruction& row, const loop::MmaOperands& x) {
  const Dim height = x.rows ? control_.here(x.rows->index.extent()) : 1;
  const Dim width = control_.here(x.columns->index.extent());
  const auto tile = [&](std::size_t number) { return b_.getInt8(static_cast<uint8_t>(number)); };
  // Loads or stores the tile that starts `down` iterations of `along`, and `across` columns, in.
  const auto move = [&](const char* how, Value* number, const loop::Array& buffer,
                        const Dim& position, const loop::For* along, Value* down, Value* across) {
    const Dim step = along ? stride_in(position, along->index).value() : 0;
    Value* stride = indices_.value(control_.here(step) * size_of(buffer.type.dtype));
    Value* corner =
        access_.address(buffer, substitute(in_row(position, x, 0), {{x.columns->index, 0}}));
    Value* offset = b_.CreateAdd(b_.CreateMul(down, stride), b_.CreateShl(across, 2));
    call(how, {number, b_.CreatePtrAdd(corner, offset), stride});
  };
  Value* zero = b_.getInt64(0);
  for (int first = 0; first < range_of(width).hi && first < x.columns->width; first += 2 * row.n) {
    control_.when(b_.CreateICmpSGT(indices_.value(min(height, width - first)), zero), [&] {
      const std::vector<Span> rows = spans_of(height, 0, row.m);
      const std::vector<Span> columns = spans_of(width, first, row.n);
      const auto each_sum = [&](const auto& body) {
        for (std::size_t i = 0; i < rows.size(); ++i) {
          for (std::size_t j = 0; j < columns.size(); ++j) body(tile(kSumTiles + 2 * i + j), i, j);
        }
      };
      const auto move_sums = [&](const char* how) {
        each_sum([&](Value* sum, std::size_t i, std::size_t j) {
          move(how, sum, *x.sum->buffer, x.sum->index, x.rows, rows[i].first, columns[j].first);
        });
      };
      constexpr const char* kLoad = "x86.tileloadd64";
      configure_tiles(rows, columns);
      move_sums(kLoad);
      control_.along_depth(x, first == 0, [&] {
        each_sum([&](Value* sum, std::size_t i, std::size_t j) {
          const auto& [left, a] = load_of(x.a);
          const auto& [right, b] = load_of(x.b);
          if (j == 0) move(kLoad, tile(kLeftTiles + i), *left, a[0], x.rows, rows[i].first, zero);
          if (i == 0)
            move(kLoad, tile(kRightTiles + j), *right, b[0], x.packs, zero, columns[j].first);
          call(fmt::format("x86.{}", row.name), {sum, tile(kLeftTiles + i), tile(kRightTiles + j)});
        });
      });
      move_sums("x86.tilestored64");
    });
  }
}

void MmaEmitter::release_tiles() {
  if (tile_shapes_ != nullptr) call("x86.tilerelease", {});
}

// ---- Operands ----

Dim MmaEmitter::in_row(const Dim& position, const loop::MmaOperands& x, int64_t row) const {
  Substitution first = {{x.terms->index, 0}};
  if (x.packs) first.emplace(x.packs->index, 0);
  if (x.rows) first.emplace(x.rows->index, row);
  return control_.here(substitute(position, first));
}

Value* MmaEmitter::load_terms(const loop::Expr& operand, const loop::MmaOperands& x, int64_t row,
                              DType word) {
  const auto& [buffer, indices] = load_of(operand);
  return access_.load_words(*buffer, in_row(indices[0], x, row), word);
}

/// Arm's intrinsics of integers are overloaded, on their sums and on their bytes.
Value* MmaEmitter::call(std::string_view name, std::vector<Value*> operands) {
  const llvm::Intrinsic::ID id = llvm::Intrinsic::lookupIntrinsicID(fmt::format("llvm.{}", name));
  std::vector<llvm::Type*> types;
  if (llvm::Intrinsic::isOverloaded(id))
    types = {operands.front()->getType(), value_type(b_, DType::kI8, 16)};
  llvm::Function* callee =
      llvm::Intrinsic::getOrInsertDeclaration(b_.GetInsertBlock()->getModule(), id, types);
  for (unsigned i = 0; i < operands.size(); ++i)
    operands[i] = b_.CreateBitCast(operands[i], callee->getArg(i)->getType());
  return b_.CreateCall(callee, operands);
}

Value* MmaEmitter::stack_slot(llvm::Constant* initial) {
  llvm::BasicBlock& start = b_.GetInsertBlock()->getParent()->getEntryBlock();
  Builder entry(&start, start.begin());
  Value* slot = entry.CreateAlloca(initial->getType());
  entry.CreateStore(initial, slot);
  return slot;
}

void clobber_vector_registers(Builder& builder, const Target& target) {
  std::vector<std::string> clobbers;
  for (int i = 0; i < target.vector_registers; ++i)
    clobbers.push_back(fmt::format("~{{{}{}}}", target.is_arm() ? "v" : "xmm", i));
  builder.CreateCall(llvm::InlineAsm::get(llvm::FunctionType::get(builder.getVoidTy(), false), "",
                                          fmt::format("{},~{{memory}}", fmt::join(clobbers, ",")),
                                          /*hasSideEffects=*/true));
}

}  // namespace cinter::llvm_backend
