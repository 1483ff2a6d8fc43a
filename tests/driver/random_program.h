#pragma once

#include <algorithm>
#include <numeric>
#include <random>
#include <vector>

#include "base/dim_bounds.h"
#include "base/error.h"
#include "base/tensor.h"
#include "ops/convert.h"
#include "ops/convolution.h"
#include "ops/ops.h"
#include "passes/cleanup.h"

namespace cinter::testing {

/// Makes seeded programs whose arithmetic is exact: every element is a small whole number, so any
/// order of summing gives the same bits, and a back end must equal the interpreter. Odd seeds keep
/// to what models are mostly made of, and even ones draw on every primitive, scalar op and dtype.
/// One in eight begins with a layer that the compiler computes in another form than it is written.
/// One in sixteen has a deep chain of slices, concats, pads and pools over an open size.
class RandomProgram {
 public:
  explicit RandomProgram(unsigned seed) : random_(seed), is_varied_(seed % 2 == 0) {
    using enum DType;
    dtype_ = pick({kF32, kF32, kF32, kF32, kF32, kF64, kI32, kI64, kI8, kF16, kBF16});
    if (is_varied_ && chance(3)) dtype_ = pick({kI16, kU8, kU16, kU32, kU64});
    is_symbolic_ = chance(3);
    for (const Symbol& symbol : symbols_) builder_.input(symbol.name(), {dtype_, {symbol}});
    Shape shape(between(1, 4));
    for (Dim& dim : shape) dim = size();
    while (estimate(product(shape)) > kMaxElements) shape.pop_back();
    values_.push_back(seed % 8 == 7 && is_float(dtype_) ? image_layer() : operand(shape, false));
    if (seed % 16 == 3) values_.push_back(deep_chain());
    for (int steps = between(1, 9); steps > 0; --steps) {
      const Value x = chance(5) ? pick(values_) : values_.back();
      const Value y = step(x);
      if (y && estimate(y.type().size()) <= kMaxElements && y.rank() <= 5) values_.push_back(y);
    }
    builder_.output("last", values_.back());
    while (chance(3)) builder_.output(fmt::format("extra{}", outputs_++), pick(values_));
    // Steps that came out too large were dropped, and must not run.
    program_ = passes::remove_dead_code(std::move(builder_).build());
  }

  [[nodiscard]] const Program& program() const { return program_; }

  /// For fresh values of the symbols.
  std::vector<Tensor> inputs() {
    Bindings sizes;
    for (const Symbol& symbol : symbols_) sizes[symbol] = pick({0, 1, 2, 5, 7, 16, 23, 37});
    std::vector<Tensor> tensors;
    for (const Port& port : program_.ports(program_.inputs)) {
      tensors.push_back(tensor(port.type.dtype, evaluate(port.type.shape, sizes), -2, 2));
    }
    return tensors;
  }

  /// The same, with `marker` in a few places of the floats, as missing data is marked.
  std::vector<Tensor> inputs_with(double marker) {
    std::vector<Tensor> tensors = inputs();
    for (const Tensor& x : tensors) {
      for (int count = between(0, 2); count > 0 && is_float(x.dtype()) && x.size() > 0; --count) {
        Scalar::from_double(x.dtype(), chance(2) ? marker : -marker)
            .store(x.data() + random_() % x.size() * size_of(x.dtype()));
      }
    }
    return tensors;
  }

 private:
  static constexpr int64_t kMaxElements = 1 << 18;

  int between(int lo, int hi) { return lo + static_cast<int>(random_() % (hi - lo + 1)); }
  bool chance(int one_in) { return between(1, one_in) == 1; }
  template <class T>
  T pick(const std::vector<T>& list) {
    return list[random_() % list.size()];
  }
  template <class T>
  T pick(std::initializer_list<T> list) {
    return pick(std::vector<T>(list));
  }

  Dim size() {
    if (is_symbolic_ && chance(3)) return pick(symbols_);
    return chance(60) ? 0 : pick({1, 2, 3, 4, 5, 7, 8, 13, 16, 17, 32, 33, 48, 70, 300});
  }

