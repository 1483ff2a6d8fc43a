#include "codegen/llvm/targets.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <map>

#include <cpuinfo.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/TargetParser/AArch64TargetParser.h>
#include <llvm/TargetParser/Host.h>
#include <llvm/TargetParser/X86TargetParser.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"
#include "base/instruction_sets.h"

namespace cinter::llvm_backend {
namespace {

using Features = std::map<std::string, bool>;

/// AMX's kernels have only run on a model of it, and so are off unless CINTER_AMX is 1. Linux must
/// then grant its registers, which it does to all the process's threads, and to its forks.
bool may_use_amx() {
  static const bool is_granted = [] {
    const char* setting = std::getenv("CINTER_AMX");
    if (setting == nullptr || std::string_view(setting) != "1") return false;
#ifdef SYS_arch_prctl
    constexpr int kRequestPermission = 0x1023;
    constexpr int kTileData = 18;
    if (syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0) return true;
#endif
    fmt::print(stderr, "cinter: Linux refused AMX, so kernels use the next fastest instructions\n");
    return false;
  }();
  return is_granted;
}

Features host_features() {
  Features has;
  for (const auto& feature : llvm::sys::getHostCPUFeatures())
    has[feature.first().str()] = feature.second;
  if (has.contains("amx-tile") && has["amx-tile"] && !may_use_amx()) {
    for (auto& [name, is_on] : has) is_on &= !name.starts_with("amx-");
  }
  return has;
}

void set_features(Target& target, Features has) {
  target.features.clear();
  // Those that are off come first, since each takes with it all that builds on it.
  for (const bool wanted : {false, true}) {
    for (const auto& [name, is_on] : has) {
      if (is_on != wanted) continue;
      target.features +=
          fmt::format("{}{}{}", target.features.empty() ? "" : ",", is_on ? '+' : '-', name);
    }
  }
  target.vector_bytes = has["avx512bw"] ? 64 : has["avx2"] ? 32 : 16;
  target.vector_registers = has["avx512bw"] || has["neon"] ? 32 : 16;
  target.has_fma = has["fma"] || has["neon"];
  target.instructions.clear();
  for (const MmaInstruction& row : kMmaInstructions) {
    if (target.executes(row) && target.cpu.starts_with(row.fast_on))
      target.instructions.push_back(&row);
  }
}

Features features_of(const std::string& cpu) {
  if (llvm::X86::parseArchX86(cpu, /*Only64Bit=*/true) == llvm::X86::CK_None) {
    fail(
        "there is no CPU '{}': choose native, x86-64, x86-64-v2, x86-64-v3, x86-64-v4, or a name "
        "that Clang's -march takes for x86-64 or its -mcpu for AArch64",
        cpu);
  }
  llvm::SmallVector<llvm::StringRef> names;
  llvm::X86::getFeaturesForCPU(cpu, names);
  llvm::StringMap<bool> implied;
  for (const llvm::StringRef name : names) llvm::X86::updateImpliedFeatures(name, true, implied);
  Features has;
  for (const llvm::StringRef name : names) has[name.str()] = true;
  for (const auto& feature : implied) has[feature.first().str()] = true;
  return has;
}

/// The CPU's name is left out, since it would bring all its extensions with it.
Target arm_target(const llvm::AArch64::CpuInfo& cpu) {
  llvm::AArch64::ExtensionSet extensions;
  extensions.addCPUDefaults(cpu);
  std::vector<std::string> names;
  extensions.toLLVMFeatureList(names);
  Features has = {{"neon", true}};
  for (const InstructionSet& set : kInstructionSets) {
    if (std::ranges::count(names, fmt::format("+{}", set.name)) > 0) has.emplace(set.name, true);
  }
  Target target;
  target.triple = "aarch64-unknown-linux-gnu";
  target.cpu = "generic";
  set_features(target, std::move(has));
  return target;
}

}  // namespace

Target host_target() {
  Target target;
  target.triple = llvm::sys::getProcessTriple();
  target.cpu = llvm::sys::getHostCPUName().str();
  set_features(target, host_features());
  // These only guide costs. Where a sandbox hides them, cpuinfo says so, and nominal ones stay.
  if (!cpuinfo_initialize()) return target;
  const cpuinfo_processor& first = *cpuinfo_get_processor(0);
  if (first.cache.l1d) target.l1_bytes = first.cache.l1d->size;
  if (first.cache.l2) target.l2_bytes = first.cache.l2->size;
  if (first.cache.l3) target.l3_bytes = first.cache.l3->size;
  target.cores = std::clamp<int>(static_cast<int>(cpuinfo_get_cores_count()), target.cores,
                                 Target::kMostCores);
  return target;
}

Target exported_target(const std::string& cpu) {
  const bool is_host = cpu == "native";
  Target target = is_host ? host_target() : Target();
  target.triple = llvm::sys::getProcessTriple();
  if (!target.triple.starts_with("x86_64")) fail("libraries are only exported on x86-64");
  if (const auto arm = llvm::AArch64::parseCpu(cpu); arm && cpu != "generic")
    return arm_target(*arm);
  if (!is_host) target.cpu = cpu;

  constexpr auto kBaseline = std::to_array<std::string_view>(
      {"64bit", "cmov", "cx8", "fxsr", "mmx", "sse", "sse2", "x87"});
  Features has = is_host ? host_features() : features_of(cpu);
  for (auto& [name, is_on] : has) {
    is_on &= std::ranges::count(kInstructionSets, name, &InstructionSet::name) > 0 ||
             std::ranges::count(kBaseline, name) > 0;
  }
  set_features(target, std::move(has));
  return target;
}

}  // namespace cinter::llvm_backend
