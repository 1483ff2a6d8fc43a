#include <algorithm>
#include <filesystem>
#include <system_error>

#include <fmt/format.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/progress.h"
#include "cinter/files.h"
#include "cli/commands.h"
#include "cli/output_files.h"
#include "cli/sample_files.h"
#include "cli/summary.h"
#include "cli/trial.h"
#include "formats/mapped_file.h"

namespace cinter::cli {
namespace {

namespace fs = std::filesystem;

void expect_inputs_to_survive(const Model& model, const Request& request) {
  if (std::error_code ignored; !fs::equivalent(request.input_dir, request.output_dir, ignored))
    return;
  for (const TensorInfo& output : model.outputs()) {
    for (const auto* ports : {&model.inputs(), &model.optional_inputs()}) {
      if (std::ranges::count(*ports, output.name, &TensorInfo::name) > 0)
        fail("the output '{}' would overwrite that input: give another --output-dir", output.name);
    }
  }
}

}  // namespace

Outcome run_samples(const Request& request) {
  const std::vector<std::string> ids = list_samples(request.input_dir);
  const Trial trial(request, options_of(request));
  const Model model = trial.model();
  expect_inputs_to_survive(model, request);
  make_folder(request.output_dir);

  std::vector<double> latencies;
  std::vector<std::string> failed;
  Status status = kSuccess;
  const Clock::time_point start = Clock::now();
  for (std::size_t i = 0; i < ids.size(); ++i) {
    const std::string& id = ids[i];
    draw_progress("running", static_cast<double>(i) / static_cast<double>(ids.size()));
    if (request.skip_finished &&
        std::ranges::all_of(files_of(request.output_dir, id, model.outputs()), is_file))
      continue;
    try {
      const NamedTensors feeds = read_sample(trial, request.input_dir, id);
      const Clock::time_point begun = Clock::now();
      const std::vector<Tensor> outputs = model.run(feeds);
      const double latency = seconds_since(begun);
      std::ignore = write_outputs(request.output_dir, model.outputs(), outputs, id + '_');
      latencies.push_back(latency);
    } catch (const Error& error) {
      clear_progress();
      fmt::print(stderr, "error: sample {}: {}\n", id, error.what());
      failed.push_back(id);
      status = std::max(status, status_of(error));
    }
  }
  draw_progress("running", 1);

  Summary summary;
  summary.add_count("samples", std::ssize(ids));
  summary.add_count("finished", std::ssize(latencies));
  summary.add_count("skipped", std::ssize(ids) - std::ssize(latencies) - std::ssize(failed));
  summary.add_names("failed", failed);
  summary.add_count("compilations", model.stats().compilations);
  summary.add_seconds("compile", model.stats().compile_seconds);
  if (!latencies.empty()) {
    summary.add_rate("samples", static_cast<double>(latencies.size()) / seconds_since(start));
    std::ranges::sort(latencies);
    summary.add_seconds("median", latencies[latencies.size() / 2]);
    summary.add_seconds("p95", latencies[latencies.size() * 95 / 100]);
    summary.add_seconds("max", latencies.back());
  }
  return {summary.print(request.json), status};
}

}  // namespace cinter::cli
