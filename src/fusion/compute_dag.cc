#include "fusion/compute_dag.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <span>
#include <utility>

#include "base/dim_bounds.h"
#include "base/error.h"
#include "base/overloaded.h"
#include "base/tensor.h"
#include "fusion/formulas.h"
#include "fusion/iteration_space.h"
#include "fusion/materialization.h"
#include "fusion/quantization.h"
#include "fusion/winograd.h"
#include "graph/combiner.h"
#include "graph/layout.h"
#include "loop/function.h"

namespace cinter::fusion {
namespace {

using loop::Expr;

/// Adds an axis over `extent` to `axes`, unless there is just one index.
Dim axis_over(const Dim& extent, std::vector<Symbol>& axes, std::string name) {
  return extent == 1 ? Dim(0) : axes.emplace_back(Symbol::index(std::move(name), extent));
}

/// Whether flushing subnormals could change `root`, but for the terms that allow it.
bool needs_subnormals(const Expr& root) {
  bool needs = false;
  visit(root, [&](const Expr& expr) {
    const auto* op = expr.as<loop::Apply>();
    if (op ? op->op == ScalarOp::kSelect || op->op == ScalarOp::kFmaFtz : !expr.as<loop::Cast>())
      return;
    // Widening 16 bits or fewer only moves them.
    const DType from = expr.operands().back().dtype();
    needs |= is_float(from) && (op || size_of(from) > 2);
  });
  return needs;
}

/// Whether `root` is a sum of terms that allow it, and nothing else.
bool may_flush(const Expr& root) {
  const auto* op = root.as<loop::Apply>();
  return op && op->op == ScalarOp::kFmaFtz && !needs_subnormals(root);
}

struct Expressions {
  static Expr constant(const Scalar& x) { return loop::constant(x); }
  static Expr cast(const Expr& x, DType dtype) { return loop::cast(x, dtype); }
  static Expr apply(ScalarOp op, const std::vector<Expr>& x) { return loop::apply(op, x); }
};

te::TupleCombiner combiner_of(const op::ReduceTuple& o) {
  te::TupleCombiner combiner;
  for (const Tensor& field : o.identity)
    combiner.identity.push_back(loop::constant(element(field, 0)));
  combiner.combine = [program = o.combiner](const te::Fields& a, const te::Fields& b) {
    return combine_tuples<Expr>(*program, a, b, Expressions());
  };
  for (const Node& node : o.combiner->nodes) {
    if (const auto* step = node.as<op::Elementwise>()) combiner.cost += info(step->op).cost;
  }
  return combiner;
}

class DagBuilder : Formulas {
 public:
  DagBuilder(const Program& group, const Target& target, Views views)
      : Formulas(group), target_(target), views_(std::move(views)), spaces_(group.values.size()) {
    views_.resize(group.inputs.size() + group.outputs.size());
  }

  ComputeDag run() {
    for (const Program::Named& input : group_.inputs) {
      read_as(input.value, [in = argument("in", input.value)](const Indices& at) {
        return loop::load(in.base, in.view.in_base(at));
      });
    }
    const std::vector<bool> stored = choose_materialized(group_, Level::kKernel, !target_.gpu);
    for (const Node& node : group_.nodes) {
      if (kind_of(node.op) == OpKind::kOpaque)
        fail("{} can't share a fusion with other ops", name_of(node.op));
      if (node.as<op::Constant>() && group_.type(node.results[0]).size() != 1) {
        fail("a fusion must take a constant of several elements as an operand");
      }
      inherit_space(node);
      if (stored[node.results[0]]) materialize(node);
    }
    for (const Program::Named& output : group_.outputs) write_out(output.value);
    return std::move(dag_);
  }

 private:
  struct Argument {
    loop::Buffer base;
    View view;
  };

  Argument argument(std::string_view role, ValueId value) {
    const std::string name = fmt::format("{}{}", role, dag_.arguments.size());
    const View& view = views_[dag_.arguments.size()];
    const Type base{group_.type(value).dtype, view.base_of(shape(value))};
    return {dag_.arguments.emplace_back(te::placeholder(name, base)), view};
  }

  // ---- Stages ----

