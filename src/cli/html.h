#pragma once

#include "check/settings.h"
#include "cli/commands.h"

namespace cinter::cli {

/// `explain --html`. A model that can't run here still gets a page, which says why it has no
/// profile, unless the request has inputs or a check.
[[nodiscard]] Outcome explain_in_html(const Request& request);

/// The page of a model that a caller has compiled. With `settings`, it shows a check.
[[nodiscard]] std::string page_of(const Model& model, const NamedTensors& inputs,
                                  const std::optional<check::Settings>& settings);

}  // namespace cinter::cli
