#include "standalone/call.h"

#include <algorithm>

#include "base/error.h"
#include "base/tensor.h"

namespace cinter::standalone {
namespace {

bool can_hold(const CinterTensor& buffer, const Tensor& tensor) {
  return tensor.bytes() <= (buffer.data ? buffer.bytes : 0);
}

void expect_room(const Port& port, const Tensor& output, const CinterTensor& buffer) {
  if (can_hold(buffer, output)) return;
  throw TooSmall(fmt::format("output '{}' is {}, and its buffer lacks those {} bytes", port.name,
                             describe(output.dtype(), output.shape()), output.bytes()));
}

}  // namespace

const plan::Procedure& procedure_of(const Executable* model, const CinterTensor* inputs,
                                    const CinterTensor* outputs) {
  if (model == nullptr) fail("the model is null");
  const plan::Procedure& main = model->plan().main;
  if (outputs == nullptr || (inputs == nullptr && !main.inputs.empty()))
    fail("the array of inputs or outputs is null");
  return main;
}

Tensor view_of(const Port& port, const CinterTensor& given) {
  if (given.rank != port.type.rank())
    fail("input '{}': the rank is {}, not {}", port.name, given.rank, port.type.rank());
  return Tensor::view(port.type.dtype, {given.shape, given.shape + given.rank}, given.data);
}

Tensor input_of(const Port& port, const CinterTensor& given) {
  Tensor input = view_of(port, given);
  if (!can_hold(given, input))
    fail("input '{}': its buffer lacks the {} bytes of its shape", port.name, input.bytes());
  return input;
}

void set_shape(CinterTensor& tensor, std::span<const int64_t> shape) {
  tensor.rank = static_cast<int32_t>(shape.size());
  std::ranges::copy(shape, tensor.shape);
}

std::vector<Tensor> place_outputs(const plan::Procedure& main, std::span<const Tensor> inputs,
                                  CinterTensor* buffers, const std::vector<bool>& is_kept) {
  const std::vector<std::vector<int64_t>> shapes = output_shapes(main, inputs);
  std::vector<Tensor> outputs(shapes.size());
  std::vector<Tensor> taken(inputs.begin(), inputs.end());
  for (std::size_t i = 0; i < shapes.size(); ++i) set_shape(buffers[i], shapes[i]);
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    if (std::ranges::count(shapes[i], kUnknownSize) > 0 || (!is_kept.empty() && is_kept[i]))
      continue;
    outputs[i] = Tensor::view(main.outputs[i].type.dtype, shapes[i], buffers[i].data);
    expect_room(main.outputs[i], outputs[i], buffers[i]);
    if (std::ranges::any_of(taken, [&](const Tensor& x) { return overlap(x, outputs[i]); }))
      fail("the buffer for output '{}' overlaps another", main.outputs[i].name);
    taken.push_back(outputs[i]);
    // Otherwise an empty output at an input's address would be taken for an in-place KV cache.
    if (outputs[i].size() == 0) outputs[i] = {};
  }
  return outputs;
}

void deliver(const Port& port, const Tensor& output, CinterTensor& buffer) {
  expect_room(port, output, buffer);
  if (output.data() == buffer.data) return;
  const Tensor on_host = output.to(nullptr);
  std::copy_n(on_host.data(), on_host.bytes(), static_cast<std::byte*>(buffer.data));
}

}  // namespace cinter::standalone