  /// An epilogue keeps the iteration space of what it follows, so that the two can share loops.
  void inherit_space(const Node& node) {
    const auto* pack = node.as<op::Pack>();
    if (pack ? has_padding(*pack, shape(node.operands[0])) : !continues_an_epilogue(node)) return;
    const bool moves = kind_of(node.op) != OpKind::kElementwise;
    // Scales, and packed fields, are fewer than the elements that they make.
    const bool quantizes = node.as<op::Quantize>() || node.as<op::Dequantize>();
    const auto source = std::ranges::find_if(node.operands, [&](ValueId x) {
      return spaces_[x].has_value() && (!quantizes || shape(x) == shape(node.results[0]));
    });
    if (source == node.operands.end()) return;
    const IterationSpace& space = spaces_[*source].value();
    IterationSpace own = moves ? space_after(group_, node, space) : space;
    if (std::ranges::none_of(own.indices, divides_a_remainder))
      spaces_[node.results[0]] = std::move(own);
  }

  /// Any space of no points fits an empty value, and may have lost the axes that a reduction keeps.
  [[nodiscard]] IterationSpace space_of(ValueId value) const {
    return spaces_[value] && group_.type(value).size() != 0 ? spaces_[value].value()
                                                            : identity_space(shape(value));
  }

  void materialize(const Node& node) {
    match(
        node.op, [&](const op::Reduce& o) { reduce(node, o); },
        [&](const op::ReduceTuple& o) { reduce(node, o); },
        [&](const op::ReduceWindow& o) { pool(node, o); },
        [&](const op::Dot& o) { multiply(node, o); },
        [&](const op::Convolution& o) { convolve(node, o); },
        [&](const op::MaskedConvolution& o) { convolve_where_masked(node, o); },
        [&](const auto&) {
          const IterationSpace space = space_of(node.results[0]);
          const Expr body = compute(node, space.indices);
          add_stage(node, space, body).may_flush = may_flush(body);
        });
  }

  Stage& add_stage(const Node& node, const IterationSpace& space, const Expr& body,
                   std::optional<te::Reduction> reduction = std::nullopt, std::size_t result = 0) {
    const ValueId value = node.results[result];
    spaces_[value] = space;
    const te::Tensor tensor =
        te::formula(std::string(name_of(node.op)), space.axes, body, std::move(reduction));
    read_as(value,
            [tensor, locate = space.locate, dtype = group_.type(value).dtype](const Indices& at) {
              return loop::cast(loop::load(tensor, locate(at)), dtype);
            });
    stage_of_value_.emplace(value, std::pair(dag_.stages.size(), space));
    return dag_.stages.emplace_back(Stage{.tensor = tensor, .node = &node});
  }

  void write_out(ValueId value) {
    const auto [buffer, view] = argument("out", value);
    const auto found = stage_of_value_.find(value);
    const IterationSpace space =
        found == stage_of_value_.end() ? space_of(value) : found->second.second;
    Stage* stage = found == stage_of_value_.end() ? nullptr : &dag_.stages[found->second.first];
    if (!stage || stage->output || stage->tensor->type.dtype != buffer->type.dtype ||
        is_streamed_and_reread(*stage)) {
      stage = &dag_.stages.emplace_back(
          Stage{te::formula("copy", space.axes, element(value, space.indices))});
    }
    stage->output = {buffer, flatten(view.in_base(space.indices), buffer->type.shape)};
  }

  /// An output that is too large for the caches is written with non-temporal stores, and so should
  /// not be read back. Later stages then read a copy in scratch.
  [[nodiscard]] bool is_streamed_and_reread(const Stage& stage) const {
    const auto reduces = [](const Stage& other) { return other.tensor->reduction.has_value(); };
    const auto reads = [&](const Stage& other) {
      return std::ranges::count(loop::loads_in(other.tensor->body), stage.tensor,
                                &loop::Load::buffer) > 0;
    };
    return !target_.gpu &&
           provably_le(loop::least_streamed(target_.l3_bytes), stage.tensor->type.bytes()) &&
           std::ranges::none_of(dag_.stages, reduces) && std::ranges::any_of(dag_.stages, reads);
  }

  void reduce(const Node& node, const op::Reduce& o) {
    const ValueId x = node.operands[0];
    IterationSpace space = space_of(x);
    if (!split_for_reduction(space, o.axes)) space = identity_space(shape(x));
    auto [kept, reduced] = split_for_reduction(space, o.axes).value();
    const Expr term = element(x, space.indices);
    add_stage(node, kept, loop::cast(term, arithmetic_type(term.dtype())),
              te::Reduction{o.combiner, std::move(reduced)});
  }

