#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "devices/cuda_api.h"
#include "devices/library.h"

namespace cinter::devices::cuda {

struct Driver {
  Library library{{"libcuda.so.1"}, "the target 'cuda' needs NVIDIA's driver"};
  OneProcess process{"CUDA"};
  CINTER_CUDA_DRIVER(CINTER_CUDA_IMPORT)
};

[[nodiscard]] const Driver& driver();

/// Throws unless `status`, which came from the call `what`, is success.
void check(Status status, std::string_view what);

#define CINTER_CALL(function, ...) check(driver().function(__VA_ARGS__), #function)

using Owned = std::shared_ptr<void>;

/// A device's primary context, which PyTorch and every other user of the CUDA runtime shares. So
/// their addresses and streams serve here too. It lasts as long as the process.
class Context {
 public:
  explicit Context(int device);

  /// While it lives, the thread is in the context. It is also exempt from the calls that a capture
  /// forbids everywhere, such as allocating: no graph of the caller's depends on ours.
  class Current {
   public:
    explicit Current(const Context& context);
    Current(const Current&) = delete;
    Current& operator=(const Current&) = delete;
    ~Current();

   private:
    int mode_ = kRelaxedCapture;
  };
  [[nodiscard]] Current enter() const { return Current(*this); }

  /// A release can't report anything. It fails when the context is broken, which the next call
  /// says, at exit, or in the child of a fork.
  template <class Release>
  [[nodiscard]] Owned own(Handle object, Release release) const {
    return {object, [=, this](Handle handle) { quietly([&] { release(handle); }); }};
  }
  template <class Action>
  void quietly(const Action& action) const noexcept {
    try {
      const Current current(*this);
      action();
    } catch (...) {  // NOLINT(bugprone-empty-catch)
    }
  }

  [[nodiscard]] int attribute(int which) const;
  [[nodiscard]] int capability() const;
  /// The major versions of CUDA whose libraries work with this driver and device, the best first.
  [[nodiscard]] std::vector<int> toolkits() const;
  /// For "libnvrtc", such as "libnvrtc.so.13" and "libnvrtc.so.12".
  [[nodiscard]] std::vector<std::string> versions_of(std::string_view library) const;

 private:
  int device_;
  Handle handle_ = nullptr;
};

}  // namespace cinter::devices::cuda
