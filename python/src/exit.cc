#include "exit.h"

#include <atomic>
#include <thread>
#include <utility>

#include <Python.h>
#include <pthread.h>

#include "base/clock.h"
#include "base/error.h"

namespace cinter::python {
namespace {

std::atomic<bool> has_exited = false;
std::atomic<int> native_threads = 0;
thread_local bool is_in_native_code = false;

/// Gives the earlier state.
bool set_native(bool is_native) {
  const bool was_native = std::exchange(is_in_native_code, is_native);
  if (was_native != is_native) native_threads += is_native ? 1 : -1;
  return was_native;
}

void stop_native_threads() {
  has_exited = true;
  // A thread that is blocked in a driver or a custom op must not keep the process alive.
  const Clock::time_point deadline = Clock::now() + std::chrono::seconds(5);
  while (native_threads > 0 && Clock::now() < deadline)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

}  // namespace

void await_native_threads_at_exit() {
  Py_AtExit(stop_native_threads);
  pthread_atfork(nullptr, nullptr, [] { native_threads = is_in_native_code ? 1 : 0; });
}

void expect_live_interpreter() {
  if (has_exited) throw Error("Python has exited", Error::Kind::kResources);
}

NativeScope::NativeScope(bool is_native) : was_native_(set_native(is_native)) {}

NativeScope::~NativeScope() { set_native(was_native_); }

}  // namespace cinter::python
