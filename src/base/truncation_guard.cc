#include "base/truncation_guard.h"

#include <atomic>
#include <cerrno>
#include <csignal>
#include <mutex>

#include <sys/mman.h>
#include <unistd.h>

namespace cinter {

/// A signal handler can take no lock, so slots form a list that only grows, and are used again.
struct TruncationGuard::Slot {
  Slot* next = nullptr;
  std::atomic<bool> is_taken = true;
  std::atomic<std::byte*> start = nullptr;  ///< Null while it guards nothing.
  std::atomic<std::byte*> end = nullptr;
  std::atomic<bool> has_tripped = false;
};

namespace {

using Slot = TruncationGuard::Slot;

std::atomic<Slot*> slots = nullptr;
struct sigaction earlier_action;

Slot* take_slot() {
  for (Slot* slot = slots; slot != nullptr; slot = slot->next) {
    if (!slot->is_taken && !slot->is_taken.exchange(true)) return slot;
  }
  auto* slot = new Slot{.next = slots};
  while (!slots.compare_exchange_weak(slot->next, slot)) {
  }
  return slot;
}

/// False if `address` is in no guarded mapping.
bool fill_with_zeros_from(std::byte* address) {
  for (Slot* slot = slots; slot != nullptr; slot = slot->next) {
    std::byte* const start = slot->start;
    std::byte* const end = slot->end;
    if (start == nullptr || address < start || address >= end || slot->start != start) continue;
    slot->has_tripped = true;
    std::byte* const page = address - (address - start) % getpagesize();
    return mmap(page, end - page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) !=
           MAP_FAILED;
  }
  return false;
}

void on_bus_error(int signal, siginfo_t* info, void* context) {
  const int callers_errno = errno;
  const bool is_mended =
      info->si_code == BUS_ADRERR && fill_with_zeros_from(static_cast<std::byte*>(info->si_addr));
  errno = callers_errno;
  if (is_mended) return;
  if (earlier_action.sa_handler == SIG_DFL || earlier_action.sa_handler == SIG_IGN) {
    sigaction(signal, &earlier_action, nullptr);
    raise(signal);
  } else if ((earlier_action.sa_flags & SA_SIGINFO) != 0) {
    earlier_action.sa_sigaction(signal, info, context);
  } else {
    earlier_action.sa_handler(signal);
  }
}

}  // namespace

TruncationGuard::TruncationGuard(std::span<std::byte> mapped) : slot_(take_slot()) {
  static std::once_flag installed;
  std::call_once(installed, [] {
    struct sigaction action{};
    action.sa_sigaction = on_bus_error;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    sigaction(SIGBUS, &action, &earlier_action);
  });
  slot_->has_tripped = false;
  slot_->end = mapped.data() + mapped.size();
  slot_->start = mapped.data();
}

TruncationGuard::~TruncationGuard() {
  slot_->start = nullptr;
  slot_->is_taken = false;
}

bool TruncationGuard::has_tripped() const { return slot_->has_tripped; }

}  // namespace cinter
