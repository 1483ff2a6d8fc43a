#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "cinter/scalar.h"
#include "cinter/shape.h"
#include "cinter/tensor.h"

namespace cinter {

struct Program;

/// A nested program. It sees only its own inputs, but shares the symbols of the one around it.
using Region = std::shared_ptr<const Program>;

/// The primitives, which `Builder::emit` takes. Axes are never negative, and nothing broadcasts but
/// `Broadcast`.
namespace op {

/// A handle to elements, which may be mapped from a file or owned by the caller.
struct Constant {
  Tensor value;
  bool operator==(const Constant&) const = default;
};

/// One element, which `value` holds, in every place.
struct Full {
  Tensor value;
  Shape shape;
  bool operator==(const Full&) const = default;
};

/// 0, 1, ... up to `count`, as i64.
struct Iota {
  Dim count;
  bool operator==(const Iota&) const = default;
};

/// The value of a symbolic size, as an i64 of rank 0.
struct Size {
  Dim value;
  bool operator==(const Size&) const = default;
};

/// Operands have one shape and, apart from a select's condition, one dtype.
struct Elementwise {
  ScalarOp op{};
  bool operator==(const Elementwise&) const = default;
};

/// As `Scalar::cast`.
struct Cast {
  DType dtype{};
  /// It only gives the result of a composite op its dtype. To a 16-bit float it then does not
  /// round, unless the value must be stored so, as an output is.
  bool implicit = false;
  bool operator==(const Cast&) const = default;
};

/// The same bits as another dtype of the same size. Neither is bool.
struct Bitcast {
  DType dtype{};
  bool operator==(const Bitcast&) const = default;
};

/// (x, scale, zero point), of which the last is optional. `round(x / scale) + zero` as `dtype`, an
/// integer, where halves round to even and the result saturates. `x` and `scale` are both f32 or
/// both f64, and the zero point has `dtype`.
///
/// A scale or a zero point has rank 0, or else the rank of `x`. Each of its axes then has size 1,
/// and broadcasts, or the size of that of `x`. On `axis` it has one element for each `block`.
struct Quantize {
  DType dtype = DType::kI8;
  int axis = 0;
  int64_t block = 1;
  bool operator==(const Quantize&) const = default;
};

/// (x, scale, zero point), laid out as for `Quantize`. `(x - zero) * scale` as f32, which `scale`
/// is. Integers are subtracted as i32, and anything else as f32.
struct Dequantize {
  int axis = 0;
  int64_t block = 1;
  /// If it is 2 or 4, then `x` is u8, and each byte holds unsigned fields of so many bits, the low
  /// ones first. They lie along `axis`, which is so much longer in the result.
  int bits = 0;
  bool operator==(const Dequantize&) const = default;
};

/// A blocked layout, as in MLIR's `linalg.pack`. Each axis in `tiled` is cut into tiles, of the
/// size that `tiles` gives. A packed tensor has an axis for each in `order`, which counts tiles
/// where that is tiled, and then one for each in `tiled`, which runs through a tile.
///
/// With {.order = {1, 0}, .tiled = {1, 0}, .tiles = {16, 4}}, a matrix [k, n] becomes
/// [n / 16, k / 4, 16, 4]: panels of 16 columns, each with four terms of a sum side by side.
struct Layout {
  std::vector<int> order;
  std::vector<int> tiled;
  std::vector<int64_t> tiles;
  bool operator==(const Layout&) const = default;
};

/// Its operand in this layout. Zeros fill the last tile of each axis.
struct Pack : Layout {
  bool operator==(const Pack&) const = default;
};

/// The inverse: the tensor of `shape` that its operand holds in this layout.
struct Unpack : Layout {
  Shape shape;
  bool operator==(const Unpack&) const = default;
};

/// Aligns the last axes, as numpy does. An operand's axis broadcasts if it is 1 at run time.
struct Broadcast {
  Shape shape;
  bool operator==(const Broadcast&) const = default;
};

struct Reshape {
  Shape shape;
  bool operator==(const Reshape&) const = default;
};

/// Axis `i` of the result is axis `permutation[i]` of the operand.
struct Transpose {
  std::vector<int> permutation;
  bool operator==(const Transpose&) const = default;
};

/// Position `i` of each axis reads `start + i * step`. A step may be negative, but not 0.
struct Slice {
  std::vector<Dim> starts;
  std::vector<int64_t> steps;
  Shape shape;
  bool operator==(const Slice&) const = default;
};

/// (x, fill of rank 0). On each axis, `interior` cells go between neighbours, then `low` before
/// and `high` after. None is negative.
struct Pad {
  std::vector<Dim> low;
  std::vector<Dim> high;
  std::vector<int64_t> interior;
  bool operator==(const Pad&) const = default;
};

struct Concat {
  int axis = 0;
  bool operator==(const Concat&) const = default;
};

/// As `Concat`, but it is no kernel. The kernels that make its operands write them straight into
/// its result, and any operand that already lies elsewhere is copied there.
struct ConcatInPlace : Concat {
  bool operator==(const ConcatInPlace&) const = default;
};

/// (data, indices...). The index tensors are i64 of one shape, and address consecutive axes from
/// `axis` on. Their shape replaces those axes in the result. A negative index counts from the end,
/// and one out of range is an error.
struct Gather {
  int axis = 0;
  bool operator==(const Gather&) const = default;
};

/// (data, updates, indices...). A copy of `data`, where each update goes to the place that `Gather`
/// would read, in row-major order. With no combiner, the last update to a place stays.
struct Scatter {
  int axis = 0;
  std::optional<ScalarOp> combiner;
  bool operator==(const Scatter&) const = default;
};

/// Drops `axes`, which ascend. Over an empty axis, the result is the combiner's identity.
/// The order of combining is unspecified. 16-bit floats accumulate in f32, here and below.
struct Reduce {
  ScalarOp combiner{};
  std::vector<int> axes;
  bool operator==(const Reduce&) const = default;
};

/// Reduces operands of one shape together, and gives a result for each, as XLA's variadic reduce
/// does. `combiner` takes the fields of one tuple and then those of another, and gives their
/// combination. It has only values of rank 0, from constants, casts and elementwise ops. It must be
/// associative and commutative, and leave any tuple as it is beside `identity`, which has one
/// element for each field. No value is a 16-bit float, or narrower than its arithmetic.
struct ReduceTuple {
  std::vector<int> axes;
  std::vector<Tensor> identity;
  Region combiner;
  bool operator==(const ReduceTuple&) const = default;
};

/// How a window slides along one axis, after the input is dilated and then padded.
struct Window {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  Dim low = {};
  Dim high = {};
  int64_t input_dilation = 1;

