#pragma once

#include <cstdint>

namespace cinter {

using std::int64_t;

constexpr int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

/// The size of parts that are about equal, as few as can be, and at most `most`.
constexpr int64_t evenly(int64_t whole, int64_t most) {
  return divide_up(whole, divide_up(whole, most));
}

}  // namespace cinter