  Tensor tensor(DType dtype, std::vector<int64_t> shape, int lo, int hi) {
    Tensor result(dtype, std::move(shape));
    for (int64_t i = 0; i < result.size(); ++i) {
      Scalar::from_int(dtype, between(lo, hi)).store(result.data() + i * size_of(dtype));
    }
    return result;
  }

  Value operand(const Shape& shape, bool constant) {
    if (constant && is_static(shape))
      return builder_.emit(op::Constant{tensor(dtype_, evaluate(shape, {}), -2, 2)});
    // Only a symbol itself can be read off an input's shape.
    Shape plain = shape;
    for (Dim& dim : plain) dim = dim.is_constant() || as_symbol(dim) ? dim : 1;
    const std::string name = fmt::format("x{}", builder_.program().inputs.size());
    return ops::broadcast_to(builder_.input(name, {dtype_, plain}), shape);
  }

  /// Brings `x` back into [-4, 4), and keeps what sets its elements apart.
  Value wrapped(Value x) {
    using namespace ops;
    if (!is_float(x.dtype()))
      return cast(apply(ScalarOp::kAnd, {x, scalar_like(x, 7)}) - 4, dtype_);
    return cast(x - apply(ScalarOp::kFloor, {x * 0.125}) * 8 - 4, dtype_);
  }

  Value step(Value x) {
    using Step = Value (RandomProgram::*)(Value);
    if (x.rank() == 0) return binary(x);
    if (is_varied_ && chance(2)) {
      return (this->*pick<Step>(
                         {&RandomProgram::scalar_op, &RandomProgram::scalar_op,
                          &RandomProgram::source, &RandomProgram::combine, &RandomProgram::region,
                          &RandomProgram::opaque, &RandomProgram::storage, &RandomProgram::quantize,
                          &RandomProgram::quantized_matmul, &RandomProgram::pack,
                          &RandomProgram::concat_in_place, &RandomProgram::reduce_tuple}))(x);
    }
    const Step chosen =
        pick<Step>({&RandomProgram::binary, &RandomProgram::binary, &RandomProgram::transpose,
                    &RandomProgram::reshape, &RandomProgram::slice, &RandomProgram::pad,
                    &RandomProgram::concat, &RandomProgram::gather, &RandomProgram::reduce,
                    &RandomProgram::normalize, &RandomProgram::dot, &RandomProgram::dot,
                    &RandomProgram::window, &RandomProgram::sequential});
    return (this->*chosen)(x);
  }

  Value binary(Value x) {
    using enum ScalarOp;
    Shape shape = x.shape();
    for (Dim& dim : shape) dim = chance(3) ? 1 : dim;
    Value y = operand(shape, chance(2));
    for (const Value other : values_) y = other.shape() == x.shape() && chance(2) ? other : y;
    if (chance(6))
      return ops::apply(kSelect, {ops::apply(kLess, {x, y}), y, ops::apply(kNeg, {x})});
    const ScalarOp op = pick({kAdd, kSub, kMul, kMax, kMin});
    const Value result = ops::apply(op, {x, y});
    return op == kMax || op == kMin ? result : wrapped(result);
  }

  Value transpose(Value x) {
    std::vector<int> permutation(x.rank());
    std::iota(permutation.begin(), permutation.end(), 0);
    std::ranges::shuffle(permutation, random_);
    return ops::transpose(x, permutation);
  }

  Value reshape(Value x) {
    Shape shape = x.shape();
    const int axis = between(0, x.rank() - 1);
    const int factor = pick({1, 2, 4, 3});
    if (axis > 0 && chance(2)) {
      shape[axis - 1] *= shape[axis];
      shape.erase(shape.begin() + axis);
    } else if (const std::optional<Dim> rest = divide_exactly(shape[axis], factor)) {
      shape[axis] = *rest;
      shape.insert(shape.begin() + axis + between(0, 1), factor);
    }
    return ops::reshape(x, shape);
  }