  /// One stage holds the tuples. Each result is then a plain stage, which reads its field.
  void reduce(const Node& node, const op::ReduceTuple& o) {
    const auto follows =
        std::ranges::find_if(node.operands, [&](ValueId x) { return spaces_[x].has_value(); });
    IterationSpace space = space_of(follows == node.operands.end() ? node.operands[0] : *follows);
    if (!split_for_reduction(space, o.axes)) space = identity_space(shape(node.operands[0]));
    auto [kept, reduced] = split_for_reduction(space, o.axes).value();
    te::Fields fields;
    for (const ValueId x : node.operands) fields.push_back(element(x, space.indices));
    const te::Reduction reduction{
        {}, std::move(reduced), false, std::make_shared<const te::TupleCombiner>(combiner_of(o))};
    if (!reduction.axes.empty()) {
      dag_.stages.push_back(
          {te::formula("tuples", kept.axes, body_of(reduction, fields), reduction)});
      fields = load_fields(dag_.stages.back().tensor, as_indices(kept.axes));
    }
    for (std::size_t i = 0; i < fields.size(); ++i)
      add_stage(node, kept, fields[i], std::nullopt, i);
  }

  /// Moves `at` to a tap of each window, which are on the axes from `first` on, and gives the
  /// padding that it then counts.
  static std::vector<Padding> move_to_taps(Indices& at, std::size_t first,
                                           const std::vector<op::Window>& windows,
                                           const Indices& taps) {
    std::vector<Padding> padding(at.size());
    for (std::size_t i = 0; i < windows.size(); ++i) {
      const op::Window& window = windows[i];
      at[first + i] = at[first + i] * window.stride + taps[i] * window.dilation;
      padding[first + i] = {window.low, window.high, window.input_dilation};
    }
    return padding;
  }

  /// The element of `value` under those taps.
  Expr under_windows(ValueId value, Indices at, std::size_t first,
                     const std::vector<op::Window>& windows, const Indices& taps,
                     const Scalar& fill) {
    const std::vector<Padding> padding = move_to_taps(at, first, windows, taps);
    return padded(value, std::move(at), padding, loop::constant(fill));
  }

  static Indices taps_of(const std::vector<op::Window>& windows, std::vector<Symbol>& axes) {
    Indices taps;
    for (const op::Window& window : windows) taps.push_back(axis_over(window.size, axes, "tap"));
    return taps;
  }

  void pool(const Node& node, const op::ReduceWindow& o) {
    const IterationSpace space = identity_space(shape(node.results[0]));
    te::Reduction reduction{o.combiner, {}};
    const Indices taps = taps_of(o.windows, reduction.axes);
    const DType dtype = arithmetic_type(group_.type(node.results[0]).dtype);
    const Scalar identity = identity_of(o.combiner, dtype).value();
    add_stage(node, space,
              under_windows(node.operands[0], space.indices, 0, o.windows, taps, identity),
              reduction);
  }

  /// The sums are loops inside one element's formula, so that those which are not wanted cost a
  /// test.
  void convolve_where_masked(const Node& node, const op::MaskedConvolution& o) {
    const std::vector<ValueId>& x = node.operands;
    const IterationSpace space = space_of(x[3]);
    const Shape& weights = shape(x[1]);
    const Dim& channels = weights[o.windows.size()];
    const Symbol channel = Symbol::index("k", channels);
    std::vector<Symbol> over_taps;
    Indices right = taps_of(o.windows, over_taps);
    Indices left = space.indices;
    const Expr inside = unpad(x[0], left, move_to_taps(left, 1, o.windows, right));
    right.insert(right.end(), {channel, left.back()});
    const Dim group =
        o.groups == 1 ? 0 : floor_div(left.back(), floor_div(weights.back(), o.groups));
    left.back() = group * channels + channel;

    const Expr otherwise = element(x[3], space.indices);
    const Expr zero = loop::constant(otherwise.dtype(), 0);
    Expr sum =
        loop::choose(inside, loop::sum(channel, element(x[0], left) * element(x[1], right)), zero);
    for (const Symbol& tap : std::views::reverse(over_taps)) sum = loop::sum(tap, sum);
    const Expr mask = element(x[2], space.indices);
    const Expr body = select(mask, loop::choose(mask, sum, zero, /*rarely=*/true), otherwise);
    add_stage(node, space, body).may_flush = may_flush(otherwise) && !needs_subnormals(mask);
  }

  // ---- Matmuls ----

  /// The result as [batch..., rows, columns], where the groups of a convolution are a batch axis.
  struct Matrix {
    IterationSpace space;
    Dim rows;
    Dim columns;
    Dim group;
  };

