#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "base/clock.h"
#include "check/settings.h"
#include "cinter/model.h"
#include "driver/runner.h"
#include "driver/source.h"

namespace cinter {

/// A source and its compilations: the default (*usual*) one, made at load time, and the
/// specialisations that runs have needed since. A source that can't be imported without a run's
/// inputs has no default one.
class Model::Impl {
 public:
  /// A run's tensors, in the order of the runner that suits them.
  struct Call {
    std::shared_ptr<const Runner> runner;
    std::vector<Tensor> inputs;
    std::vector<Tensor> outputs;
  };

  using Shapes = std::vector<std::vector<int64_t>>;

  Impl(Source source, Options options, Clock::time_point start);

  /// Refuses unknown and missing names, buffers that overlap, and tensors on another device.
  /// The runner is null only when probing a question that this import never asks.
  [[nodiscard]] Call arrange(const NamedTensors& feeds, const NamedTensors& out,
                             const Assumptions& assumed);

  /// Prepares a call under these assumptions, and runs it.
  using Attempt = std::function<void(const Assumptions&)>;
  /// Repeats `attempt` until its assumptions hold for the data, and returns those. `feeds` supplies
  /// its inputs, in case probes are needed.
  Assumptions retry(const Attempt& attempt, Assumptions assumed,
                    const std::function<NamedTensors()>& feeds);
  void retry(const Attempt& attempt, const NamedTensors& feeds) {
    retry(attempt, first_guess(), [&] { return feeds; });
  }
  [[nodiscard]] Assumptions first_guess() const;
  /// The assumptions of the latest attempt that succeeded.
  [[nodiscard]] Assumptions latest_assumptions() const;

  [[nodiscard]] bool has_input(std::string_view name) const;
  [[nodiscard]] CheckReport check(const NamedTensors& feeds, std::string_view settings,
                                  const std::filesystem::path& repro_dir);
  void record(const Usage& usage);

  /// The usual compilation, or else the latest. It is null before there is one.
  [[nodiscard]] std::shared_ptr<const Runner> runner() const;
  [[nodiscard]] bool has_usual_runner() const { return usual_ != nullptr; }
  /// Null unless the inputs' shapes tell them, with no guess that the run may disprove. A size that
  /// depends on data is `kUnknownSize`.
  [[nodiscard]] std::shared_ptr<const Shapes> certain_output_shapes(const Call& call);
  [[nodiscard]] Program program() const;
  /// The program exactly as it is compiled for these inputs.
  [[nodiscard]] Program program_for(const NamedTensors& feeds, const Assumptions& assumed);
  [[nodiscard]] const std::shared_ptr<Device>& device() const { return options_.device; }
  [[nodiscard]] const Source& source() const { return source_; }
  [[nodiscard]] const Options& options() const { return options_; }
  [[nodiscard]] int64_t memory_limit() const { return options_.memory_limit; }
  [[nodiscard]] std::string explain(std::string_view stage) const;
  [[nodiscard]] Stats stats() const;
  [[nodiscard]] PackedSource pack() const { return source_.pack(options_); }
  void release_memory() const;

  const Declarations declared;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> optional_inputs;
  std::vector<TensorInfo> outputs;

 private:
  /// Two dimensions that share a symbol, each as (input, axis).
  struct AliasedDims {
    std::size_t input, axis, other_input, other_axis;
  };

  /// A compilation specialised for a run's inputs, or for other assumptions.
  struct Specialization {
    Imported imported;
    std::shared_ptr<const Runner> runner;

    [[nodiscard]] bool suits(const NamedTensors& feeds, const Assumptions& assumed) const;
  };

  static std::vector<AliasedDims> find_aliased_dims(const std::vector<Port>& inputs);
  static bool differ(std::span<const AliasedDims> pairs, std::span<const Tensor> tensors);
  /// False if the file does not declare all that the options ask for.
  bool describe_as_declared();
  [[nodiscard]] std::vector<Tensor> destinations(const NamedTensors& feeds,
                                                 const NamedTensors& out) const;
  [[nodiscard]] std::unique_ptr<Runner> compile(const Program& program) const;
  /// Null if none suits.
  std::shared_ptr<const Specialization> find_specialization(const NamedTensors& feeds,
                                                            const Assumptions& assumed);
  std::shared_ptr<const Specialization> specialization_for(const NamedTensors& feeds,
                                                           const Assumptions& assumed);
  std::shared_ptr<const Specialization> add_specialization(const NamedTensors& feeds,
                                                           const Assumptions& assumed);
  /// Records a call of `runner`, and frees the memory of compilations that have long been idle.
  void release_idle_runners(const std::shared_ptr<const Runner>& runner);
  /// Null if there are none, or only probes.
  [[nodiscard]] std::shared_ptr<const Specialization> latest_specialization() const;
  /// Answers each of the importer's questions about the data in order, by running the model only as
  /// far as that question. `seed` is that of the run's random numbers.
  [[nodiscard]] Assumptions probe(const NamedTensors& feeds, Assumptions assumed,
                                  std::optional<std::uint64_t>& seed);

  Source source_;
  Options options_;
  std::optional<check::Settings> check_;
  std::shared_ptr<const Runner> usual_;
  std::vector<AliasedDims> equals_;  ///< The dimensions that `usual_` takes to be equal.
  /// Whether that goes beyond the dimensions that the model names alike.
  bool assumes_more_ = false;
  Assumptions usual_assumed_;
  bool asks_questions_ = false;  ///< Whether an import may make assumptions about the data.
  /// Serialises the runs that need a new compilation. Other runs don't wait for it.
  std::timed_mutex compiling_;
  mutable std::mutex specializations_mutex_;
  std::list<std::shared_ptr<const Specialization>> specializations_;  ///< The latest used first.
  std::atomic<bool> has_specializations_ = false;
  int64_t calls_ = 0;  ///< Counted from the first specialisation.
  /// For each compilation that may hold memory, the count of calls at its latest one.
  std::map<std::weak_ptr<const Runner>, int64_t, std::owner_less<>> latest_calls_;
  Assumptions latest_assumed_;
  mutable std::mutex stats_mutex_;
  Stats stats_;
  /// The latest answer of `certain_output_shapes`, since most runs have the shapes of the last.
  struct {
    std::mutex mutex;
    std::weak_ptr<const Runner> runner;
    Shapes inputs;
    std::shared_ptr<const Shapes> outputs;
  } latest_shapes_;
};

}  // namespace cinter