  Value slice(Value x) {
    op::Slice part{Shape(x.rank()), std::vector<int64_t>(x.rank(), 1), x.shape()};
    const int axis = between(0, x.rank() - 1);
    const int skip = between(0, 2);
    const int step = part.steps[axis] = pick({1, 1, 2, -1, -3});
    part.starts[axis] = step > 0 ? skip : x.shape()[axis] - 1 - skip;
    part.shape[axis] = ceil_div(max(x.shape()[axis] - skip - between(0, 1), 0), std::abs(step));
    return builder_.emit(part, {x});
  }

  Value pad(Value x) {
    op::Pad cells;
    for (int axis = 0; axis < x.rank(); ++axis) {
      cells.low.emplace_back(pick({0, 0, 1, 16}));
      cells.high.emplace_back(pick({0, 0, 0, 3}));
      cells.interior.push_back(chance(8) ? 1 : 0);
    }
    return builder_.emit(cells, {x, ops::scalar_like(x, 3)});
  }

  Value concat(Value x) {
    const int axis = between(0, x.rank() - 1);
    Shape shape = x.shape();
    shape[axis] = size();
    std::vector<Value> parts = {x, operand(shape, chance(2))};
    if (chance(2)) parts.push_back(ops::apply(ScalarOp::kNeg, {x}));
    std::ranges::shuffle(parts, random_);
    return builder_.emit(op::Concat{axis}, parts);
  }

  /// Absent if the axis may be empty.
  Value indices_into(const Dim& extent) {
    if (!extent.is_constant() || extent == 0) return {};
    const int n = static_cast<int>(extent.value());
    return builder_.emit(op::Constant{tensor(DType::kI64, {pick({1, 3, 19})}, -n, n - 1)});
  }

  Value gather(Value x) {
    const int axis = between(0, x.rank() - 1);
    const Value indices = indices_into(x.shape()[axis]);
    return indices ? builder_.emit(op::Gather{axis}, {x, indices}) : Value();
  }

  std::vector<int> some_axes(Value x) {
    std::vector<int> axes;
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (chance(3) || (axes.empty() && axis + 1 == x.rank())) axes.push_back(axis);
    }
    return axes;
  }

  Value reduce_over(Value x, const std::vector<int>& axes) {
    if (chance(2)) return wrapped(builder_.emit(op::Reduce{ScalarOp::kAdd, axes}, {x}));
    const Value greatest = builder_.emit(op::Reduce{ScalarOp::kMax, axes}, {x});
    return ops::apply(ScalarOp::kMax, {greatest, whole(x, -4)});
  }

  Value reduce(Value x) { return reduce_over(x, some_axes(x)); }

  Value normalize(Value x) {
    const std::vector<int> axes = some_axes(x);
    Shape kept = x.shape();
    for (const int axis : axes) kept[axis] = 1;
    return wrapped(ops::apply(ScalarOp::kSub, {x, ops::reshape(reduce_over(x, axes), kept)}));
  }

  Value dot(Value x) {
    const int batch_rank = chance(2) ? std::max(x.rank() - 2, 0) : between(0, x.rank() - 1);
    Shape shape(x.shape().begin(), x.shape().begin() + batch_rank);
    const bool turned = chance(3);
    shape.insert(shape.end(), {x.shape().back(), size()});
    if (estimate(x.type().size() * shape.back()) > 16 * kMaxElements) return {};
    if (turned) std::swap(shape.end()[-1], shape.end()[-2]);
    Value y = operand(shape, chance(2));
    if (turned) {
      std::vector<int> permutation(y.rank());
      std::iota(permutation.begin(), permutation.end(), 0);
      std::swap(permutation.end()[-1], permutation.end()[-2]);
      y = ops::transpose(y, permutation);
    }
    return wrapped(builder_.emit(op::Dot{batch_rank, arithmetic_type(dtype_)}, {x, y}));
  }

