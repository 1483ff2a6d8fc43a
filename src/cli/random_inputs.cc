#include "cli/random_inputs.h"

#include <algorithm>
#include <random>
#include <vector>

#include "cinter/scalar.h"
#include "cli/input_sizes.h"
#include "cli/input_uses.h"

namespace cinter::cli {
namespace {

/// Every integer dtype holds what is below this.
constexpr int64_t kSmallInteger = 128;

/// From the generator's own bits, since the standard's distributions differ between libraries.
Scalar draw(DType dtype, const InputUse& use, std::mt19937_64& bits) {
  if (use.index_limit && is_integer(dtype)) {
    const auto greatest = Scalar::highest(dtype).bits();
    const auto last = std::min<std::uint64_t>(*use.index_limit - 1, greatest);
    return Scalar::from_int(dtype, static_cast<int64_t>(bits() % (last + 1)));
  }
  if (use.is_mask) return Scalar::from_int(dtype, 1);
  if (is_integer(dtype))
    return Scalar::from_int(dtype, static_cast<int64_t>(bits() % kSmallInteger));
  return Scalar::from_double(dtype, static_cast<double>(bits() >> 11) * 0x1p-52 - 1);
}

}  // namespace

NamedTensors random_inputs(const Program& program, const NamedTensors& given, bool is_stand_in) {
  const Bindings sizes = choose_sizes(program, given);
  std::vector<InputUse> uses = uses_of_inputs(program, sizes);
  for (InputUse& use : uses) {
    if (is_stand_in && !use.is_mask) use.index_limit = 1;
  }

  NamedTensors tensors;
  for (std::size_t i = 0; i < program.inputs.size(); ++i) {
    const auto& [name, value] = program.inputs[i];
    if (given.contains(name)) continue;
    const Type& type = program.type(value);
    const Tensor tensor(type.dtype, evaluate(type.shape, sizes));
    // A seed for each input, so that giving one from a file changes no other.
    std::mt19937_64 bits(i);
    for (int64_t at = 0; at < tensor.bytes(); at += size_of(type.dtype)) {
      draw(type.dtype, uses[i], bits).store(tensor.data() + at);
    }
    tensors[name] = tensor;
  }
  return tensors;
}

}  // namespace cinter::cli
