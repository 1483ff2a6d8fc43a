#pragma once

#include <cstdint>
#include <memory>

namespace cinter {

/// What every allocation and every place in an arena is a multiple of: one cache line.
inline constexpr std::int64_t kAlignment = 64;

[[nodiscard]] constexpr std::int64_t in_whole_lines(std::int64_t bytes) {
  return (bytes + kAlignment - 1) / kAlignment * kAlignment;
}

/// Unset, aligned bytes. Large blocks lie on huge pages, which products over weights need in order
/// to reach the machine's limit. They start `stagger` bytes into the first, a multiple of the
/// alignment. Running out is an error that gives the size.
[[nodiscard]] std::shared_ptr<void> allocate(std::int64_t bytes, std::int64_t stagger = 0);

/// Gives the whole pages among some allocated bytes back to the system, and loses their contents.
/// The C library would keep those of a freed block that lies between others.
void release_pages(void* data, std::int64_t bytes);

}  // namespace cinter
