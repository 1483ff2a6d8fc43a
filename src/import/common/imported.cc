#include "import/common/imported.h"

namespace cinter::importing {

Imported convert_for(const NamedTensors* run, std::vector<Port> inputs, NamedTensors fixed_values,
                     const Conversion& convert) {
  if (run == nullptr) return convert(inputs, fixed_values, nullptr);
  std::vector<Tensor> tensors;
  for (const Port& input : inputs) tensors.push_back(run->at(input.name));
  const Bindings sizes = bind_inputs(inputs, tensors);
  while (true) {
    try {
      return convert(inputs, fixed_values, &sizes);
    } catch (const NeedsRun& need) {
      for (const std::string& name : need.values)
        fixed_values[name] = run->at(name).to(nullptr).clone();
      Substitution fixed;
      for (const Symbol& size : need.sizes) fixed.emplace(size, sizes.at(size));
      for (Port& input : inputs) {
        for (Dim& size : input.type.shape) size = substitute(size, fixed);
      }
    }
  }
}

}  // namespace cinter::importing
