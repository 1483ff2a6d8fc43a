// cuDNN's convolution with the channels last, in plain loops.

#include "cinter/scalar.h"
#include "devices/mock_cuda/queue.h"

namespace {

using namespace cinter;

constexpr std::size_t kWorkspaceBytes = 1000;

/// Of a tensor or a filter.
struct Sizes {
  DType dtype = DType::kF32;
  int64_t n = 0, c = 0, h = 0, w = 0;

  [[nodiscard]] std::vector<double> read(const void* data) const {
    std::vector<double> all(data ? n * c * h * w : 0);
    for (int64_t i = 0; i < std::ssize(all); ++i)
      all[i] = Scalar::load(dtype, static_cast<const char*>(data) + i * size_of(dtype)).to_double();
    return all;
  }
};

struct Convolution {
  std::array<int, 2> padding{};
  std::array<int, 2> strides{};
  int math = 0;
};

struct Problem {
  Sizes x;
  Sizes filter;
  Convolution convolution;
  Sizes y;
  bool relu = false;

  [[nodiscard]] bool is_consistent() const {
    const auto& [padding, strides, math] = convolution;
    return x.dtype == y.dtype && x.dtype == filter.dtype && x.n == y.n && x.c == filter.c &&
           y.c == filter.n && y.h == (x.h + 2L * padding[0] - filter.h) / strides[0] + 1 &&
           y.w == (x.w + 2L * padding[1] - filter.w) / strides[1] + 1;
  }

  /// `z` is read, although its factor is 0.
  void solve(const void* image, const void* weights, const void* z, const void* bias,
             void* to) const {
    const auto& [padding, strides, math] = convolution;
    const std::vector<double> in = x.read(image);
    const std::vector<double> w = filter.read(weights);
    const std::vector<double> added = y.read(z);
    const std::vector<double> biases = Sizes{y.dtype, 1, y.c, 1, 1}.read(bias);
    for (int64_t i = 0; i < y.n * y.h * y.w * y.c; ++i) {
      const int64_t o = i % y.c;
      double sum = bias ? biases[o] + 0 * added[i] : 0;
      for (int64_t tap = 0; tap < filter.h * filter.w; ++tap) {
        const int64_t row = i / y.c / y.w % y.h * strides[0] - padding[0] + tap / filter.w;
        const int64_t column = i / y.c % y.w * strides[1] - padding[1] + tap % filter.w;
        if (row < 0 || row >= x.h || column < 0 || column >= x.w) continue;
        const int64_t pixel = (i / y.c / y.w / y.h * x.h + row) * x.w + column;
        for (int64_t c = 0; c < x.c; ++c)
          sum += in[pixel * x.c + c] * w[(o * filter.h * filter.w + tap) * x.c + c];
      }
      Scalar::from_double(y.dtype, relu && sum < 0 ? 0 : sum)
          .store(static_cast<char*>(to) + i * size_of(y.dtype));
    }
  }
};

template <class T>
T& as(Handle handle) {
  return *static_cast<T*>(handle);
}

Status set_sizes(Handle sizes, int format, int type, int n, int c, int h, int w) {
  as<Sizes>(sizes) = {type == kF16 ? DType::kF16 : DType::kF32, n, c, h, w};
  return format == kChannelsLast && (type == kF16 || type == kF32) ? kSuccess : mock::kInvalidValue;
}

Status start(Handle library, const Problem& p, int algorithm, std::size_t workspace_bytes,
             const std::function<void()>& solve) {
  mock::count("convolutions");
  if (p.relu) mock::count("relu");
  if (p.x.dtype == DType::kF32 && p.convolution.math != kFmaMath) mock::count("tf32");
  if (!p.is_consistent() || algorithm != kImplicitGemm || workspace_bytes < kWorkspaceBytes)
    return mock::kInvalidValue;
  return mock::enqueue(as<Handle>(library), [=] { return solve(), kSuccess; });
}

}  // namespace

// NOLINTBEGIN(readability-named-parameter)

