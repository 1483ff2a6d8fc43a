#include "runtime/device_faults.h"

#include <array>
#include <utility>

#include "runtime/executor.h"

namespace cinter {
namespace {

/// As the helper `checked` of a GPU's source writes it.
struct Slot {
  std::int32_t site_plus_one = 0;
  int64_t index = 0;
  int64_t extent = 0;
  int64_t traps = 0;
};

constexpr std::size_t kSlots = 64;

}  // namespace

FaultSlots::FaultSlots(Device& device, Stream& setup, bool traps) : traps_(traps) {
  std::array<Slot, 2 * kSlots> clear;
  clear.fill({.traps = traps ? 1 : 0});
  memory_ = device.allocate(sizeof clear);
  setup.copy(memory_.get(), clear.data(), sizeof clear, CopyDirection::kToDevice);
  setup.synchronize();
}

bool FaultSlots::is_full() const { return sites_.size() == kSlots; }

void* FaultSlots::slot_for(const plan::Launch& launch) {
  if (traps_) return memory_.get();
  sites_.push_back(launch.fault_sites);
  return static_cast<Slot*>(memory_.get()) + sites_.size() - 1;
}

void FaultSlots::collect(Stream& stream) {
  if (sites_.empty()) return;
  auto* const slots = static_cast<Slot*>(memory_.get());
  const int64_t bytes = std::ssize(sites_) * int64_t{sizeof(Slot)};
  receipts_.push_back({stream.read_later(slots, bytes), std::exchange(sites_, {})});
  stream.copy(slots, slots + kSlots, bytes, CopyDirection::kOnDevice);
}

FaultSlots::Report FaultSlots::take_report() {
  if (receipts_.empty()) return nullptr;
  return [receipts = std::exchange(receipts_, {})]() -> std::optional<std::string> {
    for (const auto& [slots, sites] : receipts) {
      for (std::size_t i = 0; i < sites.size(); ++i) {
        const Slot& slot = static_cast<const Slot*>(slots.get())[i];
        if (slot.site_plus_one != 0)
          return describe_fault(sites[i].at(slot.site_plus_one - 1), slot.index, slot.extent);
      }
    }
    return std::nullopt;
  };
}

}  // namespace cinter