  [[nodiscard]] Matrix matrix_of(const Node& node, int batch_rank) const {
    const Shape& result = shape(node.results[0]);
    const Shape row_shape(result.begin() + batch_rank, result.end() - 1);
    const int64_t groups = is_gemm(group_, node) ? groups_of(node) : 1;
    const Dim width = floor_div(result.back(), groups);
    Shape extents(result.begin(), result.begin() + batch_rank);
    extents.insert(extents.end(), {groups, product(row_shape), width});

    const IterationSpace plain = identity_space(extents);
    Matrix matrix{plain, plain.indices[batch_rank + 1], plain.indices.back(),
                  plain.indices[batch_rank]};
    Indices& indices = matrix.space.indices;
    indices.resize(batch_rank);
    for (Dim& index : unflatten(matrix.rows, row_shape)) indices.push_back(std::move(index));
    indices.push_back(matrix.group * width + matrix.columns);
    matrix.space.locate = [=](const Indices& at) {
      Indices point(at.begin(), at.begin() + batch_rank);
      const Indices column = unflatten(at.back(), Shape{groups, width});
      const Dim row = flatten(std::span(at).subspan(batch_rank, row_shape.size()), row_shape);
      point.insert(point.end(), {column[0], row, column[1]});
      return plain.locate(point);
    };
    return matrix;
  }

  /// Whether the right operand of `gemm` is an argument in the layout that `kernel` reads.
  [[nodiscard]] bool is_packed_for(const Node& gemm, const Microkernel& kernel) const {
    const Node* node = group_.producer(gemm.operands[1]);
    if (node && node->as<op::Cast>()) node = group_.producer(node->operands[0]);
    if (node && node->as<op::Reshape>()) node = group_.producer(node->operands[0]);
    const op::Layout* layout = node ? node->as<op::Unpack>() : nullptr;
    return layout && *layout == kernel.layout() && !group_.producer(node->operands[0]);
  }

  /// An instruction of several terms needs its weights in its layout, which a kernel can't make.
  [[nodiscard]] Microkernel microkernel_of(const Node& node) const {
    if (!is_gemm(group_, node)) return {};
    Microkernel kernel = choose_microkernel(group_, node, target_);
    if (kernel.k_pack() > 1 && !is_packed_for(node, kernel)) kernel.instruction = nullptr;
    return kernel;
  }

  /// Adds the axes of the sum over channels to `depth`, and gives the channel.
  Dim k_index(const Node& node, std::vector<Symbol>& depth) const {
    const Dim& channels = shape(node.operands[1]).end()[-2];
    const Microkernel kernel = microkernel_of(node);
    if (kernel.k_pack() == 1) return axis_over(channels, depth, "k");
    Dim k = depth.emplace_back(Symbol::index("k", floor_div(channels, kernel.k_step()))) *
            kernel.k_step();
    k += axis_over(kernel.k_step() / kernel.k_pack(), depth, "pack") * kernel.k_pack();
    return k + depth.emplace_back(Symbol::index("term", kernel.k_pack()));
  }

  void multiply(const Node& node, const op::Dot& o) {
    // Winograd's tasks each take a part of one row of patches.
    const auto rank = static_cast<int>(shape(node.results[0]).size());
    const Matrix matrix = matrix_of(node, as_winograd(group_) ? rank - 2 : o.batch_rank);
    std::vector<Symbol> depth;
    Indices left = matrix.space.indices;
    left.back() = k_index(node, depth);
    Indices right(left.begin(), left.begin() + o.batch_rank);
    right.insert(right.end(), {left.back(), matrix.columns});
    contract(node, matrix, depth, element(node.operands[0], left),
             element(node.operands[1], right));
  }

  /// The space of a `result` whose axes are in the order that they would have without `transpose`.
  [[nodiscard]] IterationSpace space_before(const Node& transpose, const Shape& result) const {
    Shape before(result.size());
    for (std::size_t axis = 0; axis < result.size(); ++axis)
      before[transpose.as<op::Transpose>()->permutation[axis]] = result[axis];
    return space_after(group_, transpose, identity_space(before));
  }

