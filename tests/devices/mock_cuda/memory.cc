// The driver's allocators and copies. A device's memory is the host's.

#include <bit>
#include <cstring>
#include <deque>

#include <sys/mman.h>

#include "devices/mock_cuda/queue.h"

namespace cinter::mock {
namespace {

constexpr std::size_t kPage = 4096;

struct Blocks {
  std::map<Address, std::size_t> bytes;
  std::deque<Streams::Point> frees;
};

Blocks& blocks() {
  static auto* const all = new Blocks;
  return *all;
}

std::size_t rounded(std::size_t bytes, std::size_t unit) {
  return (bytes + unit - 1) / unit * unit;
}

void free_what_is_due() {
  std::deque<Streams::Point>& frees = blocks().frees;
  while (!frees.empty() && Streams::finish_if_idle(frees.front())) frees.pop_front();
}

Status allocate(Address* address, std::size_t bytes) {
  constexpr std::size_t kCapacity = std::size_t{16} << 30U;
  count("allocations");
  free_what_is_due();
  if (bytes == 0 || bytes > kCapacity) return bytes == 0 ? kInvalidValue : kOutOfMemory;
  const std::size_t span = rounded(bytes, kPage);
  auto* start = static_cast<char*>(mmap(nullptr, span + kPage, PROT_READ | PROT_WRITE,
                                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  if (!is_dry()) std::memset(start, 0xff, span);
  mprotect(start + span, kPage, PROT_NONE);
  *address = std::bit_cast<Address>(start + span - rounded(bytes, 64));
  blocks().bytes[*address] = bytes;
  state().calls["bytes"] += static_cast<long>(bytes);
  return kSuccess;
}

Status release(Address address) {
  const std::size_t bytes = blocks().bytes.extract(address).mapped();
  state().calls["bytes"] -= static_cast<long>(bytes);
  munmap(std::bit_cast<void*>(address / kPage * kPage), rounded(bytes, kPage) + kPage);
  return kSuccess;
}

Status copy(void* to, const void* from, std::size_t bytes, Handle stream) {
  if (to == nullptr || from == nullptr) return kInvalidValue;
  return enqueue(stream, [=] { return std::memcpy(to, from, bytes), kSuccess; });
}

}  // namespace
}  // namespace cinter::mock

using namespace cinter::mock;

// NOLINTBEGIN(readability-named-parameter)

Status cuMemAlloc_v2(Address* address, std::size_t bytes) {
  return unsafe([&] { return allocate(address, bytes); });
}
Status cuMemAllocAsync(Address* address, std::size_t bytes, Handle) {
  return cuMemAlloc_v2(address, bytes);
}
Status cuMemAllocHost_v2(void** memory, std::size_t bytes) {
  static auto* const all = new std::deque<std::vector<char>>;
  count(__func__);
  return unsafe([&] { *memory = all->emplace_back(bytes, is_dry() ? 0 : 1).data(); });
}
// It may wait for the whole context, and it may not.
Status cuMemFree_v2(Address address) {
  return in_context(
      [&] { return break_captures() == kSuccess ? release(address) : kCaptureUnsupported; });
}
Status cuMemFreeAsync(Address address, Handle stream) {
  return unsafe([&] {
    blocks().frees.push_back(state().streams.add(stream, [=] { return release(address); }));
    blocks().frees.back()->takes_no_time = true;
    free_what_is_due();
  });
}

Status cuMemcpyDtoDAsync_v2(Address to, Address from, std::size_t bytes, Handle stream) {
  count(__func__);
  return copy(std::bit_cast<void*>(to), std::bit_cast<void*>(from), bytes, stream);
}
Status cuMemcpyDtoHAsync_v2(void* to, Address from, std::size_t bytes, Handle stream) {
  count(__func__);
  return copy(to, std::bit_cast<void*>(from), bytes, stream);
}
Status cuMemcpyHtoDAsync_v2(Address to, const void* from, std::size_t bytes, Handle stream) {
  count(__func__);
  return copy(std::bit_cast<void*>(to), from, bytes, stream);
}
Status cuMemsetD8Async(Address to, unsigned char value, std::size_t bytes, Handle stream) {
  return enqueue(stream,
                 [=] { return std::memset(std::bit_cast<void*>(to), value, bytes), kSuccess; });
}

// NOLINTEND(readability-named-parameter)
