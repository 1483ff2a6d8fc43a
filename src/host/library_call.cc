#include "host/library_call.h"

#include <charconv>

#include <fmt/format.h>

namespace cinter {

std::string LibraryCall::name() const {
  const std::string op = convolves ? fmt::format("convolution_{}_{}_{}_{}", strides[0], strides[1],
                                                 padding[0], padding[1])
                                   : (is_b_transposed ? "product_transposed" : "product");
  return fmt::format("library_{}{}", op, relu ? "_relu" : "");
}

std::optional<LibraryCall> LibraryCall::named(std::string_view name) {
  if (!name.starts_with("library_")) return std::nullopt;
  constexpr std::string_view kConvolution = "library_convolution";
  LibraryCall call{name.starts_with(kConvolution), name.starts_with("library_product_transposed"),
                   name.ends_with("_relu")};
  const char* next = call.convolves ? name.data() + kConvolution.size() : name.end();
  for (auto* numbers : {&call.strides, &call.padding}) {
    for (std::int64_t& number : *numbers) {
      if (next != name.end()) next = std::from_chars(next + 1, name.end(), number).ptr;
    }
  }
  return call.name() == name ? std::optional(call) : std::nullopt;
}

}  // namespace cinter
