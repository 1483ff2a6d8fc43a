#include "driver/export.h"

#include <utility>

namespace cinter {

void export_library(const std::filesystem::path& model, const std::filesystem::path& library,
                    const ExportOptions& how, const Options& options) {
  export_library(Source::open(model), library, how, options);
}

void export_library(Program program, const std::filesystem::path& library, const ExportOptions& how,
                    const Options& options) {
  export_library(Source(std::move(program)), library, how, options);
}

}  // namespace cinter
