#include "runtime/jobs.h"

#include <atomic>
#include <new>
#include <thread>

#include <gtest/gtest.h>

#include "base/error.h"
#include "base/watch.h"
#include "runtime/cpus.h"
#include "runtime/thread_pool.h"

namespace cinter {
namespace {

struct Interrupt {};

TEST(Jobs, WhatStopsTheCallerStopsEachThreadWithinItsJob) {
  const int threads = available_cpus();
  std::atomic<int> started = 0;
  const Watch watch([&] {
    if (started == threads) throw Interrupt();
  });
  const auto endless = [&](std::size_t /*job*/) {
    for (++started;; std::this_thread::yield()) checkpoint();
  };
  EXPECT_THROW(run_jobs(1000, endless), Interrupt);
  EXPECT_EQ(started, threads);
}

TEST(Jobs, RunningOutOfMemoryIsAnErrorOfResources) {
  try {
    run_jobs(4, [](std::size_t /*job*/) { throw std::bad_alloc(); });
    ADD_FAILURE();
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), Error::Kind::kResources);
  }
}

}  // namespace
}  // namespace cinter
