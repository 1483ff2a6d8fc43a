#include "cli/html.h"

#include <filesystem>

#include "base/error.h"
#include "check/settings.h"
#include "cinter/files.h"
#include "cli/assessment.h"
#include "cli/summary.h"
#include "cli/trial.h"
#include "driver/backend.h"
#include "driver/options.h"
#include "passes/specialize.h"
#include "report/page.h"

namespace cinter::cli {
namespace {

std::optional<Assessment> measure(Trial& trial, const Request& request,
                                  const std::optional<check::Settings>& settings,
                                  report::Findings& findings) {
  std::optional<Assessment> found;
  if (settings) {
    found = assess(trial, request, *settings);
    findings.check = found->report;
    findings.samples = found->samples;
    findings.reference = found->reference;
  }
  findings.profile = trial.profile();
  const auto runner = trial.call(trial.inputs()).runner;
  findings.roofs = report::measure_roofs(trial.options(), *runner->compilation());
  return found;
}

}  // namespace

std::string page_of(const Model& model, const NamedTensors& inputs,
                    const std::optional<check::Settings>& settings) {
  Trial trial(model, inputs);
  const Options& options = trial.options();
  if (options.target == "reference") fail("the reference target has no kernels to show");
  const std::filesystem::path& path = trial.source().path();
  report::Findings findings{path.empty() ? "Model" : path.filename(), options.target,
                            options.precision};
  measure(trial, {}, settings, findings);
  return make_page(*trial.call(trial.inputs()).runner->compilation(), findings);
}

Outcome explain_in_html(const Request& request) {
  if (request.target == "reference") fail("--html: the reference target has no kernels to show");
  const std::optional<check::Settings> settings = check::choose_settings(request.check);
  Options options = options_of(request);
  options.check = "false";

  report::Findings findings{std::filesystem::path(request.path).filename(), request.target,
                            request.precision};
  std::optional<Assessment> found;
  const auto succeeds = [&](const auto& action) {
    try {
      action();
      return true;
    } catch (const Error& error) {
      if (error.kind() == Error::Kind::kInternal || settings || !request.inputs.empty()) throw;
      findings.why_no_profile = error.what();
      return false;
    }
  };

  Summary summary;
  std::string page;
  const std::optional<Target> gpu = typical_gpu(request.target);
  if (gpu && !succeeds([&] { options.device = open_device(request.target); })) {
    const Program program =
        passes::assume_no_broadcasting(Source::open(request.path).program(options));
    expect_applicable(options, program);
    page = make_page(lower_to_loops(program, *gpu, options), findings);
  } else {
    Trial trial(request, options);
    trial.expect_program();
    const bool has_run = succeeds([&] {
      const auto use = [&] { found = measure(trial, request, settings, findings); };
      request.input_dir.empty() ? trial.with_inputs(/*random=*/true, use) : use();
    });
    const auto runner = has_run ? trial.call(trial.inputs()).runner : trial.runner();
    if (has_run) summary.add_inputs(trial.inputs());
    page = make_page(*runner->compilation(), findings);
  }

  write_text(request.html, page);
  summary.add_text("html", request.html);
  if (!findings.profile) summary.add_text("no_profile", findings.why_no_profile);
  if (found) add_assessment(summary, *found);
  return {
      summary.print(request.json),
      findings.check && !findings.check->ok() && !settings->only_warning ? kMismatch : kSuccess};
}

}  // namespace cinter::cli
