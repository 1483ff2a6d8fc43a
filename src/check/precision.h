#pragma once

#include <map>
#include <memory>
#include <set>
#include <span>

#include "check/error_tally.h"
#include "cinter/check.h"
#include "cinter/options.h"
#include "driver/runner.h"

/// Measures the error that a lower precision adds to each layer and to each output.
namespace cinter::check {

/// Runs each layer on the f32 model's own activations, in f32 and in the lower precision.
class LayerMeter {
 public:
  LayerMeter(const Program& program, const Options& options);

  /// Adds to `tallies`, by the layers' names, and gives the outputs of the f32 model.
  std::vector<Tensor> add(std::span<const Tensor> inputs,
                          std::map<std::string, ErrorTally>& tallies) const;

 private:
  std::vector<std::string> names_;
  std::unique_ptr<Runner> runner_;
};

/// The worst first.
[[nodiscard]] std::vector<PrecisionLoss> ranked(const std::map<std::string, ErrorTally>& tallies);

/// A model in which each run chooses the layers that stay in f32, so that a search for those
/// compiles once. Each layer is computed both ways.
class Switchboard {
 public:
  Switchboard(const Program& program, const Options& options);

  /// Those that `options` lowers. Several that share a name have one switch.
  [[nodiscard]] const std::vector<std::string>& layers() const { return names_; }
  [[nodiscard]] std::vector<Tensor> run(std::vector<Tensor> inputs,
                                        const std::set<std::string>& kept) const;

 private:
  std::vector<std::string> names_;
  std::unique_ptr<Runner> runner_;
};

/// Fills in the layers and the outputs of `report`, unless the precision is f32.
void measure_precision(const Program& program, const Options& options,
                       std::span<const Tensor> inputs, CheckReport& report);

/// Prints a summary of each layer's weights to standard error, and of what they are rounded to.
void print_weights(const Program& program, const Options& options);

}  // namespace cinter::check
