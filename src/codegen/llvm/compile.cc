#include "codegen/llvm/compile.h"

#include <functional>
#include <memory>
#include <mutex>

#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/AsmParser/Parser.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Pass.h>
#include <llvm/Support/ErrorHandling.h>
#include <llvm/Support/SourceMgr.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/Scalar.h>
#include <sys/mman.h>

#include "base/error.h"
#include "base/large_stack.h"
#include "codegen/llvm/emit.h"
#include "codegen/llvm/setup.h"
#include "loop/legalize.h"

namespace cinter::llvm_backend {
namespace {

/// LLVM's pipeline, without loop strength reduction where `Indices` has made the addresses. Each is
/// then one addition to a hoisted pointer, which an addressing mode takes in. That pass took half
/// of LLVM's time, and changed the speed of the benchmarks by under 1%.
class Pipeline : public llvm::legacy::PassManager {
 public:
  void add(llvm::Pass* pass) override {
    std::unique_ptr<llvm::Pass> owned(pass);
    if (reduces_strength || pass->getPassName() != "Loop Strength Reduction")
      PassManager::add(owned.release());
  }

  bool reduces_strength = true;
};

/// All of LLVM's objects that one compilation owns.
struct State {
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> module;
  std::unique_ptr<llvm::TargetMachine> machine;
  llvm::SmallString<0> bytes;
  llvm::raw_svector_ostream stream{bytes};
  Pipeline passes;
};

std::string with_state(const std::function<std::string(State&)>& body) {
  return on_large_stack([&] {
    set_up_llvm();
    auto state = std::make_unique<State>();
    return abandoning_on_bad_alloc(state, [&] { return body(*state); });
  });
}

std::unique_ptr<llvm::TargetMachine> make_machine(const Target& target, int optimization) {
  const llvm::Triple triple(target.triple);
  std::string problem;
  const llvm::Target* backend = llvm::TargetRegistry::lookupTarget(triple, problem);
  if (backend == nullptr) fail("can't generate code for '{}': {}", target.triple, problem);
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  return std::unique_ptr<llvm::TargetMachine>(backend->createTargetMachine(
      triple, target.cpu, target.features, options, llvm::Reloc::PIC_, llvm::CodeModel::Small,
      optimization == 0 ? llvm::CodeGenOptLevel::None : llvm::CodeGenOptLevel::Default));
}

/// Through LLVM's C interface, whose header takes a fraction of the time to compile.
void optimize(llvm::Module& module, llvm::TargetMachine& machine, int level) {
  LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
  LLVMErrorRef error =
      LLVMRunPasses(llvm::wrap(&module), fmt::format("default<O{}>", level).c_str(),
                    reinterpret_cast<LLVMTargetMachineRef>(&machine), options);
  LLVMDisposePassBuilderOptions(options);
  if (error != nullptr) internal_error(llvm::toString(llvm::unwrap(error)));
}

/// LLVM may end the process on meeting these, or would leave them out in silence.
void expect_compilable(const llvm::Module& module) {
  const auto refuse = [](std::string_view what) { fail("an LLVM module can't have {}", what); };
  if (!module.getModuleInlineAsm().empty()) refuse("inline assembly");
  if (module.getNamedGlobal("llvm.global_ctors")) refuse("static constructors");
  for (const llvm::GlobalVariable& variable : module.globals()) {
    if (variable.isThreadLocal()) refuse("thread-local variables");
  }
  for (const llvm::Function& function : module) {
    if (function.isTargetIntrinsic())
      refuse(fmt::format("the target intrinsic '{}'", function.getName().str()));
    for (const llvm::Instruction& instruction : llvm::instructions(function)) {
      const auto* call = llvm::dyn_cast<llvm::CallBase>(&instruction);
      if (call && call->isInlineAsm()) refuse("inline assembly");
    }
  }
}

std::string translate(State& state, llvm::Module& module, const Target& target, Settings settings) {
  const auto [output, optimization] = settings;
  auto& [context, own_module, machine, bytes, stream, passes] = state;
  machine = make_machine(target, optimization);
  module.setTargetTriple(machine->getTargetTriple());
  module.setDataLayout(machine->createDataLayout());
  if (llvm::verifyModule(module, &stream)) fail("invalid LLVM IR: {}", bytes.str().str());
  // What the host defines may lie anywhere in memory.
  for (llvm::GlobalValue& value : module.global_values()) {
    if (value.isDeclaration()) value.setDSOLocal(false);
  }
  if (optimization > 1) optimize(module, *machine, optimization);

  // First, or a default takes its place, by which no CPU has masked loads: each lane would branch.
  passes.add(llvm::createTargetTransformInfoWrapperPass(machine->getTargetIRAnalysis()));
  // Tiles go from memory to registers, and then the loads that unrolling repeated are merged.
  if (optimization == 1) {
    passes.add(llvm::createSROAPass());
    passes.add(llvm::createEarlyCSEPass());
    passes.add(llvm::createCFGSimplificationPass());
  }
  if (output != Output::kIR) {
    const auto type = output == Output::kObject ? llvm::CodeGenFileType::ObjectFile
                                                : llvm::CodeGenFileType::AssemblyFile;
    ensure(!machine->addPassesToEmitFile(passes, stream, nullptr, type), "LLVM can't emit code");
  }
  passes.run(module);
  if (output == Output::kIR) module.print(stream, nullptr);
  return bytes.str().str();
}

}  // namespace

void expect_headroom() {
  constexpr std::size_t kBytes = 32 << 20;
  void* probe = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (probe == MAP_FAILED) throw std::bad_alloc();
  munmap(probe, kBytes);
}

void set_up_llvm() {
  static std::once_flag once;
  std::call_once(once, [] {
    expect_headroom();
    llvm::install_bad_alloc_error_handler(
        [](void* /*data*/, const char* /*reason*/, bool /*diagnose*/) { throw std::bad_alloc(); });
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
#if CINTER_AARCH64
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
#endif
  });
}

void warm_up(const Target& target) {
  static std::once_flag once;
  std::call_once(once, [&] {
    with_state([&](State& state) {
      expect_headroom();
      llvm::SMDiagnostic problem;
      state.module =
          llvm::parseAssemblyString("define void @f() { ret void }", problem, state.context);
      return translate(state, *state.module, target, {});
    });
  });
}

std::string compile(std::span<const loop::Function> functions, const Target& target,
                    Settings settings) {
  warm_up(target);
  return with_state([&](State& state) {
    state.context.setDiscardValueNames(settings.output != Output::kIR);
    state.module = std::make_unique<llvm::Module>(functions.front().name, state.context);
    state.passes.reduces_strength = settings.optimization > 1;
    for (const loop::Function& function : functions)
      emit_kernel(loop::legalize(function, &target), target, *state.module);
    try {
      return translate(state, *state.module, target, settings);
    } catch (const Error& error) {
      internal_error(error.what());
    }
  });
}

std::string compile_ir(std::string_view text, const Target& target, Settings settings) {
  warm_up(target);
  return with_state([&](State& state) {
    llvm::SMDiagnostic problem;
    state.module = llvm::parseAssemblyString(std::string(text), problem, state.context);
    if (!state.module) {
      fail("LLVM IR, line {}, column {}: {}", problem.getLineNo(), problem.getColumnNo() + 1,
           problem.getMessage().str());
    }
    expect_compilable(*state.module);
    return translate(state, *state.module, target, settings);
  });
}

std::string compile(llvm::Module& module, const Target& target, Settings settings) {
  expect_compilable(module);
  warm_up(target);
  return with_state([&](State& state) { return translate(state, module, target, settings); });
}

}  // namespace cinter::llvm_backend
