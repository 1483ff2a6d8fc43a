#pragma once

#include <optional>
#include <string>

#include "cinter/check.h"
#include "report/profile.h"
#include "report/roofs.h"

namespace cinter::report {

/// What is known of a model besides its compilation.
struct Findings {
  std::string title;
  std::string target;  ///< As `Options::target`.
  std::string precision = "f32";
  std::optional<Profile> profile = {};
  std::string why_no_profile = {};
  Roofs roofs = {};  ///< With a profile.
  std::optional<CheckReport> check = {};
  std::size_t samples = 0;     ///< That the check ran on.
  std::string reference = {};  ///< What the errors of its outputs are against.
};

/// One HTML file that needs no other, and no network.
[[nodiscard]] std::string make_page(const Compilation& compilation, const Findings& findings);

}  // namespace cinter::report
