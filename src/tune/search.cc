#include "tune/search.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/clock.h"
#include "base/error.h"
#include "driver/group_map.h"
#include "report/profile.h"

namespace cinter::tune {
namespace {

using Seconds = std::chrono::duration<double>;

struct Candidate {
  int64_t Choices::* choice;
  int64_t value;
};

/// The largest changes come first.
constexpr auto kChanges = std::to_array<Candidate>({
    {&Choices::block_rows, 96},
    {&Choices::tile_size, 4096},
    {&Choices::prefetch, Choices::kOff},
    {&Choices::prefetch, Choices::kOn},
    {&Choices::block_rows, 6},
    {&Choices::prefetch_rows, Choices::kOff},
    {&Choices::prefetch_rows, Choices::kOn},
    {&Choices::k_blocks_outermost, Choices::kOn},
    {&Choices::k_blocks_outermost, Choices::kOff},
    {&Choices::block_rows, 24},
    {&Choices::band_rows, 4},
    {&Choices::band_rows, 8},
    {&Choices::band_rows, 16},
    {&Choices::tile_rows, 5},
    {&Choices::block_rows, 256},
    {&Choices::unroll, 1},
    {&Choices::unroll, 4},
    {&Choices::rows_first, Choices::kOn},
    {&Choices::rows_first, Choices::kOff},
    {&Choices::tile_size, 16384},
    {&Choices::tile_rows, 4},
    {&Choices::block_rows, 48},
    {&Choices::block_panels, 1},
    {&Choices::block_panels, 4},
    {&Choices::tile_panels, 1},
    {&Choices::tile_panels, 2},
    {&Choices::tile_size, 1024},
    {&Choices::tile_rows, 6},
    {&Choices::block_rows, 1024},
    {&Choices::tile_size, 128},
});

/// The changes, and then each default, which undoes an earlier search.
std::vector<Candidate> all_candidates() {
  std::vector<Candidate> candidates(kChanges.begin(), kChanges.end());
  for (const ChoiceField& field : kChoiceFields) candidates.push_back({field.member, 0});
  return candidates;
}

/// A shared machine's speed drifts within a second, so two variants are timed in short, alternating
/// rounds, and compared by a sign test. By chance, one wins 16 of 21 rounds once in 75 tries.
constexpr int kRounds = 8;
constexpr int kFinalRounds = 21;
constexpr int kMostFinalLosses = 5;
constexpr std::chrono::milliseconds kRoundTime(4);
constexpr double kClearLead = 0.98;

/// One compilation of the model, with one set of choices.
class Variant {
 public:
  Variant(const Program& program, const Options& options, const Target& cpu,
          std::span<const Tensor> inputs)
      : runner_(make_runner(program, options, cpu)),
        groups_(map_groups(*runner_->compilation())),
        inputs_(inputs) {}

  [[nodiscard]] const Compilation& compilation() const { return *runner_->compilation(); }
  [[nodiscard]] std::vector<Tensor> outputs() const { return runner_->executable().run(inputs_); }

  /// Seconds by kernel key. All other work is under the empty key.
  [[nodiscard]] std::map<std::string, double> time_one_round() const {
    std::map<std::string, double> seconds;
    for (const report::Profile::Row& row : report::profile(*runner_, inputs_, kRoundTime).rows) {
      const bool launches = row.group >= 0 && !groups_[row.group].kernels.empty();
      seconds[launches ? compilation().lowered.kernels[groups_[row.group].kernels.front()].key
                       : ""] += row.seconds;
    }
    return seconds;
  }

  [[nodiscard]] double total_seconds() const {
    double total = 0;
    for (const auto& [key, seconds] : time_one_round()) total += seconds;
    return total;
  }

