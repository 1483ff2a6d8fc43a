#pragma once

#include <optional>

#include "ops/ops.h"

/// Ops on the boxes of object detectors.
namespace cinter::ops {

enum class BoxFormat : std::uint8_t { kOppositeCorners, kCentreAndSize };

/// The values have rank 0.
struct Suppression {
  Value limit;    ///< The most boxes to keep of one class in one image.
  Value overlap;  ///< The most intersection over union that two kept boxes may have.
  Value score;    ///< What a box's score must exceed. May be absent.
  /// Only so many of the best boxes of one class in one image compete.
  std::optional<int64_t> candidates = {};
  /// The most boxes to keep of all classes in one image. Of equal ones, the first class wins.
  std::optional<int64_t> image_limit = {};
};

/// Keeps the best-scoring boxes that overlap no better one that is kept. `boxes` is [images, boxes,
/// 4] and `scores` is [images, classes, boxes]. The result is i64[count, 3]: the image, class and
/// box, in the order of image, class and falling score. The count is a new symbol.
Value non_max_suppression(Value boxes, Value scores, BoxFormat format, const Suppression& rules);

/// Parts of images, each of which is cut into `height` by `width` bins.
struct Regions {
  Value images;      ///< Which image each lies in.
  Value boxes;       ///< [regions, 4]: left, top, right and bottom.
  double scale = 1;  ///< The image's cells for each unit of the boxes.
  int64_t height = 1;
  int64_t width = 1;
};

/// The greatest cell that each bin touches, or 0 if it touches none.
Value max_roi_pool(Value x, const Regions& regions);

struct RoiSampling {
  /// The points along each side of a bin. With 0, there is about one for each cell.
  int64_t points = 0;
  /// The centre of the first cell is at 0.5 of the boxes. Otherwise it is at 0, and a box is at
  /// least one cell across.
  bool half_pixel = true;
  /// Gives the greatest of the weighted cells, and not the mean of the interpolated points.
  bool greatest = false;
};

Value roi_align(Value x, const Regions& regions, const RoiSampling& sampling);

}  // namespace cinter::ops
