#include "formats/mapped_file.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <random>
#include <system_error>
#include <utility>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/mapping.h"
#include "base/memory.h"
#include "base/tensor.h"

namespace cinter {
namespace {

[[noreturn]] void fail_to(std::string_view verb, const std::filesystem::path& path) {
  const std::string reason = std::generic_category().message(errno);
  fail("{}: can't {} it: {}", path.string(), verb, reason);
}

/// Closes itself. It is negative where opening failed.
struct Descriptor {
  explicit Descriptor(int number) : number(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number >= 0) close(number);
  }

  int number;
};

bool write_all(const Descriptor& file, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(file.number, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes = bytes.subspan(written);
  }
  return true;
}

}  // namespace

MappedFile map_file(const std::filesystem::path& path) {
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (file.number < 0 || fstat(file.number, &status) != 0) fail_to("open", path);
  if (S_ISDIR(status.st_mode)) fail("{}: this is a folder, not a file", path.string());
  if (!S_ISREG(status.st_mode)) fail("{}: this is not a regular file", path.string());

  const std::int64_t size = status.st_size;
  if (size == 0) return {};
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.number, 0);
  if (start == MAP_FAILED) fail_to("map", path);
  const Mapping mapping{start, std::filesystem::absolute(path).string(), status};
  return {std::shared_ptr<void>(start, mapping), size};
}

MappedFile copy_of(std::span<const std::byte> bytes) {
  MappedFile copy{allocate(std::ssize(bytes)), std::ssize(bytes)};
  std::ranges::copy(bytes, static_cast<std::byte*>(copy.data.get()));
  return copy;
}

Tensor tensor_in(const MappedFile& file, std::int64_t offset, DType dtype,
                 std::vector<std::int64_t> shape) {
  constexpr std::int64_t kSmall = 64 << 10;
  const Tensor tensor(dtype, std::move(shape),
                      {file.data, static_cast<std::byte*>(file.data.get()) + offset});
  return with_plain_bools(tensor.bytes() < kSmall ? tensor.clone() : aligned(tensor));
}

void make_folder(const std::filesystem::path& path) {
  std::error_code problem;
  std::filesystem::create_directories(path, problem);
  if (problem) fail("{}: can't make it: {}", path.string(), problem.message());
}

void write_file_atomically(const std::filesystem::path& path,
                           const std::vector<std::span<const std::byte>>& parts) {
  const auto fill = [&](const Descriptor& file) {
    return file.number >= 0 &&
           std::ranges::all_of(parts, [&](const auto& part) { return write_all(file, part); });
  };
  struct stat old{};
  const bool exists = stat(path.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) {
    if (!fill(Descriptor(open(path.c_str(), O_WRONLY | O_CLOEXEC)))) fail_to("write", path);
    return;
  }
  std::error_code is_new;
  const std::filesystem::path real = std::filesystem::canonical(path, is_new);
  const std::filesystem::path& place = is_new ? path : real;
  // In the same folder, since a rename can't cross file systems.
  const auto draft = place.parent_path() / fmt::format(".cinter-{:x}.tmp", std::random_device()());
  const Descriptor file(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (file.number < 0) fail_to("write", path);
  if (exists) fchmod(file.number, old.st_mode & ACCESSPERMS);
  if (fill(file) && std::rename(draft.c_str(), place.c_str()) == 0) return;
  const int reason = errno;
  unlink(draft.c_str());
  errno = reason;
  fail_to("write", path);
}

}  // namespace cinter
