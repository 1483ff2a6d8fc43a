#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cinter/device.h"
#include "runtime/plan.h"

namespace cinter {

/// Where a device's kernels report an index out of range. Each launch that may do so gets a slot.
/// After a batch of launches the stream copies the slots to the host and clears them, so every
/// run has the same addresses, and the host looks at its copies when it has to wait anyway.
class FaultSlots {
 public:
  /// With `traps`, a fault stops the device. That is for work which the host never sees again.
  FaultSlots(Device& device, Stream& setup, bool traps);

  [[nodiscard]] bool is_full() const;
  [[nodiscard]] void* slot_for(const plan::Launch& launch);
  /// Comes after the launches that have slots, and frees those.
  void collect(Stream& stream);

  using Report = std::function<std::optional<std::string>()>;
  /// What gives the first fault among those collected, once the stream has got there. It is null if
  /// none were.
  [[nodiscard]] Report take_report();

 private:
  struct Receipt {
    std::shared_ptr<const void> slots;
    std::vector<std::vector<std::string>> sites;  ///< For each of those.
  };

  bool traps_;
  std::shared_ptr<void> memory_;  ///< The slots, and then as many that stay clear.
  std::vector<std::vector<std::string>> sites_;
  std::vector<Receipt> receipts_;
};

}  // namespace cinter
