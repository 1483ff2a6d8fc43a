#pragma once

#include <vector>

#include "ops/ops.h"

/// `resize` in all its forms.
namespace cinter::ops {

/// The ratio `outputs / inputs`, both f64 of rank 0. They are kept separate so that a coordinate is
/// multiplied before it is divided, and one that lies exactly between two pixels comes out exactly
/// so.
struct Scale {
  Value outputs;
  Value inputs;
};

struct ResampledAxis {
  int axis = 0;
  Dim length;
  /// Absent where the axis stays as it is.
  std::optional<Scale> scale;
  /// If present, these replace the alignment. They are f64 of rank 0: the centres of the first and
  /// last output pixels, where those of the input are 0 and 1.
  Value crop_start = {};
  Value crop_end = {};
};

[[nodiscard]] std::vector<ResampledAxis> resampled_axes(Value x,
                                                        const std::vector<ResizedAxis>& axes);

/// Whether a result that keeps its aspect ratio lies inside the lengths asked for, or covers them.
enum class Fit : std::uint8_t { kInside, kCovering };

/// The axes, with one scale for all.
[[nodiscard]] std::vector<ResampledAxis> keeping_aspect_ratio(Value x,
                                                              const std::vector<ResizedAxis>& axes,
                                                              Fit fit);

struct ResizeOptions {
  Resampling resampling;
  /// Where an axis shrinks, a linear or cubic filter is widened to match.
  bool antialias = false;
  /// Is added to every point of an axis whose scale is not 1.
  double shift = 0;
  /// What a crop gives outside the input.
  double outside = 0;
};

/// Interpolated integers are rounded to the nearest value of the dtype.
Value resample(Value x, const std::vector<ResampledAxis>& axes, const ResizeOptions& options);

}  // namespace cinter::ops
