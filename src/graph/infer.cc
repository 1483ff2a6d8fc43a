#include "graph/infer.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <utility>

#include <fmt/format.h>

#include "base/dim_bounds.h"
#include "base/dim_simplify.h"
#include "base/error.h"
#include "base/tensor.h"
#include "graph/layout.h"
#include "graph/library_call.h"
#include "graph/program.h"
#include "host/assertion.h"
#include "host/registry.h"

namespace cinter {
namespace {

using Relation = Guard::Relation;
using Types = std::vector<Type>;

/// By halves, since adding one size after another would copy the first ones each time.
Dim total(std::span<const Dim> sizes) {
  const std::size_t half = sizes.size() / 2;
  return half == 0 ? sizes.front() : total(sizes.first(half)) + total(sizes.subspan(half));
}

/// One overload for each primitive.
class Inference {
 public:
  Inference(std::span<const Type* const> operands, std::vector<Guard>& guards)
      : operands_(operands), guards_(guards) {}

  Types operator()(const op::Constant& o) {
    expect_operands(0);
    return {{o.value.dtype(), Shape(o.value.shape().begin(), o.value.shape().end())}};
  }

  Types operator()(const op::Full& o) {
    expect_operands(0);
    if (o.value.size() != 1) reject("the value to fill with must be one element");
    return {{o.value.dtype(), sizes(o.shape)}};
  }

  Types operator()(const op::Iota& o) {
    expect_operands(0);
    return {{DType::kI64, sizes({o.count})}};
  }

  Types operator()(const op::Size& /*o*/) {
    expect_operands(0);
    return {{DType::kI64, {}}};
  }

  Types operator()(const op::Elementwise& o) {
    expect_operands(info(o.op).arity);
    const DType dtype = operands_.back()->dtype;
    expect_accepts(o.op, dtype);
    Shape shape = in(0).shape;
    for (int i = 0; i < count(); ++i) {
      expect_dtype(i, o.op == ScalarOp::kSelect && i == 0 ? DType::kBool : dtype);
      shape = unify(shape, in(i).shape, "sizes differ");
    }
    return {{info(o.op).compares ? DType::kBool : dtype, shape}};
  }

  Types operator()(const op::Cast& o) {
    expect_operands(1);
    return {{o.dtype, in(0).shape}};
  }

  Types operator()(const op::Bitcast& o) {
    expect_operands(1);
    if (size_of(o.dtype) != size_of(in(0).dtype) || o.dtype == DType::kBool ||
        in(0).dtype == DType::kBool)
      reject(fmt::format("these bits can't be read as {}", name_of(o.dtype)));
    return {{o.dtype, in(0).shape}};
  }

  Types operator()(const op::Quantize& o) {
    if (count() != 3) expect_operands(2);
    if (in(0).dtype != DType::kF64) expect_dtype(0, DType::kF32);
    expect_dtype(1, in(0).dtype);
    if (count() == 3) expect_dtype(2, o.dtype);
    if (!is_integer(arithmetic_type(o.dtype)))
      reject(fmt::format("can't quantize to {}, which is no integer", name_of(o.dtype)));
    expect_scales(in(0).shape, o.axis, o.block);
    return {{o.dtype, in(0).shape}};
  }

  Types operator()(const op::Dequantize& o) {
    if (count() != 3) expect_operands(2);
    expect_dtype(1, DType::kF32);
    Shape shape = in(0).shape;
    if (o.bits != 0) {
      if (o.bits != 2 && o.bits != 4) reject("packed fields have 2 or 4 bits");
      expect_dtype(0, DType::kU8);
      expect_axis(0, o.axis);
      shape[o.axis] *= 8 / o.bits;
    }
    expect_scales(shape, o.axis, o.block);
    return {{DType::kF32, shape}};
  }

  Types operator()(const op::Pack& o) {
    expect_operands(1);
    expect_layout(o, in(0).rank());
    return {{in(0).dtype, packed_shape(o, in(0).shape)}};
  }

  Types operator()(const op::Unpack& o) {
    expect_operands(1);
    expect_layout(o, static_cast<int>(o.shape.size()));
    unify(in(0).shape, packed_shape(o, sizes(o.shape)), "the packed tensor has another shape");
    return {{in(0).dtype, o.shape}};
  }

