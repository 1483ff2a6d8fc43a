#pragma once

#include <optional>

#include "ops/ops.h"

/// Ops on the boxes of object detectors.
namespace cinter::ops {

enum class BoxFormat : std::uint8_t { kOppositeCorners, kCentreAndSize };

/// The values have rank 0.
struct Suppression {
  Value limit;    ///< The most boxes to keep of one class in one image.
  Value overlap;  ///< The largest IoU that two kept boxes may have.
  Value score;    ///< What a box's score must exceed. May be absent.
  /// Only this many of the best boxes of one class in one image are considered.
  std::optional<int64_t> candidates = {};
  /// The most boxes to keep of all classes in one image. Ties go to the first class.
  std::optional<int64_t> image_limit = {};
};

/// Keeps the best-scoring boxes that overlap no better one that is kept. `boxes` is [images, boxes,
/// 4] and `scores` is [images, classes, boxes]. The result is i64[count, 3]: the image, class and
/// box, in the order of image, class and falling score. The count is a new symbol.
Value non_max_suppression(Value boxes, Value scores, BoxFormat format, const Suppression& rules);

/// Regions of interest, each of which is cut into `height` by `width` bins.
struct Regions {
  Value images;      ///< Which image each lies in.
  Value boxes;       ///< [regions, 4]: left, top, right and bottom.
  double scale = 1;  ///< Pixels per unit of the box coordinates: ONNX's spatial_scale.
  int64_t height = 1;
  int64_t width = 1;
};

/// The largest pixel that each bin touches, or 0 if it touches none.
Value max_roi_pool(Value x, const Regions& regions);

struct RoiSampling {
  /// The sampling points along each side of a bin. With 0, there is about one per pixel.
  int64_t points = 0;
  /// The centre of the first pixel is at box coordinate 0.5. Otherwise it is at 0, and a box is at
  /// least one pixel across.
  bool half_pixel = true;
  /// Takes the maximum of the weighted pixels, not the mean of the interpolated points.
  bool greatest = false;
};

Value roi_align(Value x, const Regions& regions, const RoiSampling& sampling);

}  // namespace cinter::ops
