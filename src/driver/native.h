#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/target.h"
#include "loop/function.h"
#include "runtime/executable.h"

namespace llvm {
class Module;
}

namespace cinter::llvm_backend {
class Jit;
}

/// The one way to LLVM from above. In a build without it, whatever makes or finds code is an error.
namespace cinter::native {

[[nodiscard]] bool has_llvm();

[[nodiscard]] Target host_target();
/// As `llvm_backend::exported_target`.
[[nodiscard]] Target exported_target(const std::string& cpu);

/// A cryptographic hash of 32 bytes.
[[nodiscard]] std::string digest(std::span<const std::byte> bytes);

/// Objects that hold the kernels between them. They are compiled in parallel.
[[nodiscard]] std::vector<std::string> compile(std::span<const loop::Function> kernels,
                                               const Target& target, int optimization = 1);

/// The object of a module of LLVM's own, which is changed, or of the text of one.
[[nodiscard]] std::string compile(llvm::Module& module, const Target& target, int optimization);
[[nodiscard]] std::string compile_ir(std::string_view text, const Target& target,
                                     int optimization = 1);

/// Links objects into this process. Copies share the code, which lives as long as any of them.
class Linker {
 public:
  Linker();

  void add(std::string_view object) const;
  [[nodiscard]] bool defines(const std::string& name) const;
  [[nodiscard]] void* find(const std::string& name) const;

 private:
  std::shared_ptr<llvm_backend::Jit> jit_;
};

[[nodiscard]] Kernels link(std::span<const std::string> objects);

/// LLVM IR, or assembly.
[[nodiscard]] std::string listing(const loop::Function& kernel, const Target& target,
                                  bool assembly);

}  // namespace cinter::native
