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

/// Gives the memory for an output of this shape.
using OutputAllocator = std::function<void*(std::size_t output, const std::vector<int64_t>& shape)>;

/// As `Model::run`, for a host that allocates each output once. Kernels write straight into those
/// whose shapes are certain before the run, and the others are copied.
void run_into(const Model& model, const NamedTensors& inputs, const OutputAllocator& allocate);

/// As `Options::memory_limit`, for a caller that copies a run's inputs under a `MemoryBudget`.
[[nodiscard]] int64_t memory_limit_of(const Model& model);

/// The same model, compiled again for only these. It reads no file again.
[[nodiscard]] Model with_outputs(const Model& model, std::vector<std::string> outputs);

[[nodiscard]] bool is_library(const Model& model);
[[nodiscard]] const Declarations& declarations_of(const Model& model);

/// From which another process can load the model, with the same options.
[[nodiscard]] PackedSource pack(const Model& model);

}  // namespace cinter
