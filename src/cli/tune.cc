#include "base/error.h"
#include "base/progress.h"
#include "cli/commands.h"
#include "cli/summary.h"
#include "cli/trial.h"
#include "driver/backend.h"
#include "driver/tuning_file.h"
#include "formats/mapped_file.h"
#include "tune/search.h"

namespace cinter::cli {

Outcome tune(const Request& request) {
  Options options = options_of(request);
  options.check = "false";
  if (options.target != "cpu") fail("only the target 'cpu' is tuned, and not '{}'", options.target);
  const Target cpu = Backend::chosen_by(options).target;
  const std::filesystem::path path = tuning_path(cpu);
  if (path.empty()) fail("there is no home folder for the results: set CINTER_TUNING_DIR");
  make_folder(path.parent_path());

  Trial trial(request, options);
  trial.expect_program();
  tune::Result result;
  trial.with_inputs(/*random=*/true, [&] {
    result =
        tune::search(trial.program(trial.inputs()), options, cpu, trial.call(trial.inputs()).inputs,
                     std::chrono::duration<double>(request.seconds),
                     [](double share) { draw_progress("tuning", share); });
  });
  if (!result.winners.empty()) save_tuning(path, thread_count(options.threads), result.winners);

  Summary summary;
  summary.add_inputs(trial.inputs());
  summary.add_count("candidates", result.candidates);
  summary.add_count("rejected", result.rejected);
  summary.add_count("kernels_improved", std::ssize(result.winners));
  summary.add_seconds("before", result.seconds_before);
  summary.add_seconds("after", result.seconds_after);
  summary.add_text("file", path.string());
  if (request.json) summary.add_names("keys", {result.keys.begin(), result.keys.end()});
  return summary.print(request.json);
}

}  // namespace cinter::cli
