// Weights in files, and their quantisation. `cinter/_weights.py` gives these their keywords.

#include <filesystem>

#include <nanobind/stl/filesystem.h>

#include "devices.h"
#include "formats/weight_files.h"

namespace cinter::python {
namespace {

using Path = const std::filesystem::path&;

nb::dict load_arrays(Path path, const std::string& prefix, std::optional<DType> dtype) {
  const Weights weights = without_gil([&] {
    const Weights part = map_weights(path).with_prefix(prefix);
    return apart_from_their_files(dtype ? part.as(*dtype) : part);
  });
  nb::dict arrays;
  for (const auto& [name, tensor] : weights) arrays[to_str(name)] = to_numpy(tensor);
  return arrays;
}

void save_arrays(Path path, const nb::dict& arrays) {
  NamedTensors tensors;
  for (const auto& [key, array] : arrays) {
    const auto name = expect<std::string>(key, "the name of a tensor", "a str");
    tensors.emplace(name, Queue().tensor(array, Access::kRead, "tensor", name));
  }
  without_gil([&] { save_weights(path, tensors); });
}

}  // namespace

void bind_weights(nb::module_& core) {
  core.def("load_weights", load_arrays, "path"_a, "prefix"_a, "dtype"_a.none());
  core.def("save_weights", save_arrays);
  const auto to_integers = [](nb::handle array, DType dtype, std::optional<int> axis) {
    const Tensor tensor = Queue().tensor(array, Access::kRead);
    const Quantized result = without_gil([&] { return quantize(tensor, dtype, axis); });
    return nb::make_tuple(to_numpy(result.values), to_numpy(result.largest), result.axis);
  };
  core.def("quantize", to_integers, "array"_a, "dtype"_a, "axis"_a.none());
  const auto to_floats = [](nb::handle values, nb::handle largest, std::optional<int> axis) {
    const Quantized given{Queue().tensor(values, Access::kRead),
                          Queue().tensor(largest, Access::kRead), axis};
    return to_numpy(without_gil([&] { return dequantize(given); }));
  };
  core.def("dequantize", to_floats, "values"_a, "largest"_a, "axis"_a.none());
}

}  // namespace cinter::python
