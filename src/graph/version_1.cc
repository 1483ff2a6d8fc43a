#include "graph/version_1.h"

#include "base/error.h"
#include "base/tensor.h"

namespace cinter::version_1 {
namespace {

/// The `bits` of each word from `low` up, as an i32.
Value part_of(Value words, int low, int bits, DType as) {
  Builder& builder = words.builder();
  const auto shifted = [&](ScalarOp op, Value x, int count) {
    return builder.emit(op::Elementwise{op}, {x, builder.full(x.shape(), count, as)});
  };
  const Value top =
      shifted(ScalarOp::kShiftLeft, builder.emit(op::Cast{as}, {words}), 32 - bits - low);
  return builder.emit(op::Cast{DType::kI32}, {shifted(ScalarOp::kShiftRight, top, 32 - bits)});
}

}  // namespace

std::optional<int> parts_in(std::string_view name) {
  if (name == "dot_pairs") return 2;
  return name == "dot_quads" ? std::optional(4) : std::nullopt;
}

Value multiply_parts(const Op& multiply, std::span<const Value> operands, int parts) {
  if (operands.size() != 2) fail("expected 2 operands, got {}", operands.size());
  Builder& builder = operands[0].builder();
  const int bits = 32 / parts;
  Value sum;
  for (int low = 0; low < 32; low += bits) {
    const Value term = builder.emit(
        multiply, {part_of(operands[0], low, bits, parts == 4 ? DType::kU32 : DType::kI32),
                   part_of(operands[1], low, bits, DType::kI32)});
    sum = sum ? builder.emit(op::Elementwise{ScalarOp::kAdd}, {sum, term}) : term;
  }
  return sum;
}

Value append_with_room(const op::Append& append, std::span<const Value> operands,
                       const Symbol& spare, Builder& builder) {
  const Value zero = builder.emit(op::Size{0});
  builder.emit_all(op::BindSize{spare}, {&zero, 1});
  const Value filled = builder.emit(append, {operands.begin(), operands.end()});
  Shape shape = filled.shape();
  shape[append.axis] += spare;
  return builder.emit(op::Reshape{shape}, {filled});
}

}  // namespace cinter::version_1
