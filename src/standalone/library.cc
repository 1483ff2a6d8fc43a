// What the C functions of an exported library do. model.c.in gives them the model's own names.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <memory>
#include <new>

#include <sys/mman.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/instruction_sets.h"
#include "base/watch.h"
#include "devices/open.h"
#include "runtime/executable.h"
#include "runtime/thread_pool.h"
#include "standalone/session.h"

namespace cinter::standalone {
namespace {

static_assert(CINTER_MAX_RANK == kMaxRank);
static_assert(CINTER_BAD_INPUT + static_cast<int>(Error::Kind::kMismatch) == CINTER_ASSERTION);

/// As model.c.in has it.
struct CinterVariant {
  const char* cpu;
  const char* needs;
  int64_t plan;  ///< An offset.
  void* const* kernels;
};

using OpenDevice = void (*)(std::shared_ptr<Device>&);

/// Nothing here has a destructor, which would keep the library from being unloaded.
thread_local std::array<char, 2048> last_error;

int32_t report(int32_t status, const char* message) {
  std::snprintf(last_error.data(), last_error.size(), "%s", message);
  return status;
}

int32_t guarded(const auto& body) noexcept try {
  body();
  return CINTER_OK;
} catch (const TooSmall& error) {
  return report(CINTER_TOO_SMALL, error.what());
} catch (const Error& error) {
  return report(CINTER_BAD_INPUT + static_cast<int>(error.kind()), error.what());
} catch (const std::bad_alloc&) {
  return report(CINTER_RESOURCES, "out of memory");
} catch (const std::exception& error) {
  return report(CINTER_INTERNAL, error.what());
}

Kernels kernels_of(const plan::Plan& plan, void* const* functions, Device* device) {
  if (device) {
    const std::shared_ptr<DeviceModule> module = device->load(plan.code.front());
    return [module](const std::string& name) { return module->kernel(name); };
  }
  return [names = plan.kernels, functions](const std::string& name) {
    return functions[std::ranges::find(names, name) - names.begin()];
  };
}

void run(const Executable* model, const CinterTensor* given, CinterTensor* buffers) {
  const plan::Procedure& main = procedure_of(model, given, buffers);
  std::vector<Tensor> inputs;
  for (const Port& port : main.inputs) inputs.push_back(input_of(port, given[inputs.size()]));
  std::vector<Tensor> outputs = place_outputs(main, inputs, buffers);
  model->run(inputs, outputs);
  for (std::size_t i = 0; i < outputs.size(); ++i) set_shape(buffers[i], outputs[i].shape());
  for (std::size_t i = 0; i < outputs.size(); ++i) deliver(main.outputs[i], outputs[i], buffers[i]);
}

int32_t within(const CinterLimits* limits, const auto& body) {
  return guarded([&] {
    if (limits == nullptr) return body();
    if (std::isnan(limits->seconds) || limits->seconds < 0)
      fail("the deadline is in {} seconds", limits->seconds);
    const Watch watch([limits = *limits, start = Clock::now()] {
      if (limits.cancel && __atomic_load_n(limits.cancel, __ATOMIC_RELAXED) != 0)
        throw Error("the run was cancelled", Error::Kind::kResources);
      if (limits.seconds > 0 && seconds_since(start) > limits.seconds)
        throw Error("the run has passed its deadline", Error::Kind::kResources);
    });
    checkpoint();
    body();
  });
}

/// The first of `sets`, which commas part, that this CPU lacks. It is empty if there is none.
std::string_view first_lacking(std::string_view sets) {
  for (const InstructionSet& set : kInstructionSets) {
    const bool is_needed =
        fmt::format(",{},", sets).find(fmt::format(",{},", set.name)) != std::string::npos;
    if (is_needed && !(set.is_here && set.is_here())) return set.name;
  }
  return {};
}

}  // namespace

extern "C" {

/// Only a library for CUDA names this, so the others are linked without all that it calls.
void cinter_rt_open_cuda(std::shared_ptr<Device>& device) { device = devices::open_cuda(0); }

/// The first of `variants` that this CPU can run, or else -1.
int32_t cinter_rt_choose(const CinterVariant* variants, int32_t count) {
  for (int32_t i = 0; i < count; ++i) {
    if (first_lacking(variants[i].needs).empty()) return i;
  }
  return -1;
}

/// `bytes` has whole pages to itself. It starts with a plan that only holds the constants.
int32_t cinter_rt_create(std::byte* bytes, int64_t size, const CinterVariant* variants,
                         int32_t count, OpenDevice open, int32_t threads, int64_t memory_limit,
                         Executable** model) {
  return guarded([&] {
    if (model == nullptr) fail("the place for the model is null");
    *model = nullptr;
    if (memory_limit < 0) fail("the memory limit is {} bytes", memory_limit);
    const int32_t chosen = cinter_rt_choose(variants, count);
    if (chosen < 0) {
      throw Error(
          fmt::format("this CPU lacks {}, which the library uses: export it for an older CPU",
                      first_lacking(variants[count - 1].needs)),
          Error::Kind::kResources);
    }
    std::shared_ptr<Device> device;
    if (open) open(device);
    const std::vector<Tensor> constants = plan::load({bytes, bytes + size}, nullptr).constants;
    plan::Plan plan = plan::load({bytes + variants[chosen].plan, bytes + size}, nullptr, constants);
    Kernels kernels = kernels_of(plan, variants[chosen].kernels, device.get());
    *model = new Executable(std::move(plan), std::move(kernels), thread_count(threads), device);
    (*model)->limit_memory(memory_limit);
    // Most weights have been packed by now. The others come back when they are read.
    madvise(bytes, size, MADV_DONTNEED);
  });
}

int32_t cinter_rt_output_shapes(const Executable* model, const CinterTensor* inputs,
                                CinterTensor* outputs) {
  return guarded([&] {
    const plan::Procedure& main = procedure_of(model, inputs, outputs);
    std::vector<Tensor> views;
    for (const Port& port : main.inputs) views.push_back(view_of(port, *inputs++));
    for (const auto& shape : output_shapes(main, views)) set_shape(*outputs++, shape);
  });
}

int32_t cinter_rt_run(const Executable* model, const CinterTensor* inputs, CinterTensor* outputs,
                      const CinterLimits* limits) {
  return within(limits, [&] { run(model, inputs, outputs); });
}

int32_t cinter_rt_session_create(const Executable* model, const CinterState* state, int32_t count,
                                 Session** session) {
  return guarded([&] {
    if (session == nullptr) fail("the place for the session is null");
    *session = nullptr;
    if (model == nullptr) fail("the model is null");
    if (count < 0 || (count > 0 && state == nullptr)) fail("there is no array of {} states", count);
    *session = new Session(*model, {state, state + count});
  });
}

int32_t cinter_rt_session_run(Session* session, const CinterTensor* inputs, CinterTensor* outputs,
                              const CinterLimits* limits) {
  return within(limits, [&] {
    if (session == nullptr) fail("the session is null");
    session->run(inputs, outputs);
  });
}

void cinter_rt_session_reset(Session* session) {
  if (session != nullptr) session->reset();
}

void cinter_rt_session_destroy(Session* session) { delete session; }

int32_t cinter_rt_run_watched(const Executable* model, const CinterTensor* inputs,
                              CinterTensor* outputs, int32_t (*should_stop)(void*), void* context) {
  const Watch watch([=] {
    if (should_stop(context) != 0) throw Error("the run was stopped", Error::Kind::kResources);
  });
  return cinter_rt_run(model, inputs, outputs, nullptr);
}

const char* cinter_rt_last_error() { return last_error.data(); }

void cinter_rt_destroy(Executable* model) { delete model; }
}

}  // namespace cinter::standalone
