#include "import/onnx/table.h"

namespace cinter::onnx_import {

const std::vector<Converter>& converters() {
  static const std::vector<Converter> rows = [] {
    std::vector<Converter> all;
    for (const Converters part : {
             elementwise_converters(),
             shape_converters(),
             conversion_converters(),
             quantized_converters(),
             control_converters(),
             sequence_converters(),
             recurrent_converters(),
             random_converters(),
             indexing_converters(),
             reduction_converters(),
             layer_converters(),
             transformer_converters(),
             microsoft_attention_converters(),
             microsoft_layer_converters(),
             microsoft_image_converters(),
             microsoft_block_converters(),
             microsoft_quantized_converters(),
             image_converters(),
             resize_converters(),
             detection_converters(),
             signal_converters(),
             loss_converters(),
         }) {
      all.insert(all.end(), part.begin(), part.end());
    }
    return all;
  }();
  return rows;
}

const Converter* find_converter(std::string_view op, int64_t opset) {
  for (const Converter& row : converters()) {
    if (row.op == op && row.since <= opset && opset <= row.until) return &row;
  }
  return nullptr;
}

std::vector<Value> convert_as(std::string_view op, Call& call) {
  std::vector<Value> values;
  for (const Item& item : find_converter(op, kNewestOpset)->convert(call).items)
    values.push_back(std::get<Value>(item));
  return values;
}

}  // namespace cinter::onnx_import