  Types operator()(const op::Broadcast& o) {
    expect_operands(1);
    const std::string what = "can't broadcast to " + to_string(o.shape);
    if (in(0).shape.size() > o.shape.size()) reject(what);
    const std::size_t added = o.shape.size() - in(0).shape.size();
    for (int axis = 0; axis < in(0).rank(); ++axis) {
      require(in(0).shape[axis], Relation::kBroadcastsTo, o.shape[added + axis], what);
    }
    return {{in(0).dtype, sizes(o.shape)}};
  }

  Types operator()(const op::Reshape& o) {
    expect_operands(1);
    if (const Dim size = product(o.shape); size != in(0).size()) {
      require(in(0).size(), Relation::kEqual, size, "can't reshape to " + to_string(o.shape));
    }
    return {{in(0).dtype, sizes(o.shape)}};
  }

  Types operator()(const op::Transpose& o) {
    expect_operands(1);
    std::vector<int> axes(in(0).rank());
    std::iota(axes.begin(), axes.end(), 0);
    if (!std::ranges::is_permutation(o.permutation, axes)) {
      reject(fmt::format("[{}] does not permute the axes", fmt::join(o.permutation, ", ")));
    }
    Shape shape;
    for (const int axis : o.permutation) shape.push_back(in(0).shape[axis]);
    return {{in(0).dtype, shape}};
  }

  Types operator()(const op::Slice& o) {
    expect_operands(1);
    expect_one_for_each_axis({o.starts.size(), o.steps.size(), o.shape.size()});
    for (int axis = 0; axis < in(0).rank(); ++axis) {
      if (o.steps[axis] == 0) reject("a slice's step is 0");
      Dim first = o.starts[axis];
      Dim last = first + (o.shape[axis] - 1) * o.steps[axis];
      if (o.steps[axis] < 0) std::swap(first, last);
      for (const Dim& excess : {-first, last + 1 - in(0).shape[axis]}) {
        if (provably_le(excess, 0)) continue;
        // An empty slice reads nothing, wherever it starts.
        require(min(excess, o.shape[axis]), Relation::kAtMost, 0, "a slice leaves its operand");
      }
    }
    return {{in(0).dtype, sizes(o.shape)}};
  }

  Types operator()(const op::Pad& o) {
    expect_operands(2);
    expect_scalar(1, in(0).dtype);
    expect_one_for_each_axis({o.low.size(), o.high.size(), o.interior.size()});
    Shape shape;
    for (int axis = 0; axis < in(0).rank(); ++axis) {
      for (const Dim& cells : {o.low[axis], o.high[axis], Dim(o.interior[axis])}) {
        require(0, Relation::kAtMost, cells, "padding is negative");
      }
      const Dim& length = in(0).shape[axis];
      shape.push_back(o.low[axis] + length + max(length - 1, 0) * o.interior[axis] + o.high[axis]);
    }
    return {{in(0).dtype, shape}};
  }

  Types operator()(const op::Concat& o) {
    expect_at_least(1);
    Shape shape = in(0).shape;
    Shape lengths;
    for (int i = 0; i < count(); ++i) {
      expect_dtype(i, in(0).dtype);
      expect_axis(i, o.axis);
      lengths.push_back(in(i).shape[o.axis]);
      shape[o.axis] = in(i).shape[o.axis];
      shape = unify(shape, in(i).shape, "sizes differ off the joined axis");
    }
    shape[o.axis] = total(lengths);
    return {{in(0).dtype, shape}};
  }

  Types operator()(const op::Gather& o) {
    expect_at_least(2);
    return {{in(0).dtype, gathered_shape(o.axis, 1)}};
  }

  Types operator()(const op::Scatter& o) {
    expect_at_least(3);
    expect_dtype(1, in(0).dtype);
    if (o.combiner) expect_combiner(*o.combiner);
    unify(gathered_shape(o.axis, 2), in(1).shape, "the updates don't match the indices");
    return {in(0)};
  }

  Types operator()(const op::Reduce& o) {
    expect_operands(1);
    expect_combiner(o.combiner);
    return {{in(0).dtype, reduced(in(0).shape, o.axes)}};
  }

