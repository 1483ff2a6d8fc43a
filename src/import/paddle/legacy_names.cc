#include "import/paddle/legacy_names.h"

#include <algorithm>
#include <array>
#include <ranges>

namespace cinter::paddle_import {
namespace {

struct Renaming {
  std::string_view old;
  std::string_view now;
  /// Words of the form `old=new`, for slots and attributes, after `plain`.
  std::string_view arguments = {};
};

constexpr std::string_view kReduction = "dim=axis keep_dim=keepdim out_dtype=dtype";
constexpr std::string_view kResize = "size=size_tensor";

constexpr auto kRenamings = std::to_array<Renaming>({
    {"addmm", "addmm", "input=addend"},
    {"affine_grid", "affine_grid", "outputshape=output_shape"},
    {"arg_max", "argmax"},
    {"arg_min", "argmin"},
    {"assign_value", "assign_value",
     "bool_values=values fp32_values=values fp64_values=values int32_values=values "
     "int64_values=values"},
    {"bicubic_interp_v2", "bicubic_interp", kResize},
    {"bilinear_interp_v2", "bilinear_interp", kResize},
    {"brelu", "hardtanh"},
    {"cast", "cast", "out_dtype=dtype"},
    {"conditional_block", "conditional_block", "cond=condition"},
    {"deformable_conv_v1", "deformable_conv"},
    {"dropout", "dropout", "dropout_prob=p dropout_implementation=mode"},
    {"einsum", "einsum", "operands=x"},
    {"elementwise_add", "add"},
    {"elementwise_div", "divide"},
    {"elementwise_floordiv", "floor_divide"},
    {"elementwise_max", "maximum"},
    {"elementwise_min", "minimum"},
    {"elementwise_mod", "remainder"},
    {"elementwise_mul", "multiply"},
    {"elementwise_sub", "subtract"},
    {"expand_as_v2", "expand_as"},
    {"expand_v2", "expand", "expand_shapes=shape"},
    {"fill_any_like", "full_like"},
    {"fill_constant", "full"},
    {"fill_constant_batch_size_like", "full_batch_size_like"},
    {"flatten_contiguous_range", "flatten"},
    {"grid_sampler", "grid_sample"},
    {"hard_sigmoid", "hardsigmoid"},
    {"hard_swish", "hardswish"},
    {"increment", "increment", "step=value"},
    {"index_select", "index_select", "dim=axis"},
    {"isfinite_v2", "isfinite"},
    {"isinf_v2", "isinf"},
    {"isnan_v2", "isnan"},
    {"leaky_relu", "leaky_relu", "alpha=negative_slope"},
    {"linear_interp_v2", "linear_interp", kResize},
    {"linspace", "linspace", "num=number"},
    {"lod_array_length", "array_length"},
    {"lookup_table_v2", "embedding", "ids=x w=weight"},
    {"matmul_v2", "matmul", "trans_x=transpose_x trans_y=transpose_y"},
    {"max_pool2d_with_index", "max_pool2d_with_index", "ksize=kernel_size"},
    {"mish", "mish", "threshold=lambda"},
    {"mv", "mv", "vec=y"},
    {"nearest_interp_v2", "nearest_interp", kResize},
    {"one_hot_v2", "one_hot"},
    {"pad3d", "pad3d", "value=pad_value"},
    {"pool2d", "pool2d", "ksize=kernel_size"},
    {"pool3d", "pool3d", "ksize=kernel_size"},
    {"pow", "pow", "factor=y"},
    {"put_along_axis", "put_along_axis", "value=values"},
    {"range", "arange"},
    {"read_from_array", "array_read"},
    {"reduce_all", "all", kReduction},
    {"reduce_amax", "amax", kReduction},
    {"reduce_amin", "amin", kReduction},
    {"reduce_any", "any", kReduction},
    {"reduce_max", "max", kReduction},
    {"reduce_mean", "mean", kReduction},
    {"reduce_min", "min", kReduction},
    {"reduce_prod", "prod", kReduction},
    {"reduce_sum", "sum", kReduction},
    {"repeat_interleave", "repeat_interleave", "dim=axis"},
    {"reshape2", "reshape"},
    {"roi_align", "roi_align", "rois=boxes roisnum=boxes_num"},
    {"scatter", "scatter", "ids=index"},
    {"set_value", "set_value",
     "value=values bool_values=values fp32_values=values fp64_values=values int32_values=values "
     "int64_values=values"},
    {"shuffle_channel", "channel_shuffle", "group=groups"},
    {"size", "numel"},
    {"squeeze2", "squeeze", "axes=axis"},
    {"sum", "add_n"},
    {"sync_batch_norm", "batch_norm"},
    {"tensor_array_to_tensor", "array_to_tensor"},
    {"tile", "tile", "repeattimes=repeat_times"},
    {"top_k_v2", "topk"},
    {"transpose2", "transpose", "axis=perm"},
    {"tril_triu", "tril"},
    {"trilinear_interp_v2", "trilinear_interp", kResize},
    {"unsqueeze2", "unsqueeze", "axes=axis"},
    {"where_index", "nonzero"},
    {"write_to_array", "array_write"},
    // Paddle 3 has given these names to ops that differ.
    {"bicubic_interp", "legacy_bicubic_interp", kResize},
    {"bilinear_interp", "legacy_bilinear_interp", kResize},
    {"isfinite", "legacy_isfinite"},
    {"isinf", "legacy_isinf"},
    {"isnan", "legacy_isnan"},
    {"linear_interp", "legacy_linear_interp"},
    {"nearest_interp", "legacy_nearest_interp", kResize},
    {"one_hot", "legacy_one_hot"},
    {"trilinear_interp", "legacy_trilinear_interp"},
});

/// Most names differ only in form: `StartsTensorList`, `StartsTensor` and `starts` are one
/// argument.
std::string plain(std::string name) {
  for (char& c : name) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  for (const std::string_view suffix : {"tensorlist", "_tensor", "tensor"}) {
    if (name.ends_with(suffix)) name.resize(name.size() - suffix.size());
  }
  return name;
}

std::string renamed(const std::string& name, std::string_view words) {
  for (const auto part : std::views::split(words, ' ')) {
    const std::string_view word(part.begin(), part.end());
    if (word.substr(0, word.find('=')) == name) return std::string(word.substr(name.size() + 1));
  }
  return name;
}

}  // namespace

void modernize(Operation& op) {
  const auto found = std::ranges::find(kRenamings, op.type, &Renaming::old);
  const std::string_view own = found == kRenamings.end() ? "" : found->arguments;
  if (found != kRenamings.end()) op.type = found->now;
  const auto argument = [&](const std::string& name) {
    return renamed(renamed(plain(name), own), "input=x data_layout=data_format");
  };
  for (Slot& slot : op.operands) slot.name = argument(slot.name);
  for (Slot& slot : op.results)
    slot.name = renamed(plain(slot.name), "output=out result=out y=out");

  decltype(op.attributes) attributes;
  for (auto& [name, value] : op.attributes) {
    // Of the lists for each dtype, all but one are empty.
    const auto* list = std::get_if<Numbers>(&value);
    if (!list || !list->empty() || !attributes.contains(argument(name)))
      attributes[argument(name)] = std::move(value);
  }
  op.attributes = std::move(attributes);
}

}  // namespace cinter::paddle_import
