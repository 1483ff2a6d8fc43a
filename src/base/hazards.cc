#include "base/hazards.h"

#include <algorithm>

#include "base/error.h"

namespace cinter {
namespace {

using Bytes = std::span<const std::byte>;

bool overlap(Bytes a, Bytes b) {
  return !a.empty() && !b.empty() && a.data() < b.data() + b.size() &&
         b.data() < a.data() + a.size();
}

bool contains(Bytes outer, Bytes inner) {
  return outer.data() <= inner.data() && inner.data() + inner.size() <= outer.data() + outer.size();
}

}  // namespace

std::shared_ptr<Hazards> Hazards::of(const std::shared_ptr<Device>& device) {
  struct Registry {
    std::mutex mutex;
    std::map<const Device*, std::weak_ptr<Hazards>> hazards;
  };
  // Never destroyed, since tensors may be dropped at exit.
  static auto& [mutex, all] = *new Registry;
  const std::lock_guard lock(mutex);
  std::shared_ptr<Hazards> hazards = all[device.get()].lock();
  if (!hazards) all[device.get()] = hazards = std::make_shared<Hazards>(device);
  return hazards;
}

Hazards::~Hazards() {
  try {
    for (const auto* queue : {&reads_, &writes_}) {
      for (const Pending& work : *queue) work.end->synchronize();
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a broken device does no more work.
  }
}

void Hazards::await(Stream& stream, const Use& use) {
  const std::lock_guard lock(mutex_);
  const auto follow = [&](const std::deque<Pending>& queue) {
    for (const Pending& work : queue) {
      if (overlap(use.bytes, work.bytes)) stream.wait(*work.end);
    }
  };
  follow(writes_);
  if (use.access == Access::kRead) return;
  follow(reads_);
  for (auto* queue : {&reads_, &writes_}) {
    std::erase_if(*queue, [&](const Pending& work) {
      return work.owners.empty() && contains(use.bytes, work.bytes);
    });
  }
  std::erase_if(doubts_, [&](const Doubt& doubt) { return contains(use.bytes, doubt.bytes); });
  const auto is_lent = [&](const auto& x) { return overlap(use.bytes, x.second.bytes); };
  // Work that is captured runs later, where its owner puts it.
  if (std::ranges::none_of(loans_, is_lent) || stream.is_capturing()) return;
  // Before the wait, since a borrower that leaves during it may have added more work.
  std::erase_if(loans_, [](const auto& x) { return x.second.borrower.expired(); });
  device_->synchronize();
}

void Hazards::record(std::span<const Use> uses, const std::shared_ptr<Event>& end,
                     const std::shared_ptr<Outcome>& outcome) {
  const std::lock_guard lock(mutex_);
  for (const Use& use : uses) {
    (use.access == Access::kRead ? reads_ : writes_).push_back({use.bytes, end});
    if (outcome && use.access == Access::kWrite) doubts_.push_back({use.bytes, outcome});
  }
}

std::vector<std::shared_ptr<Outcome>> Hazards::outcomes_of(Bytes bytes) {
  std::vector<std::shared_ptr<Outcome>> outcomes;
  const std::lock_guard lock(mutex_);
  for (const Doubt& doubt : doubts_) {
    if (overlap(bytes, doubt.bytes) && !doubt.outcome->is_spent())
      outcomes.push_back(doubt.outcome);
  }
  return outcomes;
}

std::shared_ptr<void> Hazards::lend(const std::shared_ptr<Device>& device, Bytes bytes) {
  const std::shared_ptr<Hazards> hazards = of(device);
  const std::lock_guard lock(hazards->mutex_);
  Loan& loan = hazards->loans_[bytes.data()];
  if (bytes.size() > loan.bytes.size()) loan.bytes = bytes;
  std::shared_ptr<void> borrower = loan.borrower.lock();
  if (!borrower) loan.borrower = borrower = std::make_shared<std::shared_ptr<Hazards>>(hazards);
  return borrower;
}

void Hazards::keep_while_in_use(Bytes bytes, const std::shared_ptr<void>& owner) {
  const std::lock_guard lock(mutex_);
  for (auto* queue : {&reads_, &writes_}) {
    const auto last = std::find_if(queue->rbegin(), queue->rend(),
                                   [&](const Pending& work) { return overlap(bytes, work.bytes); });
    if (last != queue->rend()) last->owners.push_back(owner);
  }
}

void Hazards::retire() {
  // Dropped after the lock is, since an owner's deleter may come back here.
  std::vector<Pending> done;
  const std::lock_guard lock(mutex_);
  // The uses of one run share their event, which is asked once.
  const auto is_done = [&](const Pending& work) {
    return (!done.empty() && done.back().end == work.end) || work.end->is_reached();
  };
  for (auto* queue : {&reads_, &writes_}) {
    for (; !queue->empty() && is_done(queue->front()); queue->pop_front())
      done.push_back(std::move(queue->front()));
  }
  const auto open = std::ranges::find_if(doubts_, [](Doubt& x) { return !x.outcome->is_in(); });
  const auto is_spent = [](const Doubt& doubt) { return doubt.outcome->is_spent(); };
  doubts_.erase(std::remove_if(doubts_.begin(), open, is_spent), open);
}

}  // namespace cinter
