// A GPU through NVIDIA's driver.

#include <array>
#include <cstdio>

#include "base/error.h"
#include "devices/cuda_stream.h"
#include "devices/nvrtc.h"
#include "devices/open.h"

namespace cinter::devices {
namespace {

using namespace cuda;

class CudaModule : public DeviceModule {
 public:
  CudaModule(Resources& resources, const std::string& image)
      : context_(resources.context), module_(resources.heap.load_module(image.data())) {}

  void* kernel(const std::string& name) override {
    const auto current = context_.enter();
    Handle function = nullptr;
    CINTER_CALL(cuModuleGetFunction, &function, module_.get(), name.c_str());
    return function;
  }

 private:
  const Context& context_;
  Owned module_;
};

class CudaDevice : public Device {
 public:
  explicit CudaDevice(int device) : resources_(device), info_(typical_device("cuda").value()) {
    const Context& context = resources_.context;
    const auto current = context.enter();
    std::array<char, 256> name{};
    CINTER_CALL(cuDeviceGetName, name.data(), name.size() - 1, device);
    info_.name = name.data();
    info_.processors = context.attribute(kProcessorCount);
    info_.capability = context.capability();
    try {
      resources_.cublas = std::make_unique<Cublas>(context);
    } catch (const Error& error) {
      fmt::print(stderr, "cinter: large matmuls take generated kernels: {}\n", error.what());
    }
    resources_.cudnn = Cudnn::if_installed(context);
    info_.has_library = info_.has_epilogues = resources_.cublas != nullptr;
    info_.has_convolutions = resources_.cudnn != nullptr;
  }

  [[nodiscard]] const DeviceInfo& info() const override { return info_; }
  [[nodiscard]] const Context& context() const { return resources_.context; }

  std::shared_ptr<void> allocate(int64_t bytes) override { return resources_.heap.allocate(bytes); }
  std::unique_ptr<Stream> new_stream() override { return make_stream(resources_); }
  std::unique_ptr<Stream> adopt_stream(void* native) override {
    return make_stream(resources_, native);
  }
  void synchronize() override { resources_.heap.synchronize(); }

  int64_t workspace_bytes(const ConvolutionCall& call) override {
    const auto current = context().enter();
    return resources_.cudnn ? resources_.cudnn->workspace_bytes(call) : 0;
  }

  std::unique_ptr<DeviceModule> load(std::string_view source) override {
    driver().process.expect();
    return std::make_unique<CudaModule>(resources_, compile(source, context()));
  }

 private:
  Resources resources_;
  DeviceInfo info_;
};

}  // namespace

std::shared_ptr<Device> open_cuda(int number) {
  driver().process.expect();
  int count = 0;
  if (const Status status = driver().cuInit(0); status != kNoDevice) {
    check(status, "cuInit");
    CINTER_CALL(cuDeviceGetCount, &count);
  }
  if (number >= count) {
    throw Error(fmt::format("there is no CUDA device {}: the driver offers {}", number, count),
                Error::Kind::kResources);
  }
  int device = 0;
  CINTER_CALL(cuDeviceGet, &device, number);
  return std::make_shared<CudaDevice>(device);
}

void as_current(const Device& device, const std::function<void()>& action) {
  const auto current = dynamic_cast<const CudaDevice&>(device).context().enter();
  action();
}

}  // namespace cinter::devices
