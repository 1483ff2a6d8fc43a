#include "devices/cudnn.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <numeric>

#include "base/dtype.h"
#include "base/error.h"

namespace cinter::devices::cuda {
namespace {

using Descriptor = std::unique_ptr<void, Status (*)(Handle)>;

}  // namespace

struct Cudnn::Api {
  Library library{{"libcudnn.so.9"}, "there is no cuDNN"};
  CINTER_CUDA_CONVOLUTIONS(CINTER_CUDA_IMPORT)

  void check(Status status) const {
    if (status == kSuccess) return;
    throw Error(fmt::format("cuDNN: {}: to do without it, skip the pass 'call-library'",
                            cudnnGetErrorString(status)),
                Error::Kind::kResources);
  }

  Descriptor describe(Status (*create)(Handle*), Status (*destroy)(Handle), auto set,
                      auto... arguments) const {
    Handle handle = nullptr;
    check(create(&handle));
    Descriptor descriptor(handle, destroy);
    check(set(handle, arguments...));
    return descriptor;
  }

  [[nodiscard]] Descriptor tensor(int type, const ConvolutionCall::Sizes& sizes) const {
    if (std::reduce(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies()) > INT32_MAX)
      fail("cuDNN takes no tensor of 2^31 elements: skip the pass 'call-library'");
    return describe(cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor,
                    cudnnSetTensor4dDescriptor, kChannelsLast, type, sizes[0], sizes[3], sizes[1],
                    sizes[2]);
  }
};

struct Cudnn::Problem {
  int type;
  Descriptor x;
  Descriptor filter;
  Descriptor convolution;
  Descriptor y;
  std::size_t workspace_bytes = 0;
};

std::unique_ptr<Cudnn> Cudnn::if_installed(const Context& context) {
  auto library = std::make_unique<Cudnn>();
  try {
    library->api_ = std::make_shared<const Api>();
  } catch (const Error&) {
    return nullptr;
  }
  const auto toolkit = static_cast<int>(library->api_->cudnnGetCudartVersion() / 1000);
  return std::ranges::count(context.toolkits(), toolkit) > 0 ? std::move(library) : nullptr;
}

Cudnn::Problem Cudnn::describe(const ConvolutionCall& call) {
  const Api& api = *api_;
  if (handle_ == nullptr) api.check(api.cudnnCreate(&handle_));
  const int type = call.dtype == DType::kF16 ? kF16 : kF32;
  const auto [filters, height, width, channels] = call.filter;
  Problem p{
      type, api.tensor(type, call.input),
      api.describe(api.cudnnCreateFilterDescriptor, api.cudnnDestroyFilterDescriptor,
                   api.cudnnSetFilter4dDescriptor, type, kChannelsLast, filters, channels, height,
                   width),
      api.describe(api.cudnnCreateConvolutionDescriptor, api.cudnnDestroyConvolutionDescriptor,
                   api.cudnnSetConvolution2dDescriptor, call.padding[0], call.padding[1],
                   call.strides[0], call.strides[1], 1, 1, kCrossCorrelation, kF32),
      api.tensor(type, call.output)};
  // The library's default would round f32 to TF32.
  api.check(api.cudnnSetConvolutionMathType(
      p.convolution.get(), type == kF16 || call.tf32 ? kTensorCoreMath : kFmaMath));
  api.check(api.cudnnGetConvolutionForwardWorkspaceSize(handle_, p.x.get(), p.filter.get(),
                                                        p.convolution.get(), p.y.get(),
                                                        kImplicitGemm, &p.workspace_bytes));
  return p;
}

std::int64_t Cudnn::workspace_bytes(const ConvolutionCall& call) {
  const std::lock_guard lock(mutex_);
  return static_cast<std::int64_t>(describe(call).workspace_bytes);
}

void Cudnn::convolve(const ConvolutionCall& call, Handle stream) {
  const Api& api = *api_;
  const std::lock_guard lock(mutex_);
  const Problem p = describe(call);
  api.check(api.cudnnSetStream(handle_, stream));
  const float one = 1;
  const float zero = 0;
  if (call.epilogue.bias == nullptr) {
    return api.check(api.cudnnConvolutionForward(
        handle_, &one, p.x.get(), call.x, p.filter.get(), call.weights, p.convolution.get(),
        kImplicitGemm, call.workspace, p.workspace_bytes, &zero, p.y.get(), call.y));
  }
  const Descriptor bias = api.tensor(p.type, {1, 1, 1, call.filter[0]});
  const Descriptor activation =
      api.describe(api.cudnnCreateActivationDescriptor, api.cudnnDestroyActivationDescriptor,
                   api.cudnnSetActivationDescriptor,
                   call.epilogue.relu ? kReluActivation : kNoActivation, kPropagateNan, 0.0);
  // It also adds a tensor, here the result itself, times 0. The library does not promise to leave
  // that unread, so it must hold no NaN.
  const auto [images, height, width, filters] = call.output;
  CINTER_CALL(cuMemsetD8Async, std::bit_cast<Address>(call.y), 0,
              images * height * width * filters * size_of(call.dtype), stream);
  api.check(api.cudnnConvolutionBiasActivationForward(
      handle_, &one, p.x.get(), call.x, p.filter.get(), call.weights, p.convolution.get(),
      kImplicitGemm, call.workspace, p.workspace_bytes, &zero, p.y.get(), call.y, bias.get(),
      call.epilogue.bias, activation.get(), p.y.get(), call.y));
}

}  // namespace cinter::devices::cuda
