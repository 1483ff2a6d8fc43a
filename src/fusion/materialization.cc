#include "fusion/materialization.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/dim_bounds.h"
#include "fusion/contraction.h"
#include "fusion/quantization.h"
#include "graph/views.h"

namespace cinter::fusion {
namespace {

/// The instructions that are worth repeating to save a store and a load. Storing a formula of
/// two ops that a row's sum and its map both read took twice as long as repeating it.
constexpr int kCheap = 5;
/// Bounds the recursion over a formula, and the size of a kernel.
constexpr int kMaxDepth = 96;

/// Who evaluates a value, if it is not materialised.
struct Demand {
  static constexpr int kNobody = -1;

  int reader = kNobody;  ///< The nearest node that is materialised or that moves elements.
  bool repeated = false;

  void add(const Demand& other) {
    repeated |= other.repeated || (reader != kNobody && reader != other.reader);
    reader = other.reader;
  }
};

/// What evaluating a value takes.
struct Effort {
  int cost = 1;
  int loads = 1;
  int cached_loads = 0;  ///< Of small values that are broadcast, which are not among `loads`.
  int depth = 0;
  bool reads_a_contraction = false;
};

int own_cost(const Program& program, const Node& node) {
  if (const auto* elementwise = node.as<op::Elementwise>()) return info(elementwise->op).cost;
  if (const auto* cast = node.as<op::Cast>()) {
    // A cast to integers saturates, and most CPUs convert 64-bit ones a lane at a time.
    const bool slow = size_of(program.type(node.operands[0]).dtype) == 8 || is_integer(cast->dtype);
    return slow ? kCheap : 1;
  }
  if (node.as<op::Quantize>()) return info(ScalarOp::kDiv).cost + kCheap;
  if (node.as<op::Dequantize>()) return static_cast<int>(node.operands.size());
  if (node.as<op::Iota>()) return 2;
  return is_view(node) || node.as<op::Bitcast>() || kind_of(node.op) == OpKind::kSource ? 0
                                                                                        : kCheap;
}

class Materializer {
 public:
  Materializer(const Program& program, Level level, bool on_cpu)
      : program_(program),
        level_(level),
        on_cpu_(on_cpu),
        required_(program.values.size()),
        materialized_(program.values.size()),
        demands_(program.values.size()),
        follows_(program.values.size()),
        next_part_(static_cast<int>(program.nodes.size())) {}

  std::vector<bool> run() {
    for (const Program::Named& input : program_.inputs) materialized_[input.value] = true;
    for (const Program::Named& output : program_.outputs) require(output.value);
    for (const Node& node : program_.nodes) note_requirements(node);
    for (const Node& node : program_.nodes) note_epilogue(node);
    for (int i = static_cast<int>(program_.nodes.size()) - 1; i >= 0; --i) spread_demand(i);
    std::vector<Effort> efforts(program_.values.size());
    for (const Node& node : program_.nodes) weigh(node, efforts);
    return materialized_;
  }

 private:
  void require(ValueId value) {
    for (const Node* node = program_.producer(value);
         level_ != Level::kKernel && node && node->as<op::Reshape>();
         node = program_.producer(value)) {
      value = node->operands[0];
    }
    required_[value] = true;
  }

  void note_requirements(const Node& node) {
    const OpKind kind = kind_of(node.op);
    const auto* constant = node.as<op::Constant>();
    if (kind == OpKind::kReduction || kind == OpKind::kContraction || kind == OpKind::kOpaque ||
        (constant ? constant->value.size() != 1 : level_ == Level::kOp && !is_view(node))) {
      for (const ValueId result : node.results) required_[result] = true;
    }
    if (node.as<op::ConcatInPlace>()) {
      // Even a reshape, which its kernel can then write in place.
      for (const ValueId operand : node.operands) required_[operand] = true;
    } else if (kind == OpKind::kOpaque) {
      for (const ValueId operand : node.operands) require(operand);
    } else if (kind == OpKind::kContraction) {
      require(left_operand_in_memory(node));
    } else if (node.as<op::MaskedConvolution>()) {
      // Its operands are seldom read, and so are padded or dequantised only then.
      ValueId x = behind_views(program_, node.operands[0]);
      while (program_.producer(x) && program_.producer(x)->as<op::Pad>())
        x = behind_views(program_, program_.producer(x)->operands[0]);
      require(x);
    } else if (const auto* pool = node.as<op::ReduceWindow>()) {
      const auto overlaps = [](const op::Window& w) { return w.stride < w.size; };
      if (std::ranges::any_of(pool->windows, overlaps))
        require(behind_views(program_, node.operands[0]));
    }
  }

  /// It is read in the innermost loop, again for each panel of the right operand, so the terms of a
  /// sum should lie side by side.
  [[nodiscard]] ValueId left_operand_in_memory(const Node& contraction) const {
    const ValueId left = contraction.operands[0];
    const bool sums_channels = program_.type(contraction.operands[1]).shape.end()[-2] != 1;
    if (has_contiguous_rows(program_, left) || transpose_to_ignore(program_, contraction) ||
        (!sums_channels && is_gemm(program_, contraction)))
      return behind_views(program_, left);

    // A tile of a transposed matrix takes a line of the cache for each term. With 2 MB that was
    // still 1.2 times as fast as a copy, and with 4 MB it was 0.75 times.
    constexpr double kMostElements = 1 << 19;
    constexpr double kLargeSize = 1024;
    const auto& [dtype, shape] = program_.type(left);
    if (!on_cpu_ || !contraction.as<op::Dot>() || dtype != DType::kF32 || shape.size() < 2 ||
        value_if_sizes_are(shape.back(), kLargeSize) *
                value_if_sizes_are(shape.end()[-2], kLargeSize) >
            kMostElements)
      return left;
    if (has_contiguous_columns(program_, left)) return behind_views(program_, left);
    const Node* view = program_.producer(left);
    const auto* transpose = view ? view->as<op::Transpose>() : nullptr;
    const bool only_swaps = transpose && transpose->permutation.end()[-2] + 1 == std::ssize(shape);
    return only_swaps ? view->operands[0] : left;
  }

