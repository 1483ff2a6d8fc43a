#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string_view>

#include "cinter/device.h"

/// The devices that come with Cinter. Each loads its driver when it is first opened.
namespace cinter::devices {

/// What any device that `open_device` gives for `name` is sure to have, or nothing for another
/// name.
[[nodiscard]] std::optional<DeviceInfo> typical_device(std::string_view name);

[[nodiscard]] std::shared_ptr<Device> open_cuda(int number);
[[nodiscard]] std::shared_ptr<Device> open_opencl(int number);

/// Runs `action` while a CUDA device is the thread's current one, for other libraries too.
void as_current(const Device& device, const std::function<void()>& action);

}  // namespace cinter::devices
