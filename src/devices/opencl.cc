#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <mutex>
#include <vector>

#include "base/error.h"
#include "base/memory.h"
#include "devices/open.h"
#include "devices/opencl_api.h"

namespace cinter::devices {

namespace {

const opencl::Api& loaded_api() {
  static const opencl::Api& loaded = *new opencl::Api;
  return loaded;
}

}  // namespace

const opencl::Api& opencl::api() {
  loaded_api().process.expect();
  return loaded_api();
}

bool opencl::is_usable() { return loaded_api().process.is_this_one(); }

void opencl::check(cl_int status, std::string_view what) {
  if (status == CL_SUCCESS) return;
  const bool lacks_memory = status == CL_MEM_OBJECT_ALLOCATION_FAILURE ||
                            status == CL_OUT_OF_RESOURCES || status == CL_OUT_OF_HOST_MEMORY ||
                            status == CL_INVALID_BUFFER_SIZE;
  throw Error(fmt::format("OpenCL: {}{} failed with status {}",
                          lacks_memory ? "the device is out of memory: " : "", what, status),
              lacks_memory ? Error::Kind::kResources : Error::Kind::kInternal);
}

namespace {

using namespace opencl;

/// An OpenCL memory object has no address, but the runtime needs pointers. So each object is
/// assigned a range of fake addresses, which `find` maps back to an object and an offset.
class AddressSpace {
 public:
  struct Place {
    cl_mem object = nullptr;
    std::uint64_t offset = 0;
  };

  void* add(Owned<cl_mem> object, int64_t bytes) {
    const std::lock_guard lock(mutex_);
    const std::uintptr_t start = next_;
    next_ += (bytes / kAlignment + 1) * kAlignment;
    objects_.emplace(start, Entry{std::move(object), bytes});
    return std::bit_cast<void*>(start);
  }

  void remove(const void* start) {
    const std::lock_guard lock(mutex_);
    objects_.erase(std::bit_cast<std::uintptr_t>(start));
  }

  [[nodiscard]] Place find(const void* pointer) const {
    if (pointer == nullptr) return {};
    const auto address = std::bit_cast<std::uintptr_t>(pointer);
    const std::lock_guard lock(mutex_);
    const auto next = objects_.upper_bound(address);
    const auto entry = next == objects_.begin() ? objects_.end() : std::prev(next);
    if (entry == objects_.end() || std::cmp_greater(address - entry->first, entry->second.bytes))
      fail("an address lies in no block of this OpenCL device");
    return {entry->second.object.get(), address - entry->first};
  }

 private:
  struct Entry {
    Owned<cl_mem> object;
    int64_t bytes;
  };

