#include "import/common/assumptions.h"

#include <charconv>

#include <fmt/core.h>

namespace cinter::importing {
namespace {

std::optional<int> question_in(std::string_view text) {
  if (!text.starts_with(kBrokenAssumption)) return std::nullopt;
  int question = 0;
  const auto [end, error] =
      std::from_chars(text.begin() + kBrokenAssumption.size(), text.end(), question);
  return error == std::errc() ? std::optional(question) : std::nullopt;
}

}  // namespace

std::string describe_assumption(int question, std::string_view answer) {
  return fmt::format("{}{}, that {}, and needs a compilation of its own: run the model itself",
                     kBrokenAssumption, question, answer);
}

std::optional<Assumptions> Assumptions::revised(const Guard& broken) const {
  Assumptions next = *this;
  if (broken.what == kNotAPlainReshape) {
    next.has_plain_reshapes = false;
    return next;
  }
  const std::optional<int> question = question_in(broken.what);
  if (!question) return std::nullopt;
  // Later questions depend on this answer, so their answers are dropped.
  next.unlikely.erase(next.unlikely.lower_bound(*question), next.unlikely.end());
  if (!unlikely.contains(*question)) next.unlikely.insert(*question);
  return next;
}

}  // namespace cinter::importing