 private:
  std::unique_ptr<Runner> runner_;
  std::vector<GroupInfo> groups_;
  std::span<const Tensor> inputs_;
};

/// The kernels whose loops differ.
std::set<std::string> changed_kernels(const lower::Lowered& a, const lower::Lowered& b) {
  std::set<std::string> keys;
  for (std::size_t i = 0; i < a.kernels.size(); ++i) {
    if (to_string(a.kernels[i].function) != to_string(b.kernels[i].function))
      keys.insert(a.kernels[i].key);
  }
  return keys;
}

std::set<std::string> faster_kernels(const Variant& incumbent, const Variant& challenger,
                                     std::set<std::string> keys) {
  std::map<std::string, int> losses;
  for (int round = 0; round < kRounds && !keys.empty(); ++round) {
    std::map<std::string, double> before = incumbent.time_one_round();
    std::map<std::string, double> after = challenger.time_one_round();
    std::erase_if(keys, [&](const std::string& key) {
      return after[key] >= kClearLead * before[key] && ++losses[key] > 1;
    });
  }
  return keys;
}

/// Fills in the times, and returns whether `tuned` is clearly faster.
bool race(const Variant& plain, const Variant& tuned, Result& result) {
  std::vector<double> before;
  std::vector<double> after;
  int losses = 0;
  for (int round = 0; round < kFinalRounds; ++round) {
    before.push_back(plain.total_seconds());
    losses += after.emplace_back(tuned.total_seconds()) >= before.back();
  }
  std::ranges::sort(before);
  std::ranges::sort(after);
  result.seconds_before = before[kFinalRounds / 2];
  result.seconds_after = after[kFinalRounds / 2];
  return losses <= kMostFinalLosses && result.seconds_after < result.seconds_before;
}

}  // namespace

Result search(const Program& program, const Options& options, Target cpu,
              std::span<const Tensor> inputs, Seconds budget, const Progress& progress) {
  const Clock::time_point start = Clock::now();
  const auto make = [&](const Target& target) {
    return std::make_shared<const Variant>(program, options, target, inputs);
  };
  const std::shared_ptr<const Variant> plain = make(cpu);
  const Seconds compiling = Clock::now() - start;
  const std::vector<Tensor> expected = plain->outputs();
  if (plain->outputs() != expected)
    fail("the outputs differ from run to run, so no candidate can be checked: seed the random ops");

  Result result;
  const Clock::time_point warm = Clock::now();
  for (const auto& [key, seconds] : plain->time_one_round()) {
    if (!key.empty()) result.keys.insert(key);
    result.seconds_after = result.seconds_before += seconds;
  }
  // A candidate compiles at most twice, and the final race must follow its comparison.
  const Seconds round = Clock::now() - warm;
  const Seconds needed = 2 * compiling + 2 * (kRounds + kFinalRounds) * round;

  std::shared_ptr<const Variant> best = plain;
  const std::vector<Candidate> candidates = all_candidates();
  for (const Candidate& candidate : candidates) {
    const Seconds spent = Clock::now() - start;
    if (spent + needed > budget) break;
    progress(std::max(spent / budget,
                      static_cast<double>(&candidate - candidates.data()) / candidates.size()));
    Target trial = cpu;
    for (const lower::Kernel& kernel : best->compilation().lowered.kernels)
      trial.tuning[kernel.key].*candidate.choice = candidate.value;
    const auto is_new = [&](const auto& entry) {
      return entry.second !=
             (cpu.tuning.contains(entry.first) ? cpu.tuning.at(entry.first) : Choices());
    };
    if (std::ranges::none_of(trial.tuning, is_new)) continue;
    const std::shared_ptr<const Variant> challenger = make(trial);
    const std::set<std::string> changed =
        changed_kernels(best->compilation().lowered, challenger->compilation().lowered);
    if (changed.empty()) continue;
    ++result.candidates;
    if (challenger->outputs() != expected) {
      ++result.rejected;
      continue;
    }
    const std::set<std::string> faster = faster_kernels(*best, *challenger, changed);
    for (const std::string& key : faster) result.winners[key] = cpu.tuning[key] = trial.tuning[key];
    if (!faster.empty()) best = make(cpu);
  }
  if (best != plain && (best->outputs() != expected || !race(*plain, *best, result))) {
    result.winners.clear();
    result.seconds_after = result.seconds_before;
  }
  progress(1);
  return result;
}

}  // namespace cinter::tune
