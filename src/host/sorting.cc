// Sort and top-k on the host. Each key becomes an unsigned integer with the same order, and ties
// keep their input order. A long, whole row is radix-sorted. For the top k, candidates collect in a
// buffer of 2k, which is cut back to the best k whenever it fills. The k-th best key so far is then
// a threshold, and most f32 keys are rejected by a vectorised comparison with it.

#include "host/sorting.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>
#include <vector>

#include "base/error.h"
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
using Order = BudgetedVector<Entry>;

/// Calls `step` for each number below `count`, with checkpoints that stay out of the inner loop.
void paced_for(int64_t count, Pacer& pacer, const auto& step) {
  for (int64_t first = 0; first < count; first += Pacer::kSteps) {
    const int64_t last = std::min(first + Pacer::kSteps, count);
    for (int64_t i = first; i < last; ++i) step(i);
    pacer.advance(last - first);
  }
}

/// Gives `algorithm` a comparison of entries, which has checkpoints if there are many.
void with_comparison(const Order& order, Pacer& pacer, const auto& algorithm) {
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
void radix_sort(Order& order, Pacer& pacer) {
  const int64_t count = std::ssize(order);
  std::uint64_t varying = 0;
  paced_for(count, pacer, [&](int64_t i) { varying |= order[i].key ^ order.front().key; });
  Order next(count);
  while (varying != 0) {
    const int shift = std::countr_zero(varying);
    const auto digit = [&](int64_t i) { return order[i].key >> shift & 0xff; };
    std::array<std::size_t, 256> places{};
    paced_for(count, pacer, [&](int64_t i) { ++places[digit(i)]; });
    std::exclusive_scan(places.begin(), places.end(), places.begin(), std::size_t{0});
    paced_for(count, pacer, [&](int64_t i) { next[places[digit(i)]++] = order[i]; });
    order.swap(next);
    varying &= ~(std::uint64_t{0xff} << shift);
  }
}

void order_row(const Tensor& keys, bool descending, int64_t row, int64_t count, Order& order,
               Pacer& pacer, const bool* eligible = nullptr) {
  const int64_t length = keys.shape().back();
  const auto trim = [&] {
    with_comparison(order, pacer, [&](const auto& less) {
      std::nth_element(order.begin(), order.begin() + count - 1, order.end(), less);
    });
    order.resize(count);
    return order.back().position;
  };
  order.clear();
  order.reserve(std::min(2 * count, length));
  // Once `count` keys are known to sort no later than the threshold, later ones can be skipped.
  for (int64_t first = row, threshold = -1; first < row + length; first += Pacer::kSteps) {
    const int64_t end = std::min(first + Pacer::kSteps, row + length);
    for (int64_t at = first; at < end; ++at) {
      if (threshold >= 0) at = next_candidate(keys, descending, threshold, at, end);
      if (eligible != nullptr) {
        const auto* next = static_cast<const bool*>(std::memchr(eligible + at, 1, end - at));
        at = next == nullptr ? end : next - eligible;
      }
      if (at == end) break;
      const std::uint64_t key = sort_key(keys, at);
      order.push_back({descending ? ~key : key, at});
      if (std::ssize(order) == 2 * count) threshold = trim();
    }
    pacer.advance(end - first);
  }
  constexpr int64_t kLongRow = 256;
  // Only a whole row is still in the order of its positions, which settles ties.
  if (count == length && std::ssize(order) >= kLongRow) return radix_sort(order, pacer);
  if (std::ssize(order) > count) trim();
  with_comparison(order, pacer,
                  [&](const auto& less) { std::sort(order.begin(), order.end(), less); });
}

}  // namespace

void sort_rows(bool descending, std::span<const Tensor> operands, std::span<const Tensor> results) {
  const int64_t length = operands.front().shape().back();
  const int64_t count = results.front().shape().back();
  Order order;
  Pacer pacer;
  for (int64_t row = 0; row * count < results.front().size(); ++row) {
    order_row(operands.front(), descending, row * length, count, order, pacer);
    for (std::size_t k = 0; k < operands.size(); ++k) {
      const auto move = [&](auto size) {
        paced_for(count, pacer, [&](int64_t i) {
          std::memcpy(results[k].data() + (row * count + i) * size,
                      operands[k].data() + order[i].position * size, size);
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
}

BudgetedVector<int64_t> indices_of_greatest(const Tensor& keys, const Tensor& eligible, int64_t row,
                                            int64_t count, Pacer& pacer) {
  const int64_t start = row * keys.shape().back();
  Order order;
  order_row(keys, /*descending=*/true, start, count, order, pacer,
            eligible.elements<const bool>().data());
  BudgetedVector<int64_t> places(order.size());
  paced_for(std::ssize(order), pacer, [&](int64_t i) { places[i] = order[i].position - start; });
  return places;
}

CustomOp partial_sort(bool descending) {
  const auto infer = [](std::span<const Type> operands, std::vector<Guard>& /*guards*/) {
    if (operands.size() < 2 || operands[0].rank() != 2 || operands[1].rank() == 0)
      fail("a partial sort takes its count, and then rows of keys");
    std::vector<Type> results(operands.begin() + 1, operands.end());
    for (Type& result : results) {
      if (result.shape != operands[1].shape) fail("the operands of a sort differ in shape");
      result.shape.back() = operands[0].shape[0];
    }
    return results;
  };
  const auto run = [=](std::span<const Tensor> operands, std::span<const Tensor> results) {
    if (operands[0].shape()[0] > operands[1].shape().back()) fail("the count is past the axis");
    sort_rows(descending, operands.subspan(1), results);
  };
  return {infer, run, nullptr};
}

}  // namespace cinter
