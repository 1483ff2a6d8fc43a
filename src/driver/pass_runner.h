#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <string_view>

#include "cinter/options.h"
#include "graph/program.h"

namespace cinter {

using Pass = std::function<Program(const Program&)>;

/// Runs the passes of one compilation, with the caller's own among them.
class PassRunner {
 public:
  explicit PassRunner(const Options& options) : options_(options) {}

  enum class Reach : std::uint8_t { kEverywhere, kOutermost };

  /// Unless `pass` is null or skipped, runs it on the regions of `program`, innermost first, and
  /// then on `program`. It drops what the pass left unused, verifies the result, and names the pass
  /// if that broke the program.
  [[nodiscard]] Program operator()(const std::string& name, const Pass& pass, Program program,
                                   Reach reach = Reach::kEverywhere);

  /// Runs the caller's passes that follow the one called `name`, unless they have run.
  [[nodiscard]] Program after(const std::string& name, Program program);

  [[nodiscard]] bool skips(const std::string& name) const { return options_.skip.contains(name); }

 private:
  const Options& options_;
  std::set<std::string> passed_;
};

}  // namespace cinter
