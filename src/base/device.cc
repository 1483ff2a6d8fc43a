#include "cinter/device.h"

#include "base/error.h"

namespace cinter {

bool Event::is_reached() {
  synchronize();
  return true;
}

void Stream::multiply(const GemmCall& /*call*/) { fail("this device has no library"); }

std::unique_ptr<Stream> Device::adopt_stream(void* /*native*/) {
  fail("the device '{}' takes no streams from outside", info().name);
}

void Device::synchronize() { fail("the device '{}' can't wait for all its streams", info().name); }

}  // namespace cinter
