#include "devices/cuda_context.h"

#include "base/error.h"

namespace cinter::devices::cuda {

const Driver& driver() {
  static const Driver& loaded = *new Driver;
  return loaded;
}

void check(Status status, std::string_view what) {
  if (status == kSuccess) return;
  const char* reason = "the device is out of memory";
  if (status != kOutOfMemory && driver().cuGetErrorString(status, &reason) != kSuccess)
    reason = "unknown error";
  throw Error(fmt::format("CUDA: {}: {} failed with status {}", reason, what, status),
              Error::Kind::kResources);
}

Context::Context(int device) : device_(device) {
  CINTER_CALL(cuDevicePrimaryCtxRetain, &handle_, device);
}

Context::Current::Current(const Context& context) {
  driver().process.expect();
  CINTER_CALL(cuCtxPushCurrent_v2, context.handle_);
  driver().cuThreadExchangeStreamCaptureMode(&mode_);
}

Context::Current::~Current() {
  driver().cuThreadExchangeStreamCaptureMode(&mode_);
  Handle left = nullptr;
  driver().cuCtxPopCurrent_v2(&left);
}

int Context::attribute(int which) const {
  int value = 0;
  CINTER_CALL(cuDeviceGetAttribute, &value, which, device_);
  return value;
}

int Context::capability() const {
  return 10 * attribute(kCapabilityMajor) + attribute(kCapabilityMinor);
}

std::vector<int> Context::toolkits() const {
  int version = 0;
  CINTER_CALL(cuDriverGetVersion, &version);
  // A toolkit needs a driver of its own major version or later, and 13 needs Turing.
  if (version >= 13000 && capability() >= 75) return {13, 12};
  return {12};
}

std::vector<std::string> Context::versions_of(std::string_view library) const {
  std::vector<std::string> names;
  for (const int major : toolkits()) names.push_back(fmt::format("{}.so.{}", library, major));
  return names;
}

}  // namespace cinter::devices::cuda
