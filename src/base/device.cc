#include "cinter/device.h"

#include "base/error.h"
#include "base/memory.h"

namespace cinter {

bool Event::is_reached() {
  synchronize();
  return true;
}

void Stream::multiply(const GemmCall& /*call*/) { fail("this device has no library"); }

void Stream::convolve(const ConvolutionCall& /*call*/) { fail("this device has no library"); }

std::shared_ptr<const void> Stream::read_later(const void* from, std::int64_t bytes) {
  const std::shared_ptr<void> here = allocate(bytes);
  copy(here.get(), from, bytes, CopyDirection::kToHost);
  return here;
}

std::unique_ptr<Stream> Device::adopt_stream(void* /*native*/) {
  fail("the device '{}' takes no streams from outside", info().name);
}

void Device::synchronize() { fail("the device '{}' can't wait for all its streams", info().name); }

}  // namespace cinter
