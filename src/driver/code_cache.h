#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "base/target.h"
#include "cinter/options.h"
#include "graph/program.h"
#include "runtime/plan.h"

namespace cinter {

/// Makes the user's folder for one kind of cached thing. Nothing if others can access it.
[[nodiscard]] std::optional<std::filesystem::path> cache_folder(const std::string& name);

/// One program's entry in the on-disk cache of plans and object code. Its name is a digest of all
/// that those depend on: the program with its weights, the options, the CPU and this exact build of
/// the compiler. The weights themselves are not stored. Any failure here only costs a
/// recompilation.
class CacheEntry {
 public:
  /// Nothing if the cache is off, if other users can access its folder, or if the caller's own code
  /// (passes, kernels or a dump callback) takes part in compiling.
  [[nodiscard]] static std::optional<CacheEntry> of(const Program& program, const Target& target,
                                                    const Options& options);

  /// Nothing if it is missing or damaged.
  [[nodiscard]] std::optional<plan::Plan> read() const;
  /// Also removes the entries that were used longest ago, until the cache is within its size.
  void write(const plan::Plan& plan) const;

 private:
  /// What follows the plan's bytes in the file: a digest of them and of its name.
  [[nodiscard]] std::string seal(std::span<const std::byte> bytes) const;

  std::filesystem::path path_;
  std::uintmax_t folder_limit_ = 0;  ///< In bytes.
  std::vector<Tensor> weights_;
};

}  // namespace cinter
