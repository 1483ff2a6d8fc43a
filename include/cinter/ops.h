#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cinter/builder.h"

/// The composite ops: plain functions over the builder, which every front end shares. Elementwise
/// ones broadcast as numpy does, pass NaN on, and never convert dtypes. Axes may be negative.
namespace cinter::ops {

/// A constant of rank 0.
Value scalar(Builder& builder, const Scalar& value);
/// A constant of rank 0 with the dtype of `like`.
Value scalar_like(Value like, double value);

// These five give `x` itself where they would change nothing.
Value broadcast_to(Value x, const Shape& shape);
Value reshape(Value x, const Shape& shape);
Value transpose(Value x, const std::vector<int>& permutation);
Value cast(Value x, DType dtype);
Value bitcast(Value x, DType dtype);

/// Elements [start, start + length) of one axis.
Value slice(Value x, int64_t axis, const Dim& start, const Dim& length);

Value apply(ScalarOp op, const std::vector<Value>& operands);

/// Applies an op from `register_op`.
std::vector<Value> custom(Builder& builder, const std::string& name,
                          const std::vector<Value>& operands);

}  // namespace cinter::ops

namespace cinter {

inline Value operator-(Value x) { return ops::apply(ScalarOp::kNeg, {x}); }
inline Value operator+(Value a, Value b) { return ops::apply(ScalarOp::kAdd, {a, b}); }
inline Value operator-(Value a, Value b) { return ops::apply(ScalarOp::kSub, {a, b}); }
inline Value operator*(Value a, Value b) { return ops::apply(ScalarOp::kMul, {a, b}); }
inline Value operator/(Value a, Value b) { return ops::apply(ScalarOp::kDiv, {a, b}); }
inline Value operator+(Value a, double b) { return a + ops::scalar_like(a, b); }
inline Value operator-(Value a, double b) { return a - ops::scalar_like(a, b); }
inline Value operator*(Value a, double b) { return a * ops::scalar_like(a, b); }
inline Value operator/(Value a, double b) { return a / ops::scalar_like(a, b); }
inline Value operator+(double a, Value b) { return ops::scalar_like(b, a) + b; }
inline Value operator-(double a, Value b) { return ops::scalar_like(b, a) - b; }
inline Value operator*(double a, Value b) { return ops::scalar_like(b, a) * b; }
inline Value operator/(double a, Value b) { return ops::scalar_like(b, a) / b; }

inline Value operator~(Value x) { return ops::apply(ScalarOp::kNot, {x}); }
inline Value operator&(Value a, Value b) { return ops::apply(ScalarOp::kAnd, {a, b}); }
inline Value operator|(Value a, Value b) { return ops::apply(ScalarOp::kOr, {a, b}); }

}  // namespace cinter

