#include "driver/native.h"

#include <algorithm>
#include <atomic>

#include "base/error.h"
#include "base/watch.h"
#include "runtime/jobs.h"

#if CINTER_LLVM
#include "base/progress.h"
#include "codegen/llvm/compile.h"
#include "codegen/llvm/digest.h"
#include "codegen/llvm/jit.h"
#include "codegen/llvm/targets.h"
#endif

namespace cinter::native {

#if CINTER_LLVM

bool has_llvm() { return true; }

Target host_target() { return llvm_backend::host_target(); }
Target exported_target(const std::string& cpu) { return llvm_backend::exported_target(cpu); }

std::string digest(std::span<const std::byte> bytes) { return llvm_backend::digest(bytes); }

std::vector<std::string> compile(std::span<const loop::Function> kernels, const Target& target,
                                 int optimization) {
  llvm_backend::warm_up(target);
  // LLVM takes 3 ms over a module however small, so kernels share them. Each core still gets a few.
  constexpr std::size_t kMostInAModule = 8;
  const std::size_t few = std::min<std::size_t>(kernels.size(), std::size_t{3} * target.cores);
  std::vector<std::vector<loop::Function>> modules(std::max(few, kernels.size() / kMostInAModule));
  for (std::size_t i = 0; i < kernels.size(); ++i)
    modules[i % modules.size()].push_back(kernels[i]);

  std::vector<std::string> objects(modules.size());
  std::atomic<double> done = 0;
  const Watch watch([&] { Progress::report(done / static_cast<double>(modules.size())); });
  run_jobs(modules.size(), [&](std::size_t i) {
    objects[i] = llvm_backend::compile(modules[i], target, {.optimization = optimization});
    done += 1;
  });
  return objects;
}

std::string compile(llvm::Module& module, const Target& target, int optimization) {
  return llvm_backend::compile(module, target, {.optimization = optimization});
}

std::string compile_ir(std::string_view text, const Target& target, int optimization) {
  return llvm_backend::compile_ir(text, target, {.optimization = optimization});
}

Linker::Linker() : jit_(std::make_shared<llvm_backend::Jit>()) {}
void Linker::add(std::string_view object) const { jit_->add(object); }
bool Linker::defines(const std::string& name) const { return jit_->defines(name); }
void* Linker::find(const std::string& name) const { return jit_->find(name); }

std::string listing(const loop::Function& kernel, const Target& target, bool assembly) {
  using llvm_backend::Output;
  return llvm_backend::compile({&kernel, 1}, target, {assembly ? Output::kAssembly : Output::kIR});
}

#else

namespace {
[[noreturn]] void lack_llvm(std::string_view what) {
  fail("{} needs LLVM, and this build has none: build with CINTER_LLVM=ON", what);
}
}  // namespace

bool has_llvm() { return false; }
Target host_target() { return {}; }
Target exported_target(const std::string&) { lack_llvm("the target 'cpu'"); }
std::string digest(std::span<const std::byte>) { lack_llvm("the target 'cpu'"); }
std::vector<std::string> compile(std::span<const loop::Function>, const Target&, int) {
  lack_llvm("the target 'cpu'");
}
std::string compile(llvm::Module&, const Target&, int) { lack_llvm("a raw module"); }
std::string compile_ir(std::string_view, const Target&, int) { lack_llvm("a raw module"); }
Linker::Linker() = default;
void Linker::add(std::string_view) const { lack_llvm("linking"); }
bool Linker::defines(const std::string&) const { return false; }
void* Linker::find(const std::string& name) const { lack_llvm("the address of '" + name + "'"); }
std::string listing(const loop::Function&, const Target&, bool) { lack_llvm("this stage"); }

#endif

Kernels link(std::span<const std::string> objects) {
  const Linker linker;
  for (const std::string& object : objects) {
    checkpoint();
    linker.add(object);
  }
  return [linker](const std::string& name) { return linker.find(name); };
}

}  // namespace cinter::native
