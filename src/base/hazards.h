#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include "base/outcome.h"
#include "cinter/device.h"

namespace cinter {

/// Orders the work of different streams that touch the same memory of one device.
///
/// A run on a caller's stream returns before it is done, and records here the bytes that it reads
/// and writes, with an event for its end. Later work waits for that event if it reads what the run
/// writes, or writes what the run touches. Tracking is by address, so it also covers the memory of
/// a dropped output that is reused:
///
///     y = first.run(x, stream_1)
///     z = second.run(y, stream_2)  // Waits for stream 1, which writes y.
///     drop(y)
///     first.run(x, stream_1)       // Reuses the memory of y, so waits for stream 2.
///
/// Only streams wait for this, and the host goes on. Many threads may use it at once.
class Hazards {
 public:
  enum class Access : std::uint8_t { kRead, kWrite };

  struct Use {
    std::span<const std::byte> bytes;
    Access access;
  };

  /// All callers share one, for as long as any holds it.
  [[nodiscard]] static std::shared_ptr<Hazards> of(const std::shared_ptr<Device>& device);

  explicit Hazards(std::shared_ptr<Device> device) : device_(std::move(device)) {}
  Hazards(const Hazards&) = delete;
  Hazards& operator=(const Hazards&) = delete;
  /// Waits for all the work that it knows of.
  ~Hazards();

  /// Has `stream` wait for whatever `use` must follow. After a write, the caller must `record` it
  /// or wait for the stream, since the write now stands for all earlier work on those bytes.
  void await(Stream& stream, const Use& use);
  /// Records that the work up to `end` makes these `uses`. Its `outcome` goes with what it writes.
  void record(std::span<const Use> uses, const std::shared_ptr<Event>& end,
              const std::shared_ptr<Outcome>& outcome = nullptr);
  /// Those of the runs that wrote `bytes`, unless they are known to have gone well.
  [[nodiscard]] std::vector<std::shared_ptr<Outcome>> outcomes_of(std::span<const std::byte> bytes);

  /// Lends `bytes` to another library while the result lives. That may read them on any stream,
  /// even after it gives them back, so the host waits for the whole device before they are written.
  [[nodiscard]] static std::shared_ptr<void> lend(const std::shared_ptr<Device>& device,
                                                  std::span<const std::byte> bytes);
  /// Keeps the `owner` of another library's `bytes` until the work on them is done.
  void keep_while_in_use(std::span<const std::byte> bytes, const std::shared_ptr<void>& owner);
  /// Forgets the work that is done, and drops the owners that it kept.
  void retire();

 private:
  struct Pending {
    std::span<const std::byte> bytes;
    std::shared_ptr<Event> end;
    std::vector<std::shared_ptr<void>> owners = {};
  };
  struct Doubt {
    std::span<const std::byte> bytes;
    std::shared_ptr<Outcome> outcome;
  };
  struct Loan {
    std::span<const std::byte> bytes;
    std::weak_ptr<void> borrower;
  };

  std::shared_ptr<Device> device_;
  std::mutex mutex_;
  /// Each in the order in which they came, and are retired. Most uses are reads of weights, which
  /// need only look at the few writes.
  std::deque<Pending> reads_;
  std::deque<Pending> writes_;
  std::deque<Doubt> doubts_;
  std::map<const std::byte*, Loan> loans_;
};

}  // namespace cinter
