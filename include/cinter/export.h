#pragma once

#include <filesystem>
#include <string>

#include "cinter/options.h"
#include "cinter/program.h"
#include "cinter/tensor.h"

namespace cinter {

class Model;

struct ExportOptions {
  /// The CPUs to hold kernels for, with commas between: "native" for this one, "x86-64",
  /// "x86-64-v2", "x86-64-v3", "x86-64-v4", or another name that Clang's `-march` takes. Those that
  /// its `-mcpu` takes for AArch64, such as "neoverse-v1", export for Arm. The library picks the
  /// best that its machine can run. Empty means "x86-64-v3,native".
  std::string cpu = {};
  /// What the names of its functions start with. Empty means the name of its file.
  std::string prefix = {};
  /// Inputs to fix at these values. The library does not have them.
  NamedTensors values = {};
};

/// Writes a shared library that runs the model with nothing of Cinter's installed, and its C header
/// beside it. `library` ends in ".so". The target is "cpu" or "cuda". Linking takes the system's C
/// compiler.
void export_library(const std::filesystem::path& model, const std::filesystem::path& library,
                    const ExportOptions& how = {}, const Options& options = {});
/// Compiles what `model` was loaded from again. Only `options` count, and not its own.
void export_library(const Model& model, const std::filesystem::path& library,
                    const ExportOptions& how = {}, const Options& options = {});
void export_library(Program program, const std::filesystem::path& library,
                    const ExportOptions& how = {}, const Options& options = {});

}  // namespace cinter
