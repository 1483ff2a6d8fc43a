#include "cost/bands.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "base/dim_bounds.h"
#include "base/rounding.h"

namespace cinter::cost {
namespace {

using namespace fusion;

/// For bands of `rows` in the last image.
std::optional<BandPlan> with_bands_of(const std::vector<GroupBody>& chain, int64_t rows) {
  BandPlan plan;
  for (auto i = std::ssize(chain); i-- > 0;) {
    std::optional<Band> band = band_of(chain[i].program, rows);
    if (!band) return std::nullopt;
    BandPlan::Link& link = *plan.links.insert(plan.links.begin(), {chain[i], *std::move(band)});
    for (int at = 0; i > 0 && at < std::ssize(link.band.inputs); ++at) {
      const auto& [input, part] = link.band.inputs[at];
      if (chain[i].inputs[input] != chain[i - 1].outputs.front()) continue;
      const Program& before = chain[i - 1].program;
      const bool is_batch = before.type(before.outputs.front().value).shape.front() != 1;
      if (link.fed_at >= 0 || part.axis != 1 || part.of_one_image != is_batch) return std::nullopt;
      link.fed_at = at;
      rows = range_of(part.count).hi;
    }
    if (i > 0 && (link.fed_at < 0 || rows > kMaxDim)) return std::nullopt;
  }
  return plan;
}

double row_bytes(const Type& image) {
  const Type row{image.dtype, {image.shape.begin() + 2, image.shape.end()}};
  return static_cast<double>(estimate(row.bytes()));
}

/// What a task keeps coming back to: its bands, and all the weights.
double footprint(const BandPlan& plan) {
  double bytes = 0;
  for (const BandPlan::Link& link : plan.links) {
    if (&link != &plan.links.back())
      bytes += static_cast<double>(link.most_rows()) * row_bytes(link.result());
    const Program& program = link.whole.program;
    for (const auto& [input, part] : link.band.inputs) {
      if (part.axis >= 0 || part.of_one_image) continue;
      bytes += static_cast<double>(estimate(program.type(program.inputs[input].value).bytes()));
    }
  }
  return bytes;
}

/// A chain of pointwise layers shares its rows, and needs no bands.
bool has_windows(const Node& node) {
  const auto* convolution = node.as<op::Convolution>();
  const auto is_wide = [](const op::Window& window) { return window.size > 1; };
  return convolution ? std::ranges::any_of(convolution->windows, is_wide)
                     : node.as<op::ReduceWindow>() != nullptr;
}

}  // namespace

std::optional<BandPlan> plan_bands(const Program& group, const Target& target,
                                   const Choices& choices) {
  if (target.gpu || std::ranges::none_of(group.nodes, has_windows)) return std::nullopt;
  const std::vector<GroupBody> chain = split_chain(group);
  const auto bytes = [&](std::size_t i) {
    return estimate(group.type(chain[i].outputs[0]).bytes());
  };
  for (std::size_t i = 0; i + 1 < chain.size(); ++i) {
    // A chain ends best at a bottleneck, which leaves the large image after it to the next chain.
    const bool is_bottleneck = i > 0 && bytes(i) < std::min(bytes(i - 1), bytes(i + 1));
    // Taking only images of twice this size cost MobileNetV2 3%.
    if (is_bottleneck || bytes(i) < target.l2_bytes * target.cores / 4) return std::nullopt;
  }
  const std::optional<BandPlan> one = chain.empty() ? std::nullopt : with_bands_of(chain, 1);
  const std::optional<BandPlan> two = one ? with_bands_of(chain, 2) : std::nullopt;
  if (!two) return std::nullopt;
  // On seven mobile nets, bands of 70% of the cache were no faster than those of half.
  const double room = static_cast<double>(target.l2_bytes) / 2 - footprint(*one);
  const Shape& shape = one->links.back().result().shape;
  const int64_t height = estimate(shape[1]);
  if (room < 0 || height == 0) return std::nullopt;
  if (choices.band_rows > 0) return with_bands_of(chain, choices.band_rows);
  const double more = room / std::max(footprint(*two) - footprint(*one), 1.0);
  int64_t bands = divide_up(height, 1 + static_cast<int64_t>(more));
  // An open batch may be one image, whose bands must then go round evenly.
  const int64_t images = shape[0].is_constant() ? shape[0].value() : 1;
  while (images * bands % target.cores != 0 && bands < std::min(height, int64_t{8} * target.cores))
    ++bands;
  return with_bands_of(chain, divide_up(height, bands));
}

Cycles cycles_in_bands(const BandPlan& plan, const Target& target, int threads, double usual) {
  const auto count = [&](const Dim& size) {
    return std::max(value_if_sizes_are(size, usual), 1.0);
  };
  const BandPlan::Link& last = plan.links.back();
  const double height = count(last.result().shape[1]);
  const double bands = std::ceil(height / static_cast<double>(last.most_rows()));
  Cycles sum{.launching = Machine::kCyclesToLaunch};
  for (const BandPlan::Link& link : plan.links) {
    std::vector<std::size_t> cached;
    if (link.fed_at >= 0) cached.push_back(link.band.inputs[link.fed_at].first);
    if (&link != &last) cached.push_back(link.whole.inputs.size());
    const Cycles own = KernelModel(link.whole.program, target).cycles(threads, usual, cached);
    const double rows = count(link.result().shape[1]);
    const double halo = std::max(static_cast<double>(link.most_rows()) -
                                     rows / height * static_cast<double>(last.most_rows()),
                                 0.0);
    const double repeats = 1 + halo * (bands - 1) / rows;
    sum.computing += own.computing * repeats;
    sum.spilling += own.spilling * repeats;
    sum.moving += own.moving;
    sum.rereading_weights += own.rereading_weights;
  }
  const double tasks = count(last.result().shape[0]) * bands;
  sum.idling = (sum.total() - sum.launching) * (std::ceil(tasks / threads) * threads / tasks - 1);
  return sum;
}

}  // namespace cinter::cost