  Types operator()(const op::ReduceTuple& o) {
    expect_at_least(1);
    if (std::ssize(o.identity) != count()) reject("the identity needs an element for each operand");
    Shape shape = in(0).shape;
    for (int i = 0; i < count(); ++i) {
      if (o.identity[i].size() != 1) reject("the identity needs an element for each operand");
      expect_dtype(i, o.identity[i].dtype());
      shape = unify(shape, in(i).shape, "sizes differ");
    }
    expect_tuple_combiner(o.combiner);
    Types results;
    for (const Type* operand : operands_)
      results.push_back({operand->dtype, reduced(shape, o.axes)});
    return results;
  }

  Types operator()(const op::ReduceWindow& o) {
    expect_operands(1);
    expect_combiner(o.combiner);
    expect_one_for_each_axis({o.windows.size()});
    Shape shape;
    for (int axis = 0; axis < in(0).rank(); ++axis) shape.push_back(slide(o.windows[axis], axis));
    return {{in(0).dtype, shape}};
  }

  Types operator()(const op::Scan& o) {
    expect_operands(1);
    expect_combiner(o.combiner);
    expect_axis(0, o.axis);
    return {in(0)};
  }

  Types operator()(const op::Sort& /*o*/) {
    expect_at_least(1);
    expect_accepts(ScalarOp::kEqual, in(0).dtype);
    expect_axis(0, 0);
    Types results;
    for (const Type* operand : operands_) {
      results.push_back({operand->dtype, unify(in(0).shape, operand->shape, "sizes differ")});
    }
    return results;
  }

  Types operator()(const op::Dot& o) {
    expect_factors(o.accumulator);
    if (o.batch_rank < 0 || in(0).rank() <= o.batch_rank || in(1).rank() != o.batch_rank + 2) {
      reject(fmt::format("the ranks don't fit a matmul with {} batch axes", o.batch_rank));
    }
    Shape shape = in(0).shape;
    for (int axis = 0; axis < o.batch_rank; ++axis) {
      shape[axis] = unify(shape[axis], in(1).shape[axis], "batch sizes differ");
    }
    unify(shape.back(), in(1).shape[o.batch_rank], "inner sizes differ");
    shape.back() = in(1).shape.back();
    return {{o.accumulator, shape}};
  }

  Types operator()(const op::Convolution& o) {
    expect_factors(o.accumulator);
    return {{o.accumulator, convolved_shape(o)}};
  }

  Types operator()(const op::MaskedConvolution& o) {
    expect_operands(4);
    const DType dtype = in(0).dtype;
    if (dtype != DType::kF64) expect_dtype(0, DType::kF32);
    expect_dtype(1, dtype);
    expect_dtype(2, DType::kBool);
    expect_dtype(3, dtype);
    const Shape shape = convolved_shape(o);
    for (const int i : {2, 3}) {
      if (in(i).rank() != std::ssize(shape)) reject("the mask or what it keeps has the wrong rank");
      unify(in(i).shape, shape, "the mask or what it keeps has the wrong shape");
    }
    return {in(3)};
  }

  Shape convolved_shape(const auto& o) {
    const int space = static_cast<int>(o.windows.size());
    if (in(0).rank() != space + 2 || in(1).rank() != space + 2) {
      reject(fmt::format("the ranks don't fit a window of {} axes", space));
    }
    if (o.groups < 1) reject("there must be at least one group");
    unify(in(0).shape.back(), in(1).shape[space] * o.groups, "channel counts differ");
    unify(mod(in(1).shape.back(), o.groups), 0, "the groups don't divide the output channels");
    Shape shape = {in(0).shape.front()};
    for (int axis = 0; axis < space; ++axis) {
      unify(in(1).shape[axis], o.windows[axis].size, "the weights don't match the window");
      shape.push_back(slide(o.windows[axis], axis + 1));
    }
    shape.push_back(in(1).shape.back());
    return shape;
  }

  Types operator()(const op::If& o) {
    expect_at_least(1);
    expect_scalar(0, DType::kBool);
    Types results = with(o.varying, call(o.then_region, 1));
    const Types others = with(o.varying, call(o.else_region, 1));
    const auto alike = [](const Type& a, const Type& b) {
      return a.dtype == b.dtype && a.rank() == b.rank();
    };
    constexpr std::string_view kDiffer = "the branches give different types";
    if (!std::ranges::equal(results, others, alike)) reject(kDiffer);
    for (std::size_t i = 0; i < results.size(); ++i)
      results[i].shape = unify(results[i].shape, others[i].shape, kDiffer);
    return results;
  }

