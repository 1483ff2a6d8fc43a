#include "runtime/thread_pool.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>

#include <pthread.h>

#include "base/error.h"
#include "base/float_mode.h"
#include "runtime/cpus.h"

namespace cinter {
namespace {

using std::int64_t;
using std::uint64_t;

thread_local const HostThreads* borrowed_team = nullptr;

/// How many leases there are of each number of threads.
std::array<std::atomic<int>, kMaxThreads + 1> leases;

/// Spins until `ready`, or until a while has passed. A short wait costs no system call, and a long
/// one lets other processes run.
template <class Ready>
bool spin_until(Ready ready) {
  using Clock = std::chrono::steady_clock;
  constexpr auto kEager = std::chrono::microseconds(100);
  constexpr auto kPatience = std::chrono::milliseconds(2);
  for (const auto start = Clock::now();;) {
    for (int i = 0; i < 64; ++i) {
      if (ready()) return true;
#if defined(__x86_64__)
      __builtin_ia32_pause();
#endif
    }
    const auto waited = Clock::now() - start;
    if (waited > kPatience) return false;
    if (waited > kEager) std::this_thread::yield();
  }
}

class Pool {
 public:
  /// It is never destroyed, so that no worker outlives it. The child of a fork has none of its
  /// parent's threads, and starts another.
  static Pool& shared() {
    alignas(Pool) static std::array<std::byte, sizeof(Pool)> place;
    static Pool* const pool = [] {
      pthread_atfork(nullptr, nullptr, [] { new (place.data()) Pool; });
      return new (place.data()) Pool;
    }();
    return *pool;
  }

  /// Ends the workers if there are more than any lease needs. A later job starts those it wants.
  void shrink() {
    may_shrink_ = true;
    shrink_if_idle();
  }

  /// Runs on `threads` threads, out of a team of `team` if they are borrowed. Returns false
  /// if the pool is busy.
  bool run(int threads, int team, int64_t tasks, int64_t grain, const TaskRange& body) {
    if (busy_.exchange(true, std::memory_order_acquire)) return false;
    if (borrowed_team == nullptr) threads = start_workers(threads);
    job_ = {&body, grain, threads};
    for (int i = 0; i < threads; ++i) {
      shares_[i].next.store(tasks * i / threads, std::memory_order_relaxed);
      shares_[i].end = tasks * (i + 1) / threads;
    }
    if (borrowed_team == nullptr) {
      work_with_own_threads();
    } else {
      work_with(*borrowed_team, team);
    }
    busy_ = false;
    shrink_if_idle();
    return true;
  }

 private:
  // `gate_` packs three fields: the count of workers in the job, whether more may join, and the
  // job's number.
  static constexpr uint64_t kOpen = 1U << 16U;
  static constexpr uint64_t kInside = kOpen - 1;
  static constexpr uint64_t kRound = kOpen * 2;

  struct Job {
    const TaskRange* body;
    int64_t grain;
    int threads;
  };
  struct alignas(128) Share {
    std::atomic<int64_t> next;
    int64_t end;
  };

  /// It never waits for a job, whose kernel may be waiting for this thread.
  void shrink_if_idle() {
    while (may_shrink_ && !busy_.exchange(true)) {
      may_shrink_ = false;
      const auto is_held = [](const std::atomic<int>& count) { return count > 0; };
      if (std::none_of(leases.begin() + started_, leases.end(), is_held)) stop_workers();
      busy_ = false;
    }
  }

  void stop_workers() {
    is_closing_ = true;
    announce(kRound);
    for (; started_ > 1; --started_) workers_[started_ - 1].join();
    is_closing_ = false;
  }

  void announce(uint64_t change) {
    gate_.fetch_add(change);
    if (sleepers_.load() == 0) return;
    const std::lock_guard lock(mutex_);
    wake_.notify_all();
  }

