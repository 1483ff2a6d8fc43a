#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "passes/insert_checks.h"

namespace cinter::check {

struct Settings {
  bool only_warning = false;
  std::optional<double> rtol;
  std::optional<double> atol;
  std::optional<bool> equal_nan;
  bool deep = false;
  bool nan = false;
  bool dump = false;

  /// Tolerances that the user gave are final: float64 is not asked whether a mismatch is rounding.
  [[nodiscard]] bool is_strict() const { return rtol || atol; }
  [[nodiscard]] passes::Tolerance tolerance(DType dtype) const;
};

/// Returns nothing for "false".
[[nodiscard]] std::optional<Settings> parse_settings(std::string_view text);
/// Text that parses to the same, and has nothing but words, numbers, `=` and `;`.
[[nodiscard]] std::string to_string(const Settings& settings);

/// The settings that `text` gives, or if it is empty, those of the environment.
[[nodiscard]] std::optional<Settings> choose_settings(std::string_view text);

}  // namespace cinter::check
