// The ops of com.microsoft on images whose channels come last. ONNX Runtime writes them for
// diffusion models and for quantised ones.

#include <array>

#include "import/onnx/table.h"
#include "import/onnx/transformer_ops.h"

namespace cinter::onnx_import {
namespace {

using namespace ops;

/// Converts the node as `op`, whose channels come first.
Value convert_channels_last(std::string_view op, Call& call) {
  call.replace_input(0, move_axis(call.input(0), -1, 1));
  return move_axis(convert_as(op, call).front(), 1, -1);
}

Outputs convert_conv(Call& call) {
  call.replace_input(1, move_axis(call.input(1), -1, 1));
  return convert_channels_last("Conv", call);
}

Outputs convert_max_pool(Call& call) { return convert_channels_last("MaxPool", call); }

Outputs convert_qlinear_conv(Call& call) {
  return (call.flag("channels_last") ? convert_channels_last("QLinearConv", call)
                                     : convert_as("QLinearConv", call).front());
}

int64_t channel_axis(Call& call) { return call.flag("channels_last", true) ? -1 : 1; }

/// `x` has its channels first, and the result has the layout and the dtype of the node's input.
Value normalize_groups(Call& call, Value x) {
  const Value y = group_norm(x, call.get<int64_t>("groups"), call.input(1), call.input(2),
                             call.real("epsilon", 1e-5F));
  return implicit_cast(move_axis(call.flag("activation") ? silu(y) : y, 1, channel_axis(call)),
                       call.input(0).dtype());
}

Value channels_first(Call& call, int i) {
  return widen(move_axis(call.input(i), channel_axis(call), 1));
}

Outputs convert_group_norm(Call& call) { return normalize_groups(call, channels_first(call, 0)); }

Outputs convert_skip_group_norm(Call& call) {
  expect_rank(call.input(0), 4, "the input");
  Value x = channels_first(call, 0);
  const Value skip = channels_first(call, 3);
  x = x + broadcast_to(skip.rank() == 2 ? unsqueeze(skip, {2, 3}) : skip, x.shape());
  if (const Value bias = call.optional_input(4))
    x = x + unsqueeze(widen(with_shape(bias, {x.shape()[1]}, "the bias")), {1, 2});
  return std::vector{normalize_groups(call, x),
                     implicit_cast(move_axis(x, 1, channel_axis(call)), call.input(0).dtype())};
}

constexpr auto kConverters = std::to_array<Converter>({
    {"com.microsoft.GroupNorm", convert_group_norm},
    {"com.microsoft.NhwcConv", convert_conv},
    {"com.microsoft.NhwcMaxPool", convert_max_pool},
    {"com.microsoft.QLinearConv", convert_qlinear_conv},
    {"com.microsoft.SkipGroupNorm", convert_skip_group_norm},
});

}  // namespace

Converters microsoft_image_converters() { return kConverters; }

}  // namespace cinter::onnx_import
