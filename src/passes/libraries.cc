#include "passes/libraries.h"

#include <algorithm>
#include <map>

#include "base/dim_bounds.h"
#include "base/tensor.h"
#include "fusion/quantization.h"
#include "graph/rewriter.h"
#include "graph/views.h"
#include "host/library_call.h"
#include "ops/ops.h"

namespace cinter::passes {
namespace {

using enum DType;

/// Below these, launching an epilogue costs more than the library gains.
constexpr int64_t kManyRows = 32;
constexpr int64_t kManyWeights = 256 << 10;
constexpr int64_t kManyProducts = kManyRows * kManyWeights;

/// A contraction, and the ops after it that the library takes.
struct Chain {
  const Node* contraction = nullptr;
  ValueId bias = -1;  ///< One for each column, which the result's dtype holds exactly.
  bool relu = false;
  ValueId last = -1;
};

class Chooser {
 public:
  Chooser(const Program& program, const Gpu& gpu)
      : program_(program), gpu_(gpu), uses_(program.use_counts()) {
    for (const Node& node : program.nodes) {
      for (const ValueId operand : node.operands) readers_[operand] = &node;
    }
    for (const Node& node : program.nodes) {
      const bool convolves = suits_convolution(node);
      if (!convolves && !suits_matmul(node)) continue;
      const Chain chain = longest_chain(node);
      // cuDNN's result has the dtype of its operands.
      if (!convolves || dtype(chain.last) == dtype(node.operands[0])) chains_[chain.last] = chain;
    }
  }

  Value operator()(const Node& node, Rewriter& rewriter) const {
    const auto found = node.results.empty() ? chains_.end() : chains_.find(node.results[0]);
    if (found == chains_.end()) return {};
    const auto& [contraction, bias, relu, last] = found->second;
    LibraryCall call{.relu = relu && gpu_.is_experimental};
    std::vector<Value> operands = rewriter.operands_of(*contraction);
    const Shape shape = contraction->as<op::Dot>()
                            ? as_matrices(*contraction, operands[0], operands[1], call)
                            : as_images(*contraction, operands[1], call);
    if (bias >= 0)
      operands.push_back(ops::cast(ops::reshape(rewriter[bias], {shape.back()}), dtype(last)));
    call.relu &= bias >= 0 || !call.convolves;

    rewriter.builder().set_source(contraction->source);
    Value y =
        rewriter.builder().emit(op::CustomCall{call.name(), {{dtype(last), shape}}}, operands);
    // Rounding keeps the order of numbers, so a ReLU may as well follow it.
    if (relu && !call.relu) y = rewriter.builder().emit(op::Elementwise{ScalarOp::kRelu}, {y});
    return ops::reshape(y, program_.type(last).shape);
  }

 private:
  [[nodiscard]] DType dtype(ValueId value) const { return program_.type(value).dtype; }

  [[nodiscard]] bool suits_matmul(const Node& node) const {
    const auto* dot = node.as<op::Dot>();
    if (!dot || !gpu_.device.has_library) return false;
    const Type& a = program_.type(node.operands[0]);
    const std::span<const Dim> b = std::span(program_.type(node.operands[1]).shape).last(2);
    const bool is_plain = dot->batch_rank == 0 && a.dtype != kI8;
    const bool has_dtypes =
        a.dtype == kI8 ? dot->accumulator == kI32 && mod(b[0], 4) == 0 && mod(b[1], 4) == 0
                       : dot->accumulator == kF32 && (a.dtype == kF32 || ops::is_half(a.dtype));
    // As in attention: a batch of flat matrices has a huge operand or result, which fusion spares.
    constexpr int64_t kLeastSide = 256;
    if (dot->batch_rank > 0 && !provably_le(kLeastSide, min(b[0], b[1]))) return false;
    return has_dtypes && a.dtype == dtype(node.operands[1]) &&
           (is_plain || gpu_.device.has_epilogues) && provably_le(kManyWeights, product(b)) &&
           estimate(rows_of(a.shape, dot->batch_rank)) >= kManyRows &&
           (a.dtype == kI8 || !fusion::is_dequantized_on_load(program_, node.operands[1]));
  }

  [[nodiscard]] bool suits_convolution(const Node& node) const {
    const auto* o = node.as<op::Convolution>();
    if (!o || !gpu_.device.has_convolutions || o->groups != 1 || o->windows.size() != 2 ||
        o->accumulator != kF32)
      return false;
    const auto is_plain = [](const op::Window& w) {
      return w.dilation == 1 && w.input_dilation == 1 && w.low == w.high && w.low.is_constant() &&
             w.low.value() >= 0 && w.low.value() < w.size;
    };
    const Type& weights = program_.type(node.operands[1]);
    const Shape& result = program_.type(node.results[0]).shape;
    // With other counts of channels, cuDNN pads copies of the tensors.
    return std::ranges::all_of(o->windows, is_plain) && is_static(weights.shape) &&
           (weights.dtype == kF32 || weights.dtype == kF16) &&
           weights.dtype == dtype(node.operands[0]) && mod(weights.shape[2], 8) == 0 &&
           mod(weights.shape[3], 8) == 0 &&
           estimate(rows_of(result, 0) * weights.size()) >= kManyProducts &&
           !fusion::is_dequantized_on_load(program_, node.operands[1]);
  }

  static Dim rows_of(std::span<const Dim> shape, int batch_rank) {
    return product(shape.subspan(batch_rank, shape.size() - batch_rank - 1));
  }