  mutable std::mutex mutex_;
  std::map<std::uintptr_t, Entry> objects_;
  std::uintptr_t next_ = std::uintptr_t{1} << 62U;  ///< Where the host has no memory.
};

template <class T>
T property(cl_device_id device, cl_device_info which) {
  T value{};
  const auto bytes = std::as_writable_bytes(std::span(&value, 1));
  check(api().clGetDeviceInfo(device, which, bytes.size(), bytes.data(), nullptr),
        "clGetDeviceInfo");
  return value;
}

/// `query` takes a size, a place and where to put the size that is needed.
std::string text_of(const auto& query, std::string_view what) {
  std::size_t size = 0;
  check(query(0, nullptr, &size), what);
  std::string text(size, '\0');
  check(query(size, text.data(), nullptr), what);
  return text.substr(0, text.find('\0'));
}

/// A kernel that needs more than its device gives is refused here, by name, and not when it runs.
void expect_within_limits(cl_device_id device, cl_kernel kernel, const std::string& name) {
  const auto of_kernel = [&](cl_kernel_work_group_info which, auto value) {
    check(api().clGetKernelWorkGroupInfo(kernel, device, which, sizeof value, &value, nullptr),
          "clGetKernelWorkGroupInfo");
    return value;
  };
  const auto expect = [&](std::uint64_t needed, std::uint64_t most, std::string_view what) {
    if (needed <= most) return;
    throw Error(fmt::format("the kernel '{}' needs {} {}, and this OpenCL device allows it {}",
                            name, needed, what, most),
                Error::Kind::kResources);
  };
  using Sizes = std::array<std::size_t, 3>;
  expect(
      of_kernel(CL_KERNEL_COMPILE_WORK_GROUP_SIZE, Sizes())[0],
      std::min({of_kernel(CL_KERNEL_WORK_GROUP_SIZE, std::size_t{0}),
                property<std::size_t>(device, CL_DEVICE_MAX_WORK_GROUP_SIZE),
                property<std::array<std::size_t, 16>>(device, CL_DEVICE_MAX_WORK_ITEM_SIZES)[0]}),
      "threads in a group");
  expect(of_kernel(CL_KERNEL_LOCAL_MEM_SIZE, cl_ulong{0}),
         property<cl_ulong>(device, CL_DEVICE_LOCAL_MEM_SIZE), "bytes of local memory");
  cl_uint arguments = 0;
  check(api().clGetKernelInfo(kernel, CL_KERNEL_NUM_ARGS, sizeof arguments, &arguments, nullptr),
        "clGetKernelInfo");
  expect(arguments * sizeof(cl_long), property<std::size_t>(device, CL_DEVICE_MAX_PARAMETER_SIZE),
         "bytes of arguments");
}

/// A kernel holds its arguments, so only one thread at a time may launch it.
struct ClKernel {
  Owned<cl_kernel> handle;
  std::mutex mutex;
};

class ClModule : public DeviceModule {
 public:
  ClModule(cl_device_id device, Owned<cl_program> program)
      : device_(device), program_(std::move(program)) {}

  void* kernel(const std::string& name) override {
    ClKernel& kernel = kernels_[name];
    if (!kernel.handle) {
      kernel.handle = create("clCreateKernel", api().clCreateKernel, api().clReleaseKernel,
                             program_.get(), name.c_str());
    }
    expect_within_limits(device_, kernel.handle.get(), name);
    return &kernel;
  }

 private:
  cl_device_id device_;
  Owned<cl_program> program_;
  std::map<std::string, ClKernel> kernels_;
};

class ClEvent : public Event {
 public:
  explicit ClEvent(cl_event event) : handle(event), owner_(own(event, api().clReleaseEvent)) {}

  void synchronize() override { check(api().clWaitForEvents(1, &handle), "clWaitForEvents"); }
  bool is_reached() override {
    cl_int status = CL_QUEUED;
    check(api().clGetEventInfo(handle, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status,
                               nullptr),
          "clGetEventInfo");
    // A negative status is that of a command that has failed.
    return status <= CL_COMPLETE;
  }
  [[nodiscard]] double seconds_since(const Event& earlier) const override {
    return static_cast<double>(nanoseconds() -
                               dynamic_cast<const ClEvent&>(earlier).nanoseconds()) *
           1e-9;
  }

  cl_event handle;

 private:
  [[nodiscard]] int64_t nanoseconds() const {
    cl_ulong time = 0;
    check(api().clGetEventProfilingInfo(handle, CL_PROFILING_COMMAND_END, sizeof time, &time,
                                        nullptr),
          "clGetEventProfilingInfo");
    return static_cast<int64_t>(time);
  }

  Owned<cl_event> owner_;
};

class ClStream : public Stream {
 public:
  ClStream(Owned<cl_command_queue> queue, std::shared_ptr<const AddressSpace> space)
      : queue_(std::move(queue)), space_(std::move(space)) {}

  void copy(void* to, const void* from, int64_t bytes, CopyDirection direction) override {
    if (direction == CopyDirection::kToDevice) {
      auto [object, offset] = space_->find(to);
      return check(api().clEnqueueWriteBuffer(queue_.get(), object, CL_TRUE, offset, bytes, from, 0,
                                              nullptr, nullptr),
                   "clEnqueueWriteBuffer");
    }
    auto [object, offset] = space_->find(from);
    if (direction == CopyDirection::kToHost) {
      return check(api().clEnqueueReadBuffer(queue_.get(), object, CL_TRUE, offset, bytes, to, 0,
                                             nullptr, nullptr),
                   "clEnqueueReadBuffer");
    }
    const AddressSpace::Place target = space_->find(to);
    check(api().clEnqueueCopyBuffer(queue_.get(), object, target.object, offset, target.offset,
                                    bytes, 0, nullptr, nullptr),
          "clEnqueueCopyBuffer");
  }

