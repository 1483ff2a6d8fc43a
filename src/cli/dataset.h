#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "check/error_tally.h"
#include "cli/trial.h"

namespace cinter::cli {

/// The samples that a check runs on, and the reference's results for them. Each is read when it is
/// needed, so they need not fit in memory.
class Dataset {
 public:
  /// Without `--input-dir`, the inputs of `trial` are the one sample. Without `--expected-dir`, the
  /// reference is the model in f32.
  Dataset(const Trial& trial, const Request& request);

  [[nodiscard]] std::size_t size() const { return ids_.size(); }
  [[nodiscard]] const std::string& id(std::size_t sample) const { return ids_[sample]; }
  [[nodiscard]] NamedTensors inputs(std::size_t sample) const;
  /// It may lack some outputs, and have intermediates.
  [[nodiscard]] NamedTensors expected(std::size_t sample) const;
  /// The intermediates that `--expected-dir` has, in the order in which the model computes them.
  [[nodiscard]] const std::vector<std::string>& intermediates() const { return intermediates_; }
  /// The outputs that it lacks.
  [[nodiscard]] const std::vector<std::string>& not_compared() const { return not_compared_; }

  /// Shows progress, and puts the sample's id into any error.
  void for_each(std::string_view doing, const std::function<void(std::size_t)>& visit) const;
  /// For each output of `model` that the reference has.
  [[nodiscard]] std::vector<PrecisionLoss> errors_of(const Model& model) const;

 private:
  void find_expected_files();

  const Trial& trial_;
  std::filesystem::path input_dir_;
  std::filesystem::path expected_dir_;
  std::vector<std::string> ids_;
  std::vector<std::pair<std::string, std::string>>
      files_;  ///< A value, and the end of its files' names.
  std::vector<std::string> intermediates_;
  std::vector<std::string> not_compared_;
  mutable std::optional<Model> in_f32_;
};

/// The largest `rms`.
[[nodiscard]] double greatest_error(std::span<const PrecisionLoss> losses);

}  // namespace cinter::cli
