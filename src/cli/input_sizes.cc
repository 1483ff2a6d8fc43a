#include "cli/input_sizes.h"

#include <algorithm>
#include <iterator>
#include <set>
#include <utility>
#include <vector>

#include "base/error.h"

namespace cinter::cli {
namespace {

constexpr int64_t kUsualSize = 128;
/// How far from its first value the search takes a size.
constexpr int64_t kReach = 1 << 14;

/// The sizes that the given tensors show. A wrong tensor is left for the run to report.
Bindings given_sizes(std::span<const Port> inputs, const NamedTensors& given) {
  Bindings sizes;
  for (const auto& [name, type] : inputs) {
    const auto found = given.find(name);
    if (found == given.end() || found->second.rank() != type.rank()) continue;
    for (int axis = 0; axis < type.rank(); ++axis) {
      if (const auto symbol = as_symbol(type.shape[axis])) {
        sizes.emplace(*symbol, found->second.shape()[axis]);
      }
    }
  }
  return sizes;
}

/// The default sizes. A symbol that only occurs as the first of several axes is taken for a batch.
Bindings usual_sizes(std::span<const Port> inputs) {
  Bindings sizes;
  for (const Port& input : inputs) {
    for (int axis = 0; axis < input.type.rank(); ++axis) {
      const int64_t usual = axis == 0 && input.type.rank() > 1 ? 1 : kUsualSize;
      for (const Symbol& symbol : symbols_in(input.type.shape[axis])) {
        sizes[symbol] =
            std::max(sizes[symbol], std::clamp(usual, symbol.range().lo, symbol.range().hi));
      }
    }
  }
  return sizes;
}

/// Satisfies one guard at a time by changing one size, and never breaks an earlier guard. With a
/// guard n <= 100, it steps outwards from 128 until it reaches 100.
class Search {
 public:
  Search(Bindings sizes, std::set<Symbol> open)
      : sizes_(std::move(sizes)), open_(std::move(open)) {}

  void satisfy(const Guard& guard) {
    if (!is_decided(guard, sizes_)) return;
    passed_.push_back(&guard);
    if (holds(guard, sizes_)) return;

    std::vector<Symbol> movable;
    std::ranges::copy_if(open_, std::back_inserter(movable), [&](const Symbol& symbol) {
      return depends_on(guard.lhs, symbol) || depends_on(guard.rhs, symbol);
    });
    if (movable.empty()) {  // The given tensors are at fault, and the run says so.
      passed_.pop_back();
    } else if (!mend(guard, movable)) {
      fail("found no sizes for random inputs with {} {} {}; set them with --dim {}=N or --shape",
           to_string(guard.lhs), name_of(guard.relation), to_string(guard.rhs), movable[0].name());
    }
  }

  [[nodiscard]] const Bindings& sizes() const { return sizes_; }

 private:
  bool mend(const Guard& guard, std::span<const Symbol> movable) {
    for (int64_t step = 1; step <= kReach; ++step) {
      for (const Symbol& symbol : movable) {
        const int64_t size = sizes_.at(symbol);
        if (try_size(symbol, size - step) || try_size(symbol, size + step)) return true;
      }
    }
    // A size that is too far to step to may simply be the other side.
    return std::ranges::any_of(movable, [&](const Symbol& symbol) {
      return try_size(symbol, evaluate(guard.lhs, sizes_)) ||
             try_size(symbol, evaluate(guard.rhs, sizes_));
    });
  }

  /// An empty input would satisfy most guards and measure nothing, so 0 is never tried.
  bool try_size(const Symbol& symbol, int64_t size) {
    if (size < std::max<int64_t>(symbol.range().lo, 1) || size > symbol.range().hi) return false;
    const int64_t before = std::exchange(sizes_.at(symbol), size);
    // The newest guard is the likeliest to fail.
    if (std::all_of(passed_.rbegin(), passed_.rend(),
                    [&](const Guard* guard) { return holds(*guard, sizes_); })) {
      return true;
    }
    sizes_.at(symbol) = before;
    return false;
  }

  Bindings sizes_;
  std::set<Symbol> open_;
  std::vector<const Guard*> passed_;
};

}  // namespace

Bindings choose_sizes(const Program& program, const NamedTensors& given) {
  const std::vector<Port> inputs = program.ports(program.inputs);
  Bindings sizes = given_sizes(inputs, given);
  std::set<Symbol> open;
  for (const auto& [symbol, size] : usual_sizes(inputs)) {
    if (sizes.emplace(symbol, size).second) open.insert(symbol);
  }
  Search search(std::move(sizes), std::move(open));
  for (const Guard& guard : program.guards) search.satisfy(guard);
  return search.sizes();
}

}  // namespace cinter::cli