namespace cinter::ops {

// ---- Elementwise ----

inline Value abs(Value x) { return apply(ScalarOp::kAbs, {x}); }
inline Value floor(Value x) { return apply(ScalarOp::kFloor, {x}); }
inline Value ceil(Value x) { return apply(ScalarOp::kCeil, {x}); }
inline Value sqrt(Value x) { return apply(ScalarOp::kSqrt, {x}); }
inline Value rsqrt(Value x) { return 1 / sqrt(x); }
inline Value exp(Value x) { return apply(ScalarOp::kExp, {x}); }
inline Value expm1(Value x) { return apply(ScalarOp::kExpm1, {x}); }
inline Value log(Value x) { return apply(ScalarOp::kLog, {x}); }
inline Value log1p(Value x) { return apply(ScalarOp::kLog1p, {x}); }
inline Value sin(Value x) { return apply(ScalarOp::kSin, {x}); }
inline Value cos(Value x) { return apply(ScalarOp::kCos, {x}); }
inline Value tan(Value x) { return apply(ScalarOp::kTan, {x}); }
inline Value tanh(Value x) { return apply(ScalarOp::kTanh, {x}); }
inline Value erf(Value x) { return apply(ScalarOp::kErf, {x}); }
inline Value sigmoid(Value x) { return apply(ScalarOp::kSigmoid, {x}); }

inline Value minimum(Value a, Value b) { return apply(ScalarOp::kMin, {a, b}); }
inline Value maximum(Value a, Value b) { return apply(ScalarOp::kMax, {a, b}); }
inline Value minimum(Value a, double b) { return minimum(a, scalar_like(a, b)); }
inline Value maximum(Value a, double b) { return maximum(a, scalar_like(a, b)); }

// `==` compares handles, so comparisons of elements go by name.
inline Value equal(Value a, Value b) { return apply(ScalarOp::kEqual, {a, b}); }
inline Value not_equal(Value a, Value b) { return apply(ScalarOp::kNotEqual, {a, b}); }
inline Value less(Value a, Value b) { return apply(ScalarOp::kLess, {a, b}); }
inline Value less_equal(Value a, Value b) { return apply(ScalarOp::kLessEqual, {a, b}); }
inline Value greater(Value a, Value b) { return less(b, a); }
inline Value greater_equal(Value a, Value b) { return less_equal(b, a); }
inline Value equal(Value a, double b) { return equal(a, scalar_like(a, b)); }
inline Value not_equal(Value a, double b) { return not_equal(a, scalar_like(a, b)); }
inline Value less(Value a, double b) { return less(a, scalar_like(a, b)); }
inline Value greater(Value a, double b) { return greater(a, scalar_like(a, b)); }

inline Value where(Value test, Value a, Value b) { return apply(ScalarOp::kSelect, {test, a, b}); }
inline Value where(Value test, double a, Value b) { return where(test, scalar_like(b, a), b); }
inline Value where(Value test, Value a, double b) { return where(test, a, scalar_like(a, b)); }

inline Value is_nan(Value x) { return not_equal(x, x); }
Value is_inf(Value x);
/// Whether `|a - b| <= atol + rtol * |b|`, as in numpy. An infinity is close only to itself, and so
/// is an integer or a bool.
Value isclose(Value a, Value b, double rtol = 1e-5, double atol = 1e-8, bool equal_nan = false);
/// As `op::AssertTrue`.
Value assert_true(Value condition, std::string message, bool only_warning = false);
Value sign(Value x);

/// Either bound may be absent. Where they cross, the result is `high`.
Value clip(Value x, Value low, Value high);
Value clip(Value x, double low, double high);

/// The remainder with the divisor's sign, as Python's `%`.
Value floored_mod(Value a, Value b);

/// Has the dtype of `base`; the exponent may have any. Integer powers of integers are exact and
/// wrap, and negative ones truncate. Common constant exponents become products and roots.
Value pow(Value base, Value exponent);

Value relu(Value x);
Value leaky_relu(Value x, Value slope);
Value elu(Value x, double alpha);
Value celu(Value x, double alpha);
Value gelu(Value x);
Value gelu_tanh(Value x);
Value silu(Value x, double sharpness = 1);
Value hard_sigmoid(Value x, double slope, double offset);
Value hard_swish(Value x);
Value softplus(Value x);
Value softsign(Value x);
Value mish(Value x);

// ---- Data movement that depends only on shapes ----

using Axes = std::vector<int64_t>;

/// A size as a value of rank 0.
Value size_value(Builder& builder, const Dim& size, DType dtype = DType::kI64);

/// 0, 1, ... below `count`, as i64.
Value arange(Builder& builder, const Dim& count);

/// Drops axes, which must have size 1.
Value squeeze(Value x, const Axes& axes);
/// Adds axes of size 1. `axes` are their places in the result.
Value unsqueeze(Value x, const Axes& axes);
/// A matrix whose rows are the axes before `axis`, which may equal the rank.
Value flatten(Value x, int64_t axis);
/// A reshape where one size may be -1, which stands for all that is left.
Value reshape_inferring(Value x, Shape shape);
/// Moves one axis, and keeps the others in order.
Value move_axis(Value x, int64_t from, int64_t to);

/// From `start` up to `end` by `step`. Negative bounds count from the end, and then are clamped: a
/// start to the axis, and an end to one place beyond it.
Value slice_range(Value x, int64_t axis, const Dim& start, const Dim& end, int64_t step = 1);
Value flip(Value x, int64_t axis);
[[nodiscard]] std::vector<Value> split(Value x, int64_t axis, const std::vector<Dim>& lengths);
Value concat(const std::vector<Value>& parts, int64_t axis);
Value tile(Value x, const std::vector<Dim>& repeats);

/// Elements to add at the two ends of one axis. A negative count removes elements.
struct Padding {
  Dim low = {};
  Dim high = {};
};

/// What lies beyond the ends of `a b c`.
enum class Border : std::uint8_t {
  kEdge,     ///< a a | a b c | c c
  kReflect,  ///< c b | a b c | b a
  kWrap,     ///< b c | a b c | a b
};

/// One padding for each axis. `fill` has rank 0.
Value pad(Value x, const std::vector<Padding>& paddings, Value fill);
Value pad(Value x, const std::vector<Padding>& paddings, Border border);

/// Zeroes all but one triangle of each matrix. `diagonal` counts up from the main one.
Value upper_triangle(Value x, Value diagonal);
Value lower_triangle(Value x, Value diagonal);

/// Where the position inside a block goes, in the channel axis of an NCHW image.
enum class BlockOrder : std::uint8_t { kBlockMajor, kChannelMajor };

Value depth_to_space(Value x, int64_t block, BlockOrder order);
Value space_to_depth(Value x, int64_t block, BlockOrder order);

// ---- Gathers and scatters ----
//
// Indices are of any integer dtype. A negative one counts from the end, and one out of range is an
// error.

/// The shape of `indices` replaces `axis`.
Value take(Value x, Value indices, int64_t axis);

/// `indices` has the rank of `x`, and replaces each element's coordinate along `axis`.
Value take_along_axis(Value x, Value indices, int64_t axis);
Value put_along_axis(Value x, Value indices, Value updates, int64_t axis,
                     std::optional<ScalarOp> combiner = {});

/// The last axis of `indices` holds coordinates. They follow the first `batch_rank` axes, which
/// `x` and `indices` share.
Value gather_nd(Value x, Value indices, int64_t batch_rank = 0);
Value scatter_nd(Value x, Value indices, Value updates, std::optional<ScalarOp> combiner = {});

/// Bools with a new `axis` of size `depth`, true at each index. One out of range sets none.
Value one_hot(Value indices, const Dim& depth, int64_t axis);

/// The coordinates of the elements that are not zero, as i64[rank, count]. The count is a new
/// symbol.
Value nonzero(Value x);

// ---- Reductions, scans and sorts. An empty list of axes reduces nothing ----

/// What becomes of the reduced axes.
enum class Reduced : std::uint8_t { kDropped, kKeptAsOne };
inline constexpr Reduced kKeepDims = Reduced::kKeptAsOne;

Value reduce(ScalarOp combiner, Value x, const Axes& axes, Reduced reduced = {});

Value sum(Value x, const Axes& axes, Reduced reduced = {});
Value prod(Value x, const Axes& axes, Reduced reduced = {});
/// The mean of integers truncates.
Value mean(Value x, const Axes& axes, Reduced reduced = {});
/// These two take bools as well.
Value reduce_max(Value x, const Axes& axes, Reduced reduced = {});
Value reduce_min(Value x, const Axes& axes, Reduced reduced = {});
/// Anything but zero is true.
Value all(Value x, const Axes& axes, Reduced reduced = {});
Value any(Value x, const Axes& axes, Reduced reduced = {});
/// The mean square of the deviations from the mean, in one pass.
Value variance(Value x, const Axes& axes, Reduced reduced = {});
Value l1_norm(Value x, const Axes& axes, Reduced reduced = {});
Value l2_norm(Value x, const Axes& axes, Reduced reduced = {});
Value sum_of_squares(Value x, const Axes& axes, Reduced reduced = {});
Value log_sum_exp(Value x, const Axes& axes, Reduced reduced = {});

/// Which of several equal elements wins.
enum class Tie : std::uint8_t { kFirst, kLast };

/// As i64. A NaN beats every number, in both.
Value argmax(Value x, int64_t axis, Reduced reduced = {}, Tie tie = {});
Value argmin(Value x, int64_t axis, Reduced reduced = {}, Tie tie = {});

struct ScanOptions {
  bool exclusive = false;  ///< An element is left out of its own total.
  bool reverse = false;
};

/// Running totals by `combiner`.
Value cumulative(ScalarOp combiner, Value x, int64_t axis, ScanOptions options = {});
inline Value cumsum(Value x, int64_t axis, ScanOptions options = {}) {
  return cumulative(ScalarOp::kAdd, x, axis, options);
}

struct Ranking {
  Value values;
  Value indices;
};

/// The `k` largest or smallest along `axis`, best first. Equal elements keep their order.
[[nodiscard]] Ranking top_k(Value x, const Dim& k, int64_t axis, bool largest = true);

// ---- Layers ----
//
// Images are [batch, channels, space...], and a bias may be absent. 16-bit floats are computed in
// f32, and rounded once at the end.

/// As numpy's: a vector stands for one row or column, and leading axes broadcast.
Value matmul(Value a, Value b);

/// Over all of `axes` together. A row of nothing but -inf gives NaN.
Value softmax(Value x, const Axes& axes);
Value log_softmax(Value x, const Axes& axes);

Value layer_norm(Value x, const Axes& axes, Value gain, Value bias, double epsilon);
Value rms_norm(Value x, const Axes& axes, Value gain, double epsilon);

// The parameters of these three have one element for each channel.
Value batch_norm(Value x, Value gain, Value bias, Value mean, Value variance, double epsilon);
Value instance_norm(Value x, Value gain, Value bias, double epsilon);
Value group_norm(Value x, int64_t groups, Value gain, Value bias, double epsilon);

/// One window for each spatial axis.
using Windows = std::vector<op::Window>;

/// The weights are [outputs, channels / groups, window...].
Value conv(Value x, Value weights, Value bias, const Windows& windows, int64_t groups = 1);

struct Pool {
  Windows windows;
  /// Rounds the output size up: the last window may extend past the padding, as long as it starts
  /// before the input's end.
  bool ceil_mode = false;
};

Value max_pool(Value x, const Pool& pool);
/// The padding that `ceil_mode` adds never counts towards the divisor.
Value average_pool(Value x, const Pool& pool, bool count_padding);

/// How `resize` samples its input. A *cell* is one pixel position along an axis.
struct Resampling {
  enum class Filter : std::uint8_t { kNearest, kLinear, kCubic };
  /// Which points of the two grids coincide.
  enum class Alignment : std::uint8_t {
    kEdges,         ///< The outer edges of the first cells: ONNX's half_pixel.
    kEdgesOrFirst,  ///< Likewise, but a single cell samples the first one: pytorch_half_pixel.
    kMiddles,       ///< The middles of the axes: half_pixel_symmetric.
    kEndCells,      ///< The centres of the first cells, and those of the last: align_corners.
    kFirstCells,    ///< The centres of the first cells: asymmetric.
  };
  /// Which cell is the nearest.
  enum class Rounding : std::uint8_t { kHalfDown, kHalfUp, kDown, kUp };

  Filter filter = Filter::kNearest;
  Alignment alignment = Alignment::kEdges;
  Rounding rounding = Rounding::kHalfDown;
  /// The slope of the cubic kernel at a distance of one cell.
  double cubic_slope = -0.75;
  /// Cells outside the input get no weight, where otherwise they would repeat its edge.
  bool exclude_outside = false;
};

struct ResizedAxis {
  int64_t axis = 0;
  Dim length;
  /// Output cells for each input cell. Without one, it is the ratio of the lengths.
  std::optional<double> scale;
};

/// Resamples one axis after another.
Value resize(Value x, const std::vector<ResizedAxis>& axes, const Resampling& resampling);

}  // namespace cinter::ops
