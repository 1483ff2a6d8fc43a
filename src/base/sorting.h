#pragma once

#include <span>
#include <string_view>

#include "base/memory_budget.h"
#include "base/registry.h"
#include "base/watch.h"

namespace cinter {

/// The op `sort`. Where the rows of the results are shorter, they get just the start of each.
void sort_rows(bool descending, std::span<const Tensor> operands, std::span<const Tensor> results);

/// The places in one `row` of its greatest keys, as that op orders them. They are at most `count`,
/// which is positive, and all `eligible`, which has a bool for each key.
[[nodiscard]] BudgetedVector<int64_t> places_of_greatest(const Tensor& keys, const Tensor& eligible,
                                                         int64_t row, int64_t count, Pacer& pacer);

/// Registered ops that give the start of each row. They take a bool[count, 0], and then the
/// operands of a sort.
inline constexpr std::string_view kLeast = "sort_least";
inline constexpr std::string_view kGreatest = "sort_greatest";
[[nodiscard]] CustomOp partial_sort(bool descending);

}  // namespace cinter
