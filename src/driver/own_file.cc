#include "driver/own_file.h"

#include <algorithm>
#include <bit>
#include <span>

#include <link.h>

#include "base/memory.h"

namespace cinter {
namespace {

std::span<const ElfW(Phdr)> segments_of(const dl_phdr_info& file) {
  return {file.dlpi_phdr, file.dlpi_phnum};
}

dl_phdr_info own_file() {
  const auto find = [](dl_phdr_info* file, std::size_t /*size*/, void* found) {
    const auto here = reinterpret_cast<std::uintptr_t>(&own_file) - file->dlpi_addr;
    const auto holds_it = [&](const auto& segment) {
      return here - segment.p_vaddr < segment.p_memsz;
    };
    if (std::ranges::none_of(segments_of(*file), holds_it)) return 0;
    *static_cast<dl_phdr_info*>(found) = *file;
    return 1;
  };
  dl_phdr_info found{};
  dl_iterate_phdr(find, &found);
  return found;
}

}  // namespace

const std::string& build_id() {
  static const std::string id = [] {
    std::string notes;
    const dl_phdr_info file = own_file();
    for (const auto& segment : segments_of(file)) {
      if (segment.p_type == PT_NOTE)
        notes.append(std::bit_cast<const char*>(file.dlpi_addr + segment.p_vaddr), segment.p_memsz);
    }
    return notes;
  }();
  return id;
}

void drop_code_pages() {
  const dl_phdr_info file = own_file();
  // A program may have copied its own code to huge pages, and no file would bring that back.
  if (file.dlpi_name == nullptr ||
      !std::string_view(file.dlpi_name).ends_with("/libcinter_core.so"))
    return;
  for (const auto& segment : segments_of(file)) {
    if (segment.p_type == PT_LOAD && (segment.p_flags & PF_W) == 0)
      release_pages(std::bit_cast<std::byte*>(file.dlpi_addr + segment.p_vaddr),
                    static_cast<int64_t>(segment.p_filesz));
  }
}

}  // namespace cinter
