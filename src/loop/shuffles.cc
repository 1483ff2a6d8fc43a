#include "loop/shuffles.h"

#include <algorithm>

namespace cinter::loop {

std::optional<std::vector<int>> shuffle_in(const Dim& position, const Symbol& axis, int lanes) {
  if (mod(axis.extent(), lanes) != 0) return std::nullopt;
  const Dim first = Symbol::index("vector", floor_div(axis.extent(), lanes)) * lanes;
  const Dim origin = substitute(position, {{axis, first}});
  std::vector<int> owners(lanes, -1);
  for (int lane = 0; lane < lanes; ++lane) {
    const Dim place = substitute(position, {{axis, first + lane}}) - origin;
    if (!place.is_constant() || place.value() < 0 || place.value() >= lanes ||
        owners[place.value()] >= 0)
      return std::nullopt;
    owners[place.value()] = lane;
  }
  return owners;
}

std::optional<Runs> runs_in(const Dim& position, const Symbol& axis, const Dim& first, int lanes) {
  constexpr int kLeastLength = 4;
  Runs result;
  std::vector<std::pair<std::size_t, int>> found;  // For each lane: its run, and its place in that.
  for (int lane = 0; lane < lanes; ++lane) {
    const Dim place = substitute(position, {{axis, first + lane}});
    auto run = std::ranges::find_if(
        result.runs, [&](const Runs::Run& each) { return each.start + each.length == place; });
    if (run == result.runs.end()) run = result.runs.insert(run, {place, 0});
    if (std::ssize(result.runs) * kLeastLength > std::max(lanes, 2 * kLeastLength))
      return std::nullopt;
    found.emplace_back(run - result.runs.begin(), run->length++);
  }
  for (auto [run, place] : found) {
    for (std::size_t before = 0; before < run; ++before) place += result.runs[before].length;
    result.places.push_back(place);
  }
  return result;
}

}  // namespace cinter::loop
