#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "formats/mapped_file.h"
#include "import/common/imported.h"

namespace cinter::onnx_import {

using importing::Declarations;
using importing::Imported;
using importing::NeedsRun;

struct ModelNode;

struct Options {
  /// Where external data lies. Empty means the folder of the model's file.
  std::filesystem::path data_dir;
  /// Fixes named dimensions. A name that no input has is an error.
  std::map<std::string, int64_t> dims;
  /// Fixes the shapes of inputs, and with them the dimensions that those inputs name.
  std::map<std::string, std::vector<int64_t>> shapes;
  /// The inputs of a run to specialise for. Those that override an initializer
  /// (`File::overridable`) become inputs, after the others. A dimension whose size differs from an
  /// earlier one of the same name gets a symbol of its own. With a run, no `NeedsRun` is thrown for
  /// what it can settle.
  const NamedTensors* run = nullptr;
  /// Inputs that are constants. They stay in the program, unused.
  NamedTensors fixed_values = {};
  importing::Assumptions assumed = {};
  NamedTensors initializers = {};  ///< In the place of the file's own.
  /// Is told of each node of the main graph before it is converted, and so of the one that fails.
  std::function<void(const ModelNode&)> on_node = {};
};

struct Model;
class ExternalFiles;

/// Files of external data, by their locations.
using Externals = std::map<std::string, MappedFile>;

/// A parsed ONNX model. It never changes and copies share it, so it can be imported again with
/// other options, from any thread. Every error starts with the file's name.
class File {
 public:
  [[nodiscard]] static File open(const std::filesystem::path& path);
  /// Keeps no reference to `bytes`. Its errors start with "ONNX model".
  [[nodiscard]] static File parse(std::span<const std::byte> bytes);
  /// From what `bytes` and `externals` gave, with no copy.
  [[nodiscard]] static File assemble(MappedFile bytes, const Externals& externals);
  /// A model that lies in no file, and so has no `bytes`. Its errors start with `name`.
  File(std::string name, Model model);

  [[nodiscard]] const MappedFile& bytes() const { return bytes_; }
  [[nodiscard]] Externals externals(const std::filesystem::path& data_dir) const;

  /// The program's constants are read-only handles to this file's weights, and keep them alive.
  /// Ops that only served to compute shapes stay in it, unused.
  [[nodiscard]] Imported import(const Options& options = {}) const;

  [[nodiscard]] Declarations declarations() const;

  /// The initializers that are also inputs. Each is a constant unless a run feeds it.
  [[nodiscard]] std::vector<Port> overridable() const;

 private:
  File(std::string name, std::filesystem::path folder, MappedFile bytes);

  std::string name_;
  std::filesystem::path folder_;
  MappedFile bytes_;
  std::shared_ptr<const Model> model_;
  std::shared_ptr<ExternalFiles> external_files_;
};

}  // namespace cinter::onnx_import
