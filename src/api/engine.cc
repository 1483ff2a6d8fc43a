#include "cinter/engine.h"

#include <map>
#include <mutex>
#include <utility>

#include "api/callable.h"
#include "base/error.h"
#include "base/large_stack.h"
#include "cinter/llvm.h"
#include "codegen/source/print.h"
#include "driver/backend.h"
#include "driver/c_library.h"
#include "driver/native.h"
#include "host/registry.h"

namespace cinter {

class ExecutionEngine::Impl {
 public:
  explicit Impl(const EngineOptions& options)
      : backend_(Backend::named(options.target)),
        threads_(thread_count(options.threads)),
        optimization_(options.optimization) {
    if (options.optimization < 0 || options.optimization > 3)
      fail("the optimization level must be from 0 to 3, not {}", options.optimization);
  }

  /// Nothing is added unless all is.
  void link(const Module& module) {
    const std::lock_guard lock(mutex_);
    std::map<std::string, std::shared_ptr<const Callable::Impl>> linked;
    std::string stubs;
    for (const loop::Function& function : module.functions()) {
      if (defines(function.name)) fail("the symbol '{}' is already defined", function.name);
      const auto callable = with_context(fmt::format("function '{}'", function.name), [&] {
        lower::Lowered lowered = lower::make_plan(function, backend_.target);
        Kernels kernels = build(lowered);
        return std::make_shared<const Callable::Impl>(
            function, std::move(lowered.plan), std::move(kernels), threads_, backend_.device);
      });
      linked.emplace(function.name, callable);
      stubs +=
          fmt::format(R"(
define void @{}(ptr %arguments, i32 %count) {{
  tail call void inttoptr(i64 {} to ptr)(ptr inttoptr(i64 {} to ptr), ptr %arguments, i32 %count)
  ret void
}})",
                      function.name, reinterpret_cast<std::uintptr_t>(&Callable::Impl::call_packed),
                      reinterpret_cast<std::uintptr_t>(callable.get()));
    }
    // Stubs only give the functions addresses. A `Callable` needs none.
    if (native::has_llvm()) linker_.add(native::compile_ir(stubs, host_));
    functions_.merge(linked);
  }

  void add(std::string_view text) { add_object(native::compile_ir(text, host_, optimization_)); }
  void add(llvm::Module& module) { add_object(native::compile(module, host_, optimization_)); }

  void* lookup(const std::string& name) {
    const std::lock_guard lock(mutex_);
    return defines(name) ? linker_.find(name) : expect_symbol(name).address;
  }

  const Callable::Impl* function(const std::string& name) {
    const std::lock_guard lock(mutex_);
    if (!functions_.contains(name)) fail("no function '{}' is linked", name);
    return functions_.at(name).get();
  }

 private:
  [[nodiscard]] bool defines(const std::string& name) const {
    return functions_.contains(name) || linker_.defines(name);
  }

  void add_object(std::string_view object) {
    const std::lock_guard lock(mutex_);
    linker_.add(object);
  }

  /// Like `Backend::build`, except that the kernels can also call the engine's own symbols.
  Kernels build(const lower::Lowered& lowered) {
    std::vector<loop::Function> kernels = lowered.functions();
    if (backend_.kind == Backend::Kind::kDevice) return backend_.build(lowered);
    if (backend_.kind == Backend::Kind::kC) {
      const CLibrary library(source_backend::print_c(kernels, [&](const std::string& name) {
        return defines(name) ? linker_.find(name) : registered_address(name);
      }));
      return [library](const std::string& name) { return library.find(name); };
    }
    // A C name has no dot, so the suffix can't clash. It is unique, since a failed link may have
    // left its kernels behind.
    const std::string suffix = fmt::format(".{}", builds_++);
    for (loop::Function& kernel : kernels) kernel.name += suffix;
    for (const std::string& object : native::compile(kernels, host_, optimization_))
      linker_.add(object);
    return
        [linker = linker_, suffix](const std::string& name) { return linker.find(name + suffix); };
  }

  const Target host_ = native::host_target();
  const Backend backend_;
  const int threads_;
  const int optimization_;
  std::mutex mutex_;
  const native::Linker linker_;
  std::map<std::string, std::shared_ptr<const Callable::Impl>> functions_;
  int builds_ = 0;
};

ExecutionEngine::ExecutionEngine(const EngineOptions& options)
    : impl_(std::make_shared<Impl>(options)) {}

void ExecutionEngine::link(const Module& module) {
  on_large_stack([&] { impl_->link(module); });
}

void ExecutionEngine::add_llvm_ir(std::string_view text) { impl_->add(text); }

void* ExecutionEngine::lookup(const std::string& name) const { return impl_->lookup(name); }

Callable ExecutionEngine::function(const std::string& name) const {
  return Callable({impl_, impl_->function(name)});
}

void add_llvm_module(ExecutionEngine& engine, llvm::Module& module) { engine.impl().add(module); }

}  // namespace cinter
