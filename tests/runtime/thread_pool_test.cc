#include "runtime/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <thread>
#include <vector>

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

namespace cinter {
namespace {

/// Whether each task ran once, and no two running ranges had one thread number.
bool runs_each_task_once(int threads, int64_t tasks, int64_t grain) {
  std::vector<int> runs(tasks);
  std::vector<std::atomic<int>> inside(threads);
  std::atomic<bool> shared = false;
  parallel_for(threads, tasks, grain, [&](int64_t begin, int64_t end, int thread) {
    if (++inside.at(thread) != 1) shared = true;
    for (int64_t task = begin; task < end; ++task) ++runs[task];
    --inside[thread];
  });
  return !shared && std::ranges::count(runs, 1) == tasks;
}

/// Whether a second thread comes: the first task waits for it.
bool gets_help() {
  std::atomic<int> arrived = 0;
  std::atomic<bool> alone = false;
  parallel_for(2, 2, 1, [&](int64_t begin, int64_t end, int /*thread*/) {
    if (end - begin == 2) alone = true;
    for (++arrived; !alone && arrived < 2;) std::this_thread::yield();
  });
  return !alone;
}

TEST(ThreadPool, RunsEachTaskOnce) {
  for (const int threads : {1, 2, 5, 2}) {
    for (const int64_t tasks : {0, 1, 2, 7, 1000}) {
      for (const int64_t grain : {1, 3, 5000})
        EXPECT_TRUE(runs_each_task_once(threads, tasks, grain));
    }
  }
}

TEST(ThreadPool, ServesSeveralCallersAtOnce) {
  std::atomic<int> failures = 0;
  {
    std::vector<std::jthread> callers(4);
    for (std::jthread& caller : callers) {
      caller = std::jthread([&] {
        for (int i = 0; i < 300; ++i) failures += runs_each_task_once(3, 100, 1) ? 0 : 1;
      });
    }
  }
  EXPECT_EQ(failures, 0);
}

TEST(ThreadPool, RunsOnBorrowedThreadsWhileTheyAreLent) {
  int last_team = 0;
  // A host may start fewer threads than it is asked for, as OpenMP does in a nested region.
  for (const int most : {1, 8}) {
    const HostThreads host = [&](int size, const std::function<void(int)>& member) {
      last_team = size;
      std::vector<std::jthread> team(std::min(size, most));
      for (int i = 0; i < std::ssize(team); ++i) team[i] = std::jthread(member, i);
    };
    const BorrowedThreads borrowed(host);
    for (const int64_t tasks : {2, 1000}) {
      last_team = 0;
      EXPECT_TRUE(runs_each_task_once(5, tasks, 1));
      EXPECT_EQ(last_team, 5);
    }
  }
  last_team = 0;
  EXPECT_TRUE(gets_help());
  EXPECT_EQ(last_team, 0);
}

TEST(ThreadPool, WakesAfterSleepingAndWorksAfterAFork) {
  ASSERT_TRUE(gets_help());
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  ASSERT_TRUE(gets_help());
  const pid_t child = fork();
  if (child == 0) {
    alarm(30);
    _exit(gets_help() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace cinter
