#include "import/paddle/table.h"

namespace cinter::paddle_import {

const std::map<std::string_view, Converter>& converters() {
  static const auto table = [] {
    std::map<std::string_view, Converter> all;
    for (const Converters part :
         {array_converters(), control_converters(), creation_converters(), detection_converters(),
          elementwise_converters(), image_converters(), indexing_converters(), layer_converters(),
          reduction_converters(), shape_converters()}) {
      for (const Converter& converter : part)
        ensure(all.emplace(converter.op, converter).second, "an op has two converters");
    }
    return all;
  }();
  return table;
}

}  // namespace cinter::paddle_import
