#pragma once

#include <array>
#include <cstdint>
#include <functional>

namespace cinter::mock {

/// Runs `kernel` for each thread of each block. Threads take turns in a random order, and each runs
/// on to its next barrier or exchange, so one that is missing changes the results. Gives false if a
/// thread traps, or waits for others that never come.
[[nodiscard]] bool run_grid(unsigned blocks, unsigned threads, const std::function<void()>& kernel);

inline constexpr unsigned kWarp = 32;
using Registers = std::array<std::uint64_t, 6>;

/// The number of the thread that is running, in its block.
[[nodiscard]] unsigned this_thread();
/// Waits for the threads of its warp in `mask`, and gives what each of them passed.
[[nodiscard]] const std::array<Registers, kWarp>& exchange(unsigned mask, const Registers& own);

}  // namespace cinter::mock