  void launch(const KernelLaunch& launch) override {
    auto& [kernel, mutex] = *static_cast<ClKernel*>(launch.kernel);
    const std::lock_guard lock(mutex);
    auto next = [handle = kernel.get(), place = cl_uint{0}](const void* word) mutable {
      static_assert(sizeof(cl_mem) == sizeof(cl_long));
      check(api().clSetKernelArg(handle, place++, sizeof(cl_long), word), "clSetKernelArg");
    };
    for (const void* buffer : launch.buffers) {
      const AddressSpace::Place place = space_->find(buffer);
      next(static_cast<const void*>(&place.object));
      next(&place.offset);
    }
    for (const int64_t& size : launch.sizes) next(&size);
    const auto local = static_cast<std::size_t>(launch.threads);
    // A device may count threads in 32 bits. With fewer groups, each takes several tasks.
    const std::size_t global = local * std::min<std::size_t>(launch.blocks, UINT32_MAX / local);
    check(api().clEnqueueNDRangeKernel(queue_.get(), kernel.get(), 1, nullptr, &global, &local, 0,
                                       nullptr, nullptr),
          "clEnqueueNDRangeKernel");
  }

  std::unique_ptr<Event> record() override {
    cl_event marker = nullptr;
    check(api().clEnqueueMarkerWithWaitList(queue_.get(), 0, nullptr, &marker),
          "clEnqueueMarkerWithWaitList");
    auto event = std::make_unique<ClEvent>(marker);
    // Another queue may only wait for what has been submitted.
    check(api().clFlush(queue_.get()), "clFlush");
    return event;
  }

  void wait(const Event& event) override {
    check(api().clEnqueueBarrierWithWaitList(queue_.get(), 1,
                                             &dynamic_cast<const ClEvent&>(event).handle, nullptr),
          "clEnqueueBarrierWithWaitList");
  }

  void synchronize() override { check(api().clFinish(queue_.get()), "clFinish"); }

 private:
  Owned<cl_command_queue> queue_;
  std::shared_ptr<const AddressSpace> space_;
};

std::string build_flags(cl_device_id device) {
  auto* platform = property<cl_platform_id>(device, CL_DEVICE_PLATFORM);
  const std::string vendor = text_of(
      [&](auto... rest) { return api().clGetPlatformInfo(platform, CL_PLATFORM_NAME, rest...); },
      "clGetPlatformInfo");
  // Once its optimiser has transformed the branches around barriers, PoCL 3.1 miscompiles the loops
  // over work-items: some kernels give wrong results, and some crash the process.
  return fmt::format("-cl-std=CL1.2 -cl-fp32-correctly-rounded-divide-sqrt -w{}",
                     vendor == "Portable Computing Language" ? " -cl-opt-disable" : "");
}

class ClDevice : public Device {
 public:
  explicit ClDevice(cl_device_id device)
      : device_(device),
        context_(create("clCreateContext", api().clCreateContext, api().clReleaseContext, nullptr,
                        1, &device_, nullptr, nullptr)),
        info_(typical_device("opencl").value()) {
    info_.name = text_of(
        [&](auto... rest) { return api().clGetDeviceInfo(device_, CL_DEVICE_NAME, rest...); },
        "clGetDeviceInfo");
    info_.processors = static_cast<int>(property<cl_uint>(device_, CL_DEVICE_MAX_COMPUTE_UNITS));
    info_.shared_bytes = std::min<int64_t>(info_.shared_bytes,
                                           property<cl_ulong>(device_, CL_DEVICE_LOCAL_MEM_SIZE));
    info_.has_doubles = property<cl_device_fp_config>(device_, CL_DEVICE_DOUBLE_FP_CONFIG) != 0;
    constexpr cl_device_fp_config kNeeded = CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
    if ((property<cl_device_fp_config>(device_, CL_DEVICE_SINGLE_FP_CONFIG) & kNeeded) == 0) {
      throw Error(fmt::format("the OpenCL device '{}' lacks exact division", info_.name),
                  Error::Kind::kResources);
    }
  }

