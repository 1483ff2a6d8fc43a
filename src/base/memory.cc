#include "base/memory.h"

#include <algorithm>
#include <cstdlib>

#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"

namespace cinter {

std::shared_ptr<void> allocate(std::int64_t bytes, std::int64_t stagger) {
  constexpr std::int64_t kHugePage = 2 << 20;
  const bool huge = bytes >= kHugePage;
  if (!huge) stagger = 0;
  void* data = nullptr;
  if (posix_memalign(&data, huge ? kHugePage : kAlignment, std::max(stagger + bytes, kAlignment)) !=
      0) {
    throw Error(fmt::format("out of memory: can't allocate {} bytes", bytes),
                Error::Kind::kResources);
  }
  if (huge) madvise(data, stagger + bytes, MADV_HUGEPAGE);
  return {static_cast<std::byte*>(data) + stagger, [data](void* /*start*/) { std::free(data); }};
}

void release_pages(void* data, std::int64_t bytes) {
  const std::int64_t page = getpagesize();
  const std::int64_t lead = (page - reinterpret_cast<std::intptr_t>(data) % page) % page;
  if (bytes > lead)
    madvise(static_cast<std::byte*>(data) + lead, (bytes - lead) / page * page, MADV_DONTNEED);
}

}  // namespace cinter
