#pragma once

#include "base/clock.h"
#include "cinter/export.h"
#include "cinter/model.h"
#include "driver/source.h"

namespace cinter {

/// For callers inside the project that have read the model already, starting at `start`.
[[nodiscard]] Model load(const Source& source, const Options& options, Clock::time_point start);

/// The same for `export_library`.
void export_source(const Source& source, const std::filesystem::path& library,
                   const ExportOptions& how, const Options& options);

/// As `explain`, for a program that has the sizes and outputs of `options` already.
[[nodiscard]] std::string explain_imported(Program program, std::string_view stage,
                                           const Options& options);

/// As `Options::memory_limit`, for a caller that copies a run's inputs under a `MemoryBudget`.
[[nodiscard]] int64_t memory_limit_of(const Model& model);

/// From which another process can load the model, with the same options.
[[nodiscard]] PackedSource pack(const Model& model);

}  // namespace cinter
