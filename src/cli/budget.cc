// Searches for the layers to keep in f32. The error that a layer adds to its own result says little
// of what reaches an output, so each layer is lowered alone, and ranked by the outputs' error. As
// those errors add up roughly in squares, the best set of any size is a prefix of that ranking, and
// bisection finds the shortest. All that runs on one compilation, with a switch for each layer. The
// answer is then compiled as the user would compile it, and measured on every sample.

#include "cli/budget.h"

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "base/progress.h"
#include "check/precision.h"

namespace cinter::cli {
namespace {

using Names = std::vector<std::string>;

class Search {
 public:
  Search(const Trial& trial, const Dataset& dataset)
      : program_(trial.program(dataset.inputs(0))), board_(program_, trial.options()) {
    // A sum of many rows' errors settles quickly, so samples from all over the folder stand for it.
    constexpr std::size_t kMostSamples = 8;
    const std::size_t count = std::min(dataset.size(), kMostSamples);
    const auto first = trial.call(dataset.inputs(0)).runner;
    for (std::size_t i = 0; i < count; ++i) {
      const std::size_t sample = i * dataset.size() / count;
      Model::Impl::Call call = trial.call(dataset.inputs(sample));
      if (call.runner != first) continue;
      Sample& held =
          samples_.emplace_back(Sample{std::move(call.inputs), dataset.expected(sample), {}});
      const std::vector<Tensor> exact = board_.run(held.inputs, all());
      for (std::size_t k = 0; k < exact.size(); ++k)
        held.exact[program_.outputs[k].name] = exact[k];
    }
  }

  /// The most harmful first.
  [[nodiscard]] Names ranking() const {
    const Progress progress("ranking the layers");
    std::map<std::string, double> harm;
    for (const std::string& layer : board_.layers()) {
      Progress::report(static_cast<double>(harm.size()) /
                       static_cast<double>(board_.layers().size()));
      std::set<std::string> kept = all();
      kept.erase(layer);
      harm[layer] = error(kept, &Sample::exact);
    }
    Names layers = board_.layers();
    std::ranges::sort(layers, std::greater(), [&](const auto& x) { return harm.at(x); });
    return layers;
  }

  /// The shortest prefix of `ranking`, of at least `least`, that seems to meet `budget`.
  [[nodiscard]] std::size_t prefix_for(const Names& ranking, double budget,
                                       std::size_t least) const {
    const Progress progress("choosing the layers");
    const auto sizes = std::views::iota(least, ranking.size());
    const auto misses = [&](std::size_t size) { return error_with(ranking, size) > budget; };
    return least + (std::ranges::partition_point(sizes, misses) - sizes.begin());
  }

  [[nodiscard]] double error_with(const Names& ranking, std::size_t size) const {
    const auto kept = std::span(ranking).first(size);
    return error({kept.begin(), kept.end()}, &Sample::expected);
  }

 private:
  struct Sample {
    std::vector<Tensor> inputs;
    NamedTensors expected;
    NamedTensors exact;  ///< With every layer in f32.
  };

  [[nodiscard]] std::set<std::string> all() const {
    return {board_.layers().begin(), board_.layers().end()};
  }

  [[nodiscard]] double error(const std::set<std::string>& kept,
                             NamedTensors Sample::* reference) const {
    std::map<std::string, check::ErrorTally> tallies;
    for (const Sample& sample : samples_) {
      checkpoint();
      const std::vector<Tensor> outputs = board_.run(sample.inputs, kept);
      for (std::size_t i = 0; i < outputs.size(); ++i) {
        const std::string& name = program_.outputs[i].name;
        if (sample.expected.contains(name))
          tallies.try_emplace(name, name)
              .first->second.add((sample.*reference).at(name), outputs[i]);
      }
    }
    return greatest_error(check::ranked(tallies));
  }

  Program program_;
  check::Switchboard board_;
  std::vector<Sample> samples_;
};

}  // namespace

std::optional<Remedy> meet_budget(const Trial& trial, const Dataset& dataset, double budget) {
  const Search search(trial, dataset);
  const Names ranking = search.ranking();
  // How many times the error on all samples has been that on the search's few.
  double excess = 1;
  for (std::size_t size = 0; size < ranking.size();) {
    size = search.prefix_for(ranking, budget / excess, size + 1);
    Remedy remedy{trial.options().keep_f32};
    for (const std::string& name : std::span(ranking).first(size)) {
      // A comma would end the name on a command line.
      const std::size_t comma = name.find(',');
      remedy.keep_f32.push_back(comma == std::string::npos ? name : name.substr(0, comma) + '*');
    }
    const Model model =
        trial.variant([&](Options& options) { options.keep_f32 = remedy.keep_f32; });
    remedy.error = greatest_error(dataset.errors_of(model));
    if (remedy.error <= budget) return remedy;
    excess = std::max(excess, remedy.error / search.error_with(ranking, size));
  }
  return std::nullopt;
}

}  // namespace cinter::cli
