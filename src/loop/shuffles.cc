#include "loop/shuffles.h"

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

}  // namespace cinter::loop
