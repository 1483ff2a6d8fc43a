#include "api/callable.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/tensor.h"
#include "driver/backend.h"
#include "host/registry.h"
#include "loop/function.h"

namespace cinter {
namespace {

thread_local std::optional<Error> packed_error;

/// An input with no elements, whose axis is a size.
Tensor size_carrier(int64_t size) { return Tensor::view(DType::kBool, {size, 0}, nullptr); }

Tensor tensor_of(const loop::Parameter& parameter, const Argument& argument) {
  using Kind = Argument::Kind;
  const DType dtype = parameter.type.dtype;
  if (parameter.size) {
    if (argument.kind != Kind::kInteger) fail("expected an integer");
    const auto [lo, hi] = parameter.size->range();
    if (argument.integer < lo || argument.integer > hi)
      fail("it must be from {} to {}, not {}", lo, hi, argument.integer);
    return size_carrier(argument.integer);
  }
  if (argument.kind == Kind::kBuffer) {
    const auto& [data, shape, rank, its_dtype] = argument.buffer;
    if (rank < 0 || rank > kMaxRank || (rank > 0 && shape == nullptr) ||
        static_cast<std::size_t>(its_dtype) >= kDTypes.size()) {
      fail("its descriptor is not valid");
    }
    Tensor tensor = Tensor::view(its_dtype, {shape, shape + rank}, data);
    if (data == nullptr && tensor.size() > 0) fail("its data is null");
    return tensor;
  }
  if (parameter.is_output || parameter.type.rank() > 0)
    fail("expected a buffer of {}", to_string(parameter.type));
  if (argument.kind == Kind::kFloat && is_float(dtype))
    return scalar_tensor(Scalar::from_double(dtype, argument.real));
  const Scalar value = Scalar::from_int(dtype, argument.integer);
  if (argument.kind != Kind::kInteger || (!is_float(dtype) && value.to_int() != argument.integer))
    fail("expected a number that {} holds", name_of(dtype));
  return scalar_tensor(value);
}

}  // namespace

void Callable::Impl::call(std::span<const Argument> arguments) const {
  with_context(fmt::format("function '{}'", name_), [&] {
    if (arguments.size() != parameters_.size())
      fail("expected {} arguments, got {}", parameters_.size(), arguments.size());
    std::vector<Tensor> inputs;
    std::vector<Tensor> outputs;
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      const loop::Parameter& parameter = parameters_[i];
      (parameter.is_output ? outputs : inputs)
          .push_back(with_context(fmt::format("argument '{}'", parameter.name),
                                  [&] { return tensor_of(parameter, arguments[i]); }));
    }
    const std::vector<Port>& ports = executable_.plan().main.outputs;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const auto overlaps = [&](const Tensor& x) {
        return &x != &outputs[i] && overlap(x, outputs[i]);
      };
      if (std::ranges::any_of(inputs, overlaps) || std::ranges::any_of(outputs, overlaps))
        fail("the output '{}' overlaps another argument", ports[i].name);
      if (outputs[i].rank() != ports[i].type.rank() || outputs[i].dtype() != ports[i].type.dtype) {
        fail("output '{}': expected {}, got {}", ports[i].name, to_string(ports[i].type),
             describe(outputs[i].dtype(), outputs[i].shape()));
      }
    }
    for (const Tensor& output : outputs) {
      for (const int64_t size : output.shape()) inputs.push_back(size_carrier(size));
    }
    executable_.run(inputs, outputs);
  });
}

void Callable::Impl::call_packed(const Impl* self, const Argument* arguments,
                                 std::int32_t count) noexcept {
  packed_error.reset();
  try {
    self->call({arguments, arguments ? static_cast<std::size_t>(std::max(count, 0)) : 0});
  } catch (const Error& error) {
    packed_error = error;
  } catch (const std::exception& error) {
    packed_error = Error(error.what(), Error::Kind::kInternal);
  }
}

std::optional<Error> last_packed_error() { return packed_error; }

void Callable::call(std::span<const Argument> arguments) const { impl_->call(arguments); }

const std::vector<loop::Parameter>& Callable::parameters() const { return impl_->parameters(); }

void register_op(const std::string& name, const loop::Function& kernel) {
  const std::vector<Port> inputs = ports_of(kernel, false);
  std::vector<Type> own;
  for (const Port& input : inputs) own.push_back(input.type);
  std::vector<Guard> ignored;
  const Substitution given = match_sizes(inputs, own, ignored);
  for (const Symbol& size : kernel.sizes) {
    if (!given.contains(size))
      fail("the op '{}': no operand gives the size '{}'", name, size.name());
  }
  if (std::ranges::any_of(kernel.parameters,
                          [](const loop::Parameter& p) { return p.size.has_value(); }))
    fail("the op '{}': its parameters must all be tensors", name);

  CustomOp op;
  op.kernel = std::make_shared<const loop::Function>(kernel);
  op.infer = [inputs, outputs = ports_of(kernel, true)](std::span<const Type> operands,
                                                        std::vector<Guard>& guards) {
    const Substitution sizes = match_sizes(inputs, operands, guards);
    std::vector<Type> results;
    for (const Port& output : outputs) {
      for (Dim& size : results.emplace_back(output.type).shape) size = substitute(size, sizes);
    }
    return results;
  };
  // Only the interpreter uses this. It has no other way to run the kernel, and seldom needs to.
  op.host = [function = op.kernel](std::span<const Tensor> operands,
                                   std::span<const Tensor> results) {
    std::vector<Argument> arguments;
    auto operand = operands.begin();
    auto result = results.begin();
    for (const loop::Parameter& p : function->parameters)
      arguments.emplace_back(p.is_output ? *result++ : *operand++);
    const Backend backend = Backend::named("cpu");
    lower::Lowered lowered = lower::make_plan(*function, backend.target);
    Kernels kernels = backend.build(lowered);
    Callable::Impl(*function, std::move(lowered.plan), std::move(kernels), 1, nullptr)
        .call(arguments);
  };
  add_op(name, std::move(op));
}

}  // namespace cinter
