#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "fusion/group_body.h"

/// Overlapped tiling, as Halide and PolyMage do it. A group that is a chain of convolutions and
/// pools shares no axis of its images, since a window reads its neighbours' rows. But a band of the
/// last image needs only a band of each earlier one, with a halo:
///
///     y = pointwise(depthwise_3x3(pointwise(x)))
///     rows 8 to 15 of y  <=  rows 8 to 15 of the depthwise  <=  rows 7 to 16 of the first
///     pointwise
///
/// Each link of the chain is rewritten as a program for one band, which is lowered as any other.
namespace cinter::fusion {

/// The group cut at each computed operand of a convolution or a pool, first link first. Each link
/// reads the one result of the link before, and inputs of the group. It is empty unless the group
/// is such a chain, and only its last link has outputs.
[[nodiscard]] std::vector<GroupBody> split_chain(const Program& group);

/// What a band has of a value.
struct Rows {
  bool of_one_image = false;  ///< Axis 0 is the batch, and is cut too.
  int axis = -1;              ///< That of the rows, if it has one.
  Dim first = {};
  Dim count = {};

  bool operator==(const Rows&) const = default;
};

/// A link, for `count` rows of its results from `first` on. Those are on axis 1.
struct Band {
  Program program;
  Symbol first;
  Symbol count;
  /// For each of the program's inputs: which of the link's it is a part of, and what part.
  std::vector<std::pair<std::size_t, Rows>> inputs;
  /// How much of each padding lies in this band. Each is a formula of the symbols before it.
  std::vector<std::pair<Symbol, Dim>> paddings;
};

/// Nothing if some op of `link` mixes all the rows, or moves them.
[[nodiscard]] std::optional<Band> band_of(const Program& link, int64_t most_rows);

}  // namespace cinter::fusion
