#pragma once

#include "ops/ops.h"

/// The relatives of `conv`.
namespace cinter::ops {

/// Adds `x[i] * weights[k]` to cell `i * stride + k * dilation`. A window's `low` and `high` are
/// cells to drop from the ends of that, or if negative, to add. The weights are [channels,
/// outputs / groups, window...].
///
/// It is one ordinary convolution, which gives each phase of the strides as channels of its own. A
/// window is filled up to whole strides with zero weights, which an infinite input turns into NaN.
Value conv_transpose(Value x, Value weights, Value bias, const Windows& windows, int64_t groups);

/// The length of a transposed convolution's result.
[[nodiscard]] Dim transposed_length(const op::Window& window, const Dim& length);

/// How far each cell of the window is moved at each place, for each of `groups` runs of channels.
struct Deformation {
  Value offsets;  ///< [batch, groups * cells * axes of space, places...].
  Value mask;     ///< [batch, groups * cells, places...], which scales what is read. May be absent.
  int64_t groups = 1;
};

/// As `conv`, but it interpolates linearly at the moved cells.
Value deform_conv(Value x, Value weights, Value bias, const Windows& windows, int64_t groups,
                  const Deformation& deformation);

/// The cells of each window, as [batch, channels * cells, places]. The padding holds zeros.
Value image_to_columns(Value x, const Windows& windows);
/// Adds up [batch, channels * cells, places] into images of `space`, each where the window has it.
Value columns_to_image(Value columns, const Shape& space, const Windows& windows);

}  // namespace cinter::ops
