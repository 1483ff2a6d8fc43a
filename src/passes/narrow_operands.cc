#include "passes/narrow_operands.h"

#include <algorithm>

#include "base/tensor.h"
#include "fusion/contraction.h"
#include "graph/rewriter.h"
#include "graph/views.h"
#include "ops/ops.h"
#include "passes/contraction.h"
#include "passes/ranges.h"

namespace cinter::passes {
namespace {

using namespace ops;
using enum DType;

bool is_padded_with_zeros(Value x) {
  const auto* fill = x.from<op::Pad>() ? x.operand(1).from<op::Constant>() : nullptr;
  return fill && element(fill->value, 0).bits() == 0;
}

/// The value behind the views of `x`, and behind its padding with zeros.
Value core_of(Value x) {
  while (is_view(x) || is_padded_with_zeros(x)) x = x.operand(0);
  return x;
}

/// What `x` is a cast of, if that has `dtype`.
Value uncast(Value x, DType dtype) {
  return x.from<op::Cast>() && x.operand(0).dtype() == dtype ? x.operand(0) : Value();
}

/// Whether `dtype` holds each element of `x` exactly.
bool holds(DType dtype, Value x) {
  if (x.dtype() == dtype) return true;
  if (!is_float(dtype)) return fits(bounds(x), dtype);
  // Small weights have been folded to f32.
  const auto* constant = core_of(x).from<op::Constant>();
  for (int64_t i = 0; constant && i < constant->value.size(); ++i) {
    const Scalar weight = element(constant->value, i);
    if (weight.cast(dtype).cast(x.dtype()) != weight) return false;
  }
  return constant || uncast(core_of(x), dtype);
}

/// What to add to an operand, so that a narrow dtype holds it.
struct Offset {
  Value amount;  ///< An i32 scalar, or absent for 0.
  Value stored;  ///< The operand's core plus that, where the program has it in that dtype already.
};

/// Nothing if no offset makes `dtype` hold `x`. A zero point may be one that only a run knows.
std::optional<Offset> offset_for(DType dtype, Value x) {
  const Value core = core_of(x);
  if (holds(dtype, x)) return Offset{{}, uncast(core, dtype)};
  if (size_of(dtype) != 1) return std::nullopt;
  const int64_t lowest = Scalar::lowest(dtype).to_int();
  const auto number = [&](int64_t value) {
    return scalar(x.builder(), Scalar::from_int(kI32, value));
  };
  if (applies(core.producer(), ScalarOp::kSub) && core.dtype() == kI32) {
    Value zero = core.operand(1);
    while (is_view(zero)) zero = zero.operand(0);
    const Range both = hull(bounds(core.operand(0)), bounds(zero));
    if (zero.type().size() == 1 && both.hi - both.lo <= 255) {
      if (both.lo == lowest) return Offset{reshape(zero, {}), uncast(core.operand(0), dtype)};
      return Offset{reshape(zero, {}) + number(lowest - both.lo), {}};
    }
  }
  const Range range = bounds(x);
  return range.hi - range.lo <= 255 ? std::optional(Offset{number(lowest - range.lo), {}})
                                    : std::nullopt;
}

/// `x` plus `offset`, as `dtype`. It is padded last, so that the copy is of few bytes.
Value narrowed(Value x, const Offset& offset, DType dtype) {
  Builder& builder = x.builder();
  if (is_padded_with_zeros(x)) {
    return builder.emit(x.producer()->op, {narrowed(x.operand(0), offset, dtype),
                                           narrowed(x.operand(1), {offset.amount, {}}, dtype)});
  }
  if (!offset.stored) return cast(offset.amount ? cast(x, kI32) + offset.amount : x, dtype);
  return is_view(x) ? builder.emit(x.producer()->op, {narrowed(x.operand(0), offset, dtype)})
                    : offset.stored;
}

/// `x` with zeros after its places along `axis`, up to a multiple of `k`.
Value padded_to(Value x, int axis, int k) {
  std::vector<Padding> padding(x.rank());
  padding[axis].high = ceil_div(x.shape()[axis], k) * k - x.shape()[axis];
  return padding[axis].high == 0 ? x : pad(x, padding, scalar_like(x, 0));
}

/// The same for the channels of each group.
Value channels_padded_to(Value x, int64_t groups, int k) {
  if (groups == 1 || k == 1) return padded_to(x, x.rank() - 1, k);
  Shape shape = x.shape();
  shape.back() = groups;
  shape.push_back(floor_div(x.shape().back(), groups));
  const Value padded = padded_to(reshape(x, shape), x.rank(), k);
  shape.pop_back();
  shape.back() *= padded.shape().back();
  return reshape(padded, shape);
}

/// What a kernel wants of a contraction's operands.
struct Format {
  Format(DType a, DType b) : a(a), b(b) {}
  Format(const MmaInstruction& row)
      : a(row.a), b(row.b), sum(row.sum), k(row.k), is_tiled(row.loads_tiles()) {}

