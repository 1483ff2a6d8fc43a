#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "cinter/model.h"
#include "graph/program.h"
#include "import/onnx/import.h"
#include "import/paddle/import.h"

namespace cinter {

using importing::Declarations;
using importing::Imported;
using importing::NeedsRun;

[[nodiscard]] std::vector<TensorInfo> describe(std::span<const Port> ports);

/// A model in any format, read but not compiled. Copies are cheap.
class Source {
 public:
  /// A `.cir` file is a text program. Paddle has its own suffixes and folders. The rest is ONNX.
  [[nodiscard]] static Source open(const std::filesystem::path& path);
  [[nodiscard]] static Source from_onnx(std::span<const std::byte> bytes);
  explicit Source(Program program);

  /// With the sizes and the outputs that `options` fixes. Its dimensions may always stretch.
  /// Without the inputs of a `run` to suit, it may throw `NeedsRun`.
  [[nodiscard]] Imported import(const Options& options, const NamedTensors* run) const;
  [[nodiscard]] Program program(const Options& options = {}) const {
    return import(options, nullptr).program;
  }
  [[nodiscard]] Declarations declarations() const;

  /// Inputs that have a default, and so are constants until a run feeds them.
  [[nodiscard]] std::vector<Port> optional_inputs() const;

 private:
  explicit Source(onnx_import::File file) : model_(std::move(file)) {}
  explicit Source(paddle_import::File file) : model_(std::move(file)) {}

  std::variant<onnx_import::File, paddle_import::File, Region> model_;
};

}  // namespace cinter
