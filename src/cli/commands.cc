#include "cli/commands.h"

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <vector>

#include <fmt/format.h>

#include "api/load.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/mapping.h"
#include "check/settings.h"
#include "cinter/files.h"
#include "cinter/weights.h"
#include "cli/assessment.h"
#include "cli/html.h"
#include "cli/output_files.h"
#include "cli/summary.h"
#include "cli/trial.h"
#include "driver/source.h"
#include "formats/weight_files.h"
#include "report/profile_text.h"

namespace cinter::cli {
namespace {

/// The seconds that each run took, in ascending order.
std::vector<double> time_runs(const Model& model, const NamedTensors& inputs) {
  constexpr std::size_t kLeastRuns = 5;
  const auto end = Clock::now() + std::chrono::seconds(1);

  std::vector<double> seconds;
  while (seconds.size() < kLeastRuns || Clock::now() < end) {
    const auto start = Clock::now();
    const std::vector<Tensor> outputs = model.run(inputs);
    seconds.push_back(seconds_since(start));
  }
  std::ranges::sort(seconds);
  return seconds;
}

NamedTensors read_inputs(const Request& request, const Source& source) {
  std::vector<std::string> names;
  for (const TensorInfo& input : source.declarations().inputs) names.push_back(input.name);
  return cli::read_inputs(request, names);
}

void expect_no_choices(const Request& request) {
  if (!request.dims.empty() || !request.shapes.empty() || !request.outputs.empty())
    fail("{} has no program for --dim, --shape or --outputs to change", request.path);
}

/// Nothing for a model.
std::optional<Weights> tensors_at(const std::filesystem::path& path) {
  if (path.extension() == ".npy") return NamedTensors{{path.stem().string(), read_npy(path)}};
  if (holds_weights(path)) return map_weights(path);
  return std::nullopt;
}

}  // namespace

Outcome run(const Request& request) {
  if (!request.input_dir.empty()) return run_samples(request);
  Trial trial(request, options_of(request));
  const Model model = trial.model();
  std::vector<Tensor> outputs;
  trial.with_inputs(request.random_inputs, [&] { outputs = model.run(trial.inputs()); });
  const std::vector<TensorInfo>& ports = model.outputs();
  const auto files = write_outputs(request.output_dir, ports, outputs);

  Summary summary;
  summary.add_inputs(trial.inputs());
  summary.start_list("outputs");
  for (std::size_t i = 0; i < ports.size(); ++i) {
    summary.add_tensor(info_of(ports[i].name, outputs[i]), files[i].string());
  }
  return summary.print(request.json);
}

Outcome check(const Request& request) {
  using namespace cinter::check;
  const std::optional<Settings> chosen = choose_settings(request.check);
  if (!chosen && !request.check.empty()) fail("--check {}: this command is a check", request.check);
  if (request.target == "reference") fail("the reference target has no kernels to check");
  const Settings settings = chosen.value_or(Settings());
  Options unchecked = options_of(request);
  unchecked.check = "false";
  Trial trial(request, unchecked);
  trial.expect_program();
  Summary summary;
  Assessment found;
  if (request.input_dir.empty()) {
    trial.with_inputs(/*random=*/true, [&] { found = assess(trial, request, settings); });
    summary.add_inputs(trial.inputs());
  } else {
    found = assess(trial, request, settings);
  }
  add_assessment(summary, found);
  const bool passes = (found.report.ok() || settings.only_warning) && found.is_within_budget();
  return {summary.print(request.json), passes ? kSuccess : kMismatch};
}

Outcome bench(const Request& request) {
  Trial trial(request, options_of(request));
  const Model model = trial.model();
  trial.with_inputs(/*random=*/true, [&] { std::ignore = model.run(trial.inputs()); });
  std::optional<report::Profile> profile;
  if (request.profile || !request.trace.empty()) profile = trial.profile();
  const std::vector<double> seconds = time_runs(model, trial.inputs());
  const Stats stats = model.stats();

  Summary summary;
  summary.add_inputs(trial.inputs());
  summary.add_seconds("compile", stats.compile_seconds);
  if (!trial.is_library()) {
    summary.add_count("kernels", stats.kernels);
    summary.add_count("arena_bytes", stats.arena_bytes);
  }
  summary.add_count("runs", std::ssize(seconds));
  summary.add_seconds("min", seconds.front());
  summary.add_seconds("median", seconds[seconds.size() / 2]);
  summary.add_seconds("max", seconds.back());
  if (!request.trace.empty()) {
    write_text(request.trace, to_chrome_trace(*profile));
    summary.add_text("trace", request.trace);
  }
  if (request.profile) summary.add_profile(*profile);
  return summary.print(request.json);
}

Outcome explain(const Request& request) {
  if (!request.html.empty()) return explain_in_html(request);
  const Options options = options_of(request);
  const Options how{.target = options.target,
                    .threads = options.threads,
                    .precision = options.precision,
                    .keep_f32 = options.keep_f32,
                    .verbose = options.verbose,
                    .tf32 = options.tf32,
                    .fuse = options.fuse,
                    .tuning = options.tuning,
                    .skip = options.skip};
  const Source source = Source::open(request.path);
  Program program;
  try {
    program = program_given(source, options, read_inputs(request, source));
  } catch (const NeedsRun& need) {
    fail("{}: give {}", need.what(), need.values.empty() ? "--shape" : "--input NAME=FILE.npy");
  }
  std::string text = cinter::explain(std::move(program), request.stage, how);
  if (!request.json) return text;

  Summary summary;
  summary.add_text("stage", request.stage);
  summary.add_text("text", text);
  return summary.print(request.json);
}

Outcome compile(const Request& request) {
  const Source source = Source::open(request.path);
  std::filesystem::path path = request.library;
  export_source(source, path, {request.cpu, request.prefix, read_inputs(request, source)},
                options_of(request));

  Summary summary;
  summary.add_text("library", path.string());
  summary.add_count("bytes", static_cast<int64_t>(std::filesystem::file_size(path)));
  summary.add_text("header", path.replace_extension(".h").string());
  return summary.print(request.json);
}

Outcome inspect(const Request& request) {
  const std::filesystem::path path = request.path;
  Summary summary;
  if (const std::optional<Weights> tensors = tensors_at(path)) {
    expect_no_choices(request);
    summary.start_list("tensors");
    for (const auto& [name, tensor] : *tensors)
      summary.add_values(name, apart_from_its_file(tensor), request.full);
    return summary.print(request.json);
  }
  if (request.full) fail("--full prints a tensor, and {} is no .npy file", request.path);

  const Options options = options_of(request);
  const Source source = Source::open(path);
  Declarations ports = source.declarations();
  if (source.library()) {
    expect_no_choices(request);
    for (const auto& [key, value] : source.library()->origin()) summary.add_text(key, value);
  }
  try {
    if (!source.library()) {
      const Program program = source.program(options);
      ports.inputs = describe(program.ports(program.inputs));
      ports.outputs = describe(program.ports(program.outputs));
    }
  } catch (const NeedsRun& need) {
    summary.add_text("as_declared", need.what());
  }
  const auto add_ports = [&](const char* key, const std::vector<TensorInfo>& list) {
    summary.start_list(key);
    for (const TensorInfo& port : list) summary.add_tensor(port);
  };
  add_ports("inputs", ports.inputs);
  add_ports("optional_inputs", describe(source.optional_inputs()));
  add_ports("outputs", ports.outputs);
  return summary.print(request.json);
}

}  // namespace cinter::cli
