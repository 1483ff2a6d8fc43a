#include "runtime/executable.h"

#include <algorithm>
#include <set>
#include <utility>

#include <malloc.h>

#include "base/error.h"
#include "base/mapping.h"
#include "base/memory.h"
#include "base/overloaded.h"
#include "base/watch.h"
#include "host/library_call.h"
#include "runtime/host_calls.h"
#include "runtime/weight_pool.h"

namespace cinter {

Executable::Executable(plan::Plan plan, Kernels kernels, int threads,
                       std::shared_ptr<Device> device, const Judges& judges)
    : threads_(threads), plan_(std::move(plan)), kernels_(std::move(kernels)) {
  for (const std::string& name : plan_.kernels) {
    checkpoint();
    linkage_.kernels.push_back(kernels_(name));
    if (linkage_.kernels.back() == nullptr) fail("the kernel '{}' is missing", name);
  }
  // A caller often still holds one run's outputs during the next.
  linkage_.recycler = std::make_shared<Recycler>(2 * plan_.main.outputs.size(), device);
  if (device) linkage_.hazards = Hazards::of(device);
  linkage_.device = std::move(device);
  linkage_.threads = threads;
  linkage_.tf32 = plan_.tf32;
  linkage_.poisons = judges != nullptr;
  link_host_calls(plan_.prepare.body, judges);
  link_host_calls(plan_.main.body, judges);
  upload_constants(plan_.prepare);
  prepare();
  upload_constants(plan_.main);
}

void Executable::link_host_calls(const plan::Block& block, const Judges& judges) {
  for (const plan::Instruction& instruction : block) {
    match(
        instruction.form,
        [&](const plan::HostCall& call) {
          if (linkage_.device && LibraryCall::named(call.name)) return;
          const HostFunction judge = judges ? judges(call) : nullptr;
          linkage_.host_functions.emplace(&call,
                                          judge ? judge : host_function(call, linkage_.threads));
        },
        [&](const plan::If& choice) {
          link_host_calls(choice.then, judges);
          link_host_calls(choice.otherwise, judges);
        },
        [&](const plan::While& loop) { link_host_calls(loop.body, judges); }, [](const auto&) {});
  }
}

/// Constants that only another procedure needs are freed from the device.
void Executable::upload_constants(const plan::Procedure& procedure) {
  linkage_.constants.assign(plan_.constants.size(), {});
  for (const auto& [type, home, index] : procedure.buffers) {
    if (home != plan::Buffer::Home::kConstant) continue;
    Tensor& constant = linkage_.constants[index] = plan_.constants[index].to(linkage_.device);
    // Copying lets runs continue if the file is overwritten. A huge table stays mapped instead.
    constexpr int64_t kTooLargeToCopy = int64_t{1} << 30;
    if (&procedure != &plan_.main) continue;
    if (constant.bytes() < kTooLargeToCopy) constant = apart_from_its_file(constant);
    if (Mapping::of(constant) != nullptr) linkage_.mapped.push_back(constant);
  }
  drop_file_pages();
}

void Executable::drop_file_pages() const {
  std::set<const Mapping*> files;
  for (const Tensor& constant : plan_.constants) {
    const Mapping* file = Mapping::of(constant);
    if (file && files.insert(file).second) file->drop_pages();
  }
}

void Executable::prepare() {
  // One block, so that small weights lie on huge pages too.
  std::vector<int64_t> offsets = {0};
  for (const Port& output : plan_.prepare.outputs)
    offsets.push_back(offsets.back() + in_whole_lines(output.type.bytes().value()));
  const std::shared_ptr<Device>& device = linkage_.device;
  const std::shared_ptr<void> block =
      device ? device->allocate(offsets.back()) : allocate(offsets.back());
  std::vector<Tensor> prepared;
  for (const auto& [name, type] : plan_.prepare.outputs) {
    void* data = static_cast<std::byte*>(block.get()) + offsets[prepared.size()];
    prepared.emplace_back(type.dtype, evaluate(type.shape, {}), std::shared_ptr<void>(block, data),
                          device);
  }
  Workspace workspace(plan_.prepare, linkage_);
  workspace.start({}, prepared);
  // Dropping file pages this often keeps few weights resident in both raw and packed form.
  constexpr std::size_t kStepsAtOnce = 2;
  while (workspace.advance(device ? SIZE_MAX : kStepsAtOnce, nullptr)) drop_file_pages();
  if (!device) std::ranges::transform(prepared, prepared.begin(), pooled);
  linkage_.prepared = std::move(prepared);
}

Usage Executable::run(std::span<const Tensor> inputs, std::span<Tensor> outputs, Stream* stream,
                      Resumed resumed) const {
  ensure(outputs.size() == plan_.main.outputs.size(), "one tensor is needed for each output");
  std::unique_ptr<Workspace> workspace;
  if (const std::lock_guard lock(mutex_); !idle_workspaces_.empty()) {
    workspace = std::move(idle_workspaces_.back().workspace);
    idle_workspaces_.pop_back();
  }
  if (!workspace) workspace = new_workspace();
  // If the run throws, its workspace is destroyed, not reused.
  workspace->run(inputs, outputs, stream, resumed);
  const Usage usage = workspace->usage();
  const std::lock_guard lock(mutex_);
  idle_workspaces_.push_back({std::move(workspace), ++runs_});
  // A burst of concurrent runs leaves workspaces that later ones never reach.
  if (runs_ - idle_workspaces_.front().since >= kIdleRuns)
    idle_workspaces_.erase(idle_workspaces_.begin());
  return usage;
}

void Executable::release_memory() const {
  linkage_.recycler->clear();
  const std::lock_guard lock(mutex_);
  idle_workspaces_.clear();
  malloc_trim(0);
}

std::unique_ptr<Workspace> Executable::new_workspace() const {
  return std::make_unique<Workspace>(plan_.main, linkage_);
}

Usage Executable::expected_usage() const {
  Usage usage;
  for (const plan::Instruction& instruction : plan_.main.body) {
    const auto* launch = std::get_if<plan::Launch>(&instruction.form);
    if (launch == nullptr) continue;
    ++usage.launches;
    if (launch->scratch_bytes.is_constant()) {
      usage.scratch_bytes = std::max(usage.scratch_bytes, launch->scratch_bytes.value());
    }
  }
  usage.arena_bytes = usage.scratch_bytes * linkage_.threads;
  if (std::ranges::all_of(plan_.main.buffers,
                          [](const plan::Buffer& b) { return is_static(b.type.shape); })) {
    usage.arena_bytes += arena_offsets(plan_.main.buffers, {}).back();
  }
  return usage;
}

std::vector<Tensor> Executable::run(std::span<const Tensor> inputs) const {
  std::vector<Tensor> outputs(plan_.main.outputs.size());
  run(inputs, outputs);
  return outputs;
}

}  // namespace cinter
