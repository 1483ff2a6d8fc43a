#pragma once

#include <string>

#include "check/judge.h"

/// Formats the messages and reports of a check.
namespace cinter::check {

/// `subject` may be null for a failing pass.
[[nodiscard]] CheckFailure failure_of(const Finding& finding, const passes::Subject* subject,
                                      const std::string& target, const Settings& settings);

/// The lines that `dump=true` prints.
[[nodiscard]] std::string dump_of(const passes::Subject& subject, const Evidence& evidence,
                                  CheckedGroup::Verdict verdict);

[[nodiscard]] std::string_view name_of(CheckedGroup::Verdict verdict);
[[nodiscard]] std::string_view name_of(CheckFailure::Kind kind);

/// It is empty for no `losses`.
[[nodiscard]] std::string table_of(std::string_view title, std::span<const PrecisionLoss> losses);

}  // namespace cinter::check
