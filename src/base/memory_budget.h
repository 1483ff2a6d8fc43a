#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <vector>

namespace cinter {

/// Refuses a run that needs more bytes than `limit`, where 0 stands for none.
void expect_within_limit(std::int64_t needed, std::int64_t limit);

/// Counts what a run allocates outside its plan against its memory limit: the copies of its inputs,
/// and the temporaries of a host call. While it lives, it receives this thread's charges.
class MemoryBudget {
 public:
  /// The run holds `held` bytes already.
  explicit MemoryBudget(std::int64_t limit, std::int64_t held = 0);
  MemoryBudget(const MemoryBudget&) = delete;
  MemoryBudget& operator=(const MemoryBudget&) = delete;
  ~MemoryBudget();

  /// Comes before an allocation, and throws if that would pass the limit.
  static void charge(std::int64_t bytes);
  static void refund(std::int64_t bytes);
  /// What has been charged and not refunded.
  [[nodiscard]] static std::int64_t balance();

 private:
  std::int64_t limit_;
  std::int64_t held_;
  std::int64_t balance_ = 0;
  MemoryBudget* outer_;
};

/// Charges the thread's budget. It leaves new elements unset, so they cost no pass over memory.
template <class T>
struct BudgetAllocator {
  static_assert(std::is_trivial_v<T>);
  using value_type = T;  // NOLINT(readability-identifier-naming): the standard's name.

  [[nodiscard]] T* allocate(std::size_t count) {
    MemoryBudget::charge(count * sizeof(T));
    return std::allocator<T>().allocate(count);
  }
  void deallocate(T* data, std::size_t count) {
    std::allocator<T>().deallocate(data, count);
    MemoryBudget::refund(count * sizeof(T));
  }
  void construct(T* /*place*/) {}

  bool operator==(const BudgetAllocator&) const = default;
};

/// The temporary memory of a host call.
template <class T>
using BudgetedVector = std::vector<T, BudgetAllocator<T>>;

}  // namespace cinter