  Types operator()(const op::While& o) {
    expect_at_least(1);
    expect_scalar(0, DType::kBool);
    const Types given = call(o.body, 1, o.varying);
    const int carried = static_cast<int>(std::ssize(given) - std::ssize(o.stacked)) - 1;
    if (carried < 0 || carried >= count()) reject("the body gives the wrong count");
    if (given[0] != in(0)) reject("the body's first result must be a bool of rank 0");

    const Types next = with(o.varying, Types(given.begin() + 1, given.begin() + 1 + carried));
    Types results = with(o.varying, operands_from(1));
    results.resize(carried);
    for (int i = 0; i < carried; ++i) {
      expect_dtype(i + 1, next[i].dtype);
      unify(results[i].shape, next[i].shape, "the body changes the shape of a carried value");
    }
    for (const Symbol& turns : o.stacked) {
      Shape& shape = results.emplace_back(given[results.size() + 1]).shape;
      for (const op::Varying& axis : o.varying) {
        if (std::ranges::any_of(shape,
                                [&](const Dim& size) { return depends_on(size, axis.size); }))
          reject("the rows to stack differ in shape from turn to turn");
      }
      shape.insert(shape.begin(), turns);
    }
    return results;
  }

  Types operator()(const op::Append& o) {
    expect_operands(3);
    expect_dtype(1, in(0).dtype);
    expect_dtype(2, DType::kI64);
    expect_axis(0, o.axis);
    expect_axis(1, o.axis);
    const auto resized = [&](int operand) {
      Shape shape = in(operand).shape;
      shape[o.axis] = o.length;
      return shape;
    };
    const Shape shape =
        sizes(unify(resized(0), resized(1), "sizes differ off the axis that grows"));
    unify({shape.begin(), shape.begin() + o.axis}, in(2).shape,
          "the starts must have the axes before the one that grows");
    return {{in(0).dtype, shape}};
  }

  Types operator()(const op::CustomCall& o) {
    for (const Type& result : o.results) sizes(result.shape);
    // The runtime has functions of these names, which trust their operands.
    if (o.name == "sort" || o.name == "sort_descending") reject("use the op 'sort' for this");
    if (o.name == kAssertTrue) reject("use the op 'assert_true' for this");
    Types operands;
    for (const Type* operand : operands_) operands.push_back(*operand);
    if (const std::optional<LibraryCall> call = LibraryCall::named(o.name)) {
      const Program body =
          meaning_of(*call, operands, o.results.empty() ? DType::kBool : o.results[0].dtype);
      guards_.insert(guards_.end(), body.guards.begin(), body.guards.end());
      if (o.results != Types{body.type(body.outputs[0].value)})
        reject("the result is not that of the two matrices or images");
    }
    if (const std::shared_ptr<const CustomOp> custom = find_op(o.name)) {
      if (custom->infer(operands, guards_) != o.results)
        reject(fmt::format("the results are not those that '{}' gives", o.name));
    }
    return o.results;
  }

  Types operator()(const op::AssertTrue& /*o*/) {
    if (operands_.empty() || in(0).dtype != DType::kBool) reject("the condition must be bool");
    return {in(0)};
  }

  Types operator()(const op::BindSize& /*o*/) {
    expect_operands(1);
    expect_scalar(0, DType::kI64);
    return {};
  }

  Types operator()(const op::Materialize& /*o*/) {
    expect_operands(1);
    return {in(0)};
  }

  Types operator()(const op::Fusion& o) { return call(o.body, 0); }

 private:
  [[nodiscard]] const Type& in(int i) const { return *operands_[i]; }
  [[nodiscard]] int count() const { return static_cast<int>(operands_.size()); }

  [[noreturn]] void reject(std::string_view what) const {
    std::string types;
    for (const Type* type : operands_) types += (types.empty() ? ": " : " x ") + to_string(*type);
    fail("{}{}", what, types);
  }

  void require(const Dim& lhs, Relation relation, const Dim& rhs, std::string_view what) {
    if (lhs == rhs) return;
    Guard guard{lhs, relation, rhs, std::string(what), ""};
    const Verdict verdict = judge(guard);
    if (verdict == Verdict::kNever) reject(what);
    if (verdict == Verdict::kSometimes) guards_.push_back(std::move(guard));
  }

