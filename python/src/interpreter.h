#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include <cxxabi.h>
#include <nanobind/nanobind.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/watch.h"
#include "exit.h"

/// Helpers for the GIL, signals and conversions.
namespace cinter::python {

/// Owns the result of a C function that gives null when it raises.
inline nanobind::object checked(PyObject* result) {
  if (result == nullptr) throw nanobind::python_error();
  return nanobind::steal(result);
}

/// A path or a model's name may hold bytes that are not UTF-8. They come out as escapes.
inline nanobind::object to_str(std::string_view text) {
  return checked(PyUnicode_DecodeUTF8(text.data(), text.size(), "backslashreplace"));
}

inline std::string type_name_of(nanobind::handle value) {
  return nanobind::inst_name(value).c_str();
}

/// An exiting Python ends a daemon thread by unwinding it. That would abort the process at the
/// first noexcept frame, so the thread waits for the end instead.
template <class Body>
decltype(auto) surviving_exit(Body&& body) {
  try {
    return std::forward<Body>(body)();
  } catch (const abi::__forced_unwind&) {
    while (true) pause();
  }
}

/// For any thread, whether or not it has the GIL.
template <class Body>
auto with_gil(Body&& body) {
  struct Held {
    PyGILState_STATE state;

    ~Held() { PyGILState_Release(state); }
  };
  const auto acquire = [] {
    const NativeScope waiting(/*is_native=*/false);
    // A daemon thread may get here after the interpreter has gone, with all that the GIL needs.
    while (Py_IsInitialized() == 0 && PyGILState_GetThisThreadState() == nullptr) pause();
    return surviving_exit(PyGILState_Ensure);
  };
  const Held held{acquire()};
  const NativeScope callback(/*is_native=*/false);
  return surviving_exit(std::forward<Body>(body));
}

/// Runs Python's handlers twenty times a second, and throws what they raise.
inline void handle_signals(Clock::time_point& due) {
  const Clock::time_point now = Clock::now();
  if (now < due) return;
  const bool is_first = due == Clock::time_point();
  due = now + std::chrono::milliseconds(50);
  // Only the main thread runs them, so the others need not wait for the GIL.
  if (is_first || gettid() != getpid()) return;
  with_gil([] {
    if (PyErr_CheckSignals() != 0) throw nanobind::python_error();
  });
}

/// Lets other Python threads run meanwhile. `body` may touch no Python object. Ctrl-C stops it.
template <class Body>
auto without_gil(Body&& body) {
  struct Released {
    PyThreadState* thread = PyEval_SaveThread();

    ~Released() {
      surviving_exit([&] { PyEval_RestoreThread(thread); });
    }
  };
  const Released released;
  const NativeScope work(/*is_native=*/true);
  Clock::time_point due;
  const Watch watch([&due] {
    expect_live_interpreter();
    handle_signals(due);
  });
  return std::forward<Body>(body)();
}

/// A reference that the library may copy and drop without the GIL.
inline std::shared_ptr<PyObject> share(nanobind::handle object) {
  return {object.inc_ref().ptr(), [](PyObject* dropped) {
            if (nanobind::is_alive()) with_gil([&] { Py_DECREF(dropped); });
          }};
}

/// What Python code gave as `role`.
template <class T>
T expect(nanobind::handle given, std::string_view role, std::string_view expected) {
  T value;
  if (given.is_none() || !nanobind::try_cast(given, value))
    fail("{}: expected {}, got {}", role, expected, type_name_of(given));
  return value;
}

/// Guards an object that one thread at a time may use. It refuses a second user where a mutex would
/// wait, since that user may be a callback of the first. Its constructor and destructor need the
/// GIL.
class Claim {
 public:
  Claim(bool& in_use, std::string_view what) : in_use_(in_use) {
    if (std::exchange(in_use, true)) fail("the {} is in use: it serves one call at a time", what);
  }
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim() { in_use_ = false; }

 private:
  bool& in_use_;
};

}  // namespace cinter::python