  /// A pool or a convolution, channels first as models have them.
  Value window(Value x) {
    if (x.rank() < 3 || !x.shape()[1].is_constant() || x.shape()[1] == 0) return {};
    std::vector<op::Window> windows(x.rank() - 2);
    Shape weights = {0, 0};
    for (op::Window& w : windows) {
      w = {between(1, 3), between(1, 2), pick({1, 1, 2}), between(0, 2), 0, pick({1, 1, 1, 1, 2})};
      // Enough padding for one place, even on an empty axis.
      w.high = std::max<int64_t>((w.size - 1) * w.dilation + 1 - w.low.value(), 0);
      if (provably_le(5, x.shape()[weights.size()]) && chance(2)) w.low = w.high = 0;
      weights.emplace_back(w.size);
    }
    if (chance(3)) {
      windows.insert(windows.begin(), 2, op::Window());
      const Value pooled =
          builder_.emit(op::ReduceWindow{pick({ScalarOp::kMax, ScalarOp::kAdd}), windows}, {x});
      return wrapped(ops::apply(ScalarOp::kMax, {pooled, whole(x, -100)}));
    }
    const int64_t channels = x.shape()[1].value();
    const int64_t groups = pick<int64_t>({1, 1, channels, channels % 2 == 0 ? 2 : 1});
    weights[0] = groups * (groups == channels ? between(1, 2) : pick({1, 5, 16, 20}));
    weights[1] = channels / groups;
    if (estimate(x.type().size() * product(weights)) > 64 * channels * kMaxElements) return {};
    Value y = ops::conv(x, operand(weights, !chance(4)), {}, windows, groups);
    Shape channel(y.rank() - 1, 1);
    channel[0] = weights[0];
    if (chance(2)) y = ops::apply(ScalarOp::kMul, {y, operand(channel, true)});
    return wrapped(y);
  }

  /// A convolution that suits Winograd, whose error rounding takes away, or a transposed one.
  Value image_layer() {
    const bool is_transposed = chance(2);
    const int groups = is_transposed ? pick({1, 1, 3}) : 1;
    const int channels = is_transposed ? pick({1, 4}) * groups : pick({32, 40, 64});
    const int outputs = is_transposed ? pick({1, 5, 16}) : pick({32, 48, 70});
    Shape shape = {is_symbolic_ ? Dim(symbols_[0]) : between(1, 2), channels};
    Shape weights = is_transposed ? Shape{channels, outputs} : Shape{outputs, channels};
    std::vector<op::Window> windows(2, {3, 1, 1, between(0, 1), between(0, 1)});
    for (op::Window& w : windows) {
      if (is_transposed) w = {between(1, 4), between(1, 3), between(1, 2), w.low, w.high};
      shape.emplace_back(between(5, is_symbolic_ ? 7 : 18));
      weights.emplace_back(w.size);
    }
    const Value x = operand(shape, false);
    const Value w = operand(weights, !is_transposed || chance(2));
    if (is_transposed) return wrapped(ops::conv_transpose(x, w, {}, windows, groups));
    return wrapped(ops::apply(ScalarOp::kRound, {ops::conv(x, w, {}, windows, groups)}));
  }

  /// Many layers that cut an open axis up and join it again, so that each size builds on the last.
  Value deep_chain() {
    Value x = operand({symbols_[1], 3}, false);
    for (int layers = between(12, 30); layers > 0; --layers) {
      const Dim cut = pick({-2, -1, 1, 3});
      const Value head = ops::slice_range(x, 0, 0, cut, 1);
      const Value tail = ops::slice_range(x, 0, cut, kMaxDim, 1);
      x = chance(5) && cut == 1 ? tail : ops::concat({tail, -head}, 0);
      if (chance(4)) x = ops::pad(x, {{between(0, 1), 1}, {}}, whole(x, 1));
      if (chance(6)) {
        const op::Window window{.size = 2, .low = 1};
        x = builder_.emit(op::ReduceWindow{ScalarOp::kMax, {window, {}}}, {x});
      }
      // A kernel's size would double with each concat that it holds.
      x = builder_.emit(op::Materialize{}, {x});
    }
    return x;
  }