// The library's handle holds its stream.
Status cudnnCreate(Handle* library) { return *library = static_cast<Handle>(new Handle), kSuccess; }
Status cudnnSetStream(Handle library, Handle stream) {
  return as<Handle>(library) = stream, kSuccess;
}
std::size_t cudnnGetCudartVersion() { return 13000; }
const char* cudnnGetErrorString(Status) { return "a mock's error"; }

Status cudnnCreateTensorDescriptor(Handle* sizes) { return *sizes = new Sizes, kSuccess; }
Status cudnnCreateFilterDescriptor(Handle* sizes) { return *sizes = new Sizes, kSuccess; }
Status cudnnCreateConvolutionDescriptor(Handle* o) { return *o = new Convolution, kSuccess; }
Status cudnnCreateActivationDescriptor(Handle* mode) { return *mode = new int, kSuccess; }
Status cudnnDestroyTensorDescriptor(Handle sizes) { return delete &as<Sizes>(sizes), kSuccess; }
Status cudnnDestroyFilterDescriptor(Handle sizes) { return delete &as<Sizes>(sizes), kSuccess; }
Status cudnnDestroyConvolutionDescriptor(Handle o) { return delete &as<Convolution>(o), kSuccess; }
Status cudnnDestroyActivationDescriptor(Handle mode) { return delete &as<int>(mode), kSuccess; }

Status cudnnSetTensor4dDescriptor(Handle sizes, int format, int type, int n, int c, int h, int w) {
  return set_sizes(sizes, format, type, n, c, h, w);
}
Status cudnnSetFilter4dDescriptor(Handle sizes, int type, int format, int n, int c, int h, int w) {
  return set_sizes(sizes, format, type, n, c, h, w);
}
Status cudnnSetConvolution2dDescriptor(Handle o, int top, int left, int down, int across,
                                       int dilation_down, int dilation_across, int mode, int sums) {
  as<Convolution>(o) = {{top, left}, {down, across}};
  const bool is_known = dilation_down == 1 && dilation_across == 1 && mode == kCrossCorrelation;
  return is_known && sums == kF32 ? kSuccess : mock::kInvalidValue;
}
Status cudnnSetConvolutionMathType(Handle o, int math) {
  return as<Convolution>(o).math = math, kSuccess;
}
Status cudnnSetActivationDescriptor(Handle activation, int mode, int nans, double) {
  return as<int>(activation) = mode, nans == kPropagateNan ? kSuccess : mock::kInvalidValue;
}
Status cudnnGetConvolutionForwardWorkspaceSize(Handle, Handle, Handle, Handle, Handle, int,
                                               std::size_t* bytes) {
  return *bytes = kWorkspaceBytes, kSuccess;
}

Status cudnnConvolutionForward(Handle library, const void*, Handle x_sizes, const void* x,
                               Handle filter, const void* weights, Handle o, int algorithm, void*,
                               std::size_t bytes, const void*, Handle y_sizes, void* y) {
  const Problem p{as<Sizes>(x_sizes), as<Sizes>(filter), as<Convolution>(o), as<Sizes>(y_sizes)};
  return start(library, p, algorithm, bytes, [=] { p.solve(x, weights, nullptr, nullptr, y); });
}

Status cudnnConvolutionBiasActivationForward(Handle library, const void*, Handle x_sizes,
                                             const void* x, Handle filter, const void* weights,
                                             Handle o, int algorithm, void*, std::size_t bytes,
                                             const void*, Handle, const void* z, Handle bias_sizes,
                                             const void* bias, Handle activation, Handle y_sizes,
                                             void* y) {
  const Problem p{as<Sizes>(x_sizes), as<Sizes>(filter), as<Convolution>(o), as<Sizes>(y_sizes),
                  as<int>(activation) == kReluActivation};
  if (as<Sizes>(bias_sizes).c != p.y.c) return mock::kInvalidValue;
  return start(library, p, algorithm, bytes, [=] { p.solve(x, weights, z, bias, y); });
}

// NOLINTEND(readability-named-parameter)
