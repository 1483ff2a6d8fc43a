#pragma once

/// Python exits without waiting for its daemon threads, and one of them may be inside Cinter. It
/// would crash once `exit` had destroyed the static objects that it uses, such as those of a GPU
/// driver's compiler. So the exit first stops such threads at their next checkpoint.
namespace cinter::python {

/// Has Python's exit wait for the threads that are in native code.
void await_native_threads_at_exit();

/// Throws once Python has exited.
void expect_live_interpreter();

/// While it lives, this thread counts as being in native code, or else in Python's.
class NativeScope {
 public:
  explicit NativeScope(bool is_native);
  NativeScope(const NativeScope&) = delete;
  NativeScope& operator=(const NativeScope&) = delete;
  ~NativeScope();

 private:
  bool was_native_;
};

}  // namespace cinter::python
