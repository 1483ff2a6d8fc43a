#include "base/memory_budget.h"

#include <utility>

#include "base/error.h"

namespace cinter {
namespace {

thread_local MemoryBudget* innermost_budget = nullptr;

}  // namespace

void expect_within_limit(std::int64_t needed, std::int64_t limit) {
  if (limit == 0 || needed <= limit) return;
  throw Error(
      fmt::format("the run needs at least {} bytes, and its memory limit is {}", needed, limit),
      Error::Kind::kResources);
}

MemoryBudget::MemoryBudget(std::int64_t limit, std::int64_t held)
    : limit_(limit), held_(held), outer_(std::exchange(innermost_budget, this)) {}

MemoryBudget::~MemoryBudget() { innermost_budget = outer_; }

void MemoryBudget::charge(std::int64_t bytes) {
  MemoryBudget* budget = innermost_budget;
  if (budget == nullptr) return;
  expect_within_limit(budget->held_ + budget->balance_ + bytes, budget->limit_);
  budget->balance_ += bytes;
}

void MemoryBudget::refund(std::int64_t bytes) {
  if (innermost_budget != nullptr) innermost_budget->balance_ -= bytes;
}

std::int64_t MemoryBudget::balance() { return innermost_budget ? innermost_budget->balance_ : 0; }

}  // namespace cinter
