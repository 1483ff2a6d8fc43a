#include "driver/backend.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <utility>

#include "base/error.h"
#include "codegen/source/print.h"
#include "devices/open.h"
#include "driver/c_library.h"
#include "driver/native.h"
#include "driver/tuning_file.h"
#include "host/registry.h"
#include "runtime/cpus.h"
#include "runtime/jobs.h"

namespace cinter {
namespace {

/// A vendor's compiler uses one thread, so the kernels are dealt out to several modules.
Kernels build_for(Device& device, const std::vector<loop::Function>& kernels) {
  std::vector<std::vector<loop::Function>> shares(
      std::min<std::size_t>(available_cpus(), kernels.size()));
  std::map<std::string, std::size_t> share_of;
  for (const loop::Function& kernel : kernels) {
    const std::size_t share = share_of.size() % shares.size();
    share_of.emplace(kernel.name, share);
    shares[share].push_back(kernel);
  }
  std::vector<std::shared_ptr<DeviceModule>> modules(shares.size());
  run_jobs(shares.size(), [&](std::size_t i) {
    modules[i] = device.load(source_backend::print_gpu(shares[i], device.info()));
  });
  return [=](const std::string& name) { return modules[share_of.at(name)]->kernel(name); };
}

Target gpu_target(const DeviceInfo& device) {
  Target target;
  const char* setting = std::getenv("CINTER_CUDA_EXPERIMENTAL");
  target.gpu = {.device = device, .is_experimental = setting && std::string_view(setting) == "1"};
  target.cores = Target::kMostCores;
  return target;
}

}  // namespace

Backend Backend::named(std::string_view name, std::shared_ptr<Device> device) {
  if (!device && name == "cpu") return {Kind::kLlvm, native::host_target(), nullptr};
  if (!device && name == "c") return {Kind::kC, native::host_target(), nullptr};
  if (!device && name == "reference") fail("the target 'reference' interprets, and has no kernels");
  if (!device && !typical_gpu(name))
    fail("there is no target '{}': choose cpu, c, cuda, opencl or reference", name);
  if (!device) device = open_device(name);
  Target target = gpu_target(device->info());
  return {Kind::kDevice, std::move(target), std::move(device)};
}

Backend Backend::chosen_by(const Options& options) {
  Backend backend = named(options.target, options.device);
  Target& target = backend.target;
  if (target.gpu) target.gpu->tf32 = options.tf32;
  if (options.tf32) expect_tf32(target, options);
  if (backend.kind == Kind::kLlvm && options.tuning)
    target.tuning = read_tuning(tuning_path(target), thread_count(options.threads));
  return backend;
}

Kernels Backend::build(const lower::Lowered& lowered) const {
  const std::vector<loop::Function> functions = lowered.functions();
  switch (kind) {
    case Kind::kLlvm: return native::link(native::compile(functions, target));
    case Kind::kC: {
      const CLibrary library(source_backend::print_c(functions, registered_address));
      return [library](const std::string& name) { return library.find(name); };
    }
    case Kind::kDevice: return build_for(*device, functions);
  }
  internal_error("unknown back end");
}

std::optional<Target> typical_gpu(std::string_view name) {
  const std::optional<DeviceInfo> info = devices::typical_device(name);
  if (!info) return std::nullopt;
  Target target = gpu_target(*info);
  Gpu& gpu = target.gpu.value();
  if (gpu.is_experimental && gpu.device.capability > 0) gpu.device.capability = 80;
  return target;
}

void expect_tf32(const Target& target, const Options& options) {
  if (std::optional<Gpu> gpu = target.gpu) {
    gpu->tf32 = true;
    const bool has_library = gpu->device.has_library || gpu->device.has_convolutions;
    if ((has_library && !options.skip.contains("call-library")) ||
        gpu->tensor_core(DType::kF32, DType::kF32, DType::kF32))
      return;
  }
  fail("the option 'tf32' can't take effect: only the matmul library of the target 'cuda' has it");
}

}  // namespace cinter
