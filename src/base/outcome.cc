#include "base/outcome.h"

#include <deque>
#include <utility>

#include "base/error.h"

namespace cinter {
namespace {

std::deque<std::shared_ptr<Outcome>>& unread() {
  thread_local std::deque<std::shared_ptr<Outcome>> outcomes;
  return outcomes;
}

}  // namespace

bool Outcome::is_in() {
  const std::lock_guard lock(mutex_);
  return !end_ || end_->is_reached();
}

bool Outcome::is_spent() {
  const std::lock_guard lock(mutex_);
  return is_in() && (!error() || is_delivered_);
}

void Outcome::deliver() {
  const std::lock_guard lock(mutex_);
  if (!error()) return;
  is_delivered_ = true;
  fail("{}", error_.value_or(""));
}

std::optional<std::string> Outcome::error() {
  const std::lock_guard lock(mutex_);
  if (!fault_) return error_;
  if (end_ && !end_->is_reached()) end_->synchronize();
  for (const std::shared_ptr<Outcome>& cause : causes_) {
    if (!error_) error_ = cause->error();
  }
  if (!error_) error_ = fault_();
  end_ = nullptr;
  fault_ = nullptr;
  causes_.clear();
  return error_;
}

void Outcome::keep_until_read(std::shared_ptr<Outcome> outcome) {
  unread().push_back(std::move(outcome));
}

void Outcome::deliver_unread() {
  while (!unread().empty() && unread().front()->is_in()) {
    const std::shared_ptr<Outcome> oldest = std::move(unread().front());
    unread().pop_front();
    if (oldest->is_spent()) continue;
    oldest->is_announced_ = true;
    fail("an earlier run on a stream failed: {}", oldest->error().value_or(""));
  }
}

}  // namespace cinter
