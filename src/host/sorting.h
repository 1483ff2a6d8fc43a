#pragma once

#include <span>
#include <string_view>

#include "base/memory_budget.h"
#include "base/watch.h"
#include "host/registry.h"
#include "host/team.h"

namespace cinter {

/// The op `sort`. If the result's rows are shorter than the input's, they get the first elements.
void sort_rows(bool descending, std::span<const Tensor> operands, std::span<const Tensor> results,
               const Team& team = {});

/// The indices of the greatest keys in one `row`, in the order that `sort_rows` gives. There are at
/// most `count`, which is positive. Only keys whose bool in `eligible` is true are considered.
[[nodiscard]] BudgetedVector<int64_t> indices_of_greatest(const Tensor& keys,
                                                          const Tensor& eligible, int64_t row,
                                                          int64_t count, Pacer& pacer);

/// The registered top-k ops. They take a bool[count, 0], which carries k, and then the operands of
/// a sort. Any but the keys may be one row, which stands for all.
inline constexpr std::string_view kLeast = "sort_least";
inline constexpr std::string_view kGreatest = "sort_greatest";
[[nodiscard]] CustomOp partial_sort(bool descending);
void sort_first_places(bool descending, std::span<const Tensor> operands,
                       std::span<const Tensor> results, const Team& team = {});

}  // namespace cinter
