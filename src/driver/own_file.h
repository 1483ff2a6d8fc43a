#pragma once

#include <string>

/// The program or the shared library that holds the compiler.
namespace cinter {

/// Tells one build of the compiler from another. It is empty if the linker left no note.
[[nodiscard]] const std::string& build_id();

/// Takes the compiler's code out of the resident set, if that lies in a shared library. Compiling
/// touches some 20 MB of LLVM, which runs don't need. What is needed again comes back from the
/// file.
void drop_code_pages();

}  // namespace cinter
