#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "cinter/options.h"
#include "formats/mapped_file.h"
#include "graph/program.h"

namespace cinter {

class Runner;

/// A library that any release exported, loaded into this process. Only its C functions are used.
/// Copies share it.
class ExportedLibrary {
 public:
  /// Runs the library's code, unless the file is plainly something else. What runs is a private
  /// copy, since a write to the file would change the code under its threads.
  [[nodiscard]] static ExportedLibrary load(const std::filesystem::path& path);
  explicit ExportedLibrary(const MappedFile& bytes);

  [[nodiscard]] const MappedFile& file() const { return file_; }
  [[nodiscard]] std::vector<Port> inputs() const { return ports("inputs"); }
  [[nodiscard]] std::vector<Port> outputs() const { return ports("outputs"); }

  /// What it was built from and for. A library of level 1 does not say.
  [[nodiscard]] std::vector<std::pair<std::string, std::string>> origin() const;

  /// A program with just its inputs, and what it says of their sizes: their ranges and guards.
  [[nodiscard]] Program signature() const;

  /// Refuses the options that only compiling could honour.
  [[nodiscard]] std::unique_ptr<Runner> open(const Options& options) const;

  /// The function whose name follows the library's prefix.
  template <class Function>
  [[nodiscard]] Function* function(const std::string& name) const {
    return reinterpret_cast<Function*>(symbol(prefix_ + '_' + name));
  }

  /// One that is no part of the C API, so a library need not have it. It is then null.
  [[nodiscard]] void* optional_symbol(const std::string& name) const;

 private:
  [[nodiscard]] void* symbol(const std::string& name) const;
  [[nodiscard]] std::vector<Port> ports(const std::string& list) const;

  MappedFile file_;
  std::shared_ptr<void> handle_;
  std::string prefix_;
};

}  // namespace cinter
