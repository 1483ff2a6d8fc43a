// The heads of object detectors.

#include <algorithm>
#include <array>
#include <limits>

#include "import/paddle/table.h"
#include "ops/attention.h"
#include "ops/detection.h"

namespace cinter::paddle_import {
namespace {

using namespace ops;

/// Returns rows of (class, score, box), then each row's index among the boxes of all images, and
/// then the count for each image.
Outputs convert_multiclass_nms(Call& call) {
  call.expect("normalized", 1);
  call.expect("nms_eta", 1);
  Builder& builder = call.builder();
  const Value boxes = call.tensor("bboxes");
  Value scores = call.tensor("scores");
  expect_rank(boxes, 3, "the boxes");
  expect_rank(scores, 3, "the scores");
  if (const int64_t background = call.integer("background_label", 0); background >= 0) {
    scores = where(equal(positions(builder, scores.shape(), 1), size_value(builder, background)),
                   -std::numeric_limits<double>::infinity(), scores);
  }
  const auto limit = [&](std::string_view name) {
    const int64_t count = call.integer(name);
    return count < 0 ? std::nullopt : std::optional(count);
  };
  // A box whose corners are swapped overlaps no other.
  const Value low = slice(boxes, -1, 0, 2);
  const Value corners = concat({low, maximum(low, slice_range(boxes, -1, 2, INT64_MAX))}, -1);
  const Value found =
      non_max_suppression(corners, scores, BoxFormat::kOppositeCorners,
                          {.limit = size_value(builder, limit("keep_top_k").value_or(kMaxDim)),
                           .overlap = call.scalar("nms_threshold", DType::kF32),
                           .score = call.scalar("score_threshold", scores.dtype()),
                           .candidates = limit("nms_top_k"),
                           .image_limit = limit("keep_top_k")});

  const Values columns = split(found, 1, {1, 1, 1});
  const Value image = columns[0];
  const Value rows =
      concat({cast(columns[1], boxes.dtype()), unsqueeze(gather_nd(scores, found), {1}),
              gather_nd(boxes, concat({image, columns[2]}, 1))},
             1);
  const Value places = image * size_value(builder, boxes.shape()[1]) + columns[2];
  const Value counts = sum(cast(equal(image, arange(builder, boxes.shape()[0])), DType::kI32), {0});
  return std::vector<Values>{{rows}, {cast(places, DType::kI32)}, {counts}};
}

/// Each anchor has channels for a centre, a size, a confidence and the classes.
Outputs convert_yolo_box(Call& call) {
  call.ignore("iou_aware_factor");
  Builder& builder = call.builder();
  Value x = call.tensor();
  expect_rank(x, 4, "the input");
  const DType dtype = x.dtype();
  const Shape given = x.shape();
  const Value anchors = reshape_inferring(call.constant("anchors", dtype), {-1, 1, 1, 2});
  const Dim classes = call.dim("class_num");
  x = move_axis(reshape(x, {given[0], anchors.shape()[0], 5 + classes, given[2], given[3]}), 2, -1);
  const Values parts = split(x, -1, {2, 2, 1, classes});

  // The last axis of each of these has x and then y.
  const Value grid = implicit_cast(size_vector(builder, {given[3], given[2]}), dtype);
  const Value cell = implicit_cast(concat(broadcast_together({positions(builder, x.shape(), 3),
                                                              positions(builder, x.shape(), 2)}),
                                          -1),
                                   dtype);
  const Value sizes = with_shape(call.tensor("imgsize"), {given[0], 2}, "the images' sizes");
  const Value image = unsqueeze(flip(implicit_cast(sizes, dtype), 1), {1, 2, 3});
  const double reach = call.real("scale_x_y", 1);
  const Value centre = (cell + sigmoid(parts[0]) * reach - (reach - 1) / 2) * image / grid;
  const Value half = exp(parts[1]) * anchors * image / (grid * call.real("downsample_ratio")) / 2;
  const Value boxes =
      call.flag("clip_bbox", true)
          ? concat({maximum(centre - half, 0), minimum(centre + half, image - 1)}, -1)
          : concat({centre - half, centre + half}, -1);

  const Value confidence = sigmoid(parts[2]);
  const auto listed = [&](Value y) {
    return Values{reshape(where(less(confidence, call.real("conf_thresh")), 0, y),
                          {given[0], anchors.shape()[0] * given[2] * given[3], y.shape().back()})};
  };
  return std::vector<Values>{listed(boxes), listed(confidence * sigmoid(parts[3]))};
}

/// The boxes of each image follow those of the one before, and `boxes_num` counts them.
Outputs convert_roi_align(Call& call) {
  const Value boxes = call.tensor("boxes");
  expect_rank(boxes, 2, "the boxes");
  const Value ends = cumsum(cast(call.tensor("boxes_num"), DType::kI64), 0);
  const Value is_later = less_equal(ends, positions(call.builder(), boxes.shape(), 0));
  return roi_align(call.tensor(),
                   {.images = sum(cast(is_later, DType::kI64), {1}),
                    .boxes = boxes,
                    .scale = call.real("spatial_scale", 1),
                    .height = call.integer("pooled_height"),
                    .width = call.integer("pooled_width")},
                   {.points = std::max<int64_t>(call.integer("sampling_ratio", 0), 0),
                    .half_pixel = call.flag("aligned")});
}

constexpr auto kConverters = std::to_array<Converter>({
    {"multiclass_nms3", convert_multiclass_nms, "bboxes scores", "out index nmsroisnum"},
    {"roi_align", convert_roi_align, "x boxes boxes_num"},
    {"yolo_box", convert_yolo_box, "x imgsize", "boxes scores"},
});

}  // namespace

Converters detection_converters() { return kConverters; }

}  // namespace cinter::paddle_import
