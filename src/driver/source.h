#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "cinter/model.h"
#include "driver/exported_library.h"
#include "graph/program.h"
#include "import/onnx/import.h"
#include "import/paddle/import.h"
#include "runtime/tensor_info.h"

namespace cinter {

using importing::Assumptions;
using importing::Declarations;
using importing::Imported;
using importing::NeedsRun;

/// `feeds`, where an array of one element for an input of rank 0 has become a scalar. ONNX Runtime
/// takes those, and so callers have come to give them.
[[nodiscard]] NamedTensors with_scalars(NamedTensors feeds, const Declarations& declared);

/// Everything that a model was read from, serialised for another process of the same release.
struct PackedSource {
  std::string format;
  NamedTensors parts;
};

/// A model in any format, read but not compiled. Copies are cheap.
class Source {
 public:
  /// A `.cir` file is a text program, and a `.so` an exported library. Paddle has its own suffixes
  /// and folders. The rest is ONNX.
  [[nodiscard]] static Source open(const std::filesystem::path& path);
  /// A `.pt2` file takes PyTorch, so the Python package supplies its reader, before any is opened.
  static void read_pt2_with(Program (*reader)(const std::filesystem::path&));
  [[nodiscard]] static Source from_onnx(std::span<const std::byte> bytes);
  explicit Source(Program program);
  explicit Source(onnx_import::File file) : model_(std::move(file)) {}

  [[nodiscard]] PackedSource pack(const Options& options) const;
  /// It keeps the parts, and reads nothing else.
  [[nodiscard]] static Source unpack(const PackedSource& packed);

  /// The file or folder that it was opened from, or else empty.
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

  /// Null for all else. A library has no program.
  [[nodiscard]] const ExportedLibrary* library() const {
    return std::get_if<ExportedLibrary>(&model_);
  }

  /// Imports the model with the sizes and outputs that `options` fixes. Its dynamic dimensions may
  /// still broadcast. Without the inputs of a `run` to specialise for, it may throw `NeedsRun`.
  [[nodiscard]] Imported import(const Options& options, const NamedTensors* run,
                                const NamedTensors& fixed_values = {},
                                const Assumptions& assumed = {}) const;
  [[nodiscard]] Program program(const Options& options = {}) const {
    return import(options, nullptr).program;
  }
  /// With constants in the place of some inputs.
  [[nodiscard]] Program program_with(NamedTensors values, Options options) const;
  [[nodiscard]] Declarations declarations() const;

  /// Inputs that have a default, and so are constants until a run feeds them.
  [[nodiscard]] std::vector<Port> optional_inputs() const;

 private:
  [[nodiscard]] static Source read(const std::filesystem::path& path);
  explicit Source(paddle_import::File file) : model_(std::move(file)) {}
  explicit Source(ExportedLibrary library) : model_(std::move(library)) {}

  std::variant<onnx_import::File, paddle_import::File, Region, ExportedLibrary> model_;
  std::filesystem::path path_;
};

}  // namespace cinter
