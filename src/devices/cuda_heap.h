#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "devices/cuda_context.h"

namespace cinter::devices::cuda {

/// Frees memory and code after the work that may use them, without waiting for that work: to wait
/// for the whole context would stall other streams, and break any capture of the caller's.
///
/// Blocks come from the driver's stream-ordered allocator, and go back through a stream of the
/// heap's own, the *reaper*. Whenever another stream records an event, the reaper waits for it. The
/// work that a stream has been given since is its *backlog*, which holds on to all that is dropped:
///
///     launch(s, a)  drop(a)  record(s)  =>  launch(s, a)  record(s)  wait(reaper)  free(reaper, a)
///
/// Many threads may use it at once.
class Heap {
 public:
  explicit Heap(const Context& context);

  [[nodiscard]] Owned allocate(std::int64_t bytes);
  /// Host memory of `kReceiptBytes`, which a stream can write while the host goes on.
  [[nodiscard]] Owned receipt();
  static constexpr std::int64_t kReceiptBytes = 4096;
  [[nodiscard]] Owned load_module(const void* image);

  using Backlog = std::vector<Owned>;
  /// A stream holds it from its next work until it has been waited for, or has called `follow`.
  [[nodiscard]] std::shared_ptr<Backlog> begin_backlog();
  void follow(Handle event);

  /// Another library's streams are unknown, so a block that it was given is only freed when the
  /// whole context has been waited for. With `may_wait`, that is done here once many are due.
  void expose(const void* address, bool may_wait);
  void synchronize();

 private:
  struct Block {
    std::int64_t bytes;
    bool is_exposed = false;
  };

  /// The result's last owner hands `thing` to each backlog.
  [[nodiscard]] Owned after_backlogs(Owned thing);
  /// Tells when all the work before now is done.
  [[nodiscard]] Owned mark();
  [[nodiscard]] Status try_allocate(Address& address, std::int64_t bytes);
  void free(Address address);

  const Context& context_;
  bool has_pools_;
  Handle allocator_ = nullptr;
  Handle reaper_ = nullptr;
  std::recursive_mutex mutex_;
  std::vector<std::weak_ptr<Backlog>> backlogs_;
  std::map<Address, Block> blocks_;
  std::vector<Address> exposed_;                       ///< Those that have been dropped.
  std::vector<std::pair<Owned, Handle>> old_modules_;  ///< Each after its mark.
  std::vector<std::pair<Owned, void*>> old_receipts_;  ///< Likewise.
};

}  // namespace cinter::devices::cuda
