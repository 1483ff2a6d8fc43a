#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "cinter/ops.h"
#include "graph/program.h"

/// The parts of the composite ops that front ends share, and that are not public.
namespace cinter::ops {

/// The axis in [0, rank) that `axis` means.
[[nodiscard]] int normalize_axis(int64_t axis, int rank);

/// The shape that `a` and `b` broadcast to.
[[nodiscard]] Shape broadcast_shapes(const Shape& a, const Shape& b);

/// Broadcasts the operands to one shape.
[[nodiscard]] std::vector<Value> broadcast_together(std::vector<Value> operands);

/// Each axis in [0, rank), in the order given. One that comes twice is an error.
[[nodiscard]] std::vector<int> normalize_axes(const Axes& axes, int rank);
/// The axes from `first` to the last.
[[nodiscard]] Axes axes_from(int64_t first, int rank);

/// An error that names `what` unless `x` has this rank.
void expect_rank(Value x, int rank, std::string_view what);
void expect_rank_at_least(Value x, int rank, std::string_view what);
/// The value of a size that may not be symbolic.
[[nodiscard]] int64_t static_size(const Dim& size, std::string_view what);

/// Sizes as an i64 vector.
Value size_vector(Builder& builder, const Shape& sizes);
/// A new symbol, which each run binds to `formula`, so that what is computed from it stays small.
[[nodiscard]] Symbol abbreviate(Builder& builder, const Dim& formula, Range range = {0, kMaxDim});
/// `x`, with a symbol for any size that has grown very long. Ops that mention a size twice take
/// their operands through this, or a chain of them would double it in each layer.
Value with_short_sizes(Value x);
/// `x`, with its shape given by other expressions for the same sizes.
Value retyped(Value x, const Shape& shape);
/// Each element's position along `axis`, in a shape that broadcasts to `shape`.
Value positions(Builder& builder, const Shape& shape, int64_t axis);

/// Repeats each element of `axis` `times` times in a row, up to a total of `length`.
Value repeat(Value x, int64_t axis, const Dim& times, const Dim& length);

/// The value of a constant with one element, also through casts, reshapes and broadcasts.
[[nodiscard]] std::optional<Scalar> uniform_value(Value x);

/// Whether it is a 16-bit float.
constexpr bool is_half(DType dtype) { return dtype == DType::kF16 || dtype == DType::kBF16; }

/// `x` in the dtype that its arithmetic happens in.
inline Value widen(Value x) { return cast(x, arithmetic_type(x.dtype())); }

/// A cast that the model did not write, and that only gives a value the dtype that its op declares.
/// To a 16-bit float it does not round: see `op::Cast::implicit`.
Value implicit_cast(Value x, DType dtype);

/// All in the dtype of arithmetic. The statistics keep the reduced axes.
struct Standardized {
  Value value;
  Value mean;
  Value inverse_deviation;
};
[[nodiscard]] Standardized standardize(Value x, const Axes& axes, double epsilon);

/// `x * gain + bias`, where both take the dtype of `x` and must broadcast to its shape.
Value scale_and_shift(Value x, Value gain, Value bias);

/// Which end gets the extra element of an odd padding.
enum class OddCell : std::uint8_t { kHigh, kLow };

/// `window` with SAME padding, so that the output size is `ceil(length / stride)`.
[[nodiscard]] op::Window pad_to_same(op::Window window, const Dim& length, OddCell odd);

/// `floor(length * scale)`, exactly.
[[nodiscard]] Dim scaled_length(const Dim& length, float scale);

}  // namespace cinter::ops