  [[nodiscard]] const DeviceInfo& info() const override { return info_; }

  std::shared_ptr<void> allocate(int64_t bytes) override {
    bytes = std::max(bytes, kAlignment);
    Owned<cl_mem> object =
        create(fmt::format("allocating {} bytes", bytes), api().clCreateBuffer,
               api().clReleaseMemObject, context_.get(), CL_MEM_READ_WRITE, bytes, nullptr);
    return {space_->add(std::move(object), bytes),
            [space = space_](void* start) { space->remove(start); }};
  }

  std::unique_ptr<Stream> new_stream() override {
    return std::make_unique<ClStream>(
        create("clCreateCommandQueue", api().clCreateCommandQueue, api().clReleaseCommandQueue,
               context_.get(), device_, CL_QUEUE_PROFILING_ENABLE),
        space_);
  }

  std::unique_ptr<DeviceModule> load(std::string_view source) override {
    const char* text = source.data();
    const std::size_t size = source.size();
    Owned<cl_program> program = create("clCreateProgramWithSource", api().clCreateProgramWithSource,
                                       api().clReleaseProgram, context_.get(), 1, &text, &size);
    const cl_int status =
        api().clBuildProgram(program.get(), 1, &device_, flags_.c_str(), nullptr, nullptr);
    if (status == CL_BUILD_PROGRAM_FAILURE) {
      const auto log = [&](auto... rest) {
        return api().clGetProgramBuildInfo(program.get(), device_, CL_PROGRAM_BUILD_LOG, rest...);
      };
      constexpr std::size_t kMostBytes = 2000;
      internal_error("OpenCL can't build the kernels: " +
                     text_of(log, "clGetProgramBuildInfo").substr(0, kMostBytes));
    }
    check(status, "clBuildProgram");
    return std::make_unique<ClModule>(device_, std::move(program));
  }

 private:
  cl_device_id device_;
  Owned<cl_context> context_;
  DeviceInfo info_;
  std::string flags_ = build_flags(device_);
  std::shared_ptr<AddressSpace> space_ = std::make_shared<AddressSpace>();
};

/// Those of every platform, GPUs first.
std::vector<cl_device_id> all_devices() {
  constexpr cl_int kNoPlatform = -1001;  // CL_PLATFORM_NOT_FOUND_KHR, from the loader.
  cl_uint count = 0;
  if (const cl_int status = api().clGetPlatformIDs(0, nullptr, &count); status != kNoPlatform)
    check(status, "clGetPlatformIDs");
  std::vector<cl_platform_id> platforms(count);
  if (count > 0)
    check(api().clGetPlatformIDs(count, platforms.data(), nullptr), "clGetPlatformIDs");

  std::vector<cl_device_id> devices;
  for (const cl_device_type type :
       {CL_DEVICE_TYPE_GPU, CL_DEVICE_TYPE_ACCELERATOR, CL_DEVICE_TYPE_CPU}) {
    for (cl_platform_id platform : platforms) {
      const cl_int status = api().clGetDeviceIDs(platform, type, 0, nullptr, &count);
      if (status == CL_DEVICE_NOT_FOUND) continue;
      check(status, "clGetDeviceIDs");
      devices.resize(devices.size() + count);
      check(api().clGetDeviceIDs(platform, type, count, &devices.end()[-int64_t{count}], nullptr),
            "clGetDeviceIDs");
    }
  }
  return devices;
}

}  // namespace

std::shared_ptr<Device> open_opencl(int number) {
  const std::vector<cl_device_id> devices = all_devices();
  if (number >= std::ssize(devices)) {
    throw Error(fmt::format("there is no OpenCL device {}: the installed drivers offer {}", number,
                            devices.size()),
                Error::Kind::kResources);
  }
  return std::make_shared<ClDevice>(devices[number]);
}

}  // namespace cinter::devices
