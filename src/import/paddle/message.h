#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "import/common/wire_format.h"
#include "import/paddle/description.h"

namespace cinter::paddle_import {

/// One level of a protobuf message, read by the numbers of its fields. It refers to its bytes.
/// A field that is absent is 0 or empty, and one of the wrong kind is an error.
class Message {
 public:
  explicit Message(std::string_view bytes);

  [[nodiscard]] std::vector<std::string_view> texts(int number) const;
  [[nodiscard]] Ints integers(int number) const;
  /// Of `float` or `double`.
  template <class Real>
  [[nodiscard]] std::vector<double> reals(int number) const;

  [[nodiscard]] std::string_view text(int number) const { return last(texts(number)); }
  [[nodiscard]] int64_t integer(int number) const { return last(integers(number)); }
  template <class Real>
  [[nodiscard]] double real(int number) const {
    return last(reals<Real>(number));
  }
  [[nodiscard]] Message message(int number) const { return Message(text(number)); }

 private:
  struct Field {
    std::uint32_t tag;
    std::string_view bytes;
  };

  template <class T>
  static T last(const std::vector<T>& values) {
    return values.empty() ? T() : values.back();
  }
  /// The bytes of each occurrence, which has this wire type or is a packed run of it.
  [[nodiscard]] std::vector<std::string_view> find(int number, importing::WireType wanted) const;

  std::vector<Field> fields_;
};

/// Reads a `TensorDesc`.
[[nodiscard]] Declared tensor_type(const Message& message);

}  // namespace cinter::paddle_import
