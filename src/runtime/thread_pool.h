#pragma once

#include <cstdint>
#include <functional>

namespace cinter {

/// The most threads that one call may use.
inline constexpr int kMaxThreads = 256;

/// As many as `wanted`, where 0 means one for each CPU.
[[nodiscard]] int thread_count(int wanted);

/// Runs tasks [begin, end). `thread` is below the count asked for, and no two running calls share
/// it.
using TaskRange = std::function<void(std::int64_t begin, std::int64_t end, int thread)>;

/// Runs `body` over [0, tasks) on up to `threads` threads, the caller among them, in ranges of at
/// least `grain` tasks. `body` must not throw.
///
/// Each thread starts on its own contiguous share of the tasks, so that it sees the same data from
/// one kernel to the next, and then steals from the other shares. With 100 tasks and 4 threads,
/// thread 1 starts on [25, 50). Nobody waits for a worker that has not started. While the process's
/// one pool serves another caller, this caller runs all its tasks itself.
void parallel_for(int threads, std::int64_t tasks, std::int64_t grain, const TaskRange& body);

/// A model's claim to `threads` of the pool. When it ends, the workers that no other lease needs
/// exit: at once, or if they are busy, after the current `parallel_for`.
class ThreadLease {
 public:
  explicit ThreadLease(int threads);
  ThreadLease(const ThreadLease&) = delete;
  ThreadLease& operator=(const ThreadLease&) = delete;
  ~ThreadLease();

 private:
  int threads_;
};

/// A host's own threads, such as PyTorch's or ONNX Runtime's. It calls `member` with some of the
/// numbers below `size`, each once and at least one, in parallel, and waits for those calls.
using HostThreads = std::function<void(int size, const std::function<void(int)>& member)>;

/// While it lives, this thread's `parallel_for` runs on the threads of `host`, not on ours. Idle
/// workers spin, so two pools used alternately would take CPU time from each other.
class BorrowedThreads {
 public:
  explicit BorrowedThreads(const HostThreads& host);
  BorrowedThreads(const BorrowedThreads&) = delete;
  BorrowedThreads& operator=(const BorrowedThreads&) = delete;
  ~BorrowedThreads();

 private:
  const HostThreads* outer_;
};

}  // namespace cinter
