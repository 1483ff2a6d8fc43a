#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "formats/mapped_file.h"
#include "import/common/imported.h"

namespace cinter::paddle_import {

enum class Format : std::uint8_t { kJson, kPdmodel };

/// Whether `path` is a folder, or has one of Paddle's suffixes.
[[nodiscard]] bool claims(const std::filesystem::path& path);

struct Model;

/// A parsed inference model. It never changes and copies share it, so it can be imported again,
/// from any thread. Every error starts with the name of a file.
class File {
 public:
  /// `path` is the program, or a folder that has one. The weights lie beside it.
  [[nodiscard]] static File open(const std::filesystem::path& path);
  /// Keeps no reference to the bytes. Its errors start with "Paddle model" or "Paddle weights".
  [[nodiscard]] static File parse(Format format, std::span<const std::byte> program,
                                  std::span<const std::byte> weights);

  // As the file declares them. A size that varies is a symbol of its own, `NAME_AXIS`.
  [[nodiscard]] const std::vector<Port>& inputs() const;
  [[nodiscard]] const std::vector<Port>& outputs() const;

  /// `inputs` are the file's, perhaps with sizes fixed. Without the inputs of a `run` to suit, it
  /// may throw `NeedsRun`.
  [[nodiscard]] importing::Imported import(const std::vector<Port>& inputs,
                                           const NamedTensors* run = nullptr,
                                           const NamedTensors& fixed_values = {},
                                           const importing::Assumptions& assumed = {}) const;

  /// What `parse` takes.
  [[nodiscard]] Format format() const;
  [[nodiscard]] const MappedFile& program() const;
  [[nodiscard]] const MappedFile& weights() const;

 private:
  explicit File(Model model);

  std::shared_ptr<const Model> model_;
};

}  // namespace cinter::paddle_import
