#include "fusion/bands.h"

#include <algorithm>
#include <map>

#include "base/dim_bounds.h"
#include "base/overloaded.h"
#include "graph/views.h"

namespace cinter::fusion {
namespace {

bool slides_windows(const Node& node) {
  return node.as<op::Convolution>() || node.as<op::ReduceWindow>();
}

/// The nodes that compute `results`, as far back as `cuts`.
std::set<int> nodes_behind(const Program& group, std::vector<ValueId> results,
                           const std::set<ValueId>& cuts) {
  std::set<int> nodes;
  while (!results.empty()) {
    const int position = group.values[results.back()].node;
    results.pop_back();
    if (position < 0 || !nodes.insert(position).second) continue;
    for (const ValueId operand : group.nodes[position].operands) {
      if (!cuts.contains(operand)) results.push_back(operand);
    }
  }
  return nodes;
}

/// Builds a band's program from its results back, as bounds inference goes.
class BandBuilder {
 public:
  BandBuilder(const Program& link, int64_t most_rows)
      : link_(link), band_{{}, Symbol("first"), Symbol("rows", {1, most_rows}), {}, {}} {}

  std::optional<Band> run() && {
    const Shape& first = link_.type(link_.outputs.front().value).shape;
    for (const auto& [name, value] : link_.outputs) {
      const Shape& shape = link_.type(value).shape;
      if (shape.size() < 3 || first.size() < 3 || shape[0] != first[0] || shape[1] != first[1])
        return std::nullopt;
      const Value result = part(value, {shape[0] != 1, 1, band_.first, band_.count});
      if (!result) return std::nullopt;
      builder_.output("", result);
    }
    band_.program = std::move(builder_).build();
    return std::move(band_);
  }

 private:
  static Shape cut(Shape shape, const Rows& rows) {
    if (rows.of_one_image) shape[0] = 1;
    if (rows.axis >= 0) shape[rows.axis] = rows.count;
    return shape;
  }

  /// Absent if `value` can't be cut so.
  Value part(ValueId value, const Rows& rows) {
    for (const auto& [known, result] : parts_[value]) {
      if (known == rows) return result;
    }
    const Node* node = link_.producer(value);
    const Value result = node ? compute(*node, rows) : input(value, rows);
    parts_[value].emplace_back(rows, result);
    return result;
  }

  Value input(ValueId value, const Rows& rows) {
    const auto port = std::ranges::find(link_.inputs, value, &Program::Named::value);
    band_.inputs.emplace_back(port - link_.inputs.begin(), rows);
    return builder_.input("", {link_.type(value).dtype, cut(link_.type(value).shape, rows)});
  }

  /// `op` on those rows of its first operand. Any other is whole.
  Value emit(const Op& op, const Node& node, const std::optional<Rows>& first) {
    return emit(op, node, [&](ValueId x, bool is_first) {
      return !is_first ? part(x, {}) : first ? part(x, *first) : Value();
    });
  }

  Value emit(const Op& op, const Node& node, const std::function<Value(ValueId, bool)>& operand) {
    std::vector<Value> operands;
    for (const ValueId x : node.operands) {
      if (!operands.emplace_back(operand(x, operands.empty()))) return {};
    }
    return builder_.emit(op, operands);
  }

  Value compute(const Node& node, const Rows& rows) {
    if (node.results.size() != 1) return {};
    if (rows == Rows()) return emit(node.op, node, rows);
    const Shape& shape = link_.type(node.results[0]).shape;
    const auto aligned = [&](const Op& op) {
      return emit(op, node, [&](ValueId x, bool) { return part_that_broadcasts(x, shape, rows); });
    };
    const auto is_cut = [&](int axis) {
      return axis == rows.axis || (axis == 0 && rows.of_one_image);
    };
    const auto keeps = [&](int axis) {
      const Shape& before = link_.type(node.operands[0]).shape;
      return axis < std::ssize(before) && before[axis] == shape[axis];
    };
    return match(
        node.op, [&](const op::Broadcast&) { return aligned(op::Broadcast{cut(shape, rows)}); },
        [&](const op::Concat& o) {
          return is_cut(o.axis) ? Value()
                                : emit(o, node, [&](ValueId x, bool) { return part(x, rows); });
        },
        [&](const op::Reshape&) {
          for (int axis = 0; axis <= std::max(rows.axis, 0); ++axis) {
            if (!keeps(axis)) return Value();
          }
          return emit(op::Reshape{cut(shape, rows)}, node, rows);
        },
        [&](const op::Transpose& o) {
          Rows moved = rows;
          if (rows.axis >= 0) moved.axis = o.permutation[rows.axis];
          return o.permutation[0] == 0 ? emit(o, node, moved) : Value();
        },
        [&](const op::Slice& o) {
          for (int axis = 0; axis < std::ssize(shape); ++axis) {
            if (is_cut(axis) && (!keeps(axis) || o.steps[axis] != 1)) return Value();
          }
          return emit(op::Slice{o.starts, o.steps, cut(shape, rows)}, node, rows);
        },
        [&](const op::Pad& o) { return padded(o, node, rows); },
        [&](op::Convolution o) {
          if (rows.axis != 1 || o.windows.empty() || !may_slide()) return Value();
          const std::optional<Rows> read = under(o.windows[0], node, rows);
          return emit(o, node, read);
        },
        [&](op::ReduceWindow o) {
          if (rows.axis < 1 || o.windows[0] != op::Window() || !may_slide()) return Value();
          const std::optional<Rows> read = under(o.windows[rows.axis], node, rows);
          return emit(o, node, read);
        },
        [&](const auto&) {
          return kind_of(node.op) == OpKind::kElementwise ? aligned(node.op) : Value();
        });
  }

