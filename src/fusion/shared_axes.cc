#include "fusion/shared_axes.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "base/dim_bounds.h"

namespace cinter::fusion {
namespace {

struct Read {
  const Stage* reader;
  const Stage* source;
  std::vector<Dim> indices;
};

class Tracer {
 public:
  Tracer(const ComputeDag& dag, const Stage* first) : dag_(dag) {
    for (const Stage& stage : dag.stages) {
      bool repeatable = !stage.output && (stage.is_panel || is_tiny(stage));
      for (loop::Load& load : loop::loads_in(stage.tensor->body)) {
        const Stage* source = dag.stage_of(load.buffer);
        if (source == nullptr || (first && source < first)) continue;
        repeatable &= repeatable_.contains(source);
        reads_.push_back({&stage, source, std::move(load.indices)});
      }
      if (repeatable) repeatable_.insert(&stage);
    }
  }

  /// Follows the axis at `place` of `start` through every read, both ways.
  [[nodiscard]] std::optional<SharedAxis> trace(const Stage& start, std::size_t place) const {
    SharedAxis shared{start.tensor->axes[place].extent(), {}};
    shared.in.emplace(&start, start.tensor->axes[place]);
    if (!spread(shared)) return std::nullopt;
    for (const Stage& stage : dag_.stages) {
      if (!stage.output) continue;
      // A sibling shares nothing but inputs, so any axis would do. The same one keeps them cached.
      if (!shared.in.contains(&stage) && place < stage.tensor->axes.size()) {
        const SharedAxis others = shared;
        shared.in.emplace(&stage, stage.tensor->axes[place]);
        if (!spread(shared) || cuts_an_input_two_ways(others, shared)) return std::nullopt;
      }
      if (!shared.in.contains(&stage) || shared.in.at(&stage).extent() != shared.extent)
        return std::nullopt;
    }
    return shared;
  }

 private:
  bool spread(SharedAxis& shared) const {
    for (std::size_t known = 0; known != shared.in.size();) {
      known = shared.in.size();
      if (!std::ranges::all_of(reads_, [&](const Read& read) { return follow(read, shared); }))
        return false;
    }
    return true;
  }

  /// Whether the stages that have joined `others` would step through an input as none of those do.
  /// Their axes then only happen to be as long, as a batch of 32 and 32 channels are.
  [[nodiscard]] bool cuts_an_input_two_ways(const SharedAxis& others, const SharedAxis& all) const {
    std::map<loop::Buffer, std::array<Shape, 2>> strides;
    for (const auto& [stage, axis] : all.in) {
      for (const auto& [buffer, indices] : loop::loads_in(stage->tensor->body)) {
        const Dim stride = stride_in(flatten(indices, buffer->type.shape), axis).value_or(0);
        if (stride != 0 && !dag_.stage_of(buffer))
          strides[buffer][others.in.count(stage)].push_back(stride);
      }
    }
    return std::ranges::any_of(strides, [](const auto& input) {
      const auto& [own, theirs] = input.second;
      return !own.empty() && !theirs.empty() &&
             std::ranges::find_first_of(own, theirs) == own.end();
    });
  }

  /// False if `read` crosses from one tile to another.
  bool follow(const Read& read, SharedAxis& shared) const {
    const std::vector<Symbol>& source_axes = read.source->tensor->axes;
    const bool may_repeat = repeatable_.contains(read.source);
    if (const auto reader = shared.in.find(read.reader); reader != shared.in.end()) {
      const auto index = std::ranges::find(read.indices, Dim(reader->second));
      if (index == read.indices.end()) return may_repeat;
      const Symbol& axis = source_axes[index - read.indices.begin()];
      return shared.in.emplace(read.source, axis).first->second == axis || may_repeat;
    }
    const auto source = shared.in.find(read.source);
    if (source == shared.in.end() || may_repeat) return true;
    const Dim& index =
        read.indices[std::ranges::find(source_axes, source->second) - source_axes.begin()];
    for (const Symbol& axis : read.reader->tensor->axes) {
      if (index == axis) return shared.in.emplace(read.reader, axis).second;
    }
    return false;
  }

  const ComputeDag& dag_;
  std::vector<Read> reads_;
  std::set<const Stage*> repeatable_;
};

}  // namespace

std::vector<SharedAxis> find_shared_axes(const ComputeDag& dag, const Stage* first) {
  const Tracer tracer(dag, first);
  const Stage& last = *std::find_if(dag.stages.rbegin(), dag.stages.rend(),
                                    [](const Stage& stage) { return stage.output.has_value(); });
  std::vector<SharedAxis> shared;
  for (std::size_t place = 0; place < last.tensor->axes.size(); ++place) {
    std::optional<SharedAxis> axis = tracer.trace(last, place);
    const auto is_taken = [&](const auto& name) {
      return is_shared(shared, *name.first, name.second);
    };
    if (axis && std::ranges::none_of(axis->in, is_taken)) shared.push_back(std::move(*axis));
  }
  return shared;
}

int find_shared(const std::vector<SharedAxis>& shared, const Stage& stage,
                const std::optional<Symbol>& axis) {
  for (int i = 0; i < std::ssize(shared); ++i) {
    if (shared[i].in.contains(&stage) && shared[i].in.at(&stage) == axis) return i;
  }
  return -1;
}

bool is_shared(const std::vector<SharedAxis>& shared, const Stage& stage, const Symbol& axis) {
  return find_shared(shared, stage, axis) >= 0;
}

bool is_tiny(const Stage& stage) {
  constexpr int64_t kTiny = 64;  // From 0 to 1,024, a kernel's time moved by under a tenth.
  const Dim count = evaluations(stage);
  return count.is_constant() && count.value() <= kTiny;
}

Dim depth_of(const Stage& stage) {
  const auto& reduction = stage.tensor->reduction;
  return reduction ? product(extents_of(reduction->axes)) : 1;
}

Dim evaluations(const Stage& stage) { return stage.tensor->type.size() * depth_of(stage); }

}  // namespace cinter::fusion
