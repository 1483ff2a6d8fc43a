#include "cost/fusion.h"

#include <algorithm>

#include "cost/bands.h"
#include "fusion/winograd.h"
#include "graph/text.h"

namespace cinter::cost {
namespace {

// The time to compile a kernel grows faster than its size.
constexpr std::size_t kMaxOps = 192;
constexpr std::size_t kMaxStages = 24;

/// What the first steps towards a fusion may lose, since its later ones save launches and traffic.
constexpr double kInvestment = 1.05;

/// What one more kernel must save, for its memory and its time to compile. It is about 2 µs.
constexpr double kWorthAKernel = 2 * Machine::kCyclesToLaunch;

struct Cause {
  double Cycles::* cycles;
  const char* text;
};

constexpr auto kCauses = std::to_array<Cause>({
    {&Cycles::idling, "there would be too few tiles to share among threads"},
    {&Cycles::rereading_weights, "each tile would read all of a matmul's weights"},
    {&Cycles::spilling, "a tile would outgrow the caches"},
    {&Cycles::computing, "tiles would repeat work, or leave registers empty"},
});

}  // namespace

Forecast forecast(const Program& group, const Target& target) {
  const std::optional<BandPlan> bands = plan_bands(group, target);
  std::optional<KernelModel> kernel;
  if (!bands) kernel.emplace(group, target);
  const auto at = [&](double usual) {
    return kernel ? kernel->cycles(target.cores, usual)
                  : cycles_in_bands(bands.value(), target, target.cores, usual);
  };
  const bool is_open = !symbols_in(group).empty();
  Forecast result{{}, bands ? bands->links.size() : kernel.value().stages(), bands.has_value()};
  for (std::size_t i = 0; i < kUsualSizes.size(); ++i)
    result.cycles[i] = i == 0 || is_open ? at(kUsualSizes[i]) : result.cycles[0];
  return result;
}

double estimate_seconds(const Program& group, const Target& target, int threads) {
  if (fusion::as_winograd(group)) {
    // It only becomes one group where all that passes between its stages stays cached.
    const Cycles alone = KernelModel(group, target).cycles(1);
    return (alone.launching + (alone.computing + alone.moving) / threads) /
           Machine::kCyclesInASecond;
  }
  const std::optional<BandPlan> bands = plan_bands(group, target);
  const Cycles cycles =
      bands ? cycles_in_bands(*bands, target, threads) : KernelModel(group, target).cycles(threads);
  return cycles.total() / Machine::kCyclesInASecond;
}

bool idles_more(const Forecast& actual, const Forecast& hoped) {
  return std::ranges::equal(actual.cycles, hoped.cycles, [](const Cycles& a, const Cycles& b) {
    return a.idling > b.idling + b.total() / 2;
  });
}

std::optional<std::string> why_too_large(const Program& group) {
  if (group.nodes.size() <= kMaxOps) return std::nullopt;
  return fmt::format("it has {} ops, and the limit is {}", group.nodes.size(), kMaxOps);
}

std::optional<std::string> why_not_fuse(const Forecast& first, const Forecast& second,
                                        const Forecast& both, bool is_unfinished) {
  if (both.stages > kMaxStages) return "the kernel would be too large";
  for (std::size_t i = 0; i < kUsualSizes.size(); ++i) {
    const Cycles& a = first.cycles[i];
    const Cycles& b = second.cycles[i];
    const Cycles& fused = both.cycles[i];
    if (fused.total() <=
        (is_unfinished ? kInvestment : 1) * (a.total() + b.total()) + kWorthAKernel)
      continue;
    const auto growth = [&](const Cause& cause) {
      return fused.*cause.cycles - a.*cause.cycles - b.*cause.cycles;
    };
    return std::ranges::max(kCauses, {}, growth).text;
  }
  return std::nullopt;
}

}  // namespace cinter::cost
