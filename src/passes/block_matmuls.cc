#include "passes/block_matmuls.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "base/rounding.h"
#include "base/tensor.h"
#include "fusion/block_matmul.h"
#include "fusion/group_body.h"
#include "fusion/quantization.h"
#include "graph/views.h"
#include "ops/attention.h"

namespace cinter::passes {
namespace {

using namespace ops;
using enum DType;
using fusion::kBlockKPack;

/// The operands of the `Dequantize` of some weights, as [terms or blocks, columns].
struct Weights {
  Value codes;
  Value scales;  ///< In the dtype that they are stored in.
  Value zeros;   ///< Of rank 0 if all are the same.
};

Value in_memory(Value x) { return x.builder().emit(op::Materialize{}, {x}); }

Value uncast(Value x) {
  return x.producer() && fusion::is_widening_cast(x.builder().program(), *x.producer())
             ? x.operand(0)
             : x;
}

/// Whether a Dequantize of codes has a scale for each block of each column.
bool has_block_weights(const Program& program, const Node& node) {
  const auto* o = node.as<op::Dequantize>();
  if (!o || node.operands.size() != 3 || o->axis != 0 || (o->bits != 0 && o->bits != 4))
    return false;
  const Type& type = program.type(node.results[0]);
  if (type.rank() != 2 || type.size() == 0 || program.type(node.operands[0]).dtype != kU8)
    return false;
  const Shape blocks = {floor_div(type.shape[0], o->block), type.shape[1]};
  const Type& zeros = program.type(node.operands[2]);
  const bool has_runs = o->block % fusion::kBlockRun == 0 || 2 * o->block == fusion::kBlockRun;
  // No sum of a block then passes 2^24, and f32 holds each exactly.
  constexpr int64_t kLongestBlock = 256;
  return has_runs && o->block <= kLongestBlock && blocks[0] * o->block == type.shape[0] &&
         program.type(node.operands[1]).shape == blocks &&
         (zeros.rank() == 0 || zeros.shape == blocks);
}

/// The `Dequantize` of the weights, if `node` is a matmul that this pass takes.
const Node* block_weights_of(const Program& program, const Node& node,
                             const std::vector<bool>& fixed) {
  if (node.op != Op(op::Dot{0, kF32}) || !fixed[node.operands[1]] || fixed[node.operands[0]])
    return nullptr;
  const Node* left = program.producer(node.operands[0]);
  const Node* right = program.producer(node.operands[1]);
  if (!left || !left->as<op::Dequantize>() || left->operands.size() != 2 ||
      !has_block_weights(program, *right))
    return nullptr;
  const Type& activations = program.type(left->operands[0]);
  const int64_t block = right->as<op::Dequantize>()->block;
  Shape blocks = activations.shape;
  blocks.back() = floor_div(blocks.back(), block);
  const bool suits = activations.dtype == kI8 &&
                     left->op == Op(op::Dequantize{activations.rank() - 1, block}) &&
                     program.type(left->operands[1]).shape == blocks;
  return suits ? right : nullptr;
}

class Rewrite {
 public:
  Rewrite(const Program& program, const Target& target)
      : program_(program), width_(fusion::block_panel_width(target)), rewriter_(program) {
    const std::vector<bool> fixed = find_fixed_values(program);
    // The weights of later siblings are then at hand.
    for (const Node& node : program.nodes) {
      if (!node.results.empty() && fixed[node.results[0]]) rewriter_.keep(node);
    }
    for (const Node& node : program.nodes) {
      const Node* weights = block_weights_of(program, node, fixed);
      if (!weights) continue;
      const ValueId zeros = weights->operands[2];
      const Key key = {node.operands[0], weights->as<op::Dequantize>()->bits,
                       program.type(zeros).dtype, program.type(zeros).rank() == 0 ? zeros : -1,
                       uncast(rewriter_[weights->operands[1]]).dtype()};
      siblings_[keys_[&node] = key].push_back(&node);
    }
  }

