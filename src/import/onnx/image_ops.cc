// Convolutions and pools.

#include "import/onnx/image_ops.h"

#include <array>

#include "import/onnx/table.h"
#include "ops/convolution.h"
#include "ops/pooling.h"
#include "ops/windows.h"

namespace cinter::onnx_import {
namespace {

using namespace ops;

enum class AutoPad : std::uint8_t { kNotSet, kValid, kSameUpper, kSameLower };

AutoPad auto_pad(Call& call) {
  return call.choice<AutoPad>("auto_pad", {{"NOTSET", AutoPad::kNotSet},
                                           {"VALID", AutoPad::kValid},
                                           {"SAME_UPPER", AutoPad::kSameUpper},
                                           {"SAME_LOWER", AutoPad::kSameLower}});
}

/// An attribute of `count` values, each of which is at least `least`, and is that by default.
Ints geometry(Call& call, std::string_view name, std::size_t count, int64_t least) {
  const Ints values = call.find<Ints>(name).value_or(Ints(count, least));
  if (values.size() != count) {
    fail("attribute '{}' has {} values, and needs {}", name, values.size(), count);
  }
  for (const int64_t value : values) {
    if (value < least || value > kMaxDim) fail("attribute '{}' can't hold {}", name, value);
  }
  return values;
}

/// With the padding that the attribute 'pads' gives.
Windows windows_of(Call& call, const Ints& sizes) {
  const std::size_t count = sizes.size();
  const Ints strides = geometry(call, "strides", count, 1);
  const Ints dilations = geometry(call, "dilations", count, 1);
  const Ints pads = geometry(call, "pads", 2 * count, 0);
  Windows windows;
  for (std::size_t i = 0; i < count; ++i) {
    if (sizes[i] < 1 || sizes[i] > kMaxDim) fail("a window can't have {} cells", sizes[i]);
    windows.push_back({sizes[i], strides[i], dilations[i], pads[i], pads[count + i]});
  }
  return windows;
}

bool pads_to_same(Call& call) {
  const Ints pads = call.find<Ints>("pads").value_or(Ints());
  if (auto_pad(call) != AutoPad::kNotSet && pads != Ints(pads.size(), 0)) {
    fail("attributes 'auto_pad' and 'pads' can't both be set");
  }
  return auto_pad(call) == AutoPad::kSameUpper || auto_pad(call) == AutoPad::kSameLower;
}

Outputs convert_conv(Call& call) {
  const Value weights = call.input(1);
  return conv(call.input(0), weights, call.optional_input(2),
              sliding_windows(call, kernel_shape(call, weights)), call.integer("group", 1));
}

/// The lengths that a transposed convolution must give, if its padding is to follow from them.
std::optional<Shape> wanted_space(Call& call, const Windows& windows) {
  Shape space = space_of(call.input(0));
  if (const std::optional<Ints> declared = call.find<Ints>("output_shape")) {
    // Some exporters put the batch and the channels first.
    const std::size_t extra = declared->size() == space.size() + 2 ? 2 : 0;
    const Ints shape = geometry(call, "output_shape", space.size() + extra, 0);
    return Shape(shape.end() - std::ssize(space), shape.end());
  }
  if (!pads_to_same(call)) return std::nullopt;
  for (std::size_t i = 0; i < space.size(); ++i) space[i] *= windows[i].stride;
  return space;
}

Outputs convert_conv_transpose(Call& call) {
  const Value x = call.input(0);
  Windows windows = windows_of(call, kernel_shape(call, call.input(1)));
  expect_image(x, windows);
  const bool odd_cell_is_low = auto_pad(call) != AutoPad::kSameUpper;
  const Ints added = geometry(call, "output_padding", windows.size(), 0);
  const std::optional<Shape> wanted = wanted_space(call, windows);
  for (std::size_t i = 0; i < windows.size(); ++i) {
    op::Window& window = windows[i];
    if (wanted) {
      window.low = window.high = 0;
      const Dim excess = transposed_length(window, x.shape()[2 + i]) + added[i] - (*wanted)[i];
      // Missing elements are added at the end.
      window.low = floor_div(max(excess, 0) + (odd_cell_is_low ? 1 : 0), 2);
      window.high = excess - window.low;
    }
    window.high = window.high - added[i];
  }
  return conv_transpose(x, call.input(1), call.optional_input(2), windows,
                        call.integer("group", 1));
}

Outputs convert_deform_conv(Call& call) {
  const Value weights = call.input(1);
  return deform_conv(call.input(0), weights, call.optional_input(3),
                     sliding_windows(call, kernel_shape(call, weights)), call.integer("group", 1),
                     {call.input(2), call.optional_input(4), call.integer("offset_group", 1)});
}

Outputs convert_col2im(Call& call) {
  const Shape space = call.dims(1);
  const Windows windows = windows_of(call, call.ints(2));
  if (windows.empty() || windows.size() != space.size()) {
    fail("a block of {} axes doesn't fit the image {}", windows.size(), to_string(space));
  }
  return columns_to_image(call.input(0), space, windows);
}

Outputs convert_max_pool(Call& call) {
  const Value x = call.input(0);
  const Pool pool = pool_of(call);
  const CellOrder order =
      call.flag("storage_order") ? CellOrder::kColumnMajor : CellOrder::kRowMajor;
  if (!call.has_outputs_from(1)) return max_pool(x, pool);
  return std::vector{max_pool(x, pool), max_pool_indices(x, pool, order)};
}

Outputs convert_average_pool(Call& call) {
  return average_pool(call.input(0), pool_of(call), call.flag("count_include_pad"));
}

Outputs convert_lp_pool(Call& call) {
  return lp_pool(call.input(0), pool_of(call), call.integer("p", 2));
}

Outputs convert_global_lp_pool(Call& call) {
  const Value x = call.input(0);
  expect_rank_at_least(x, 2, "the input");
  return lp_norm(x, axes_from(2, x.rank()), call.integer("p", 2), kKeepDims);
}

Outputs convert_max_unpool(Call& call) {
  const Value x = call.input(0);
  const Windows windows = windows_of(call, call.get<Ints>("kernel_shape"));
  expect_image(x, windows);
  Shape shape = x.shape();
  for (std::size_t i = 0; i < windows.size(); ++i)
    shape[2 + i] = transposed_length(windows[i], shape[2 + i]);
  if (call.optional_input(2)) shape = call.dims(2);
  if (std::ssize(shape) != x.rank())
    fail("the shape {} doesn't fit {}", to_string(shape), to_string(x.type()));
  return max_unpool(x, call.input(1), shape);
}

Outputs convert_lrn(Call& call) {
  return local_response_norm(call.input(0), call.get<int64_t>("size"), call.real("alpha", 1e-4F),
                             call.real("beta", 0.75), call.real("bias", 1));
}

constexpr auto kConverters = std::to_array<Converter>({
    {"AveragePool", convert_average_pool},
    {"Col2Im", convert_col2im, 18},
    {"Conv", convert_conv},
    {"ConvTranspose", convert_conv_transpose},
    {"DeformConv", convert_deform_conv, 19},
    {"GlobalLpPool", convert_global_lp_pool},
    {"LRN", convert_lrn},
    {"LpPool", convert_lp_pool},
    {"MaxPool", convert_max_pool},
    {"MaxUnpool", convert_max_unpool, 9},
});

}  // namespace

Windows sliding_windows(Call& call, const Ints& sizes) {
  const Value x = call.input(0);
  Windows windows = windows_of(call, sizes);
  expect_image(x, windows);
  if (!pads_to_same(call)) return windows;
  const OddCell odd = auto_pad(call) == AutoPad::kSameUpper ? OddCell::kHigh : OddCell::kLow;
  for (std::size_t i = 0; i < windows.size(); ++i)
    windows[i] = pad_to_same(windows[i], x.shape()[2 + i], odd);
  return windows;
}

Pool pool_of(Call& call) {
  // With SAME padding, the output size does not depend on ceil_mode.
  return {sliding_windows(call, call.get<Ints>("kernel_shape")),
          call.flag("ceil_mode") && !pads_to_same(call)};
}

Ints kernel_shape(Call& call, Value weights) {
  expect_rank_at_least(weights, 3, "the weights");
  if (std::optional<Ints> declared = call.find<Ints>("kernel_shape")) return *std::move(declared);
  Ints sizes;
  for (const Dim& size : space_of(weights))
    sizes.push_back(static_size(size, "the size of the window"));
  return sizes;
}

Converters image_converters() { return kConverters; }

}  // namespace cinter::onnx_import