  Value sequential(Value x) {
    const int axis = between(0, x.rank() - 1);
    if (chance(3)) return builder_.emit(op::Sort{chance(2)}, {x});
    const Value indices = chance(2) ? indices_into(x.shape()[axis]) : Value();
    if (!indices) return wrapped(builder_.emit(op::Scan{ScalarOp::kAdd, axis}, {x}));
    Shape shape = x.shape();
    shape[axis] = indices.shape()[0];
    const op::Scatter scatter{axis, chance(2) ? std::optional(ScalarOp::kAdd) : std::nullopt};
    return wrapped(builder_.emit(scatter, {x, operand(shape, false), indices}));
  }

  static Value whole(Value like, int number) {
    return ops::scalar(like.builder(), Scalar::from_int(like.dtype(), number));
  }

  /// Any scalar op, in any dtype that it takes. The 0.3 keeps an inexact result clear of the whole
  /// number that the cast would otherwise hinge on.
  Value scalar_op(Value x) {
    const auto op = static_cast<ScalarOp>(random_() % kScalarOps.size());
    DType dtype{};
    do {
      dtype = static_cast<DType>(random_() % (static_cast<int>(DType::kF64) + 1));
    } while (!accepts(op, dtype));
    std::vector<Value> operands = {ops::cast(x, op == ScalarOp::kSelect ? DType::kBool : dtype)};
    while (std::ssize(operands) < info(op).arity)
      operands.push_back(ops::cast(operand(x.shape(), chance(2)), dtype));
    // A wrapped unsigned number would be too large to keep its last bits through a function.
    for (Value& each : operands) {
      if (is_float(each.dtype())) each = ops::minimum(each, 4);
    }
    Value y = ops::apply(op, operands);
    if (is_float(y.dtype())) y = ops::cast(y, DType::kF32) * 4 + 0.3;
    return wrapped(ops::cast(y, DType::kI32));
  }

  Value source(Value x) {
    const Dim& last = x.shape().back();
    const Value y = chance(2)   ? ops::arange(builder_, last)
                    : chance(2) ? ops::size_value(builder_, last)
                                : builder_.full(x.shape(), 3, DType::kI64);
    return wrapped(ops::cast(x, DType::kI64) + y);
  }

  /// The combiners that the other steps leave out.
  Value combine(Value x) {
    using enum ScalarOp;
    const ScalarOp combiner = pick({kMul, kMin, kMax, kAnd, kOr});
    const Value terms = combiner == kAnd || combiner == kOr ? ops::cast(x, DType::kBool)
                        : combiner == kMul
                            ? ops::maximum(ops::minimum(x, whole(x, 1)), whole(x, -1))
                            : x;
    const Op op = chance(3) ? Op(op::Scan{combiner, between(0, x.rank() - 1)})
                            : Op(op::Reduce{combiner, some_axes(x)});
    return wrapped(ops::cast(builder_.emit(op, {terms}), DType::kI32));
  }

  Value region(Value x) {
    const auto body = [&](ScalarOp op, bool counts) {
      Builder inner;
      const Value a = inner.input("", x.type());
      if (counts) {
        const Value turn = inner.input("", Type{DType::kI32, {}}) + 1;
        inner.output("", ops::less(turn, 3));
        inner.output("", wrapped(ops::apply(op, {a, a})));
        inner.output("", turn);
      } else {
        inner.output("", wrapped(ops::apply(op, {a, a})));
      }
      return std::make_shared<const Program>(std::move(inner).build());
    };
    if (chance(3)) return builder_.emit(op::Fusion{body(ScalarOp::kAdd, false)}, {x});
    const Value test = ops::cast(
        builder_.input(fmt::format("x{}", builder_.program().inputs.size()), Type{dtype_, {}}),
        DType::kBool);
    if (chance(2))
      return builder_.emit(op::If{body(ScalarOp::kAdd, false), body(ScalarOp::kMul, false)},
                           {test, x});
    const std::vector<Value> start = {test, x, builder_.full({}, 0, DType::kI32)};
    return builder_.emit_all(op::While{body(ScalarOp::kAdd, true)}, start).front();
  }

