#pragma once

#include "ops/ops.h"

/// Transposed and deformable convolution, im2col and col2im.
namespace cinter::ops {

/// Adds `x[i] * weights[k]` to output element `i * stride + k * dilation`. A window's `low` and
/// `high` are elements to crop from the ends of that, or if negative, to add. The weights are
/// [channels, outputs / groups, window...].
///
/// It is one ordinary convolution (a sub-pixel convolution), which computes each phase of the
/// stride as separate channels that are then interleaved. With stride 2, the even outputs use the
/// even taps and the odd outputs the odd ones. The kernel is padded to a multiple of the stride
/// with zero weights, which an infinite input turns into NaN, so such results are computed again.
Value conv_transpose(Value x, Value weights, Value bias, const Windows& windows, int64_t groups);

/// The length of a transposed convolution's result.
[[nodiscard]] Dim transposed_length(const op::Window& window, const Dim& length);

/// The offset of each kernel tap at each output position, for each of `groups` channel groups.
struct Deformation {
  Value offsets;  ///< [batch, groups * taps * spatial rank, output space...].
  Value mask;     ///< [batch, groups * taps, output space...]. Scales the samples. May be absent.
  int64_t groups = 1;
};

/// As `conv`, but it samples the input at the offset taps, by linear interpolation.
Value deform_conv(Value x, Value weights, Value bias, const Windows& windows, int64_t groups,
                  const Deformation& deformation);

/// im2col, as [batch, channels * taps, output positions]. The padding holds zeros.
Value image_to_columns(Value x, const Windows& windows);
/// col2im: scatter-adds [batch, channels * taps, positions] into images of spatial size `space`.
Value columns_to_image(Value columns, const Shape& space, const Windows& windows);

}  // namespace cinter::ops
