#include "devices/open.h"

#include <charconv>
#include <map>
#include <mutex>
#include <utility>

#include "base/error.h"

namespace cinter {

std::optional<DeviceInfo> devices::typical_device(std::string_view name) {
  const std::string_view kind = name.substr(0, name.find(':'));
  if (kind == "cuda") {
    return DeviceInfo{.name = "cuda",
                      .shared_bytes = 48 << 10,
                      .has_library = true,
                      .has_epilogues = true,
                      .capability = 50};
  }
  if (kind == "opencl")
    return DeviceInfo{"opencl", DeviceInfo::Dialect::kOpenCL, 1, 32 << 10, false};
  return std::nullopt;
}

std::shared_ptr<Device> open_device(std::string_view name) {
  const std::optional<DeviceInfo> kind = devices::typical_device(name);
  const std::size_t colon = name.find(':');
  const std::string_view digits = colon == std::string_view::npos ? "0" : name.substr(colon + 1);
  int number = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
  if (!kind || error != std::errc() || end != digits.end() || number < 0)
    fail("there is no device '{}': choose cuda or opencl, which a number may follow, as in cuda:1",
         name);

  // Devices stay open, since a driver may be gone by the time that static objects are destroyed.
  static std::mutex mutex;
  static auto* const open = new std::map<std::pair<std::string, int>, std::shared_ptr<Device>>;
  const std::lock_guard lock(mutex);
  std::shared_ptr<Device>& device = (*open)[{kind->name, number}];
  if (!device)
    device = kind->name == "cuda" ? devices::open_cuda(number) : devices::open_opencl(number);
  return device;
}

}  // namespace cinter