  /// An append, or a detour through a dtype that only stores.
  Value storage(Value x) {
    if (chance(2)) {
      const int axis = between(0, x.rank() - 1);
      Shape shape = x.shape();
      shape[axis] = size();
      const Shape lines(shape.begin(), shape.begin() + axis);
      const Value starts = ops::cast(operand(lines, chance(2)), DType::kI64) * pick({1, 9}) + 1;
      const op::Append append{axis, chance(2) ? size() : x.shape()[axis] + shape[axis]};
      return builder_.emit(append, {x, operand(shape, chance(2)), starts});
    }
    const int first = static_cast<int>(DType::kF64) + 1;
    const auto narrow = static_cast<DType>(between(first, static_cast<int>(kDTypes.size()) - 1));
    const Value stored = ops::cast(ops::cast(x, DType::kF32) * pick({1.0, 0.3, 100.0}), narrow);
    return wrapped(ops::cast(chance(2) ? ops::bitcast(stored, DType::kU8) : stored, DType::kI32));
  }

  /// Powers of two, which keep sums exact, with one for each place of some axes of `shape`.
  Value scales(Shape shape) {
    for (Dim& dim : shape) dim = dim.is_constant() && chance(2) ? dim : 1;
    const Value bits = builder_.constant(tensor(DType::kI32, evaluate(shape, {}), 0, 1));
    return ops::cast(bits, DType::kF32) * 0.5 + 0.5;
  }

  Value zero_point(DType dtype) {
    return chance(2) ? builder_.constant(tensor(dtype, {}, 0, 3)) : Value();
  }

  Value quantize(Value x) {
    using enum DType;
    const ops::Blocks blocks{between(0, x.rank() - 1), pick({1, 1, 2, 16})};
    Shape shape = x.shape();
    shape[blocks.axis] = ceil_div(shape[blocks.axis], blocks.size);
    const DType dtype = pick({kI8, kU8, kI16, kI4});
    const Value levels = ops::quantize_linear(ops::cast(x, kF32), scales(shape) * pick({1, 4}),
                                              zero_point(dtype), dtype, blocks);
    return wrapped(ops::dequantize_linear(levels, scales(shape) * 2, zero_point(dtype), blocks));
  }

  /// By weights that are dequantised, and transposed as a file has them. With `x` quantised too,
  /// and scales that suit, the compiler multiplies integers.
  Value quantized_matmul(Value x) {
    using enum DType;
    const Dim depth = x.shape().back();
    if (!depth.is_constant()) return {};
    const int bits = depth.value() % 4 == 0 ? pick({0, 0, 2, 4}) : 0;
    const DType dtype = bits == 0 && chance(2) ? kI8 : kU8;
    const int64_t columns = pick({3, 17, 150});
    const ops::Blocks blocks{1, pick({1, 1, 16})};
    const Value stored = builder_.constant(
        tensor(dtype, {columns, bits == 0 ? depth.value() : depth.value() * bits / 8}, -100, 100));
    const Value weights = ops::dequantize_linear(
        stored, scales({columns, ceil_div(depth, blocks.size)}), zero_point(dtype), blocks, bits);
    const Value zero = zero_point(kU8);
    const Value levels =
        ops::quantize_linear(ops::clip(ops::cast(x, kF32), -8, 8), scales({}), zero, kU8);
    const Value left =
        chance(2) ? ops::dequantize_linear(levels, scales({}), zero) : ops::cast(levels, kF32);
    const Value sums = builder_.emit(op::Dot{}, {left, ops::transpose(weights, {1, 0})});
    return wrapped(ops::cast(sums * 4, kI32));
  }

