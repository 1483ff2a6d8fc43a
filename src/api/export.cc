#include "driver/export.h"

#include <utility>

#include "api/load.h"
#include "api/model_impl.h"
#include "base/large_stack.h"
#include "check/precision.h"

namespace cinter {

void export_source(const Source& source, const std::filesystem::path& library,
                   const ExportOptions& how, const Options& options) {
  export_library(source, library, how, options);
  if (options.verbose) check::print_weights(source.program_with(how.values, options), options);
}

void export_library(const std::filesystem::path& model, const std::filesystem::path& library,
                    const ExportOptions& how, const Options& options) {
  on_large_stack([&] { export_source(Source::open(model), library, how, options); });
}

void export_library(const Model& model, const std::filesystem::path& library,
                    const ExportOptions& how, const Options& options) {
  on_large_stack([&] { export_source(impl_of(model).source(), library, how, options); });
}

void export_library(Program program, const std::filesystem::path& library, const ExportOptions& how,
                    const Options& options) {
  on_large_stack([&] { export_source(Source(std::move(program)), library, how, options); });
}

}  // namespace cinter