  /// Requires two sizes to be equal, and gives the one that says more.
  Dim unify(const Dim& a, const Dim& b, std::string_view what) {
    if (a == b) return a;
    require(a, Relation::kEqual, b, what);
    return complexity(b) < complexity(a) ? b : a;
  }

  Shape unify(Shape a, const Shape& b, std::string_view what) {
    if (a.size() != b.size()) reject("ranks differ");
    for (std::size_t axis = 0; axis < a.size(); ++axis) a[axis] = unify(a[axis], b[axis], what);
    return a;
  }

  Shape sizes(const Shape& shape) {
    for (const Dim& dim : shape) require(0, Relation::kAtMost, dim, "a size is negative");
    return shape;
  }

  [[nodiscard]] Shape reduced(Shape shape, const std::vector<int>& axes) const {
    if (std::ranges::adjacent_find(axes, std::greater_equal()) != axes.end())
      reject("the axes to reduce don't ascend");
    for (const int axis : axes | std::views::reverse) {
      expect_axis(0, axis);
      shape.erase(shape.begin() + axis);
    }
    return shape;
  }

  Dim slide(const op::Window& window, int axis) {
    if (std::min({window.size, window.stride, window.dilation, window.input_dilation}) < 1) {
      reject("a window's size, stride and dilations must be positive");
    }
    require(0, Relation::kAtMost, min(window.low, window.high), "padding is negative");
    Dim places = window.places(in(0).shape[axis]);
    require(0, Relation::kAtMost, places, "the window is larger than the padded input");
    return places;
  }

  Shape gathered_shape(int axis, int first_index) {
    const int end = axis + count() - first_index;
    expect_axis(0, axis);
    expect_axis(0, end - 1);
    Shape places = in(first_index).shape;
    for (int i = first_index; i < count(); ++i) {
      expect_dtype(i, DType::kI64);
      places = unify(places, in(i).shape, "the indices differ in shape");
    }
    const Shape& data = in(0).shape;
    for (int a = axis; a < end; ++a) {
      require(min(product(places), 1), Relation::kAtMost, data[a], "an empty axis is indexed");
    }
    places.insert(places.begin(), data.begin(), data.begin() + axis);
    places.insert(places.end(), data.begin() + end, data.end());
    return places;
  }

  [[nodiscard]] Types operands_from(int first) const {
    Types types;
    for (int i = first; i < count(); ++i) types.push_back(in(i));
    return types;
  }

  /// `types`, with its symbol for each varying axis.
  [[nodiscard]] Types with(std::span<const op::Varying> varying, Types types) const {
    for (const auto& [result, axis, size] : varying) {
      if (result < 0 || result >= std::ssize(types) || axis < 0 || axis >= types[result].rank())
        reject(fmt::format("result {} has no axis {} to vary", result, axis));
      if (size.range().lo > 0 || size.range().hi < kMaxDim)
        reject(fmt::format("'{}' must be free to take any size", size.name()));
      types[result].shape[axis] = size;
    }
    return types;
  }

  /// The results of a region that takes the operands from `first` on.
  Types call(const Region& region, int first, std::span<const op::Varying> varying = {}) {
    if (!region) reject("a region is missing");
    expect_operands(first + static_cast<int>(region->inputs.size()));
    const Types arguments = with(varying, operands_from(first));
    for (int i = first; i < count(); ++i) {
      const Type& parameter = region->type(region->inputs[i - first].value);
      expect_dtype(i, parameter.dtype);
      unify(arguments[i - first].shape, parameter.shape, "an argument does not fit its region");
    }
    Types results;
    for (const Program::Named& output : region->outputs)
      results.push_back(region->type(output.value));
    return results;
  }