  Value pack(Value x) {
    op::Layout layout{.order = std::vector<int>(x.rank()), .tiled = {}, .tiles = {}};
    std::iota(layout.order.begin(), layout.order.end(), 0);
    std::ranges::shuffle(layout.order, random_);
    for (const int axis : layout.order) {
      if (!chance(3)) continue;
      layout.tiled.push_back(axis);
      layout.tiles.push_back(pick({2, 3, 16}));
    }
    const Value packed = builder_.emit(op::Pack{layout}, {x});
    if (chance(2)) return packed;
    return builder_.emit(op::Unpack{layout, x.shape()},
                         {chance(2) ? packed : builder_.emit(op::Materialize{}, {packed})});
  }

  /// Its parts may be anything, may come twice, and may be read again by later steps.
  Value concat_in_place(Value x) {
    const int axis = between(0, x.rank() - 1);
    Shape shape = x.shape();
    shape[axis] = size();
    std::vector<Value> parts = {x, operand(shape, chance(2)), wrapped(-operand(shape, false))};
    if (chance(4)) parts.push_back(pick(parts));
    std::ranges::shuffle(parts, random_);
    const Value whole = builder_.emit(op::ConcatInPlace{{axis}}, parts);
    if (estimate(whole.type().size()) > kMaxElements) return {};
    if (chance(3)) return concat_in_place(whole);
    values_.push_back(pick(parts));
    const Value part = chance(2) ? step(x) : Value();
    if (part && estimate(part.type().size()) <= kMaxElements && part.rank() <= 5)
      builder_.output(fmt::format("extra{}", outputs_++), part);
    return whole;
  }

  /// An argmax, or else the greatest element and how often it occurs.
  Value reduce_tuple(Value x) {
    using namespace ops;
    const int axis = between(0, x.rank() - 1);
    if (provably_le(1, x.shape()[axis]) && chance(2)) {
      const Tie tie = pick({Tie::kFirst, Tie::kLast});
      return wrapped(chance(2) ? argmax(x, axis, {}, tie) : argmin(x, axis, {}, tie));
    }
    const DType counts = pick({DType::kI64, DType::kF32, DType::kU8});
    Builder inner;
    std::vector<Value> in;
    for (const DType dtype : {DType::kI32, counts, DType::kI32, counts})
      in.push_back(inner.input("", Type{dtype, {}}));
    const Value top = maximum(in[0], in[2]);
    inner.output("", top);
    inner.output("", where(equal(in[0], top), in[1], 0) + where(equal(in[2], top), in[3], 0));
    const op::ReduceTuple reduction{
        some_axes(x),
        {scalar_tensor(Scalar::lowest(DType::kI32)), scalar_tensor(Scalar::from_int(counts, 0))},
        std::make_shared<const Program>(std::move(inner).build())};
    const std::vector<Value> fields = {cast(x, DType::kI32), builder_.full(x.shape(), 1, counts)};
    const std::vector<Value> totals = builder_.emit_all(reduction, fields);
    return chance(2) ? wrapped(totals[1]) : wrapped(totals[0] + cast(totals[1], DType::kI32));
  }

  Value opaque(Value x) {
    if (chance(4)) return builder_.emit(op::Materialize{}, {x});
    if (chance(3)) return ops::where(ops::assert_true(~ops::less(x, x), "less"), x, whole(x, 0));
    if (chance(2)) {
      const std::vector<Value> both = {x, operand(x.shape(), false)};
      return builder_.emit_all(op::Sort{chance(2)}, both).back();
    }
    return wrapped(ops::cast(x, DType::kI64) + ops::sum(ops::nonzero(x), {0, 1}));
  }

  std::mt19937 random_;
  bool is_varied_;
  Builder builder_;
  Program program_;
  DType dtype_;
  bool is_symbolic_;
  int outputs_ = 0;
  std::vector<Symbol> symbols_ = {Symbol("m"), Symbol("n")};
  std::vector<Value> values_;
};

}  // namespace cinter::testing