  /// A link has one convolution or pool, and computes it once.
  bool may_slide() { return !std::exchange(has_slid_, true); }

  Value part_that_broadcasts(ValueId value, const Shape& to, const Rows& rows) {
    const Shape& shape = link_.type(value).shape;
    const auto missing = static_cast<int>(to.size() - shape.size());
    const auto size = [&](int axis) { return axis < missing ? Dim(1) : shape[axis - missing]; };
    Rows own;
    if (rows.axis >= 0 && size(rows.axis) != 1) {
      if (size(rows.axis) != to[rows.axis]) return {};
      own = {false, rows.axis - missing, rows.first, rows.count};
    }
    own.of_one_image = rows.of_one_image && size(0) != 1;
    return own.of_one_image && size(0) != to[0] ? Value() : part(value, own);
  }

  /// The places from `first` on that a padded axis of `length` really has. It changes `low` and
  /// `high` to the padding among them.
  Rows unpadded(Rows rows, const Dim& length, Dim& low, Dim& high) {
    const auto within = [&](const Dim& padding, const Dim& excess) -> Dim {
      if (padding == 0) return 0;
      const Symbol symbol("padding", {0, range_of(padding).hi});
      return band_.paddings.emplace_back(symbol, min(max(excess, 0), rows.count)).first;
    };
    rows.first = rows.first - low;
    low = within(low, -rows.first);
    high = within(high, rows.first + rows.count - length);
    rows.first += low;
    rows.count = rows.count - low - high;
    return rows;
  }

  std::optional<Rows> under(op::Window& window, const Node& node, Rows rows) {
    const int64_t span = (window.size - 1) * window.dilation + 1;
    if (window.input_dilation != 1 || !provably_le(max(window.low, window.high), span - 1))
      return std::nullopt;
    rows.first *= window.stride;
    rows.count = (rows.count - 1) * window.stride + span;
    return unpadded(rows, link_.type(node.operands[0]).shape[rows.axis], window.low, window.high);
  }

  /// A band may lie wholly in the padding, so no convolution or pool may come before it.
  Value padded(op::Pad o, const Node& node, const Rows& rows) {
    has_slid_ = true;
    if (rows.axis < 1 || o.interior[rows.axis] != 0 || o.low[0] != 0 || o.high[0] != 0 ||
        o.interior[0] != 0)
      return {};
    const Dim& length = link_.type(node.operands[0]).shape[rows.axis];
    const Rows read = unpadded(rows, length, o.low[rows.axis], o.high[rows.axis]);
    return emit(o, node, read);
  }

  const Program& link_;
  Band band_;
  Builder builder_;
  std::map<ValueId, std::vector<std::pair<Rows, Value>>> parts_;
  bool has_slid_ = false;
};

}  // namespace

std::vector<GroupBody> split_chain(const Program& group) {
  std::set<ValueId> cuts;
  for (const Node& node : group.nodes) {
    if (!slides_windows(node)) continue;
    const ValueId image = behind_views(group, node.operands[0]);
    if (group.producer(image)) cuts.insert(image);
  }
  if (cuts.empty()) return {};
  std::vector<ValueId> results;
  for (const auto& [name, value] : group.outputs) {
    if (cuts.contains(value) || !group.producer(value)) return {};
    results.push_back(value);
  }
  std::vector<GroupBody> links;
  for (std::set<int> sliding; !results.empty();) {
    const std::set<int> nodes = nodes_behind(group, results, cuts);
    for (const int position : nodes) {
      if (slides_windows(group.nodes[position]) && !sliding.insert(position).second) return {};
    }
    links.insert(links.begin(), extract_body(group, nodes, results));
    results = links.front().inputs;
    std::erase_if(results, [&](ValueId x) { return !cuts.contains(x); });
    if (results.size() > 1) return {};
  }
  return links.size() > 1 ? links : std::vector<GroupBody>();
}

std::optional<Band> band_of(const Program& link, int64_t most_rows) {
  return BandBuilder(link, most_rows).run();
}

}  // namespace cinter::fusion