  void convolve(const Node& node, const op::Convolution& o) {
    // Windows lie at a fixed stride only along one row of the image.
    const bool by_image_rows = microkernel_of(node).loads_tiles() &&
                               std::ranges::count(o.windows, op::Window()) < std::ssize(o.windows);
    Matrix matrix = matrix_of(node, by_image_rows ? static_cast<int>(o.windows.size()) : 0);
    const Shape& weights = shape(node.operands[1]);
    if (!is_gemm(group_, node)) {
      const Node* transpose = transpose_to_ignore(group_, node);
      matrix.space = transpose ? space_before(*transpose, shape(node.results[0]))
                               : identity_space(shape(node.results[0]));
      matrix.group = floor_div(matrix.space.indices.back(), floor_div(weights.back(), o.groups));
    }
    std::vector<Symbol> depth;
    const Indices taps = taps_of(o.windows, depth);
    const Dim& channels = weights[o.windows.size()];
    const Dim channel = k_index(node, depth);
    Indices left = matrix.space.indices;
    Indices right = taps;
    right.insert(right.end(), {channel, left.back()});
    left.back() = matrix.group * channels + channel;
    const Scalar zero = Scalar::from_int(group_.type(node.operands[0]).dtype, 0);
    contract(node, matrix, depth, under_windows(node.operands[0], left, 1, o.windows, taps, zero),
             element(node.operands[1], right));
  }

  void contract(const Node& node, const Matrix& matrix, const std::vector<Symbol>& depth,
                const Expr& left, Expr right) {
    const DType dtype = group_.type(node.results[0]).dtype;
    std::optional<Matmul> matmul;
    if (is_gemm(group_, node) && !depth.empty()) {
      const Symbol columns = as_symbol(matrix.columns).value();
      const std::optional<Symbol> rows = as_symbol(matrix.rows);
      const Microkernel kernel = microkernel_of(node);
      // 16-bit weights are cast in the tile's registers.
      const auto* load = (right.as<loop::Cast>() ? right.operand(0) : right).as<loop::Load>();
      const bool is_argument = load && !dag_.stage_of(load->buffer);
      if (target_.gpu) {
        constexpr int64_t kBlockColumns = 64;
        matmul = {
            rows, columns,
            {},   {.width = kBlockColumns},
            true, matrix.space.axes.size() <= 2 && !provably_le(columns.extent(), kBlockColumns)};
      } else if (is_argument && (is_packed_for(node, kernel) ||
                                 is_one_panel(*load, depth.back(), columns, kernel.width))) {
        matmul = {rows, columns, *load, kernel, true, is_packed_for(node, kernel)};
      } else if (rows) {
        std::vector<Symbol> axes = matrix.space.axes;
        std::erase(axes, *rows);
        axes.insert(axes.end() - 1, depth.begin(), depth.end());
        const te::Tensor panel = te::formula("panel", axes, loop::cast(right, dtype));
        dag_.stages.push_back({.tensor = panel, .is_panel = true});
        right = loop::load(panel, as_indices(axes));
        matmul = {rows, columns, *right.as<loop::Load>(), kernel, false};
      }
    }
    const Expr term = loop::cast(left, dtype) * loop::cast(right, dtype);
    Stage& stage = add_stage(node, matrix.space, term, te::Reduction{ScalarOp::kAdd, depth, true});
    stage.matmul = matmul;
    // Dequantising weights is a part of the matmul, and any other op that is inlined is not.
    stage.may_flush =
        is_float(dtype) && !needs_subnormals(left) &&
        (!needs_subnormals(right) || is_dequantized_on_load(group_, node.operands[1]));
  }

  /// Whether the rows of a row-major matrix are just as long as a panel's, so that it is one.
  static bool is_one_panel(const loop::Load& matrix, const Symbol& k, const Symbol& columns,
                           int64_t width) {
    const Dim position = flatten(matrix.indices, matrix.buffer->type.shape);
    return stride_in(position, columns) == Dim(1) && stride_in(position, k) == Dim(width);
  }

  const Target& target_;
  Views views_;
  ComputeDag dag_;
  /// For each value that has a stage, or is the epilogue of one.
  std::vector<std::optional<IterationSpace>> spaces_;
  /// For each that has a stage: the stage's position, and its iteration space.
  std::map<ValueId, std::pair<std::size_t, IterationSpace>> stage_of_value_;
};

}  // namespace

const Stage* ComputeDag::stage_of(const loop::Buffer& buffer) const {
  const auto found =
      std::ranges::find_if(stages, [&](const Stage& stage) { return stage.tensor == buffer; });
  return found == stages.end() ? nullptr : &*found;
}

ComputeDag build_compute_dag(const Program& group, const Target& target, const Views& views) {
  return DagBuilder(group, target, views).run();
}

}  // namespace cinter::fusion
