#include "runtime/host_calls.h"

#include <array>
#include <cstring>
#include <functional>
#include <vector>

#include "base/error.h"
#include "base/tensor.h"
#include "base/watch.h"
#include "host/assertion.h"
#include "host/registry.h"
#include "host/sorting.h"
#include "host/suppression.h"
#include "runtime/jobs.h"

namespace cinter {
namespace {

/// The first position from `at` on that is true, or else the end. Most flags are false as a rule.
int64_t next_true(std::span<const std::uint8_t> flags, int64_t at) {
  constexpr std::array<std::uint8_t, 16> kNone{};
  while (at + std::ssize(kNone) <= std::ssize(flags) &&
         std::memcmp(&flags[at], kNone.data(), kNone.size()) == 0)
    at += kNone.size();
  while (at < std::ssize(flags) && flags[at] == 0) ++at;
  return at;
}

void nonzero(std::span<const Tensor> operands, std::span<const Tensor> results) {
  if (operands.size() != 1 || results.size() != 1 || operands[0].dtype() != DType::kBool) {
    fail("nonzero takes one bool tensor and gives one result");
  }
  const Tensor& mask = operands[0];
  const auto flags = mask.elements<const std::uint8_t>();
  const Tensor& result = results[0];
  if (result.dtype() != DType::kI64 || result.rank() != 2 || result.shape()[0] != mask.rank()) {
    fail("nonzero gives i64[{}, count], not {}", mask.rank(),
         describe(result.dtype(), result.shape()));
  }
  const int64_t count = result.shape()[1];
  const auto coordinates = result.elements<int64_t>();
  int64_t found = 0;
  Pacer pacer;
  for (int64_t at = next_true(flags, 0); at < mask.size(); at = next_true(flags, at + 1), ++found) {
    pacer.advance();
    int64_t rest = at;
    for (int axis = mask.rank() - 1; axis >= 0 && found < count; --axis) {
      coordinates[axis * count + found] = rest % mask.shape()[axis];
      rest /= mask.shape()[axis];
    }
  }
  if (found != count) {
    fail("nonzero gives i64[{}, {}], not {}", mask.rank(), found,
         describe(result.dtype(), result.shape()));
  }
}

}  // namespace

HostFunction host_function(const plan::HostCall& call, int threads) {
  const std::string& name = call.name;
  if (name == kAssertTrue) {
    return [&call](std::span<const Tensor> operands, std::span<const Tensor> /*results*/) {
      assert_true(operands, call.message, call.only_warning);
    };
  }
  if (name == "nonzero") return nonzero;
  if (name == kSuppress) return suppress;
  const auto on_threads = [&](auto* sort, bool descending) -> HostFunction {
    return [=, team = team_of(threads)](auto operands, auto results) {
      sort(descending, operands, results, team);
    };
  };
  if (name == "sort" || name == "sort_descending") return on_threads(sort_rows, name != "sort");
  if (name == kLeast || name == kGreatest) return on_threads(sort_first_places, name == kGreatest);
  return expect_op(name)->host;
}

}  // namespace cinter
