#include "host/assertion.h"

#include <algorithm>
#include <cstdio>

#include <fmt/format.h>

#include "base/error.h"
#include "base/tensor.h"

namespace cinter {

void raise_mismatch(const std::string& message, bool only_warning) {
  if (!only_warning) throw Error(message, Error::Kind::kMismatch);
  std::fputs(fmt::format("warning: {}\n", message).c_str(), stderr);
}

void assert_true(std::span<const Tensor> operands, const std::string& message, bool only_warning) {
  const Tensor& condition = operands.front();
  const auto flags = condition.elements<const std::uint8_t>();
  const int64_t first = std::ranges::find(flags, 0) - flags.begin();
  if (first == condition.size()) return;
  std::string text = fmt::format("{}: {}", kAssertTrue, message);
  if (condition.size() > 1) {
    text += fmt::format(" ({} of {} are false, the first at [{}])", std::ranges::count(flags, 0),
                        flags.size(), fmt::join(index_at(first, condition.shape()), ", "));
  }
  for (const Tensor& evidence : operands.subspan(1)) text += "\n  " + summarize(evidence);
  raise_mismatch(text, only_warning);
}

}  // namespace cinter