  void work_with_own_threads() {
    announce(kRound | kOpen);
    work(0);
    gate_.fetch_and(~kOpen);
    while (!spin_until([&] { return (gate_.load() & kInside) == 0; })) {
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
  }

  /// The whole team starts, since GCC's OpenMP ends the threads that a smaller team leaves out.
  void work_with(const HostThreads& host, int team) {
    host(team, [this](int thread) {
      const StandardFloatMode mode;
      if (thread < job_.threads) work(thread);
    });
  }

  /// Starts workers as needed. Returns the thread count, which is lower if the system refuses more.
  int start_workers(int threads) {
    try {
      for (; started_ < threads; ++started_)
        workers_[started_] = std::thread(&Pool::serve, this, started_);
    } catch (const std::exception&) {
      return started_;
    }
    return threads;
  }

  void serve(int thread) {
    leave_openmp_place();
    const StandardFloatMode mode;
    bool wanted = true;
    for (uint64_t round = 0;;) {
      const auto has_new_round = [&] { return gate_.load() / kRound != round; };
      if (!wanted || !spin_until(has_new_round)) {
        std::unique_lock lock(mutex_);
        ++sleepers_;
        wake_.wait(lock, has_new_round);
        --sleepers_;
      }
      uint64_t gate = gate_.load();
      while ((gate & kOpen) != 0 && !gate_.compare_exchange_weak(gate, gate + 1)) {
      }
      round = gate / kRound;
      if ((gate & kOpen) == 0 && is_closing_) return;
      if ((gate & kOpen) == 0) continue;
      wanted = thread < job_.threads;
      if (wanted) work(thread);
      gate_.fetch_sub(1);
    }
  }

  void work(int thread) {
    for (int i = 0; i < job_.threads; ++i) {
      auto& [next, end] = shares_[(thread + i) % job_.threads];
      // Ranges shrink towards the end, so that threads finish together.
      for (int64_t begin = next.load(std::memory_order_relaxed); begin < end;) {
        const int64_t stop = std::min(begin + std::max((end - begin) / 4, job_.grain), end);
        if (!next.compare_exchange_weak(begin, stop, std::memory_order_relaxed)) continue;
        (*job_.body)(begin, stop, thread);
        begin = stop;
      }
    }
  }

  alignas(128) std::atomic<uint64_t> gate_ = 0;
  Job job_{};
  alignas(128) std::atomic<bool> busy_ = false;
  std::atomic<bool> may_shrink_ = false;
  std::atomic<int> sleepers_ = 0;
  std::atomic<bool> is_closing_ = false;
  int started_ = 1;  ///< The caller is thread 0.
  std::array<std::thread, kMaxThreads> workers_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::array<Share, kMaxThreads> shares_{};
};

}  // namespace

int thread_count(int wanted) {
  if (wanted < 0 || wanted > kMaxThreads)
    fail("the number of threads must be from 1 to {}, not {}", kMaxThreads, wanted);
  return wanted == 0 ? std::min(available_cpus(), kMaxThreads) : wanted;
}

void parallel_for(int threads, int64_t tasks, int64_t grain, const TaskRange& body) {
  const auto useful = static_cast<int>(std::min<int64_t>({threads, tasks / grain, kMaxThreads}));
  if (useful > 1 && Pool::shared().run(useful, threads, tasks, grain, body)) return;
  if (tasks > 0) body(0, tasks, 0);
}

ThreadLease::ThreadLease(int threads) : threads_(threads) {
  if (threads < 1 || threads > kMaxThreads)
    fail("the number of threads must be from 1 to {}, not {}", kMaxThreads, threads);
  ++leases[threads];
}

ThreadLease::~ThreadLease() {
  if (--leases[threads_] == 0) Pool::shared().shrink();
}

BorrowedThreads::BorrowedThreads(const HostThreads& host)
    : outer_(std::exchange(borrowed_team, &host)) {}

BorrowedThreads::~BorrowedThreads() { borrowed_team = outer_; }

}  // namespace cinter
