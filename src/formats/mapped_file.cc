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
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/error.h"
#include "base/mapping.h"
#include "base/memory.h"
#include "base/tensor.h"

namespace cinter {
namespace {

[[noreturn]] void fail_to(std::string_view verb, const std::filesystem::path& path) {
  const Error::Kind kind = errno == ENOMEM ? Error::Kind::kResources : Error::Kind::kBadInput;
  const std::string reason = std::generic_category().message(errno);
  throw Error(fmt::format("{}: can't {} it: {}", path.string(), verb, reason), kind);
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

/// Negative where the folder can't hold such a file, or where no code may run from it.
int open_unnamed_file_on_disk() {
  std::error_code missing;
  const std::filesystem::path folder = std::filesystem::temp_directory_path(missing);
  struct statvfs volume{};
  if (missing || statvfs(folder.c_str(), &volume) != 0 || (volume.f_flag & ST_NOEXEC) != 0)
    return -1;
  return open(folder.c_str(), O_TMPFILE | O_RDWR | O_EXCL | O_CLOEXEC, S_IRWXU);
}

}  // namespace

void MappedFile::expect_unchanged() const {
  if (const Mapping* mapping = Mapping::of(data)) mapping->expect_unchanged();
}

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
  Mapping mapping{
      start, std::filesystem::absolute(path).string(), status,
      std::make_shared<TruncationGuard>(std::span(static_cast<std::byte*>(start), size))};
  return {std::shared_ptr<void>(start, std::move(mapping)), size};
}

MappedFile copy_of(std::span<const std::byte> bytes) {
  MappedFile copy{allocate(std::ssize(bytes)), std::ssize(bytes)};
  std::ranges::copy(bytes, static_cast<std::byte*>(copy.data.get()));
  return copy;
}

UnnamedFile::UnnamedFile(std::span<const std::byte> bytes) {
  const auto fill = [&](Descriptor file) {
    if (file.number >= 0 && write_all(file, bytes)) descriptor_ = std::exchange(file.number, -1);
    return descriptor_ >= 0;
  };
  if (!fill(Descriptor(open_unnamed_file_on_disk())) &&
      !fill(Descriptor(memfd_create("cinter", MFD_CLOEXEC)))) {
    throw Error("can't make a private copy of it: " + std::generic_category().message(errno),
                Error::Kind::kResources);
  }
}

UnnamedFile::~UnnamedFile() { close(descriptor_); }

std::filesystem::path UnnamedFile::path() const {
  return fmt::format("/proc/self/fd/{}", descriptor_);
}

Tensor tensor_in(const MappedFile& file, std::int64_t offset, DType dtype,
                 std::vector<std::int64_t> shape) {
  constexpr std::int64_t kSmall = 64 << 10;
  const Tensor tensor(dtype, std::move(shape),
                      {file.data, static_cast<std::byte*>(file.data.get()) + offset});
  Tensor result = with_plain_bools(tensor.bytes() < kSmall ? tensor.clone() : aligned(tensor));
  file.expect_unchanged();
  return result;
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
