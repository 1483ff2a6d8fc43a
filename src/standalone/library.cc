// What the C functions of an exported library do. model.c.in gives them the model's own names.

#include <algorithm>
#include <array>
#include <cstdio>
#include <memory>
#include <new>

#include <sys/mman.h>

#include "base/error.h"
#include "base/tensor.h"
#include "base/watch.h"
#include "devices/open.h"
#include "runtime/executable.h"
#include "runtime/thread_pool.h"
#include "standalone/types.h"

namespace cinter {
namespace {

static_assert(CINTER_MAX_RANK == kMaxRank);
static_assert(CINTER_BAD_INPUT + static_cast<int>(Error::Kind::kMismatch) == CINTER_ASSERTION);

using OpenDevice = void (*)(std::shared_ptr<Device>&);

/// Nothing here has a destructor, which would keep the library from being unloaded.
thread_local std::array<char, 2048> last_error;

int32_t report(int32_t status, const char* message) {
  std::snprintf(last_error.data(), last_error.size(), "%s", message);
  return status;
}

int32_t guarded(const auto& body) noexcept try { return body(); } catch (const Error& error) {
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

const plan::Procedure& procedure_of(const Executable* model, const CinterTensor* inputs,
                                    const CinterTensor* outputs) {
  if (model == nullptr) fail("the model is null");
  const plan::Procedure& main = model->plan().main;
  if (outputs == nullptr || (inputs == nullptr && !main.inputs.empty()))
    fail("the array of inputs or outputs is null");
  return main;
}

std::vector<Tensor> views_of(std::span<const Port> ports, const CinterTensor* given) {
  std::vector<Tensor> views;
  for (const auto& [name, type] : ports) {
    const auto& [data, bytes, rank, shape] = given[views.size()];
    if (rank != type.rank()) fail("input '{}': the rank is {}, not {}", name, rank, type.rank());
    views.push_back(Tensor::view(type.dtype, {shape, shape + rank}, data));
  }
  return views;
}

void set_shape(CinterTensor& tensor, std::span<const int64_t> shape) {
  tensor.rank = static_cast<int32_t>(shape.size());
  std::ranges::copy(shape, tensor.shape);
}

bool can_hold(const CinterTensor& buffer, const Tensor& tensor) {
  return tensor.bytes() <= (buffer.data ? buffer.bytes : 0);
}

int32_t refuse_buffer(const Port& port, const Tensor& tensor) {
  const std::string message =
      fmt::format("output '{}' is {}, and its buffer lacks those {} bytes", port.name,
                  describe(tensor.dtype(), tensor.shape()), tensor.bytes());
  return report(CINTER_TOO_SMALL, message.c_str());
}

int32_t run(const Executable* model, const CinterTensor* given, CinterTensor* buffers) {
  const plan::Procedure& main = procedure_of(model, given, buffers);
  const std::vector<Tensor> inputs = views_of(main.inputs, given);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!can_hold(given[i], inputs[i]))
      fail("input '{}': its buffer lacks the {} bytes of its shape", main.inputs[i].name,
           inputs[i].bytes());
  }

  // An output whose size depends on data is made apart, and then copied.
  const std::vector<std::vector<int64_t>> shapes = output_shapes(main, inputs);
  std::vector<Tensor> outputs(shapes.size());
  std::vector<Tensor> taken = inputs;
  for (std::size_t i = 0; i < shapes.size(); ++i) set_shape(buffers[i], shapes[i]);
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    if (std::ranges::count(shapes[i], kUnknownSize) > 0) continue;
    outputs[i] = Tensor::view(main.outputs[i].type.dtype, shapes[i], buffers[i].data);
    if (!can_hold(buffers[i], outputs[i])) return refuse_buffer(main.outputs[i], outputs[i]);
    if (std::ranges::any_of(taken, [&](const Tensor& x) { return overlap(x, outputs[i]); }))
      fail("the buffer for output '{}' overlaps another", main.outputs[i].name);
    taken.push_back(outputs[i]);
    // Otherwise an empty output at an input's address would be taken for an in-place KV cache.
    if (outputs[i].size() == 0) outputs[i] = {};
  }

  model->run(inputs, outputs);
  for (std::size_t i = 0; i < outputs.size(); ++i) set_shape(buffers[i], outputs[i].shape());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (!can_hold(buffers[i], outputs[i])) return refuse_buffer(main.outputs[i], outputs[i]);
    if (outputs[i].data() != buffers[i].data)
      std::copy_n(outputs[i].data(), outputs[i].bytes(), static_cast<std::byte*>(buffers[i].data));
  }
  return CINTER_OK;
}

}  // namespace

extern "C" {

/// Only a library for CUDA names this, so the others are linked without all that it calls.
void cinter_rt_open_cuda(std::shared_ptr<Device>& device) { device = devices::open_cuda(0); }

int32_t cinter_rt_lack(const char* instructions) {
  return guarded([&]() -> int32_t {
    throw Error(fmt::format("this CPU lacks {}, which the library uses: export it for an older CPU",
                            instructions),
                Error::Kind::kResources);
  });
}

/// The plan's `bytes` have whole pages to themselves.
int32_t cinter_rt_create(std::byte* bytes, int64_t size, void* const* functions, OpenDevice open,
                         int32_t threads, int64_t memory_limit, Executable** model) {
  return guarded([&] {
    if (model == nullptr) fail("the place for the model is null");
    if (memory_limit < 0) fail("the memory limit is {} bytes", memory_limit);
    std::shared_ptr<Device> device;
    if (open) open(device);
    plan::Plan plan = plan::load({bytes, bytes + size}, nullptr);
    Kernels kernels = kernels_of(plan, functions, device.get());
    *model = new Executable(std::move(plan), std::move(kernels), thread_count(threads), device);
    (*model)->limit_memory(memory_limit);
    // Most weights have been packed by now. The others come back when they are read.
    madvise(bytes, size, MADV_DONTNEED);
    return CINTER_OK;
  });
}

int32_t cinter_rt_output_shapes(const Executable* model, const CinterTensor* inputs,
                                CinterTensor* outputs) {
  return guarded([&] {
    const plan::Procedure& main = procedure_of(model, inputs, outputs);
    for (const auto& shape : output_shapes(main, views_of(main.inputs, inputs)))
      set_shape(*outputs++, shape);
    return CINTER_OK;
  });
}

int32_t cinter_rt_run(const Executable* model, const CinterTensor* inputs, CinterTensor* outputs) {
  return guarded([&] { return run(model, inputs, outputs); });
}

int32_t cinter_rt_run_watched(const Executable* model, const CinterTensor* inputs,
                              CinterTensor* outputs, int32_t (*should_stop)(void*), void* context) {
  const Watch watch([=] {
    if (should_stop(context) != 0) throw Error("the run was stopped", Error::Kind::kResources);
  });
  return cinter_rt_run(model, inputs, outputs);
}

const char* cinter_rt_last_error() { return last_error.data(); }

void cinter_rt_destroy(Executable* model) { delete model; }
}

}  // namespace cinter
