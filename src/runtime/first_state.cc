#include "runtime/first_state.h"

#include <algorithm>
#include <optional>
#include <utility>

#include <fmt/core.h>

#include "base/signature.h"

namespace cinter {
namespace {

/// Nothing for a constant. The importer calls a size that has no name after its input and axis.
std::optional<std::string> name_of_size(const TensorInfo& port, std::size_t axis) {
  const auto* name = std::get_if<std::string>(&port.shape[axis]);
  if (name == nullptr) return std::nullopt;
  return name->empty() ? fmt::format("{}_{}", port.name, axis) : *name;
}

/// A value of `symbol` for which `guard` holds: its other side, or else the least.
std::optional<int64_t> solve(const Guard& guard, const Symbol& symbol, Bindings sizes) {
  constexpr int64_t kLargestTried = 1 << 16;
  const auto solves = [&](int64_t size) {
    sizes[symbol] = size;
    return size > 0 && size <= symbol.range().hi && holds(guard, sizes);
  };
  if (guard.relation != Guard::Relation::kAtMost) {
    for (const int64_t side : {evaluate(guard.lhs, sizes), evaluate(guard.rhs, sizes)}) {
      if (solves(side)) return side;
    }
  }
  for (int64_t size = 1; size <= kLargestTried; ++size) {
    if (solves(size)) return size;
  }
  return std::nullopt;
}

}  // namespace

std::set<std::size_t> FirstState::growing_axes(const TensorInfo& before, const TensorInfo& after) {
  std::set<std::size_t> axes;
  for (std::size_t axis = 0; axis < std::min(before.shape.size(), after.shape.size()); ++axis) {
    const auto* size = std::get_if<std::string>(&after.shape[axis]);
    if (size && (size->empty() || after.shape[axis] != before.shape[axis])) axes.insert(axis);
  }
  return axes;
}

FirstState::FirstState(std::vector<Part> parts, const std::vector<TensorInfo>& ports,
                       const NamedTensors& feeds)
    : parts_(std::move(parts)) {
  for (const TensorInfo& port : ports) {
    const auto fed = feeds.find(port.name);
    if (fed == feeds.end() || fed->second.shape().size() != port.shape.size()) continue;
    for (std::size_t axis = 0; axis < port.shape.size(); ++axis) {
      if (const auto name = name_of_size(port, axis))
        sizes_.emplace(*name, fed->second.shape()[axis]);
    }
  }
  for (const auto& [input, growing] : parts_) {
    for (std::size_t axis = 0; axis < input.shape.size(); ++axis) {
      const auto name = name_of_size(input, axis);
      if (name && sizes_.emplace(*name, 0).second) open_.insert(*name);
      if (name && growing.contains(axis)) growing_.insert(*name);
    }
  }
  // A size may change again as others settle, but guards that contradict must not go on for ever.
  changes_left_ = 8 * open_.size();
}

NamedTensors FirstState::zeros() const {
  NamedTensors tensors;
  for (const auto& [input, growing] : parts_) {
    std::vector<int64_t> shape;
    for (std::size_t axis = 0; axis < input.shape.size(); ++axis) {
      const auto name = name_of_size(input, axis);
      shape.push_back(name ? sizes_.at(*name) : std::get<int64_t>(input.shape[axis]));
    }
    const Tensor& tensor = tensors[input.name] = Tensor(input.dtype, shape);
    std::fill_n(tensor.data(), tensor.bytes(), std::byte{0});
  }
  return tensors;
}

bool FirstState::mend(const GuardError& error) {
  if (changes_left_ == 0) return false;
  const Guard& guard = error.guard;
  const bool is_bound = guard.relation == Guard::Relation::kAtMost;
  std::vector<Symbol> symbols = symbols_in(guard.lhs - guard.rhs);
  const bool is_alone = symbols.size() == 1;
  // A history is only made non-empty where the graph itself demands that.
  const bool may_grow = (is_alone || is_bound) && !is_assumption(guard);
  std::erase_if(symbols, [&](const Symbol& symbol) {
    return !open_.contains(symbol.name()) || (growing_.contains(symbol.name()) && !may_grow);
  });

  Bindings sizes = error.sizes;
  for (const Symbol& symbol : symbols) {
    const std::optional<int64_t> size = solve(guard, symbol, sizes);
    if (!size) {
      // It may be a factor of the one that can solve it.
      if (!growing_.contains(symbol.name())) sizes[symbol] = std::max<int64_t>(sizes[symbol], 1);
      continue;
    }
    sizes[symbol] = *size;
    for (const Symbol& changed : symbols) sizes_[changed.name()] = sizes.at(changed);
    if (is_alone && !is_bound) open_.erase(symbol.name());
    --changes_left_;
    return true;
  }
  return false;
}

}  // namespace cinter
