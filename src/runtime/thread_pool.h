#pragma once

#include <cstdint>
#include <functional>

namespace cinter {

/// The most threads that one call may use.
inline constexpr int kMaxThreads = 256;

/// The CPUs that this process may use, by its affinity and its cgroup's quota.
[[nodiscard]] int available_cpus();

/// As many as `wanted`, where 0 means one for each CPU.
[[nodiscard]] int thread_count(int wanted);

/// Runs tasks [begin, end). `thread` is below the count asked for, and no two running calls share
/// it.
using TaskRange = std::function<void(std::int64_t begin, std::int64_t end, int thread)>;

/// Runs `body` over [0, tasks) on up to `threads` threads, the caller among them, in ranges of at
/// least `grain` tasks. `body` must not throw.
///
/// Each thread starts on its own stretch, so that it meets the same data from one kernel to the
/// next, and then helps the others. Nobody waits for a worker that has not started. While the
/// process's one pool serves another caller, this one works alone.
void parallel_for(int threads, std::int64_t tasks, std::int64_t grain, const TaskRange& body);

/// A model's claim to `threads` of the pool. When it ends, so do the workers that no other lease
/// needs: at once, or if they are at work, after that `parallel_for`.
class ThreadLease {
 public:
  explicit ThreadLease(int threads);
  ThreadLease(const ThreadLease&) = delete;
  ThreadLease& operator=(const ThreadLease&) = delete;
  ~ThreadLease();

 private:
  int threads_;
};

/// The entry points of an OpenMP runtime that the process has loaded.
struct OpenMp {
  /// `GOMP_parallel`, which the runtimes of GCC, LLVM and Intel all have.
  void (*parallel)(void (*body)(void*), void* data, unsigned threads, unsigned flags);
  /// `omp_get_thread_num`.
  int (*thread_number)();
};

/// While it lives, this thread's `parallel_for` runs on the threads of `host`, and not on ours.
/// Idle workers spin, so two pools that take turns would each have the other's CPUs.
class BorrowedThreads {
 public:
  explicit BorrowedThreads(const OpenMp& host);
  BorrowedThreads(const BorrowedThreads&) = delete;
  BorrowedThreads& operator=(const BorrowedThreads&) = delete;
  ~BorrowedThreads();

 private:
  const OpenMp* outer_;
};

}  // namespace cinter
