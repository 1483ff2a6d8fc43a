#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace cinter {

/// Every failure that Cinter reports.
class Error : public std::runtime_error {
 public:
  enum class Kind : std::uint8_t {
    kBadInput,   ///< A model, an input or an option is wrong or unsupported.
    kResources,  ///< The machine lacks something, such as memory, or a run met its limits.
    kInternal,   ///< A fault in Cinter.
    kMismatch,   ///< A check or an `assert_true` failed.
  };

  explicit Error(const std::string& message, Kind kind = Kind::kBadInput)
      : std::runtime_error(message), kind_(kind) {}

  [[nodiscard]] Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

}  // namespace cinter
