#include "devices/mock_cuda/block.h"

#include <algorithm>
#include <array>
#include <csetjmp>
#include <numeric>
#include <random>
#include <utility>
#include <vector>

#include <ucontext.h>

namespace {

using cinter::mock::kWarp;
using cinter::mock::Registers;

enum class Waits : std::uint8_t { kNot, kForBlock, kForWarp, kForNextBlock, kForever };

struct Fiber {
  std::jmp_buf place;
  Waits waits;
  unsigned mask;
  Registers own;
  std::array<Registers, kWarp> all;
  std::array<char, 128 << 10> stack;
};

constexpr unsigned kMostThreads = 1024;
std::array<Fiber, kMostThreads> fibers;
std::jmp_buf scheduler;
const std::function<void()>* running_kernel;
Fiber* running;

// NOLINTBEGIN(modernize-avoid-setjmp-longjmp): `swapcontext` makes a system call each time.
void yield(Waits waits) {
  running->waits = waits;
  if (_setjmp(running->place) == 0) _longjmp(scheduler, 1);
}

void resume(Fiber& fiber) {
  running = &fiber;
  if (_setjmp(scheduler) == 0) _longjmp(fiber.place, 1);
}

/// Leaves it at the start of a loop that runs the kernel.
void start(Fiber& fiber) {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {fiber.stack.data(), 0, fiber.stack.size()};
  const auto each_block = [] {
    for (;; (*running_kernel)()) yield(Waits::kForNextBlock);
  };
  makecontext(&context, each_block, 0);
  running = &fiber;
  if (_setjmp(scheduler) == 0) setcontext(&context);
}
// NOLINTEND(modernize-avoid-setjmp-longjmp)

/// Lets the threads go on that wait with `thread`, if all those in its mask do.
bool release_team(unsigned thread) {
  const unsigned mask = fibers[thread].mask;
  Fiber* const warp = &fibers[thread - thread % kWarp];
  std::array<Registers, kWarp> all{};
  for (unsigned lane = 0; lane < kWarp; ++lane) {
    all[lane].fill(~0ULL);
    if ((mask >> lane & 1U) == 0) continue;
    if (warp[lane].waits != Waits::kForWarp || warp[lane].mask != mask) return false;
    all[lane] = warp[lane].own;
  }
  for (unsigned lane = 0; lane < kWarp; ++lane) {
    if ((mask >> lane & 1U) == 0) continue;
    warp[lane].all = all;
    warp[lane].waits = Waits::kNot;
  }
  return (mask >> thread % kWarp & 1U) != 0;
}

}  // namespace

// NOLINTBEGIN: the names are CUDA's.
#pragma GCC visibility push(default)
extern "C" {
struct Index {
  unsigned x;
} threadIdx, blockIdx, gridDim;

void __syncthreads() { yield(Waits::kForBlock); }
void __trap() { yield(Waits::kForever); }
}
#pragma GCC visibility pop
// NOLINTEND

unsigned cinter::mock::this_thread() { return threadIdx.x; }

const std::array<Registers, kWarp>& cinter::mock::exchange(unsigned mask, const Registers& own) {
  running->mask = mask;
  running->own = own;
  yield(Waits::kForWarp);
  return running->all;
}

bool cinter::mock::run_grid(unsigned blocks, unsigned threads,
                            const std::function<void()>& kernel) {
  static std::minstd_rand random(1);  // NOLINT(bugprone-random-generator-seed): failures repeat.
  running_kernel = &kernel;
  gridDim.x = blocks;
  std::vector<unsigned> order(threads);
  std::iota(order.begin(), order.end(), 0);
  for (Fiber& fiber : fibers) fiber.waits = Waits::kForNextBlock;
  for (const unsigned thread : order) start(fibers.at(thread));
  const auto all = [&](Waits waits) {
    return std::ranges::all_of(order,
                               [&](unsigned thread) { return fibers[thread].waits == waits; });
  };
  for (blockIdx.x = blocks; blockIdx.x-- > 0;) {
    do {
      std::ranges::shuffle(order, random);
      for (const unsigned thread : order) fibers[thread].waits = Waits::kNot;
      for (bool moves = true; std::exchange(moves, false);) {
        for (const unsigned thread : order) {
          if (fibers[thread].waits == Waits::kNot) resume(fibers[threadIdx.x = thread]);
          moves |= fibers[thread].waits == Waits::kForWarp && release_team(thread);
        }
      }
    } while (all(Waits::kForBlock));
    if (!all(Waits::kForNextBlock)) return false;
  }
  return true;
}
