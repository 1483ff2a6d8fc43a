#pragma once

#include <functional>
#include <optional>
#include <type_traits>
#include <utility>

namespace cinter {

void run_on_large_stack(const std::function<void()>& body);

/// Calls `body` on a stack of its own, for work that recurses deeply, as a compiler's does. A
/// server's threads often have small ones. The thread stays the same, so callbacks and thread-local
/// state are as the caller left them. Running out of memory in `body` is an `Error`.
template <class Body>
auto on_large_stack(const Body& body) {
  using Result = std::invoke_result_t<Body>;
  if constexpr (std::is_void_v<Result>) {
    run_on_large_stack(std::cref(body));
  } else {
    std::optional<Result> result;
    run_on_large_stack([&] { result.emplace(body()); });
    return *std::move(result);
  }
}

}  // namespace cinter
