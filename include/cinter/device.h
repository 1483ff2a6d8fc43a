#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "cinter/dtype.h"

/// An accelerator, as the runtime sees it. CUDA and OpenCL are behind this, and so can another be:
/// give it to `Options::device`. Any failure is an `Error`.
namespace cinter {

/// What the compiler needs to know of a device.
struct DeviceInfo {
  enum class Dialect : std::uint8_t { kCuda, kOpenCL };

  std::string name;
  Dialect dialect = Dialect::kCuda;      ///< The source text that `Device::load` takes.
  int processors = 1;                    ///< Each runs a few blocks at once.
  std::int64_t shared_bytes = 32 << 10;  ///< The shared memory that one block may have.
  bool has_library = false;              ///< Its streams implement `multiply`, a library GEMM.
  bool has_epilogues = false;            ///< That also takes a `GemmCall`'s optional fields.
  bool has_convolutions = false;         ///< Its streams implement `convolve`.
  bool has_doubles = true;
  /// NVIDIA's compute capability, such as 80. Unless it is 0, the source has PTX and shuffles.
  int capability = 0;
};

/// A point in a stream's work.
class Event {
 public:
  virtual ~Event() = default;

  /// Waits until the stream has got there.
  virtual void synchronize() = 0;
  /// Whether it has. Unless this is overridden, it waits to make that so.
  [[nodiscard]] virtual bool is_reached();
  /// By the device's clock. Both must have been reached.
  [[nodiscard]] virtual double seconds_since(const Event& earlier) const = 0;
};

/// Loaded code.
class DeviceModule {
 public:
  virtual ~DeviceModule() = default;

  /// A handle for `KernelLaunch`, which lasts as long as this does.
  [[nodiscard]] virtual void* kernel(const std::string& name) = 0;
};

/// A kernel takes its buffers, and then its sizes as 64-bit integers. In OpenCL, a buffer is a
/// memory object and an offset in bytes.
struct KernelLaunch {
  void* kernel = nullptr;
  std::int64_t blocks = 1;         ///< From 1 to 2^31 - 1.
  int threads = 1;                 ///< In each block.
  std::span<void* const> buffers;  ///< Each is null, or aligned to 16 bytes.
  std::span<const std::int64_t> sizes;
};

/// What a library does to its sums before it stores them.
struct Epilogue {
  const void* bias = nullptr;  ///< One for each column, in the result's dtype.
  bool relu = false;
  DType result = DType::kF32;  ///< Or the operands' 16-bit dtype, or i32 for operands of i8.

  bool operator==(const Epilogue&) const = default;
};

/// `c = a b` for dense row-major matrices, [m, k] times [k, n], where no size is 0.
struct GemmCall {
  DType dtype = DType::kF32;  ///< Of `a` and `b`: f32, f16 or bf16. With `has_epilogues`, also i8.
  std::int64_t m = 0, n = 0, k = 0;
  const void* a = nullptr;
  const void* b = nullptr;
  void* c = nullptr;
  bool tf32 = false;  ///< f32 operands may be rounded to 11 bits.
  /// The start of an allocated block, which the library may overwrite.
  void* workspace = nullptr;
  std::int64_t workspace_bytes = 0;

  // These keep their defaults, unless `DeviceInfo::has_epilogues` is set.
  std::int64_t batch = 1;        ///< Each of `a`, `b` and `c` is so many matrices.
  bool is_b_transposed = false;  ///< It lies as [n, k].
  Epilogue epilogue = {};

  bool operator==(const GemmCall&) const = default;
};

/// A convolution of dense tensors with their channels last, where no size is 0.
struct ConvolutionCall {
  using Sizes = std::array<std::int64_t, 4>;
  using Pair = std::array<std::int64_t, 2>;

  DType dtype = DType::kF32;  ///< Of all its tensors: f32 or f16.
  Sizes input = {};           ///< [images, height, width, channels]
  Sizes filter = {};          ///< [filters, height, width, channels]
  Sizes output = {};
  Pair strides = {};
  Pair padding = {};  ///< On both sides.
  const void* x = nullptr;
  const void* weights = nullptr;
  void* y = nullptr;
  Epilogue epilogue = {};  ///< It has a ReLU only with a bias.
  bool tf32 = false;
  void* workspace = nullptr;  ///< Of the size that `Device::workspace_bytes` gave.

  bool operator==(const ConvolutionCall&) const = default;
};

enum class CopyDirection : std::uint8_t { kToDevice, kToHost, kOnDevice };

/// Work that a device does in order. One thread at a time may use a stream.
class Stream {
 public:
  virtual ~Stream() = default;

  /// `bytes` is positive. A copy that touches host memory is done with it on return.
  virtual void copy(void* to, const void* from, std::int64_t bytes, CopyDirection direction) = 0;
  virtual void launch(const KernelLaunch& launch) = 0;
  /// Only needed where `DeviceInfo::has_library` is set.
  virtual void multiply(const GemmCall& call);
  /// Only needed where `DeviceInfo::has_convolutions` is set.
  virtual void convolve(const ConvolutionCall& call);
  /// A copy on the host of a few kilobytes at most, which is complete once the stream has got here.
  /// Unless this is overridden, it waits for that.
  [[nodiscard]] virtual std::shared_ptr<const void> read_later(const void* from,
                                                               std::int64_t bytes);

  [[nodiscard]] virtual std::unique_ptr<Event> record() = 0;
  /// Later work waits for an event of the same device. The host does not.
  virtual void wait(const Event& event) = 0;
  virtual void synchronize() = 0;

  /// Whether its owner is recording its work to replay later, as under `torch.cuda.graph`.
  [[nodiscard]] virtual bool is_capturing() { return false; }
  /// Tells that another library is given the block around `address`, for this stream and maybe for
  /// others. Its work there may outlast the block.
  virtual void expose(const void* /*address*/) {}

  /// Adds some work to a stream, without touching host memory.
  using Work = std::function<void(Stream&)>;
  /// Returns work that does the same as `work`. A device may record it, as a CUDA graph, to repeat
  /// it more cheaply. Nothing runs yet.
  [[nodiscard]] virtual Work capture(Work work) { return work; }
};

/// Many threads may use a device at once.
class Device {
 public:
  virtual ~Device() = default;

  [[nodiscard]] virtual const DeviceInfo& info() const = 0;

  /// Unset bytes, aligned to at least 64. The host may add offsets to the address, but never reads
  /// through it. Work that is already in a stream may still use the block after it is dropped.
  [[nodiscard]] virtual std::shared_ptr<void> allocate(std::int64_t bytes) = 0;
  [[nodiscard]] virtual std::unique_ptr<Stream> new_stream() = 0;
  /// The caller's own stream: for CUDA, a `CUstream`. It stays theirs.
  [[nodiscard]] virtual std::unique_ptr<Stream> adopt_stream(void* native);
  /// Waits for all streams, other libraries' too. Only needed where they are lent memory.
  virtual void synchronize();
  /// Only needed where `DeviceInfo::has_convolutions` is set.
  [[nodiscard]] virtual std::int64_t workspace_bytes(const ConvolutionCall& /*call*/) { return 0; }
  /// Compiles source text of the device's dialect.
  [[nodiscard]] virtual std::unique_ptr<DeviceModule> load(std::string_view source) = 0;
};

/// "cuda" or "opencl", which a number may follow, as in "cuda:1". Every caller who names one device
/// gets the same object. A missing driver or device is an error that says so.
[[nodiscard]] std::shared_ptr<Device> open_device(std::string_view name);

}  // namespace cinter
