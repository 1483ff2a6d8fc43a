#include "base/mapping.h"

#include <algorithm>
#include <filesystem>

#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"

namespace cinter {

namespace {

/// False where the file can't be found, and so can't be opened for writing either.
bool has_been_written(const Mapping& file) {
  // The kernel knows what the file is called by now.
  const struct stat& then = file.status;
  const auto first = reinterpret_cast<std::uintptr_t>(file.start);
  const std::uintptr_t end = ((first + then.st_size - 1) | (getpagesize() - 1)) + 1;
  std::error_code unknown;
  const std::string moved = std::filesystem::read_symlink(
      fmt::format("/proc/self/map_files/{:x}-{:x}", first, end), unknown);
  struct stat now{};
  if (stat((unknown ? file.path : moved).c_str(), &now) != 0 || now.st_dev != then.st_dev ||
      now.st_ino != then.st_ino)
    return false;
  return now.st_size != then.st_size || now.st_mtim.tv_sec != then.st_mtim.tv_sec ||
         now.st_mtim.tv_nsec != then.st_mtim.tv_nsec;
}

}  // namespace

void Mapping::operator()(void* /*start*/) {
  guard.reset();
  munmap(start, status.st_size);
}

const Mapping* Mapping::of(const std::shared_ptr<void>& data) {
  return std::get_deleter<Mapping>(data);
}

const Mapping* Mapping::of(const Tensor& tensor) { return of(tensor.data_); }

void Mapping::drop_pages() const { madvise(start, status.st_size, MADV_DONTNEED); }

void Mapping::drop_pages(std::span<const std::byte> part) const {
  const auto lead = (part.data() - static_cast<std::byte*>(start)) % getpagesize();
  madvise(const_cast<std::byte*>(part.data()) - lead, lead + part.size(), MADV_DONTNEED);
}

void Mapping::expect_unchanged() const {
  if (guard->has_tripped() || has_been_written(*this))
    fail("'{}' has been written to or touched since it was opened: load it again", path);
}

void expect_unchanged(const Tensor& tensor) {
  if (const Mapping* file = Mapping::of(tensor)) file->expect_unchanged();
}

Tensor apart_from_its_file(const Tensor& tensor) {
  const Mapping* file = Mapping::of(tensor);
  if (file == nullptr) return tensor;
  // Piece by piece, so that the bytes are never resident twice.
  constexpr int64_t kPiece = 4 << 20;
  Tensor copy(tensor.dtype(), tensor.shape());
  for (int64_t done = 0; done < copy.bytes(); done += kPiece) {
    std::copy_n(tensor.data() + done, std::min(kPiece, copy.bytes() - done), copy.data() + done);
    file->drop_pages();
  }
  file->expect_unchanged();
  return copy;
}

}  // namespace cinter
