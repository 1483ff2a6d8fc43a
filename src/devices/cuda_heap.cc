#include "devices/cuda_heap.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "base/memory.h"

namespace cinter::devices::cuda {
namespace {

bool is_reached(const Owned& mark) { return driver().cuEventQuery(mark.get()) == kSuccess; }

}  // namespace

Heap::Heap(const Context& context)
    : context_(context), has_pools_(context.attribute(kHasMemoryPools) != 0) {
  const auto current = context.enter();
  CINTER_CALL(cuStreamCreate, &allocator_, kIgnoresDefaultStream);
  CINTER_CALL(cuStreamCreate, &reaper_, kIgnoresDefaultStream);
}

Owned Heap::allocate(int64_t bytes) {
  const auto current = context_.enter();
  Address address = 0;
  Status status = try_allocate(address, bytes);
  if (status == kOutOfMemory) {
    synchronize();
    status = try_allocate(address, bytes);
  }
  check(status, fmt::format("allocating {} bytes", bytes));
  const std::lock_guard lock(mutex_);
  blocks_[address] = {bytes};
  return after_backlogs(context_.own(std::bit_cast<Handle>(address), [=, this](Handle /*block*/) {
    const std::lock_guard later(mutex_);
    blocks_.at(address).is_exposed ? exposed_.push_back(address) : free(address);
  }));
}

Status Heap::try_allocate(Address& address, int64_t bytes) {
  bytes = std::max(bytes, kAlignment);
  if (!has_pools_) return driver().cuMemAlloc_v2(&address, bytes);
  const Status status = driver().cuMemAllocAsync(&address, bytes, allocator_);
  // Any stream may use it after this.
  return status == kSuccess ? driver().cuStreamSynchronize(allocator_) : status;
}

void Heap::free(Address address) {
  blocks_.erase(address);
  if (has_pools_) return CINTER_CALL(cuMemFreeAsync, address, reaper_);
  CINTER_CALL(cuStreamSynchronize, reaper_);
  CINTER_CALL(cuMemFree_v2, address);
}

Owned Heap::receipt() {
  const auto current = context_.enter();
  const std::lock_guard lock(mutex_);
  void* memory = nullptr;
  // To free pinned memory would wait for the context.
  if (!old_receipts_.empty() && is_reached(old_receipts_.front().first)) {
    memory = old_receipts_.front().second;
    old_receipts_.erase(old_receipts_.begin());
  } else {
    CINTER_CALL(cuMemAllocHost_v2, &memory, kReceiptBytes);
  }
  return after_backlogs(context_.own(memory, [this](void* old) {
    const std::lock_guard later(mutex_);
    old_receipts_.emplace_back(mark(), old);
  }));
}

Owned Heap::load_module(const void* image) {
  const auto current = context_.enter();
  Handle module = nullptr;
  CINTER_CALL(cuModuleLoadData, &module, image);
  const std::lock_guard lock(mutex_);
  // Unloading may wait for the device, as loading has just done.
  std::erase_if(old_modules_, [](const auto& old) {
    return is_reached(old.first) && driver().cuModuleUnload(old.second) == kSuccess;
  });
  return after_backlogs(context_.own(module, [this](Handle old) {
    const std::lock_guard later(mutex_);
    old_modules_.emplace_back(mark(), old);
  }));
}

Owned Heap::mark() {
  Handle event = nullptr;
  CINTER_CALL(cuEventCreate, &event, kEventWithoutTime);
  Owned owner = context_.own(event, driver().cuEventDestroy_v2);
  CINTER_CALL(cuEventRecord, event, reaper_);
  return owner;
}

Owned Heap::after_backlogs(Owned thing) {
  void* const address = thing.get();
  return {address, [this, thing = std::move(thing)](void* /*address*/) mutable {
            if (!driver().process.is_this_one()) return;
            const std::lock_guard lock(mutex_);
            for (const std::weak_ptr<Backlog>& each : backlogs_) {
              if (const auto backlog = each.lock()) backlog->push_back(thing);
            }
            thing = nullptr;
          }};
}

std::shared_ptr<Heap::Backlog> Heap::begin_backlog() {
  auto backlog = std::make_shared<Backlog>();
  const std::lock_guard lock(mutex_);
  std::erase_if(backlogs_, [](const std::weak_ptr<Backlog>& each) { return each.expired(); });
  backlogs_.push_back(backlog);
  return backlog;
}

void Heap::follow(Handle event) { CINTER_CALL(cuStreamWaitEvent, reaper_, event, 0); }

void Heap::expose(const void* address, bool may_wait) {
  constexpr int64_t kMostBytesDue = int64_t{256} << 20;
  const std::lock_guard lock(mutex_);
  const auto place = std::bit_cast<Address>(address);
  if (auto block = blocks_.upper_bound(place); block != blocks_.begin()) {
    --block;
    block->second.is_exposed |= std::cmp_less(place - block->first, block->second.bytes);
  }
  int64_t due = 0;
  for (const Address old : exposed_) due += std::max(blocks_.at(old).bytes, kReceiptBytes);
  if (may_wait && due > kMostBytesDue) synchronize();
}

void Heap::synchronize() {
  const auto current = context_.enter();
  const std::lock_guard lock(mutex_);
  check(driver().cuCtxSynchronize(), "cuCtxSynchronize");
  if (exposed_.empty()) return;
  for (const Address address : std::exchange(exposed_, {})) free(address);
  CINTER_CALL(cuStreamSynchronize, reaper_);
}

}  // namespace cinter::devices::cuda