  void note_epilogue(const Node& node) {
    if (kind_of(node.op) == OpKind::kContraction) follows_[node.results[0]] = node.results[0];
    if (!continues_an_epilogue(node)) return;
    for (const ValueId x : node.operands)
      follows_[node.results[0]] = std::max(follows_[node.results[0]], follows_[x]);
  }

  /// Whether `node` rounds a contraction's results to fewer bytes, for a reader that is no part of
  /// its epilogue. A kernel ends somewhere between the two, and best where the bytes are fewest.
  [[nodiscard]] bool ends_an_epilogue(const Node& node) const {
    const ValueId result = node.results[0];
    const int reader = demands_[result].reader;
    const bool narrows =
        (node.as<op::Quantize>() || node.as<op::Cast>()) &&
        size_of(program_.type(result).dtype) < size_of(program_.type(node.operands[0]).dtype);
    return level_ == Level::kProgram && narrows && follows_[result] && reader != Demand::kNobody &&
           (reader >= std::ssize(program_.nodes) ||  // A part of a concat.
            follows_[program_.nodes[reader].results[0]] != follows_[result]);
  }

  /// Readers come later, so a node's own demand is complete by now.
  void spread_demand(int position) {
    const Node& node = program_.nodes[position];
    const OpKind kind = kind_of(node.op);
    Demand demand{position, false};
    if (kind != OpKind::kOpaque) {
      const ValueId result = node.results[0];
      if (!required_[result] && ends_an_epilogue(node)) required_[result] = true;
      const bool is_free = is_view(node) || kind == OpKind::kSource;
      for (const ValueId each : node.results)
        materialized_[each] = required_[each] || (demands_[each].repeated && !is_free);
      if (!materialized_[result]) demand.repeated = demands_[result].repeated;
      if (!materialized_[result] && kind == OpKind::kElementwise)
        demand.reader = demands_[result].reader;
    } else {
      for (const ValueId result : node.results) materialized_[result] = true;
    }
    for (std::size_t i = 0; i < node.operands.size(); ++i) {
      Demand own = demand;
      own.repeated |= rereads(node, i);
      // Each part of a concat is read at indices of its own.
      if (node.as<op::Concat>()) own.reader = next_part_++;
      demands_[node.operands[i]].add(own);
    }
  }

  /// Whether `node` may read one element of an operand so often that it is better materialised.
  [[nodiscard]] bool rereads(const Node& node, std::size_t operand) const {
    const OpKind kind = kind_of(node.op);
    // A scale serves many elements.
    if (node.as<op::Quantize>() || node.as<op::Dequantize>()) return operand > 0;
    if (kind == OpKind::kElementwise || kind == OpKind::kReduction || kind == OpKind::kOpaque)
      return false;
    if (node.as<op::Pad>()) return operand == 1;
    if (can_dequantize_on_load(program_, node, operand) &&
        is_dequantized_on_load(program_, node.operands[operand]))
      return false;
    return kind != OpKind::kInjective || node.as<op::Gather>();
  }

  [[nodiscard]] bool spreads_widely(const Node& node) const {
    constexpr int64_t kLeastCopies = 64;
    const auto size = [&](ValueId x) { return estimate(program_.type(x).size()); };
    return on_cpu_ && node.as<op::Broadcast>() &&
           size(node.results[0]) / kLeastCopies >= size(node.operands[0]);
  }

  /// Operands come earlier, so what they take is settled by now.
  void weigh(const Node& node, std::vector<Effort>& efforts) {
    if (kind_of(node.op) == OpKind::kOpaque) return;
    const ValueId result = node.results[0];
    Effort effort{.cost = own_cost(program_, node), .loads = 0, .depth = 1};
    for (const ValueId operand : node.operands) {
      effort.cost = std::min(effort.cost + efforts[operand].cost, kCheap + 1);
      effort.loads = std::min(effort.loads + efforts[operand].loads, 2);
      effort.cached_loads = std::min(effort.cached_loads + efforts[operand].cached_loads, 2);
      effort.reads_a_contraction |= efforts[operand].reads_a_contraction;
      effort.depth = std::max(effort.depth, efforts[operand].depth + 1);
    }
    if (spreads_widely(node)) effort.cached_loads += std::exchange(effort.loads, 0);
    // So each reader of `x - mean` subtracts for itself. But an epilogue adds its bias for free.
    const int loads = effort.loads + (effort.reads_a_contraction ? effort.cached_loads : 0);
    const bool cheap = effort.cost <= kCheap && (level_ == Level::kKernel || loads <= 1);
    if (cheap && !required_[result]) materialized_[result] = false;
    if (effort.depth >= kMaxDepth) materialized_[result] = true;
    if (!materialized_[result]) efforts[result] = effort;
    efforts[result].reads_a_contraction |= kind_of(node.op) == OpKind::kContraction;
  }

  const Program& program_;
  Level level_;
  bool on_cpu_;
  std::vector<bool> required_;
  std::vector<bool> materialized_;
  std::vector<Demand> demands_;
  /// For each value, the latest contraction whose epilogue it could be a part of.
  std::vector<std::optional<ValueId>> follows_;
  int next_part_;
};

}  // namespace

std::vector<bool> choose_materialized(const Program& program, Level level, bool on_cpu) {
  return Materializer(program, level, on_cpu).run();
}

}  // namespace cinter::fusion