  Program run() && {
    for (const auto& [key, matmuls] : siblings_) pack(matmuls);
    for (const Node& node : program_.nodes) {
      if (!node.results.empty() && rewriter_[node.results[0]]) continue;
      builder().set_source(node.source);
      if (keys_.contains(&node)) {
        multiply(siblings_.at(keys_.at(&node)));
      } else if (const Value table = node.as<op::Gather>() ? tied_table(node) : Value()) {
        std::vector<Value> operands = rewriter_.operands_of(node);
        operands[0] = table;
        rewriter_[node.results[0]] = builder().emit(node.op, operands);
      } else {
        rewriter_.keep(node);
      }
    }
    return rewriter_.finish();
  }

 private:
  /// What siblings share: activations, bits, the zero points' dtype and value, and the scales'
  /// dtype.
  using Key = std::tuple<ValueId, int, DType, ValueId, DType>;

  Builder& builder() { return rewriter_.builder(); }

  [[nodiscard]] const Node& weights_of(const Node& matmul) const {
    return *program_.producer(matmul.operands[1]);
  }

  /// `parts` side by side in whole panels, which hold `k_pack` rows of each column together.
  Value through_panels(const std::vector<Value>& parts, int64_t k_pack) {
    const Value joined = parts.size() == 1 ? parts[0] : concat(parts, 1);
    const Value padded = pad_to(joined, 1, ceil_div(joined.shape()[1], width_) * width_, 0);
    const op::Layout layout = k_pack == 1 ? op::Layout{{1, 0}, {1}, {width_}}
                                          : op::Layout{{1, 0}, {1, 0}, {width_, k_pack}};
    const Value packed = in_memory(builder().emit(op::Pack{layout}, {padded}));
    return builder().emit(op::Unpack{layout, padded.shape()}, {packed});
  }

  void pack(const std::vector<const Node*>& matmuls) {
    builder().set_source(matmuls.front()->source);
    std::array<std::vector<Value>, 3> parts;
    for (const Node* matmul : matmuls) {
      const std::vector<Value> x = rewriter_.operands_of(weights_of(*matmul));
      for (std::size_t i = 0; i < parts.size(); ++i)
        parts[i].push_back(i == 1 ? uncast(x[i]) : x[i]);
    }
    const Value zeros = parts[2][0].rank() == 0 ? parts[2][0] : through_panels(parts[2], 1);
    const Weights packed{through_panels(parts[0], kBlockKPack), through_panels(parts[1], 1), zeros};
    packed_.emplace(matmuls.front(), packed);

    Dim start;
    for (std::size_t i = 0; i < matmuls.size(); ++i) {
      const Dim& columns = parts[0][i].shape()[1];
      for (const auto& [own, all] :
           {std::pair(parts[0][i], packed.codes), std::pair(parts[1][i], packed.scales)}) {
        if (own.from<op::Transpose>())
          tables_[own.operand(0).id()] = transpose(slice(all, 1, start, columns), {1, 0});
      }
      start += columns;
    }
  }

  /// The table of a gather, read from the panels of the matmul that takes its transpose.
  Value tied_table(const Node& gather) {
    const Value table = rewriter_[gather.operands[0]];
    if (!table.from<op::Dequantize>() || !tables_.contains(table.operand(0).id())) return {};
    std::vector<Value> operands;
    for (int i = 0; i < std::ssize(table.producer()->operands); ++i) {
      const Value x = table.operand(i);
      const auto tied = tables_.find(uncast(x).id());
      operands.push_back(tied == tables_.end() ? x : cast(tied->second, x.dtype()));
    }
    return builder().emit(table.producer()->op, operands);
  }

