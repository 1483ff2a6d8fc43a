#include "codegen/llvm/targets.h"

#include <algorithm>
#include <array>
#include <map>

#include <cpuinfo.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/TargetParser/Host.h>
#include <llvm/TargetParser/X86TargetParser.h>

#include "base/error.h"
#include "base/instruction_sets.h"

namespace cinter::llvm_backend {
namespace {

using Features = std::map<std::string, bool>;

Features host_features() {
  Features has;
  for (const auto& feature : llvm::sys::getHostCPUFeatures())
    has[feature.first().str()] = feature.second;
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
        "that Clang's -march takes",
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