  /// How many places it takes along an input of `length`.
  [[nodiscard]] Dim places(const Dim& length) const;
  bool operator==(const Window&) const = default;
};

/// One window for each axis. Padding holds the combiner's identity.
struct ReduceWindow {
  ScalarOp combiner{};
  std::vector<Window> windows;
  bool operator==(const ReduceWindow&) const = default;
};

/// Each element combined with all before it along `axis`.
struct Scan {
  ScalarOp combiner{};
  int axis = 0;
  bool operator==(const Scan&) const = default;
};

/// (keys, others...), all of one shape. Puts each in the order that sorts the keys along the last
/// axis. Equal keys keep their order, and NaN is the greatest.
struct Sort {
  bool descending = false;
  bool operator==(const Sort&) const = default;
};

/// A matmul: [batch..., rows..., k] x [batch..., k, n] gives [batch..., rows..., n], with any
/// number of row axes. The operands have one dtype, or are both integers. They are cast to
/// `accumulator`, the result's dtype, which is not a 16-bit float.
struct Dot {
  int batch_rank = 0;
  DType accumulator = DType::kF32;
  bool operator==(const Dot&) const = default;
};

/// Channels last: [n, space..., c] with weights [window..., c / groups, o] gives [n, space..., o].
/// One window for each axis of space. Padding holds zeros. The dtypes are as for `Dot`.
struct Convolution {
  std::vector<Window> windows;
  int64_t groups = 1;
  DType accumulator = DType::kF32;
  bool operator==(const Convolution&) const = default;
};

/// (x, weights, mask, otherwise), where `x`, `weights` and `otherwise` are all f32 or all f64. The
/// convolution where `mask` holds, and `otherwise` elsewhere. Padding and the holes of a dilated
/// input add no term, whatever the weights are. Only the sums that are wanted are computed, and
/// slowly: this mends the few places where a faster form would be wrong.
struct MaskedConvolution {
  std::vector<Window> windows;
  int64_t groups = 1;
  bool operator==(const MaskedConvolution&) const = default;
};

/// An axis of a result of `If` or `While` whose size only a run can tell. The op binds `size` to
/// it.
struct Varying {
  int result = 0;
  int axis = 0;
  Symbol size{"size"};
  bool operator==(const Varying&) const = default;
};

/// (condition, arguments...), where the condition is a bool of rank 0. Both regions take the
/// arguments, and give results of the same types, but for the `varying` axes.
struct If {
  Region then_region;
  Region else_region;
  std::vector<Varying> varying = {};
  bool operator==(const If&) const = default;
};

/// (condition, carried..., fixed...). While the condition holds, `body` takes (carried...,
/// fixed...) and gives the next (condition, carried..., rows...). A carried value keeps its type,
/// but for the `varying` axes, whose symbols the body's inputs have.
///
/// The results are the carried, and then each row of all iterations, stacked along a new first
/// axis. `stacked` has a symbol for each such axis, which the op binds. A row's shape is the same
/// in each.
struct While {
  Region body;
  std::vector<Varying> varying = {};
  std::vector<Symbol> stacked = {};
  bool operator==(const While&) const = default;
};

/// (past, more, starts). Each line along `axis` has the cells of `past` before its start, then
/// those of `more`, then zeros, and ends at `length`. `starts` is i64, with the axes before `axis`.
/// Each is clamped to the length of `past`. This is how a decoder's cache grows.
struct Append {
  int axis = 0;
  Dim length;
  bool operator==(const Append&) const = default;
};

/// Calls the op that is registered as `name`, which fills results of the given types. Some are
/// built in, such as "nonzero", and the composites that use them are the way to call them.
struct CustomCall {
  std::string name;
  std::vector<Type> results;
  bool operator==(const CustomCall&) const = default;
};

/// (condition, evidence...). Gives the condition, a bool tensor. If any element of it is false, the
/// run ends with an error that has `message` and a summary of the evidence, or with `only_warning`
/// prints that to standard error and goes on. It is a custom call, and is never removed as dead.
struct AssertTrue {
  std::string message;
  bool only_warning = false;
  bool operator==(const AssertTrue&) const = default;
};

/// Gives `symbol` the value of an i64 of rank 0, so that later ops can have sizes that depend on
/// data. It has no result. A value outside the symbol's range is an error.
struct BindSize {
  Symbol symbol{"size"};
  bool operator==(const BindSize&) const = default;
};

/// Its operand, which must lie in memory in just this shape. No rewrite or fusion looks through it.
struct Materialize {
  bool operator==(const Materialize&) const = default;
};

/// Ops that run as one kernel.
struct Fusion {
  Region body;
  bool operator==(const Fusion&) const = default;
};

}  // namespace op

/// Later releases may add to it.
using Op = std::variant<op::Constant, op::Full, op::Iota, op::Size, op::Elementwise, op::Cast,
                        op::Broadcast, op::Reshape, op::Transpose, op::Slice, op::Pad, op::Concat,
                        op::Gather, op::Scatter, op::Reduce, op::ReduceWindow, op::Scan, op::Sort,
                        op::Dot, op::Convolution, op::If, op::While, op::CustomCall, op::BindSize,
                        op::Materialize, op::Fusion, op::AssertTrue, op::Bitcast, op::Append,
                        op::MaskedConvolution, op::Quantize, op::Dequantize, op::Pack, op::Unpack,
                        op::ReduceTuple, op::ConcatInPlace>;

/// As in a program's text. An elementwise op goes by the name of its scalar op.
[[nodiscard]] std::string_view name_of(const Op& op);

}  // namespace cinter
