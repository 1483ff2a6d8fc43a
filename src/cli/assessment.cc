#include "cli/assessment.h"

#include <algorithm>
#include <map>
#include <memory>

#include <fmt/format.h>

#include "check/checker.h"
#include "check/precision.h"
#include "check/wording.h"
#include "report/losses.h"

namespace cinter::cli {
namespace {

/// Checks the kernels on each sample until one fails, and measures the layers.
CheckReport check_kernels(Trial& trial, const Dataset& dataset, const Request& request,
                          const check::Settings& settings) {
  // Most models have one compilation for all samples.
  struct Compiled {
    std::unique_ptr<check::Checker> checker;
    std::optional<check::LayerMeter> meter;
  };
  std::map<std::shared_ptr<const Runner>, Compiled> compilations;
  std::map<std::string, check::ErrorTally> layers;
  const check::Checker* shown = nullptr;
  bool is_well = true;
  dataset.for_each("checking the samples", [&](std::size_t sample) {
    if (!is_well) return;
    const NamedTensors feeds = dataset.inputs(sample);
    trial.retry(feeds, [&](const Model::Impl::Call& call, const std::function<Program()>& program) {
      auto& [checker, meter] = compilations[call.runner];
      if (!checker)
        checker = std::make_unique<check::Checker>(program(), trial.options(), settings,
                                                   request.repro_dir);
      is_well = checker->add(call.inputs);
      if (!is_well || shown == nullptr) {
        shown = checker.get();
        trial.set_inputs(feeds);
      }
      if (!is_well || trial.options().precision == "f32") return;
      if (!meter) meter.emplace(program(), trial.options());
      meter->add(call.inputs, layers);
    });
  });
  CheckReport report = shown->report();
  report.layers = check::ranked(layers);
  return report;
}

std::string quoted(const std::string& text) {
  std::string result = "'";
  for (const char c : text) result += c == '\'' ? R"('\'')" : std::string(1, c);
  return result + "'";
}

std::string verdict_on_budget(const Assessment& x, double budget) {
  const double error = greatest_error(x.report.outputs);
  if (x.is_within_budget())
    return fmt::format("ok: the error, {:.3g}, is within {}\n", error, budget);
  std::string text = fmt::format("FAILED: the error, {:.3g}, is past {}\n", error, budget);
  if (x.report.precision == "f32") return text;
  if (!x.remedy) return text + "No choice of layers to keep in f32 meets that.\n";
  const std::size_t count = x.remedy->keep_f32.size();
  return text +
         fmt::format("With {} layer{} in f32 it is {:.3g}:\n  --precision {} --keep-f32 {}\n",
                     count, count == 1 ? "" : "s", x.remedy->error, x.report.precision,
                     quoted(fmt::format("{}", fmt::join(x.remedy->keep_f32, ","))));
}

}  // namespace

Assessment assess(Trial& trial, const Request& request, const check::Settings& settings) {
  const Dataset dataset(trial, request);
  Assessment result{check_kernels(trial, dataset, request, settings), dataset.size(), ""};
  const bool is_lowered = trial.options().precision != "f32";
  result.budget = request.max_error;
  if (!is_lowered && request.expected_dir.empty()) return result;
  // After a mismatch, the errors would only tell of that. A budget must be judged all the same.
  if (!result.report.ok() && !result.budget) return result;

  result.reference = request.expected_dir.empty() ? "the model in f32" : request.expected_dir;
  result.not_compared = dataset.not_compared();
  result.report.outputs = dataset.errors_of(trial.model());
  if (const std::vector<std::string>& names = dataset.intermediates(); !names.empty()) {
    // A value that is kept can't be fused away, so the outputs were measured without these.
    result.intermediates =
        dataset.errors_of(trial.variant([&](Options& options) { options.outputs = names; }));
    // Rounding in f32 stays far below this, through hundreds of layers.
    constexpr double kParted = 1e-3;
    for (const auto* losses : {&result.intermediates, &result.report.outputs}) {
      for (const PrecisionLoss& loss : *losses) {
        if (result.first_to_part.empty() && loss.rms > request.max_error.value_or(kParted))
          result.first_to_part = loss.name;
      }
    }
  }
  if (result.budget && !result.is_within_budget() && is_lowered)
    result.remedy = meet_budget(trial, dataset, *result.budget);
  return result;
}

void add_assessment(Summary& summary, const Assessment& found) {
  if (found.samples > 1) summary.add_count("samples", static_cast<int64_t>(found.samples));
  if (!found.reference.empty()) {
    summary.add_text("precision", found.report.precision);
    summary.add_text("reference", found.reference);
  }
  if (!found.not_compared.empty()) summary.add_names("not_compared", found.not_compared);
  summary.add_check(found.report);
  if (!found.intermediates.empty()) {
    summary.add(
        "intermediates", report::to_json(found.intermediates),
        '\n' + check::table_of("error of each intermediate, in order", found.intermediates));
    summary.add("first_to_part",
                found.first_to_part.empty() ? report::Json() : report::Json(found.first_to_part),
                found.first_to_part.empty()
                    ? "No value parts from the reference.\n"
                    : fmt::format("The first value to part from the reference is '{}'.\n",
                                  found.first_to_part));
  }
  if (!found.budget && !found.reference.empty()) {
    summary.add(
        "max_error", nullptr,
        fmt::format("The outputs' error is up to {:.3g}. To judge that too, give --max-error.\n",
                    greatest_error(found.report.outputs)));
  }
  if (!found.budget) return;
  summary.add("max_error", *found.budget, verdict_on_budget(found, *found.budget));
  summary.add("ok", found.report.ok() && found.is_within_budget());
  if (found.remedy)
    summary.add("remedy", {{"keep_f32", found.remedy->keep_f32}, {"error", found.remedy->error}});
}

}  // namespace cinter::cli