  /// The one reader of `value`, past reshapes that keep its columns. `value` moves with those.
  const Node* next(ValueId& value) const {
    while (uses_[value] == 1 && readers_.contains(value)) {
      const Node* reader = readers_.at(value);
      const auto* reshape = reader->as<op::Reshape>();
      if (!reshape || reshape->shape.empty() ||
          reshape->shape.back() != program_.type(value).shape.back())
        return reader;
      value = reader->results[0];
    }
    return nullptr;
  }

  /// The vector that `addend` repeats for each row, if there is one of `wanted`.
  [[nodiscard]] ValueId bias_in(ValueId addend, DType wanted) const {
    const Dim& columns = program_.type(addend).shape.back();
    while (const Node* node = program_.producer(addend)) {
      const bool widens = dtype(addend) != wanted && fusion::is_widening_cast(program_, *node);
      if (!widens && !node->as<op::Broadcast>() && !node->as<op::Reshape>()) break;
      const Shape& inner = program_.type(node->operands[0]).shape;
      if (inner.empty() || inner.back() != columns) break;
      addend = node->operands[0];
    }
    const bool is_vector = program_.type(addend).size() == columns;
    return is_vector && (dtype(addend) == wanted || is_exact_in(wanted, addend)) ? addend : -1;
  }

  /// Small 16-bit weights have been folded to f32.
  [[nodiscard]] bool is_exact_in(DType narrow, ValueId value) const {
    const Node* node = program_.producer(value);
    const auto* constant = node ? node->as<op::Constant>() : nullptr;
    return constant && convert(convert(constant->value, narrow), kF32) == constant->value;
  }

  /// The longest chain whose result has the dtype `result`. It has no `last` if there is none.
  [[nodiscard]] Chain chain_to(DType result, const Node& contraction) const {
    Chain chain{.contraction = &contraction, .last = contraction.results[0]};
    ValueId value = chain.last;
    const Node* reader = next(value);
    const auto take = [&] {
      value = chain.last = reader->results[0];
      reader = next(value);
    };
    if (applies(reader, ScalarOp::kAdd)) {
      chain.bias = bias_in(reader->operands[reader->operands[0] == value ? 1 : 0], result);
      if (chain.bias >= 0) take();
    }
    chain.relu = applies(reader, ScalarOp::kRelu);
    if (chain.relu) take();
    if (reader && reader->as<op::Cast>() && dtype(reader->results[0]) == result) take();
    return dtype(chain.last) == result ? chain : Chain();
  }

  [[nodiscard]] Chain longest_chain(const Node& contraction) const {
    const DType operands = dtype(contraction.operands[0]);
    if (operands == kI8 || !gpu_.device.has_epilogues)
      return {.contraction = &contraction, .last = contraction.results[0]};
    const Chain rounded = chain_to(operands, contraction);
    return rounded.contraction ? rounded : chain_to(kF32, contraction);
  }

  /// Brings the operands to the library's forms, and gives the result's shape there.
  Shape as_matrices(const Node& node, Value& a, Value& b, LibraryCall& call) const {
    const int batch_rank = node.as<op::Dot>()->batch_rank;
    const auto matrices = [&](const Dim& rows, const Dim& columns) {
      const Dim batch = product(std::span(program_.type(node.operands[0]).shape).first(batch_rank));
      return batch_rank == 0 ? Shape{rows, columns} : Shape{batch, rows, columns};
    };
    const Dim m = rows_of(a.shape(), batch_rank);
    const Dim k = a.shape().back();
    const Dim n = b.shape().back();
    call.is_b_transposed =
        a.dtype() == kI8 || (gpu_.device.has_epilogues && is_transposed(node.operands[1]));
    a = ops::reshape(a, matrices(m, k));
    b = call.is_b_transposed ? ops::reshape(transposed(b), matrices(n, k))
                             : ops::reshape(b, matrices(k, n));
    return matrices(m, n);
  }

  /// Whether `matrices` is a transpose that exchanges only the last two axes.
  [[nodiscard]] bool is_transposed(ValueId matrices) const {
    const Node* node = program_.producer(matrices);
    const auto* transpose = node ? node->as<op::Transpose>() : nullptr;
    if (!transpose) return false;
    std::vector<int> order = transpose->permutation;
    std::swap(order.back(), order.end()[-2]);
    return std::ranges::is_sorted(order);
  }

  static Value transposed(Value matrices) {
    if (const auto* transpose = matrices.from<op::Transpose>()) {
      std::vector<int> order = transpose->permutation;
      std::swap(order.back(), order.end()[-2]);
      return ops::transpose(matrices.operand(0), order);
    }
    return ops::move_axis(matrices, -1, -2);
  }

  Shape as_images(const Node& node, Value& weights, LibraryCall& call) const {
    const std::vector<op::Window>& windows = node.as<op::Convolution>()->windows;
    call.convolves = true;
    call.strides = {windows[0].stride, windows[1].stride};
    call.padding = {windows[0].low.value(), windows[1].low.value()};
    weights = ops::move_axis(weights, -1, 0);
    return program_.type(node.results[0]).shape;
  }

  const Program& program_;
  const Gpu& gpu_;
  std::vector<int> uses_;
  std::map<ValueId, const Node*> readers_;  ///< The last of each value.
  std::map<ValueId, Chain> chains_;         ///< By their results.
};

}  // namespace

Program call_library(const Program& program, const Target& target) {
  return rewrite(program, Rule(Chooser(program, target.gpu.value())));
}

}  // namespace cinter::passes
