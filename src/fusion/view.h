#pragma once

#include <vector>

#include "base/indices.h"

namespace cinter::fusion {

/// Where a value lies in a larger row-major buffer, its base. That gives it an offset and strides.
/// The columns 16 to 48 of a matrix [n, 64] have one cut: {.axis = 1, .start = 16, .extent = 64}.
/// With no cut, the value is all of the buffer.
struct View {
  struct Cut {
    int axis = 0;
    Dim start;
    Dim extent;  ///< Of the base.
  };

  std::vector<Cut> cuts;

  [[nodiscard]] bool is_whole() const { return cuts.empty(); }

  /// The view of a part of this value, whose own extent along the axis `cut` gives.
  [[nodiscard]] View part(const Cut& cut) const {
    View inner = *this;
    for (Cut& outer : inner.cuts) {
      if (outer.axis != cut.axis) continue;
      outer.start += cut.start;
      return inner;
    }
    inner.cuts.push_back(cut);
    return inner;
  }

  [[nodiscard]] View part(const std::vector<Cut>& along_several) const {
    View inner = *this;
    for (const Cut& cut : along_several) inner = inner.part(cut);
    return inner;
  }

  [[nodiscard]] Shape base_of(Shape shape) const {
    for (const Cut& cut : cuts) shape[cut.axis] = cut.extent;
    return shape;
  }

  [[nodiscard]] std::vector<Dim> in_base(std::vector<Dim> indices) const {
    for (const Cut& cut : cuts) indices[cut.axis] += cut.start;
    return indices;
  }
};

/// One for each argument of a kernel, inputs first, or none if all are whole.
using Views = std::vector<View>;

}  // namespace cinter::fusion
