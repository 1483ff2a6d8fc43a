#pragma once

#include <memory>
#include <new>
#include <tuple>

namespace cinter::llvm_backend {

/// Registers the host's code generator, once, and has LLVM throw `std::bad_alloc` where it would
/// end the process.
void set_up_llvm();

/// Throws `std::bad_alloc` unless there is ample memory for LLVM to fill its global tables. It does
/// so under locks, which running out would leave locked for good.
void expect_headroom();

/// Runs `body`, which works on LLVM's objects in `state`, and leaks those if memory runs out. LLVM
/// is built without exceptions, so one that passes through it leaves them unfit to be destroyed.
template <class State, class Body>
auto abandoning_on_bad_alloc(std::unique_ptr<State>& state, const Body& body) try {
  return body();
} catch (const std::bad_alloc&) {
  std::ignore = state.release();
  throw;
}

}  // namespace cinter::llvm_backend