  void multiply(const std::vector<const Node*>& matmuls) {
    const auto [axis, block, bits] = *weights_of(*matmuls.front()).as<op::Dequantize>();
    const auto [packed_codes, packed_scales, zeros] = packed_.at(matmuls.front());
    const Value activations = rewriter_[matmuls.front()->operands[0]];
    Shape shape = activations.shape();
    const Dim rows = product(std::span(shape).first(shape.size() - 1));
    const Dim blocks = packed_scales.shape()[0];
    const Dim columns = packed_scales.shape()[1];
    Value steps = reshape(activations.operand(0), {rows, blocks, block});
    const Value step_sums = sum(cast(steps, kI32), {2});
    // A byte has an even term and an odd one. So of the terms in a word, the even ones go first.
    const Dim words = floor_div(shape.back(), 2 * kBlockKPack);
    if (bits == 4)
      steps = reshape(transpose(reshape(steps, {rows, words, kBlockKPack, 2}), {0, 1, 3, 2}),
                      steps.shape());
    const bool has_one_zero = zeros.rank() == 0 && is_integer(zeros.dtype());
    const Value by_row = has_one_zero ? step_sums * -cast(zeros, kI32) : cast(step_sums, kF32);
    const Value row_scales = reshape(activations.operand(1), {rows, blocks});

    const std::size_t first = builder().program().nodes.size();
    const auto for_each_column = [](Value x) { return unsqueeze(transpose(x, {1, 0}), {2}); };
    const auto for_each_row = [](Value x) {
      return x.rank() == 0 ? cast(x, kF32) : unsqueeze(cast(x, kF32), {1});
    };
    Value codes = packed_codes;
    if (bits == 4) {
      const Value shifts = cast(reshape(arange(builder(), 2), {2, 1, 1}) * 4, kU8);
      codes =
          apply(ScalarOp::kShiftRight, {reshape(codes, {words, 1, kBlockKPack, columns}), shifts}) &
          scalar_like(codes, 15);
    }
    const Value sums = builder().emit(
        op::Dot{1, kI32}, {transpose(steps, {1, 0, 2}), reshape(codes, {blocks, block, columns})});
    const Value centred = has_one_zero
                              ? cast(sums + for_each_column(by_row), kF32)
                              : cast(sums, kF32) - for_each_row(zeros) * for_each_column(by_row);
    const Value all = grouped(
        sum(centred * (for_each_column(row_scales) * for_each_row(packed_scales)), {0}), first);

    Dim start;
    for (const Node* matmul : matmuls) {
      shape.back() = program_.type(matmul->results[0]).shape.back();
      rewriter_[matmul->results[0]] =
          reshape(shape.back() == columns ? all : slice(all, 1, start, shape.back()), shape);
      start += shape.back();
    }
  }

  /// `result` from one fusion of the ops since the position `first`, and of the unpacking that they
  /// read.
  Value grouped(Value result, std::size_t first) {
    const Program& program = builder().program();
    std::set<int> nodes;
    for (std::size_t position = first; position < program.nodes.size(); ++position) {
      nodes.insert(static_cast<int>(position));
      for (const ValueId x : program.nodes[position].operands) {
        if (Value(&builder(), x).from<op::Unpack>()) nodes.insert(program.values[x].node);
      }
    }
    fusion::GroupBody body = fusion::extract_body(program, nodes, {result.id()});
    std::vector<Value> operands;
    for (const ValueId input : body.inputs) operands.emplace_back(&builder(), input);
    return builder().emit(op::Fusion{std::make_shared<const Program>(std::move(body.program))},
                          operands);
  }

  const Program& program_;
  int64_t width_;
  Rewriter rewriter_;
  std::map<const Node*, Key> keys_;
  std::map<Key, std::vector<const Node*>> siblings_;
  std::map<const Node*, Weights> packed_;  ///< By the first of the siblings.
  std::map<ValueId, Value> tables_;  ///< Codes or scales as [columns, ...], through their panels.
};

}  // namespace

Program multiply_by_blocks(const Program& program, const Target& target) {
  const auto has_blocks = [](const Node& node) {
    return node.as<op::Quantize>() && node.as<op::Quantize>()->block > 1;
  };
  if (std::ranges::none_of(program.nodes, has_blocks)) return program;
  return Rewrite(program, target).run();
}

}  // namespace cinter::passes
