#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/dtype.h"
#include "codegen/source/dialect.h"
#include "codegen/source/text.h"

namespace cinter::source_backend {

/// The C type of a value. A 16-bit float is held as its bits, in a uint16_t.
[[nodiscard]] std::string type_name(DType dtype);
/// The C type in memory, where a bool is a byte, and any value but 0 is true.
[[nodiscard]] std::string stored_type_name(DType dtype);

/// Where an external symbol lies in this process, or null to leave it to the linker.
using AddressOf = std::function<void*(const std::string&)>;

/// A small function that kernels call.
struct Helper {
  std::string result;
  std::string name;
  std::string parameters;
  std::string body;
};

/// All that comes before the kernels. It has only the helpers that were asked for.
class Prelude {
 public:
  explicit Prelude(const Dialect& dialect, AddressOf address_of = nullptr)
      : dialect(dialect), address_of_(std::move(address_of)) {}

  [[nodiscard]] Code call(const Helper& helper, const std::vector<Code>& operands);
  /// A function of <math.h>, by its name for doubles.
  [[nodiscard]] Code call_math(const std::string& name, DType dtype,
                               const std::vector<Code>& operands) const;
  /// Calls a function that is defined elsewhere.
  [[nodiscard]] Code call_external(DType result, const std::string& name,
                                   const std::vector<DType>& parameters,
                                   const std::vector<Code>& operands);
  [[nodiscard]] Code variable(DType dtype, const std::string& name);
  /// A struct whose array `x` a GPU moves in one access.
  [[nodiscard]] std::string pack(DType dtype, int lanes);

  /// An element of an argument in C, which may lie at any address: weights are mapped from files.
  [[nodiscard]] Code load(DType dtype, const Code& buffer, const Code& index);
  [[nodiscard]] Code store(DType dtype, const Code& buffer, const Code& index, const Code& value);
  /// As `loop::CheckedIndex`.
  [[nodiscard]] Code check(const Code& index, const Code& extent, int site);

  [[nodiscard]] std::string text() const;

  const Dialect& dialect;

 private:
  [[nodiscard]] void* address_of(const std::string& name) const;

  AddressOf address_of_;
  std::map<std::string, std::string> definitions_;  ///< No helper calls another: any order does.
};

[[nodiscard]] Code call(std::string_view function, const std::vector<Code>& operands);

}  // namespace cinter::source_backend
