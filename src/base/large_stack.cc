#include "base/large_stack.h"

#include <cstddef>
#include <exception>
#include <new>

#include <sys/mman.h>
#include <ucontext.h>

#include "base/error.h"

// AddressSanitizer must be told when stacks change. Without it, these are null.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[gnu::weak, gnu::visibility("default")]] void __sanitizer_start_switch_fiber(
    void** fake_stack, const void* stack, std::size_t bytes);
extern "C" [[gnu::weak, gnu::visibility("default")]] void __sanitizer_finish_switch_fiber(
    void* fake_stack, const void** old_stack, std::size_t* old_bytes);
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace cinter {
namespace {

/// What a main thread has as a rule. Only the pages that are touched take memory.
constexpr std::size_t kStackBytes = 8 << 20;
constexpr std::size_t kGuardBytes = 64 << 10;

struct Call {
  const std::function<void()>& body;
  std::exception_ptr error = nullptr;
};

/// Null while the thread is on its own stack.
thread_local Call* current = nullptr;

[[noreturn]] void out_of_memory() { throw Error("out of memory", Error::Kind::kResources); }

void enter() {
  const void* callers_stack = nullptr;
  std::size_t callers_bytes = 0;
  if (__sanitizer_finish_switch_fiber)
    __sanitizer_finish_switch_fiber(nullptr, &callers_stack, &callers_bytes);
  try {
    current->body();
  } catch (...) {
    current->error = std::current_exception();
  }
  if (__sanitizer_start_switch_fiber)
    __sanitizer_start_switch_fiber(nullptr, callers_stack, callers_bytes);
}

void switch_to(void* stack) {
  ucontext_t caller;
  ucontext_t callee;
  getcontext(&callee);
  callee.uc_stack = {.ss_sp = stack, .ss_flags = 0, .ss_size = kStackBytes};
  callee.uc_link = &caller;
  makecontext(&callee, enter, 0);
  void* fake_stack = nullptr;
  if (__sanitizer_start_switch_fiber)
    __sanitizer_start_switch_fiber(&fake_stack, stack, kStackBytes);
  swapcontext(&caller, &callee);
  if (__sanitizer_finish_switch_fiber)
    __sanitizer_finish_switch_fiber(fake_stack, nullptr, nullptr);
}

}  // namespace

void run_on_large_stack(const std::function<void()>& body) try {
  if (current != nullptr) return body();
  // A thread's first exception allocates its state, and the process ends if that fails.
  [[maybe_unused]] const volatile int in_flight = std::uncaught_exceptions();
  void* stack = mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (stack == MAP_FAILED) out_of_memory();
  mprotect(stack, kGuardBytes, PROT_NONE);
  Call call{body};
  current = &call;
  switch_to(stack);
  current = nullptr;
  munmap(stack, kStackBytes);
  if (call.error) std::rethrow_exception(call.error);
} catch (const std::bad_alloc&) {
  out_of_memory();
}

}  // namespace cinter
