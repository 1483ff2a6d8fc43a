#pragma once

#include <atomic>
#include <cstddef>
#include <functional>

#include "host/team.h"

namespace cinter {

/// Calls `work` on each of up to `threads` new threads, while this thread keeps calling
/// `checkpoint`. If that throws, it sets `stop`, waits for the threads and rethrows. `work` must
/// not throw. If no thread can be created, this one does the work.
void supervise(int threads, std::atomic<bool>& stop, const std::function<void()>& work);

/// For a few long jobs of unequal size, on all the CPUs and on large stacks. It rethrows the first
/// job's error. What stops this thread also stops each job, at its next checkpoint.
void run_jobs(std::size_t count, const std::function<void(std::size_t job)>& job);

/// A team of up to `threads` of the pool's threads. A task's error stops the other tasks at their
/// next checkpoints.
[[nodiscard]] Team team_of(int threads);

}  // namespace cinter
