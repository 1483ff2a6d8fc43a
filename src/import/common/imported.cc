#include "import/common/imported.h"

#include "import/common/idioms.h"
#include "import/common/site.h"

namespace cinter::importing {
namespace {

/// One attempt at an import. Even one that fails leaves the count of its questions in `asked`.
Imported attempt(const Conversion& convert, const std::vector<Port>& inputs,
                 const NamedTensors& fixed_values, const Bindings* sizes,
                 const Assumptions& assumed, int& asked) {
  Builder builder;
  Site site(builder, sizes, assumed);
  try {
    convert(site, inputs, fixed_values);
  } catch (const Question& question) {
    builder.output("is_unlikely", question.is_unlikely);
  } catch (const Error&) {
    asked = site.questions();
    throw;
  }
  return {std::move(builder).build(), fixed_values, site.premises(), assumed, site.questions()};
}

/// If the rest of the model can't be converted with a question's likely answer, it takes the other.
Imported convert_for_any_run(const Conversion& convert, const std::vector<Port>& inputs,
                             const NamedTensors& fixed_values, Assumptions assumed) {
  for (int asked = 0;;) {
    try {
      return attempt(convert, inputs, fixed_values, nullptr, assumed, asked);
    } catch (const Error& error) {
      if (!is_refusal(error) || asked == 0) throw;
      if (assumed.unlikely.insert(asked - 1).second) continue;
      if (asked == 1) throw;
      // An earlier answer may be at fault, and only a run can tell which.
      throw NeedsRun(error.what());
    }
  }
}

}  // namespace

Imported convert_for(const NamedTensors* run, std::vector<Port> inputs, NamedTensors fixed_values,
                     const Assumptions& assumed, const Conversion& convert) {
  if (run == nullptr) return convert_for_any_run(convert, inputs, fixed_values, assumed);
  std::vector<Tensor> tensors;
  for (const Port& input : inputs) tensors.push_back(run->at(input.name));
  const Bindings sizes = bind_inputs(inputs, tensors);
  for (int asked = 0;;) {
    try {
      return attempt(convert, inputs, fixed_values, &sizes, assumed, asked);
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
