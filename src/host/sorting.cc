// Sort and top-k on the host. Each key becomes an unsigned integer with the same order, and ties
// keep their input order. A long, whole row is radix-sorted, and a short one is ranked by counting.
// For the top k, candidates collect in a buffer, which is cut back to the best k whenever it fills.
// The k-th best key so far is then a threshold, and most f32 keys are rejected by a vectorised
// comparison with it.
//
// Threads share out the rows, or else the parts of a row, which they then merge. No two entries are
// equal, so the result is the same however a row is cut.

#include "host/sorting.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <numeric>
#include <vector>

#include "base/error.h"
#include "base/rounding.h"
#include "base/tensor.h"
#include "base/watch.h"

namespace cinter {
namespace {

template <class T>
T read(const Tensor& tensor, int64_t at) {
  return reinterpret_cast<const T*>(tensor.data())[at];
}

/// An unsigned number in the order of `value`, where the zeros are equal and NaN is greatest.
template <class Bits, class Real>
Bits key_of_real(Real value) {
  constexpr Bits kSign = ~(~Bits{0} >> 1U);
  if (std::isnan(value)) return ~Bits{0};
  const auto bits = std::bit_cast<Bits>(value + Real{0});
  return (bits & kSign) != 0 ? ~bits : bits | kSign;
}

std::uint64_t key_of_integer(int64_t value) { return value ^ INT64_MIN; }

std::uint64_t sort_key(const Tensor& keys, int64_t at) {
  const DType dtype = keys.dtype();
  if (dtype == DType::kF32) return key_of_real<std::uint32_t>(read<float>(keys, at));
  if (dtype == DType::kI64) return key_of_integer(read<int64_t>(keys, at));
  const Scalar value = element(keys, at);
  if (is_float(dtype)) return key_of_real<std::uint64_t>(value.to_double());
  return is_signed(dtype) ? key_of_integer(value.to_int()) : value.bits();
}

struct Entry {
  std::uint64_t key;
  int64_t position;  ///< Where the key came from.

