#include "loop/polling.h"

#include <algorithm>
#include <bit>

#include "base/overloaded.h"

namespace cinter::loop {
namespace {

/// Between two polls. They take from half a millisecond to some tens.
constexpr double kMostStores = 1 << 20;

/// The most stores that `block` may run, where those of a vector count as one.
double most_stores(const Block& block) {
  double stores = 0;
  for (const Stmt& stmt : block) {
    stores += match(
        stmt.form, [](const Store&) { return 1.0; },
        [](const For& s) {
          const int64_t iterations = s.kind == LoopKind::kVector ? 1 : most_iterations(s);
          return static_cast<double>(iterations) * most_stores(s.body);
        },
        [](const If& s) { return std::max(most_stores(s.then), most_stores(s.otherwise)); },
        [](const auto& s) {
          if constexpr (requires { s.body; }) return most_stores(s.body);
          return 0.0;
        });
  }
  return stores;
}

}  // namespace

std::optional<int64_t> polling_interval(const For& loop) {
  if (loop.kind != LoopKind::kSerial) return std::nullopt;
  const double stores = most_stores(loop.body);
  if (stores * static_cast<double>(most_iterations(loop)) <= kMostStores) return std::nullopt;
  // A poll is one load and one branch, which a body of this many stores hides.
  constexpr double kLargeBody = 8;
  if (stores >= kLargeBody) return 1;
  return static_cast<int64_t>(std::bit_floor(static_cast<std::uint64_t>(kMostStores / stores)));
}

}  // namespace cinter::loop
