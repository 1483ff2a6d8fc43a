#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "base/target.h"
#include "loop/function.h"

namespace llvm {
class Module;
}

/// The CPU back end. Its headers include LLVM's, but for `compile.h`, `digest.h`, `jit.h` and
/// `targets.h`.
namespace cinter::llvm_backend {

enum class Output : std::uint8_t { kIR, kAssembly, kObject };

struct Settings {
  Output output = Output::kObject;
  /// Loops arrive vectorised and unrolled, and indices are hoisted as they are emitted. So LLVM's
  /// optimiser, which would take most of the time, is only run from level 2.
  int optimization = 1;
};

/// Has LLVM register its passes, once, by compiling a trivial function. Any compilation would do
/// this first, but threads that start later can't take the memory that it needs.
void warm_up(const Target& target);

/// Compiles each of `functions` to a `KernelFunction` of the same name. The object is relocatable,
/// and needs only the C library and the external symbols that it names. Many threads may compile at
/// once.
[[nodiscard]] std::string compile(std::span<const loop::Function> functions, const Target& target,
                                  Settings settings = {});

/// The same for a module of LLVM's own, which it changes, and for the text of one.
[[nodiscard]] std::string compile(llvm::Module& module, const Target& target, Settings settings);
[[nodiscard]] std::string compile_ir(std::string_view text, const Target& target,
                                     Settings settings);

}  // namespace cinter::llvm_backend
