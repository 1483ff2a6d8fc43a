#pragma once

#include <optional>
#include <vector>

#include "cost/time.h"
#include "fusion/bands.h"

namespace cinter::cost {

/// How a chain of convolutions and pools runs, a band of rows in each task.
struct BandPlan {
  struct Link {
    fusion::GroupBody whole;
    fusion::Band band;
    int fed_at = -1;  ///< The band's input that the link before gives, if any.

    [[nodiscard]] const Type& result() const {
      return whole.program.type(whole.program.outputs.front().value);
    }
    [[nodiscard]] int64_t most_rows() const { return band.count.range().hi; }
  };

  std::vector<Link> links;
};

/// Bands are as tall as keeps them in the second-level cache. Nothing unless `group` is a chain
/// whose images would each leave that cache.
[[nodiscard]] std::optional<BandPlan> plan_bands(const Program& group, const Target& target,
                                                 const Choices& choices = {});

/// As `KernelModel::cycles`. It counts the halos, which neighbouring bands both compute.
[[nodiscard]] Cycles cycles_in_bands(const BandPlan& plan, const Target& target, int threads,
                                     double usual = 1);

}  // namespace cinter::cost
