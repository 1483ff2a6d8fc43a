#include "base/watch.h"

#include <utility>

#include "base/error.h"

namespace cinter {
namespace {

thread_local const Watch* innermost = nullptr;

}  // namespace

void enforce(const RunLimits& limits) {
  if (limits.cancel && limits.cancel->is_cancelled())
    throw Error("the run was cancelled", Error::Kind::kResources);
  if (limits.deadline && std::chrono::steady_clock::now() >= *limits.deadline)
    throw Error("the run passed its deadline", Error::Kind::kResources);
}

Watch::Watch(std::function<void()> look)
    : look_(std::move(look)), outer_(std::exchange(innermost, this)) {}

Watch::Watch(const RunLimits& limits) : Watch([&limits] { enforce(limits); }) {}

Watch::~Watch() { innermost = outer_; }

void checkpoint() {
  for (const Watch* watch = innermost; watch != nullptr; watch = watch->outer_) watch->look_();
}

}  // namespace cinter
