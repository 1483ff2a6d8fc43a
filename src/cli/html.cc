#include "cli/html.h"

#include <filesystem>

#include "base/error.h"
#include "check/settings.h"
#include "cinter/files.h"
#include "cli/summary.h"
#include "cli/trial.h"
#include "driver/backend.h"
#include "driver/options.h"
#include "passes/specialize.h"
#include "report/page.h"

namespace cinter::cli {

Outcome explain_in_html(const Request& request) {
  if (request.target == "reference") fail("--html: the reference target has no kernels to show");
  const std::optional<check::Settings> settings = check::choose_settings(request.check);
  Options options = options_of(request);
  options.check = "false";

  report::Findings findings{std::filesystem::path(request.path).filename(), request.target};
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
    const auto measure = [&] {
      if (settings) findings.check = trial.model().check(trial.inputs(), to_string(*settings));
      findings.profile = trial.profile();
    };
    const bool has_run = succeeds([&] { trial.with_inputs(/*random=*/true, measure); });
    const auto runner = has_run ? trial.call().runner : trial.runner();
    if (has_run) findings.roofs = report::measure_roofs(options, *runner->compilation());
    if (has_run) summary.add_inputs(trial.inputs());
    page = make_page(*runner->compilation(), findings);
  }

  write_text(request.html, page);
  summary.add_text("html", request.html);
  if (!findings.profile) summary.add_text("no_profile", findings.why_no_profile);
  if (findings.check) summary.add_check(*findings.check);
  return {
      summary.print(request.json),
      findings.check && !findings.check->ok() && !settings->only_warning ? kMismatch : kSuccess};
}

}  // namespace cinter::cli
