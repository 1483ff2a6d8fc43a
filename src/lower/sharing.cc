#include "lower/sharing.h"

#include <algorithm>
#include <set>

#include "base/dim_bounds.h"

namespace cinter::lower {
namespace {

/// Evaluations that cost too little to share out, or to mind repeating in each tile.
constexpr int64_t kTiny = 64;
constexpr int64_t kSmall = 16 << 10;

bool at_most(const Dim& dim, int64_t limit) { return dim.is_constant() && dim.value() <= limit; }

struct Read {
  const Step* reader;
  const Step* source;
  std::vector<Dim> indices;
};

class Tracer {
 public:
  explicit Tracer(const Formulas& formulas) : formulas_(formulas) {
    for (const Step& step : formulas.steps) {
      bool repeatable = !step.output && (step.is_panel || at_most(evaluations(step), kTiny));
      for (loop::Load& load : loop::loads_in(step.tensor->body)) {
        const Step* source = formulas.step_of(load.buffer);
        if (source == nullptr) continue;
        repeatable &= repeatable_.contains(source);
        reads_.push_back({&step, source, std::move(load.indices)});
      }
      if (repeatable) repeatable_.insert(&step);
    }
  }

  /// Follows the axis at `place` of `start` through every read, both ways.
  [[nodiscard]] std::optional<SharedAxis> trace(const Step& start, std::size_t place) const {
    SharedAxis shared{start.tensor->axes[place].extent(), {}};
    shared.in.emplace(&start, start.tensor->axes[place]);
    if (!spread(shared)) return std::nullopt;
    for (const Step& step : formulas_.steps) {
      if (!step.output) continue;
      // A sibling shares nothing but inputs, so any axis would do. The same one keeps them cached.
      if (!shared.in.contains(&step) && place < step.tensor->axes.size()) {
        shared.in.emplace(&step, step.tensor->axes[place]);
        if (!spread(shared)) return std::nullopt;
      }
      if (!shared.in.contains(&step) || shared.in.at(&step).extent() != shared.extent)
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

  const Formulas& formulas_;
  std::vector<Read> reads_;
  std::set<const Step*> repeatable_;
};

Dim depth_of(const Step& step) {
  const auto& reduction = step.tensor->reduction;
  return reduction ? product(te::extents_of(reduction->axes)) : 1;
}

/// Whether a product reads one matrix of packed weights, of more than one panel and some size.
/// Threads should then divide its columns, and not each read it all.
bool has_large_weights(const Step& step) {
  const Product& product = step.product.value();
  const bool is_batched = step.tensor->axes.size() > (product.rows ? 2 : 1);
  return product.is_prepacked && !is_batched && !at_most(product.columns.extent(), product.width) &&
         !at_most(depth_of(step) * product.columns.extent(), kSmall / 4);
}

/// Whether a product copies more than the cache holds, and no other reduction is kept from memory
/// in return, as attention's scores are.
bool copies_much_for_little(const Formulas& formulas, const Step& step, const Target& target) {
  const Product& product = step.product.value();
  const Dim bytes = depth_of(step) * product.columns.extent() * size_of(step.tensor->type.dtype);
  const auto reduces = [](const Step& other) { return other.tensor->reduction.has_value(); };
  return !product.is_prepacked && estimate(bytes) > target.l2_bytes &&
         std::ranges::count_if(formulas.steps, reduces) == 1;
}

/// Whether a step broadcasts another that no reduction leads to, as scores do a mask. Fusing the
/// two saves only the small one's memory, and keeps the large one from being tiled along the new
/// axes.
bool broadcasts_a_plain_step(const Formulas& formulas) {
  std::set<const Step*> reduced;
  for (const Step& step : formulas.steps) {
    if (step.tensor->reduction) reduced.insert(&step);
    for (const auto& [buffer, indices] : loop::loads_in(step.tensor->body)) {
      const Step* source = formulas.step_of(buffer);
      if (reduced.contains(source)) reduced.insert(&step);
      if (!source || reduced.contains(source) || step.product ||
          at_most(evaluations(*source), kTiny))
        continue;
      const Dim position = te::flatten(indices, buffer->type.shape);
      const auto moves = [&](const Symbol& axis) { return depends_on(position, axis); };
      if (!std::ranges::all_of(step.tensor->axes, moves)) return true;
    }
  }
  return false;
}

/// Whether each step but the first reads the one before, the second at several places, and the
/// tiles are many and each hold a short line of vectors, as of one row of an image.
bool is_a_short_stencil(const Formulas& formulas, const std::vector<SharedAxis>& shared,
                        int64_t slice, int64_t tiles) {
  constexpr int64_t kShort = 512;
  const std::vector<Step>& steps = formulas.steps;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    const te::Tensor& tensor = steps[i].tensor;
    if (tensor->reduction || tensor->axes.empty() ||
        !is_shared(shared, steps[i], tensor->axes.back()))
      return false;
    if (i > 0 && std::ranges::count(loop::loads_in(tensor->body), steps[i - 1].tensor,
                                    &loop::Load::buffer) < (i == 1 ? 2 : 1))
      return false;
  }
  return slice <= std::min(kShort, tiles / 16);
}

}  // namespace

std::vector<SharedAxis> find_shared_axes(const Formulas& formulas) {
  const Tracer tracer(formulas);
  const Step& last = *std::find_if(formulas.steps.rbegin(), formulas.steps.rend(),
                                   [](const Step& step) { return step.output.has_value(); });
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

bool is_shared(const std::vector<SharedAxis>& shared, const Step& step, const Symbol& axis) {
  return std::ranges::any_of(shared, [&](const SharedAxis& each) {
    return each.in.contains(&step) && each.in.at(&step) == axis;
  });
}

Dim evaluations(const Step& step) { return step.tensor->type.size() * depth_of(step); }

std::optional<std::string> objection_to_tiling(const Formulas& formulas,
                                               const std::vector<SharedAxis>& shared,
                                               const Target& target) {
  Dim total;
  int64_t longest_row = 1;
  int64_t largest_slice = 1;
  int64_t tiles = 1;
  for (const SharedAxis& axis : shared) tiles *= std::max<int64_t>(estimate(axis.extent), 1);

  const SharedAxis* rows = nullptr;
  for (const Step& step : formulas.steps) {
    if (step.is_panel || (!step.output && at_most(evaluations(step), kTiny))) continue;
    total += evaluations(step);
    int64_t slice = 1;
    for (const Symbol& axis : step.tensor->axes) {
      if (!is_shared(shared, step, axis)) slice *= estimate(axis.extent());
    }
    largest_slice = std::max(largest_slice, slice);
    longest_row = std::max(longest_row, estimate(depth_of(step)));
    if (!step.product) continue;

    const Product& product = *step.product;
    longest_row = std::max(longest_row, estimate(product.columns.extent()));
    if (!is_shared(shared, step, product.columns) && has_large_weights(step)) {
      return "each tile would read all of a product's weights";
    }
    if (!product.rows) continue;
    if (!is_shared(shared, step, product.columns) && copies_much_for_little(formulas, step, target))
      return "each tile would copy all of a product's right operand";
    const auto own = std::ranges::find_if(shared, [&](const SharedAxis& axis) {
      return axis.in.contains(&step) && axis.in.at(&step) == product.rows;
    });
    if (own == shared.end() || (rows && rows != &*own))
      return "the ops don't share a product's rows";
    rows = &*own;
  }

  if (!target.gpu && is_a_short_stencil(formulas, shared, largest_slice, tiles))
    return std::nullopt;
  if (broadcasts_a_plain_step(formulas))
    return "a value is broadcast along axes that tiles should cut";
  if (largest_slice == 1 || at_most(total, kSmall)) return std::nullopt;
  if (largest_slice > longest_row) return "a tile would hold more than one row of a value";
  // A product's tile is several rows tall.
  constexpr int64_t kFewTiles = 2;
  if (tiles < (rows ? 12 : 1) * kFewTiles && !at_most(total, 16 * kSmall)) {
    return "there would be too few tiles to share among threads";
  }
  return std::nullopt;
}

}  // namespace cinter::lower