  void expect_operands(int n) const {
    if (count() != n) reject(fmt::format("expected {} operands, got {}", n, count()));
  }
  void expect_at_least(int n) const {
    if (count() < n) reject(fmt::format("expected at least {} operands, got {}", n, count()));
  }
  void expect_dtype(int i, DType dtype) const {
    if (in(i).dtype != dtype) reject(fmt::format("operand {} must be {}", i, name_of(dtype)));
  }
  void expect_scalar(int i, DType dtype) const {
    expect_dtype(i, dtype);
    if (in(i).rank() != 0) reject(fmt::format("operand {} must have rank 0", i));
  }
  void expect_axis(int i, int axis) const {
    if (axis < 0 || axis >= in(i).rank()) reject(fmt::format("there is no axis {}", axis));
  }
  void expect_one_for_each_axis(std::initializer_list<std::size_t> lengths) const {
    for (const std::size_t length : lengths) {
      if (length != in(0).shape.size()) reject("expected one setting for each axis");
    }
  }
  void expect_accepts(ScalarOp op, DType dtype) const {
    if (!accepts(op, dtype))
      reject(fmt::format("{} does not take {}", info(op).name, name_of(dtype)));
  }
  void expect_combiner(ScalarOp op) const {
    if (!identity_of(op, in(0).dtype)) reject(fmt::format("{} can't reduce", info(op).name));
    expect_accepts(op, in(0).dtype);
  }
  void expect_tuple_combiner(const Region& region) const {
    if (!region) reject("a region is missing");
    const auto are_tuples = [&](const std::vector<Program::Named>& ports, int tuples) {
      bool are = std::ssize(ports) == int64_t{tuples} * count();
      for (int i = 0; are && i < std::ssize(ports); ++i)
        are = region->type(ports[i].value).dtype == in(i % count()).dtype;
      return are;
    };
    if (!are_tuples(region->inputs, 2) || !are_tuples(region->outputs, 1))
      reject("the combiner must take two tuples of the operands' dtypes, and give one");
    for (const auto& [type, node] : region->values) {
      if (type.rank() != 0 || arithmetic_type(type.dtype) != type.dtype)
        reject(fmt::format("a combiner can't hold {}", to_string(type)));
    }
    for (const Node& node : region->nodes) {
      if (!node.as<op::Constant>() && !node.as<op::Cast>() && !node.as<op::Elementwise>())
        reject(fmt::format("a combiner can't hold '{}'", name_of(node.op)));
    }
    if (!region->guards.empty()) reject("a combiner can't hold a guard");
  }
  void expect_layout(const op::Layout& o, int rank) const {
    std::vector<int> axes(rank);
    std::iota(axes.begin(), axes.end(), 0);
    std::vector<int> tiled = o.tiled;
    std::ranges::sort(tiled);
    if (!std::ranges::is_permutation(o.order, axes) || !std::ranges::includes(axes, tiled))
      reject("'order' must name each axis once, and 'tiled' each at most once");
    const auto is_size = [](int64_t tile) { return tile >= 1 && tile <= kMaxDim; };
    if (o.tiles.size() != tiled.size() || !std::ranges::all_of(o.tiles, is_size))
      reject("'tiles' must have a positive size for each tiled axis");
  }
  /// The scale and the zero point, of a tensor of `shape`.
  void expect_scales(const Shape& shape, int axis, int64_t block) {
    if (block < 1 || block > kMaxDim) reject(fmt::format("a block can't have {} elements", block));
    if (block > 1) expect_axis(0, axis);
    for (int i = 1; i < count(); ++i) {
      if (in(i).rank() != 0 && in(i).shape.size() != shape.size())
        reject("a scale or a zero point must have rank 0, or that of its tensor");
      for (int a = 0; a < in(i).rank(); ++a) {
        if (in(i).shape[a] == 1) continue;
        unify(in(i).shape[a], ceil_div(shape[a], a == axis ? block : 1),
              "the scales or the zero points don't fit their tensor");
      }
    }
  }
  void expect_factors(DType accumulator) const {
    expect_operands(2);
    if (!is_integer(in(0).dtype) || !is_integer(in(1).dtype)) expect_dtype(1, in(0).dtype);
    expect_accepts(ScalarOp::kMul, in(0).dtype);
    if (arithmetic_type(accumulator) != accumulator || !accepts(ScalarOp::kMul, accumulator)) {
      reject(fmt::format("can't accumulate in {}", name_of(accumulator)));
    }
  }

  std::span<const Type* const> operands_;
  std::vector<Guard>& guards_;
};

}  // namespace

Types infer_types(const Op& op, std::span<const Type* const> operands, std::vector<Guard>& guards) {
  Types results = std::visit(Inference(operands, guards), op);
  for (const Type& type : results) {
    if (type.rank() > kMaxRank) fail("rank {} is past the limit of {}", type.rank(), kMaxRank);
    if (is_static(type.shape)) std::ignore = checked_size(type.dtype, evaluate(type.shape, {}));
  }
  return results;
}

}  // namespace cinter