  bool operator<(const Entry& other) const {
    return key != other.key ? key < other.key : position < other.position;
  }
};
using Order = std::span<Entry>;

/// Calls `step` for each number below `count`, with checkpoints that stay out of the inner loop.
void paced_for(int64_t count, Pacer& pacer, const auto& step) {
  for (int64_t first = 0; first < count; first += Pacer::kSteps) {
    const int64_t last = std::min(first + Pacer::kSteps, count);
    for (int64_t i = first; i < last; ++i) step(i);
    pacer.advance(last - first);
  }
}

/// Gives `algorithm` a comparison of entries, which has checkpoints if there are many.
void with_comparison(Order order, Pacer& pacer, const auto& algorithm) {
  if (std::ssize(order) <= Pacer::kSteps) return algorithm(std::less<Entry>());
  algorithm([&](const Entry& a, const Entry& b) {
    pacer.advance();
    return a < b;
  });
}

/// The first position from `at` on whose key may sort before the one at `threshold`, or else `end`.
int64_t next_candidate(const Tensor& keys, bool descending, int64_t threshold, int64_t at,
                       int64_t end) {
  if (keys.dtype() != DType::kF32) return at;
  constexpr int64_t kBlock = 32;
  const std::span<const float> x = keys.elements<const float>();
  const float sign = descending ? 1 : -1;
  const auto may_precede = [&](int64_t i) { return !(sign * x[i] <= sign * x[threshold]); };
  for (; at + kBlock <= end; at += kBlock) {
    int count = 0;  // A sum, and no early exit, so that it is vectorised.
    for (int64_t i = 0; i < kBlock; ++i) count += static_cast<int>(may_precede(at + i));
    if (count > 0) break;
  }
  while (at < end && !may_precede(at)) ++at;
  return at;
}

/// A stable LSD radix sort, a byte at a time. Bits that all keys share are skipped.
Order radix_sort(Order order, Order next, Pacer& pacer) {
  const int64_t count = std::ssize(order);
  std::uint64_t varying = 0;
  paced_for(count, pacer, [&](int64_t i) { varying |= order[i].key ^ order.front().key; });
  while (varying != 0) {
    const int shift = std::countr_zero(varying);
    const auto digit = [&](int64_t i) { return order[i].key >> shift & 0xff; };
    std::array<std::size_t, 256> places{};
    paced_for(count, pacer, [&](int64_t i) { ++places[digit(i)]; });
    std::exclusive_scan(places.begin(), places.end(), places.begin(), std::size_t{0});
    paced_for(count, pacer, [&](int64_t i) { next[places[digit(i)]++] = order[i]; });
    std::swap(order, next);
    varying &= ~(std::uint64_t{0xff} << shift);
  }
  return order;
}

constexpr int64_t kShortRow = 128;

/// An entry's place is the count of those that go before it. That is quadratic, but it is
/// vectorised and has no branch. Keys have 32 bits.
Order rank_sort(Order order, Order sorted) {
  const int count = static_cast<int>(order.size());
  std::array<std::int32_t, kShortRow> keys;
  std::array<std::int32_t, kShortRow> ranks;
  for (int i = 0; i < count; ++i) {
    keys[i] = static_cast<std::int32_t>(order[i].key ^ 0x8000'0000U);
    ranks[i] = 0;
  }
  for (int other = 0; other < count; ++other) {
    const std::int32_t key = keys[other];
    for (int i = 0; i < count; ++i)
      ranks[i] += static_cast<int>(key < keys[i]) |
                  (static_cast<int>(key == keys[i]) & static_cast<int>(other < i));
  }
  for (int i = 0; i < count; ++i) sorted[ranks[i]] = order[i];
  return sorted.first(count);
}

/// The first few of a short row, each found by a vectorised search for the least key that is left.
/// Keys have 32 bits.
Order selection_sort(Order order, Order sorted) {
  // NaN's key is moved down to make room, where no number has one.
  constexpr std::int32_t kTaken = INT32_MAX;
  std::array<std::int32_t, kShortRow> all;
  const std::span keys = std::span(all).first(order.size());
  for (std::size_t i = 0; i < keys.size(); ++i)
    keys[i] = std::min(static_cast<std::int32_t>(order[i].key ^ 0x8000'0000U), kTaken - 1);
  for (Entry& next : sorted) {
    std::int32_t least = kTaken;
    for (const std::int32_t key : keys) least = std::min(least, key);
    const auto place = std::ranges::find(keys, least);
    next = order[place - keys.begin()];
    *place = kTaken;
  }
  return sorted;
}

/// Orders runs of keys, as far as their first `count`, which is positive.
struct Sorter {
  const Tensor& keys;
  bool descending;
  int64_t count;
  const bool* eligible = nullptr;

  /// The entries that a run of `length` takes while it is sorted.
  [[nodiscard]] int64_t room_for(int64_t length) const {
    return 2 * std::min(length, std::max(count, kShortRow));
  }

  /// The result lies in `room`.
  Order operator()(int64_t first, int64_t length, Order room, Pacer& pacer) const {
    const bool is_short = length <= kShortRow && keys.dtype() == DType::kF32;
    const Order order = candidates(first, length, is_short ? length : count, room, pacer);
    const int64_t found = std::ssize(order);
    const Order spare = room.subspan(found);
    const auto wanted = static_cast<std::size_t>(std::min(found, count));
    if (is_short && 4 * count <= found) return selection_sort(order, spare.first(wanted));
    if (is_short) return rank_sort(order, spare).first(wanted);
    // Only a whole run is still in the order of its positions, which settles ties.
    if (count >= length && found > kShortRow) return radix_sort(order, spare.first(found), pacer);
    if (found > count) keep_best(order, count, pacer);
    with_comparison(order, pacer, [&](const auto& less) {
      std::sort(order.begin(), order.begin() + wanted, less);
    });
    return order.first(wanted);
  }

 private:
  static void keep_best(Order order, int64_t best, Pacer& pacer) {
    with_comparison(order, pacer, [&](const auto& less) {
      std::nth_element(order.begin(), order.begin() + best - 1, order.end(), less);
    });
  }

  /// Entries among which are the `best`. Once so many are known to sort no later than a threshold,
  /// later keys can be skipped.
  Order candidates(int64_t start, int64_t length, int64_t best, Order room, Pacer& pacer) const {
    constexpr int64_t kFew = 16;  // So many are kept in order, which keeps the threshold tight.
    int64_t found = 0;
    for (int64_t first = start, threshold = -1; first < start + length; first += Pacer::kSteps) {
      const int64_t end = std::min(first + Pacer::kSteps, start + length);
      for (int64_t at = first; at < end; ++at) {
        if (threshold >= 0) at = next_candidate(keys, descending, threshold, at, end);
        if (eligible != nullptr) {
          const auto* next = static_cast<const bool*>(std::memchr(eligible + at, 1, end - at));
          at = next == nullptr ? end : next - eligible;
        }
        if (at == end) break;
        const std::uint64_t key = sort_key(keys, at);
        room[found++] = {descending ? ~key : key, at};
        if (best <= kFew && best < length) {
          for (int64_t i = found - 1; i > 0 && room[i] < room[i - 1]; --i)
            std::swap(room[i], room[i - 1]);
        } else if (found == 2 * best) {
          keep_best(room.first(found), best, pacer);
        } else {
          continue;
        }
        found = std::min(found, best);
        if (found == best) threshold = room[best - 1].position;
      }
      pacer.advance(end - first);
    }
    return room.first(found);
  }
};

/// Writes the elements that `order` names to each result, from `to` on. They are of the row that
/// starts at `row`, which an operand of rank 1 gives for all.
void gather(Order order, int64_t row, std::span<const Tensor> operands,
            std::span<const Tensor> results, int64_t to, Pacer& pacer) {
  for (std::size_t k = 0; k < operands.size(); ++k) {
    const int64_t shift = operands[k].rank() == 1 ? row : 0;
    const std::byte* from = operands[k].data();
    std::byte* result = results[k].data();
    const auto move = [&](auto size) {
      paced_for(std::ssize(order), pacer, [&](int64_t i) {
        std::memcpy(result + (to + i) * size, from + (order[i].position - shift) * size, size);
      });
    };
    // A size that is known here makes each copy one instruction.
    switch (const int64_t size = size_of(operands[k].dtype())) {
      case 4: move(std::integral_constant<int64_t, 4>()); break;
      case 8: move(std::integral_constant<int64_t, 8>()); break;
      default: move(size);
    }
  }
}

/// Gives `emit` the `count` least entries of sorted `runs`, a batch at a time.
void merge(std::vector<Order> runs, int64_t count, const std::function<void(Order)>& emit) {
  std::array<Entry, 256> batch;
  while (count > 0) {
    std::size_t taken = 0;
    for (; taken < batch.size() && count > 0; ++taken, --count) {
      Order* least = nullptr;
      for (Order& run : runs)
        least = !run.empty() && (!least || run.front() < least->front()) ? &run : least;
      batch[taken] = least->front();  // NOLINT(clang-analyzer-core.CallAndMessage): one has more.
      *least = least->subspan(1);
    }
    emit(Order(batch).first(taken));
  }
}

/// Each thread sorts a part of the row. Entries of the first part then cut all the parts into
/// ranges of keys, and each thread merges one range.
void sort_in_parts(const Sorter& sorter, int64_t row, int64_t parts, const Team& team,
                   std::span<const Tensor> operands, std::span<const Tensor> results) {
  const int64_t length = sorter.keys.shape().back();
  const int64_t each = sorter.room_for(length / parts + 1);
  BudgetedVector<Entry> room(parts * each);
  std::vector<Order> runs(parts);
  team.share(parts, [&](int64_t part, int /*member*/, Pacer& pacer) {
    const int64_t first = length * part / parts;
    runs[part] = sorter(row * length + first, length * (part + 1) / parts - first,
                        Order(room).subspan(part * each, each), pacer);
  });
  team.share(parts, [&](int64_t part, int /*member*/, Pacer& pacer) {
    const auto cut = [&](Order run, int64_t at) {
      if (at == 0 || at == parts) return at == 0 ? run.begin() : run.end();
      return std::lower_bound(run.begin(), run.end(), runs[0][runs[0].size() * at / parts]);
    };
    std::vector<Order> own;
    int64_t before = 0;
    int64_t count = 0;
    for (const Order run : runs) {
      count += std::ssize(own.emplace_back(cut(run, part), cut(run, part + 1)));
      before += cut(run, part) - run.begin();
    }
    merge(own, std::min(count, sorter.count - before), [&](Order batch) {
      gather(batch, row * length, operands, results, row * sorter.count + before, pacer);
      before += std::ssize(batch);
    });
  });
}

}  // namespace

void sort_rows(bool descending, std::span<const Tensor> operands, std::span<const Tensor> results,
               const Team& team) {
  constexpr int64_t kKeysWorthAThread = 4096;
  constexpr int64_t kMostParts = 8;  // Merging looks at the head of each for every entry.
  if (results.front().size() == 0) return;
  const Tensor& keys = operands.front();
  const int64_t length = keys.shape().back();
  const int64_t rows = keys.size() / length;
  const Sorter sorter{keys, descending, results.front().shape().back()};
  const int64_t parts = std::min<int64_t>({team.size, length / kKeysWorthAThread, kMostParts});
  if (rows < parts) {
    for (int64_t row = 0; row < rows; ++row)
      sort_in_parts(sorter, row, parts, team, operands, results);
    return;
  }
  const int64_t in_a_task = std::max<int64_t>(kKeysWorthAThread / length, 1);
  const int64_t tasks = divide_up(rows, in_a_task);
  const int64_t each = sorter.room_for(length);
  BudgetedVector<Entry> room(std::min<int64_t>(team.size, tasks) * each);
  team.share(tasks, [&](int64_t task, int member, Pacer& pacer) {
    for (int64_t row = task * in_a_task; row < std::min((task + 1) * in_a_task, rows); ++row) {
      const Order order =
          sorter(row * length, length, Order(room).subspan(member * each, each), pacer);
      gather(order, row * length, operands, results, row * sorter.count, pacer);
    }
  });
}

void sort_first_places(bool descending, std::span<const Tensor> operands,
                       std::span<const Tensor> results, const Team& team) {
  if (operands[0].shape()[0] > operands[1].shape().back()) fail("the count is past the axis");
  sort_rows(descending, operands.subspan(1), results, team);
}

BudgetedVector<int64_t> indices_of_greatest(const Tensor& keys, const Tensor& eligible, int64_t row,
                                            int64_t count, Pacer& pacer) {
  const int64_t length = keys.shape().back();
  const Sorter sorter{keys, /*descending=*/true, count, eligible.elements<const bool>().data()};
  BudgetedVector<Entry> room(sorter.room_for(length));
  const Order order = sorter(row * length, length, room, pacer);
  BudgetedVector<int64_t> places(order.size());
  paced_for(std::ssize(order), pacer,
            [&](int64_t i) { places[i] = order[i].position - row * length; });
  return places;
}

CustomOp partial_sort(bool descending) {
  const auto infer = [](std::span<const Type> operands, std::vector<Guard>& /*guards*/) {
    if (operands.size() < 2 || operands[0].rank() != 2 || operands[1].rank() == 0)
      fail("a partial sort takes its count, and then rows of keys");
    std::vector<Type> results(operands.begin() + 1, operands.end());
    for (Type& result : results) {
      if (result.shape != operands[1].shape && result.shape != Shape{operands[1].shape.back()})
        fail("the operands of a sort differ in shape");
      result.shape = operands[1].shape;
      result.shape.back() = operands[0].shape[0];
    }
    return results;
  };
  const auto run = [=](std::span<const Tensor> operands, std::span<const Tensor> results) {
    sort_first_places(descending, operands, results);
  };
  return {infer, run, nullptr};
}

}  // namespace cinter
