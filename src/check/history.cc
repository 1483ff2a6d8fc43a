#include "check/history.h"

#include <algorithm>

#include "base/error.h"
#include "base/tensor.h"
#include "reference/interpreter.h"

namespace cinter::check {
namespace {

std::vector<Tensor> interpret(const passes::Phases& phases, std::vector<Tensor> inputs,
                              bool float64) {
  const reference::Options options{.float64 = float64, .asserts = false};
  for (const Tensor& weight : reference::run(phases.prepare, {}, options)) inputs.push_back(weight);
  return reference::run(phases.main, inputs, options);
}

}  // namespace

void History::add(std::string pass, passes::Phases phases, bool is_checked) {
  if (!is_checked && !runs_.empty() && runs_.back().size() == 1) runs_.pop_back();
  (is_checked ? runs_.back() : runs_.emplace_back())
      .push_back({std::move(pass), std::move(phases)});
}

std::optional<Finding> History::first_change(std::span<const Tensor> inputs,
                                             const Settings& settings) const {
  for (const std::vector<Stage>& stages : runs_) {
    if (stages.size() == 1) continue;
    std::vector<Tensor> here;
    for (const Tensor& input : inputs) here.push_back(input.to(nullptr));
    if (std::optional<Finding> finding = first_change(stages, here, settings)) return finding;
  }
  return std::nullopt;
}

std::optional<Finding> History::first_change(std::span<const Stage> stages,
                                             const std::vector<Tensor>& inputs,
                                             const Settings& settings) {
  const passes::Phases& first = stages.front().phases;
  const std::vector<Tensor> before = interpret(first, inputs, false);
  std::vector<Tensor> exact;

  const auto change_after = [&](const Stage& stage) -> std::optional<Finding> {
    const std::vector<Tensor> after = interpret(stage.phases, inputs, false);
    for (std::size_t i = 0; i < after.size(); ++i) {
      const auto& [name, value] = first.main.outputs[i];
      if (after[i].shape() != before[i].shape()) {
        throw Error(fmt::format("the pass '{}' changes the shape of '{}'", stage.pass, name),
                    Error::Kind::kMismatch);
      }
      const Difference difference =
          compare(after[i], before[i], settings.tolerance(after[i].dtype()));
      if (!difference) continue;
      const auto truth = [&](int64_t at) {
        if (exact.empty()) exact = interpret(first, inputs, true);
        return element(exact[i], at);
      };
      // Errors that have spread through a whole model are not local to a row, so use one long row.
      const auto flat = [](const Tensor& x) { return x.reshaped({x.size()}); };
      if (!settings.is_strict() && is_rounding(flat(after[i]), flat(before[i]), truth)) continue;
      return Finding{CheckFailure::Kind::kPass, {}, name, difference, stage.pass};
    }
    return std::nullopt;
  };

  std::optional<Finding> finding = change_after(stages.back());
  for (std::size_t i = 1; finding && i + 1 < stages.size(); ++i) {
    if (std::optional<Finding> earlier = change_after(stages[i])) return earlier;
  }
  return finding;
}

}  // namespace cinter::check
