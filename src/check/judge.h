#pragma once

#include <optional>
#include <span>

#include "check/difference.h"
#include "check/settings.h"
#include "cinter/check.h"
#include "passes/insert_checks.h"

namespace cinter::check {

/// The operands of a subject's assertion, split by role.
struct Evidence {
  Evidence(const passes::Subject& subject, std::span<const Tensor> all);

  bool is_close;
  std::span<const Tensor> operands;
  std::span<const Tensor> results;
  std::span<const Tensor> unfused;  ///< Indexed by the value ids of `Subject::unfused`.
  Bindings sizes;
};

/// A failure, before its message is formatted.
struct Finding {
  CheckFailure::Kind kind;
  std::vector<std::string> nodes;
  std::string output;
  Difference difference;
  std::string op;  ///< The op at fault, or the pass.
};

struct Judgement {
  CheckedGroup::Verdict verdict;
  std::optional<Finding> finding = {};
  std::optional<Finding> overflow = {};  ///< One that the settings make no failure of.
};

/// `tf32` is as in `Options`.
[[nodiscard]] Judgement judge(const passes::Subject& subject, const Evidence& evidence,
                              const Settings& settings, bool tf32);

}  // namespace cinter::check
