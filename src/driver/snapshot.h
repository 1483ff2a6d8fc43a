#pragma once

#include <filesystem>
#include <string>

#include "cinter/options.h"
#include "graph/program.h"

/// A snapshot is a program at its precision, in a folder: its text, and its weights as they are
/// stored. Opening one skips whatever made the program, and the quantising. It suits any CPU, but
/// only this build of the compiler.
namespace cinter {

/// Of the options, it uses those that choose the precision, and the threads.
void save_snapshot(const Program& program, const Options& options,
                   const std::filesystem::path& folder);

/// The weights stay in their file. Compile it in f32, since its precision is in its ops.
[[nodiscard]] Program open_snapshot(const std::filesystem::path& folder);

}  // namespace cinter
