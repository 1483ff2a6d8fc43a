#pragma once

#include <filesystem>

#include "cinter/export.h"
#include "driver/source.h"

namespace cinter {

void export_library(const Source& source, const std::filesystem::path& library,
                    const ExportOptions& how, const Options& options);

}  // namespace cinter
