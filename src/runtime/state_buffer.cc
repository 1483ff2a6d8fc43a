#include "runtime/state_buffer.h"

#include <algorithm>
#include <utility>

#include "base/hazards.h"
#include "base/tensor.h"

namespace cinter {
namespace {

using Sizes = std::vector<int64_t>;

Tensor allocate_on(const std::shared_ptr<Device>& device, DType dtype, Sizes shape) {
  if (!device) return {dtype, std::move(shape)};
  const int64_t bytes = checked_bytes(dtype, shape);
  return {dtype, std::move(shape), device->allocate(std::max<int64_t>(bytes, 1)), device};
}

}  // namespace

StateBuffer StateBuffer::moved(const std::shared_ptr<Device>& device, Sizes sizes) const {
  const Tensor from = storage.to(device);
  const Tensor to = allocate_on(device, storage.dtype(), std::move(sizes));
  // Each index of the axes before the one with extra capacity is one contiguous row.
  int64_t rows = 1;
  for (int axis = 0;
       axis < to.rank() && to.shape()[axis] == shape[axis] && from.shape()[axis] == shape[axis];
       ++axis)
    rows *= shape[axis];
  const int64_t bytes = checked_bytes(storage.dtype(), shape);
  if (to.shape() == from.shape()) rows = 1;
  const std::unique_ptr<Stream> stream = device ? device->new_stream() : nullptr;
  if (stream) Hazards::of(device)->await(*stream, {bytes_of(from), Hazards::Access::kRead});
  for (int64_t row = 0; bytes > 0 && row < rows; ++row) {
    std::byte* target = to.data() + row * (to.bytes() / rows);
    const std::byte* source = from.data() + row * (from.bytes() / rows);
    if (stream) {
      stream->copy(target, source, bytes / rows, CopyDirection::kOnDevice);
    } else {
      std::copy_n(source, bytes / rows, target);
    }
  }
  if (stream) stream->synchronize();
  return {to, shape, true};
}

const plan::Cache* StateBuffer::bind(const Run& run, int input, int output) {
  const auto cache = std::ranges::find(run.caches, input, &plan::Cache::input);
  const Shape& result = run.output_ports[output].type.shape;
  if (cache == run.caches.end() || cache->output != output ||
      !is_decided(result[cache->axis], run.sizes) || (cache->is_scattered && run.device)) {
    if (shape != storage.shape()) *this = moved(run.device, shape);
    run.inputs[input] = storage;
    return nullptr;
  }
  const int64_t length = evaluate(result[cache->axis], run.sizes);
  if (cache->is_scattered) {
    if (!is_ours || shape != storage.shape()) *this = moved(nullptr, shape);
  } else if (!is_ours || storage.shape()[cache->axis] < length) {
    constexpr int64_t kLeastHeadroom = 64;
    Sizes larger = shape;
    larger[cache->axis] =
        std::max(length, larger[cache->axis]) + std::max(length / 2, kLeastHeadroom);
    *this = moved(run.device, larger);
  }
  run.inputs[input] = logical_view();
  run.outputs[output] = storage;
  shape[cache->axis] = length;
  return &*cache;
}

}  // namespace cinter
