#include "driver/code_cache.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <tuple>

#include <fmt/ranges.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/mapping.h"
#include "base/tensor.h"
#include "driver/native.h"
#include "driver/own_file.h"
#include "driver/user_folder.h"
#include "formats/mapped_file.h"
#include "graph/text.h"
#include "host/registry.h"
#include "runtime/jobs.h"

namespace cinter {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kSuffix = ".plan";
constexpr std::size_t kDigestBytes = 32;

/// Entries hold code, so nobody else may be able to write there.
bool make_private(const fs::path& folder) {
  std::error_code ignored;
  fs::create_directories(folder.parent_path(), ignored);
  mkdir(folder.c_str(), S_IRWXU);
  struct stat status{};
  return stat(folder.c_str(), &status) == 0 && status.st_uid == geteuid() &&
         (status.st_mode & (S_IRWXG | S_IRWXO)) == 0;
}

bool has_own_kernels(const Program& program) {
  return std::ranges::any_of(program.nodes, [](Node node) {
    const auto* call = node.as<op::CustomCall>();
    const auto custom = call ? find_op(call->name) : nullptr;
    return (custom && custom->kernel) ||
           std::ranges::any_of(regions_of(node.op), [](Region* r) { return has_own_kernels(**r); });
  });
}

std::string settings_of(const Target& target, const Options& options) {
  std::string text = fmt::format(
      "{}", std::tie(target.triple, target.cpu, target.features, target.l1_bytes, target.l2_bytes,
                     target.l3_bytes, target.cores, options.precision, options.keep_f32,
                     options.fuse, options.groups, options.skip, options.likely_shapes));
  for (const auto& [key, choices] : target.tuning) {
    text += key;
    for (const ChoiceField& field : kChoiceFields)
      text += fmt::format(" {}", choices.*field.member);
  }
  return text;
}

/// On all the CPUs, and piece by piece, so that a file's weights are never all resident.
std::string digests_of(std::span<const Tensor> tensors) {
  constexpr int64_t kPiece = 4 << 20;
  std::string text;
  std::vector<std::pair<const Tensor*, int64_t>> pieces;
  for (const Tensor& tensor : tensors) {
    text += describe(tensor.dtype(), tensor.shape());
    for (int64_t start = 0; start < tensor.bytes(); start += kPiece)
      pieces.emplace_back(&tensor, start);
  }
  std::vector<std::string> digests(pieces.size());
  run_jobs(pieces.size(), [&](std::size_t i) {
    const auto [tensor, start] = pieces[i];
    const auto piece = bytes_of(*tensor).subspan(start, std::min(kPiece, tensor->bytes() - start));
    digests[i] = native::digest(piece);
    if (const Mapping* file = Mapping::of(*tensor)) file->drop_pages(piece);
  });
  for (const std::string& digest : digests) text += digest;
  return text;
}

std::uintmax_t most_bytes() {
  const char* setting = std::getenv("CINTER_CACHE_MB");
  const std::string_view text = setting && *setting ? setting : "512";
  std::uint32_t megabytes = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), megabytes);
  if (error != std::errc() || end != text.end())
    fail("CINTER_CACHE_MB: expected a whole number of megabytes, got '{}'", text);
  return std::uintmax_t{megabytes} << 20;
}

void trim(const fs::path& folder, std::uintmax_t limit) {
  // Small entries count as this much, which bounds their number too.
  constexpr std::uintmax_t kLeastBytes = 256 << 10;
  std::vector<std::tuple<fs::file_time_type, std::uintmax_t, fs::path>> entries;
  std::error_code gone;  // Other processes trim too.
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::uintmax_t bytes = entry.file_size(gone);
    if (!gone) entries.emplace_back(entry.last_write_time(gone), bytes, entry.path());
  }
  std::ranges::sort(entries, std::greater());
  std::uintmax_t total = 0;
  for (const auto& [used, bytes, path] : entries) {
    total += std::max(bytes, kLeastBytes);
    if (total > limit) fs::remove(path, gone);
  }
}

}  // namespace

std::optional<fs::path> cache_folder(const std::string& name) {
  // A folder of its own, since whatever lies there may be removed.
  const fs::path parent = user_folder("CINTER_CACHE_DIR", "XDG_CACHE_HOME", ".cache", "cinter");
  const fs::path folder = parent / fmt::format("{}-{}", name, geteuid());
  return !parent.empty() && make_private(folder) ? std::optional(folder) : std::nullopt;
}

std::optional<CacheEntry> CacheEntry::of(const Program& program, const Target& target,
                                         const Options& options) {
  if (!options.cache || !options.passes.empty() || !options.loop_passes.empty() || options.dump ||
      has_own_kernels(program))
    return std::nullopt;
  const std::optional<fs::path> folder = cache_folder("code");
  if (!folder) return std::nullopt;

  CacheEntry entry;
  entry.folder_limit_ = most_bytes();
  std::string key = to_string(program, {.constants = &entry.weights_});
  key += build_id() + settings_of(target, options) + digests_of(entry.weights_);
  const std::string digest = native::digest(bytes_of(key));
  const std::vector<unsigned char> name(digest.begin(), digest.end());
  entry.path_ = *folder / fmt::format("{:02x}{}", fmt::join(name, ""), kSuffix);
  return entry;
}

std::optional<plan::Plan> CacheEntry::read() const try {
  const MappedFile file = copy_of(map_file(path_).bytes());
  if (file.bytes().size() < kDigestBytes) return std::nullopt;
  const auto bytes = file.bytes().first(file.size - kDigestBytes);
  if (!file.text().ends_with(seal(bytes))) return std::nullopt;
  std::error_code read_only;
  fs::last_write_time(path_, fs::file_time_type::clock::now(), read_only);
  return plan::load(bytes, file.data, weights_);
} catch (const Error&) {
  return std::nullopt;
}

void CacheEntry::write(const plan::Plan& plan) const try {
  const std::string bytes = plan::save(plan, weights_);
  write_file_atomically(path_, {bytes_of(bytes), bytes_of(seal(bytes_of(bytes)))});
  trim(path_.parent_path(), folder_limit_);
} catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): the next load compiles.
}

std::string CacheEntry::seal(std::span<const std::byte> bytes) const {
  return native::digest(bytes_of(native::digest(bytes) + path_.filename().string()));
}

}  // namespace cinter