  DType a;
  DType b;
  DType sum = kI32;
  int k = 1;
  bool is_tiled = false;
};

bool is_mostly_padding(const Format& row, Value weights) {
  return row.is_tiled && provably_le(2 * weights.shape().end()[-2] + 1, row.k);
}

/// A view may leave the rows of a tile at uneven strides.
Value with_even_rows(Value x) {
  Value source = x;
  while (source.from<op::Reshape>()) source = source.operand(0);
  return is_view(source) ? x.builder().emit(op::Materialize{}, {x}) : x;
}

/// The contraction `node` of `a` and `b`, on operands as `row` takes them, or an absent value.
Value on_operands_of(const Format& row, const Program& program, Node node, Value a, Value b) {
  if (!holds(row.b, b) || is_mostly_padding(row, b)) return {};
  std::optional<Offset> offset = offset_for(row.a, a);
  auto* convolution = std::get_if<op::Convolution>(&node.op);
  if (convolution && offset && offset->amount) {
    // The convolution's own padding would miss the offset.
    if (const std::optional<op::Pad> pad = take_padding(*convolution)) {
      a = a.builder().emit(*pad, {a, scalar_like(a, 0)});
      offset = offset_for(row.a, a);
    }
  }
  if (!offset) return {};
  const Contraction matmul(program, node);
  const Value right = narrowed(b, offset_for(row.b, b).value(), row.b);
  const Value left =
      channels_padded_to(narrowed(a, *offset, row.a), fusion::groups_of(node), row.k);
  const Value sums = matmul.of(row.is_tiled ? with_even_rows(left) : left,
                               padded_to(right, b.rank() - 2, row.k), row.sum);
  if (!offset->amount) return sums;
  // Should the sums wrap on the way, they wrap back here.
  const Value totals = matmul.by_column(sum(cast(b, kI32), matmul.right_axes, kKeepDims));
  return sums - totals * offset->amount;
}

}  // namespace

const MmaInstruction* float_instruction_for(Value a, Value b, const Target& target) {
  const auto best = std::ranges::find_if(target.instructions, [&](const MmaInstruction* row) {
    return row->sum == kF32 && !is_mostly_padding(*row, b) && holds(row->a, a) && holds(row->b, b);
  });
  return best == target.instructions.end() ? nullptr : *best;
}

Program narrow_operands(const Program& program, const Target& target) {
  const std::vector<bool> fixed = find_fixed_values(program);
  return rewrite(program, [&](const Node& node, Rewriter& rewriter) -> Value {
    if (kind_of(node.op) != OpKind::kContraction) return {};
    const DType dtype = program.type(node.results[0]).dtype;
    const Value a = rewriter[node.operands[0]];
    const Value b = rewriter[node.operands[1]];
    const bool is_gemm = fusion::is_gemm(program, node);
    if (dtype == kF32 && is_gemm && is_float(a.dtype()) && is_float(b.dtype())) {
      const MmaInstruction* row = float_instruction_for(a, b, target);
      return row && row->k > 1 ? on_operands_of(*row, program, node, a, b) : Value();
    }
    if (dtype != kI32 || !is_short(a.dtype()) || !is_short(b.dtype())) return {};
    if (!is_gemm)
      return node.as<op::Convolution>() ? on_operands_of({kU8, kI8}, program, node, a, b) : Value();
    if (const auto& gpu = target.gpu;
        gpu && (gpu->device.has_epilogues || gpu->tensor_core(kI8, kI8, kI32))) {
      if (const Value sums = on_operands_of({kI8, kI8}, program, node, a, b)) return sums;
    }
    for (const MmaInstruction* row : target.instructions) {
      // Only the kernel of a block matmul has operands of 4 bits.
      if (row->sum != kI32 || is_narrow(row->b)) continue;
      if (const Value sums = on_operands_of(*row, program, node, a, b)) return sums;
    }
    for (const DType narrow : {kI8, kI16}) {
      if (fixed[node.operands[1]] && is_integer(a.dtype()) && holds(narrow, b))
        return Contraction(program, node).of(a, cast(b, narrow), kI32);
    }
    return {};
  });
}

}  // namespace cinter::passes
