#include "runtime/jobs.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "base/error.h"
#include "base/float_mode.h"
#include "base/large_stack.h"
#include "base/watch.h"
#include "runtime/cpus.h"
#include "runtime/thread_pool.h"

namespace cinter {
namespace {

void stop_if(bool is_stopped) {
  if (is_stopped) throw Error("the job was stopped", Error::Kind::kResources);
}

}  // namespace

void supervise(int threads, std::atomic<bool>& stop, const std::function<void()>& work) {
  std::mutex mutex;
  std::condition_variable progress;
  std::size_t finished = 0;
  std::vector<std::jthread> team;
  const auto member = [&] {
    leave_openmp_place();
    work();
    const std::lock_guard lock(mutex);
    ++finished;
    progress.notify_one();
  };
  const auto has_finished = [&] {
    std::unique_lock lock(mutex);
    return progress.wait_for(lock, std::chrono::milliseconds(5),
                             [&] { return finished == team.size(); });
  };
  try {
    while (std::ssize(team) < threads) team.emplace_back(member);
  } catch (const std::system_error&) {
    if (team.empty()) return work();
  }
  try {
    while (!has_finished()) checkpoint();
  } catch (...) {
    stop = true;
    throw;
  }
}

void run_jobs(std::size_t count, const std::function<void(std::size_t job)>& job) {
  const StandardFloatMode mode;  // New threads inherit it.
  std::vector<std::exception_ptr> errors(count);
  std::atomic<std::size_t> next = 0;
  std::atomic<bool> stop = false;
  const auto take_jobs = [&] {
    const Watch watch([&stop] { stop_if(stop); });
    std::size_t i = next++;
    if (i >= count) return;
    try {
      on_large_stack([&] {
        for (; i < count; i = next++) {
          checkpoint();
          job(i);
        }
      });
    } catch (...) {
      errors[i] = std::current_exception();
      next = count;
    }
  };
  if (const auto threads = std::min<std::size_t>(available_cpus(), count); threads > 1) {
    supervise(static_cast<int>(threads), stop, take_jobs);
  } else {
    take_jobs();
  }
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

Team team_of(int threads) {
  const auto share = [threads](int64_t tasks, const Team::Task& run) {
    std::atomic<bool> stop = false;
    std::exception_ptr error;
    parallel_for(threads, tasks, 1, [&](int64_t begin, int64_t end, int thread) {
      try {
        const Watch watch([&stop] { stop_if(stop); });
        if (end - begin < tasks) checkpoint();
        Pacer pacer;
        for (int64_t task = begin; task < end; ++task) run(task, thread, pacer);
      } catch (...) {
        if (!stop.exchange(true)) error = std::current_exception();
      }
    });
    if (error) std::rethrow_exception(error);
  };
  return {threads, share};
}

}  // namespace cinter
