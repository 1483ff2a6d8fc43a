#include "cli/dataset.h"

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "base/error.h"
#include "base/progress.h"
#include "base/tensor.h"
#include "cinter/files.h"
#include "cli/output_files.h"
#include "cli/sample_files.h"

namespace cinter::cli {

namespace fs = std::filesystem;

Dataset::Dataset(const Trial& trial, const Request& request)
    : trial_(trial),
      input_dir_(request.input_dir),
      expected_dir_(request.expected_dir),
      ids_(input_dir_.empty() ? std::vector<std::string>(1) : list_samples(input_dir_)) {
  if (!expected_dir_.empty()) find_expected_files();
}

/// A value that any sample has, all must. A file that names nothing is an error,
/// since a value that was silently not compared would seem to agree.
void Dataset::find_expected_files() {
  const std::set<std::string> ids(ids_.begin(), ids_.end());
  std::map<std::string, std::string> unclaimed;  // By the end of its name, a file.
  std::error_code problem;
  for (const fs::directory_entry& entry : fs::directory_iterator(expected_dir_, problem)) {
    const std::string name = entry.path().filename();
    const std::size_t mark = name.find('_');
    if (ids.contains(name.substr(0, mark)) && name.ends_with(".npy"))
      unclaimed[name.substr(mark + 1)] = name;
  }
  if (problem) fail("{}: can't list this folder: {}", expected_dir_.string(), problem.message());
  const auto claim = [&](const std::string& value, std::size_t position) {
    const std::string file = file_name(value, position);
    if (unclaimed.erase(file) == 0) return false;
    files_.emplace_back(value, file);
    return true;
  };
  const Model model = trial_.model();
  for (std::size_t i = 0; i < model.outputs().size(); ++i) {
    if (!claim(model.outputs()[i].name, i)) not_compared_.push_back(model.outputs()[i].name);
  }
  if (files_.empty()) {
    fail("{}: there is no output of sample {}, such as {}_{}", expected_dir_.string(), ids_[0],
         ids_[0], file_name(model.outputs()[0].name, 0));
  }
  // The inputs may lie in the same folder.
  for (const auto* ports : {&model.inputs(), &model.optional_inputs()}) {
    for (std::size_t i = 0; i < ports->size(); ++i) unclaimed.erase(file_name((*ports)[i].name, i));
  }
  if (unclaimed.empty()) return;
  const Program program = trial_.program(inputs(0));
  std::vector<Program::Named> values = program.names;
  std::ranges::sort(values, {}, &Program::Named::value);
  for (const auto& [name, value] : values) {
    if (claim(name, 0)) intermediates_.push_back(name);
  }
  if (!unclaimed.empty()) {
    fail("{}: the model has no output or value for the file {}", expected_dir_.string(),
         unclaimed.begin()->second);
  }
}

NamedTensors Dataset::inputs(std::size_t sample) const {
  return input_dir_.empty() ? trial_.inputs() : read_sample(trial_, input_dir_, ids_[sample]);
}

NamedTensors Dataset::expected(std::size_t sample) const {
  NamedTensors tensors;
  for (const auto& [value, file] : files_)
    tensors[value] = read_npy(expected_dir_ / fmt::format("{}_{}", ids_[sample], file));
  if (!expected_dir_.empty()) return tensors;
  if (!in_f32_) {
    in_f32_ = trial_.variant([](Options& options) {
      options.precision = "f32";
      options.keep_f32.clear();
    });
  }
  const std::vector<Tensor> outputs = in_f32_->run(inputs(sample));
  for (std::size_t i = 0; i < outputs.size(); ++i) tensors[in_f32_->outputs()[i].name] = outputs[i];
  return tensors;
}

void Dataset::for_each(std::string_view doing,
                       const std::function<void(std::size_t)>& visit) const {
  if (input_dir_.empty()) return visit(0);
  const Progress progress(doing);
  for (std::size_t i = 0; i < size(); ++i) {
    Progress::report(static_cast<double>(i) / static_cast<double>(size()));
    checkpoint();
    with_context("sample " + ids_[i], [&] { visit(i); });
  }
}

std::vector<PrecisionLoss> Dataset::errors_of(const Model& model) const {
  std::map<std::size_t, check::ErrorTally> tallies;
  for_each("measuring the error", [&](std::size_t sample) {
    const std::vector<Tensor> outputs = model.run(inputs(sample));
    const NamedTensors reference = expected(sample);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const std::string& name = model.outputs()[i].name;
      const auto theirs = reference.find(name);
      if (theirs == reference.end()) continue;
      tallies.try_emplace(i, name, /*by_rows=*/true).first->second.add(theirs->second, outputs[i]);
      if (expected_dir_.empty() || theirs->second.shape() == outputs[i].shape()) continue;
      fmt::print(stderr, "warning: sample {}: '{}' is {}, but {} was expected\n", ids_[sample],
                 name, describe(outputs[i].dtype(), outputs[i].shape()),
                 describe(theirs->second.dtype(), theirs->second.shape()));
    }
  });
  std::vector<PrecisionLoss> losses;
  for (const auto& [position, tally] : tallies) losses.push_back(tally.loss());
  return losses;
}

double greatest_error(std::span<const PrecisionLoss> losses) {
  double greatest = 0;
  for (const PrecisionLoss& loss : losses) greatest = std::max(greatest, loss.rms);
  return greatest;
}

}  // namespace cinter::cli
