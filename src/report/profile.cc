#include "report/profile.h"

#include <algorithm>
#include <map>
#include <memory>
#include <utility>

#include "base/clock.h"
#include "base/error.h"
#include "cost/fusion.h"
#include "passes/specialize.h"

namespace cinter::report {
namespace {

class HostEvent : public Event {
 public:
  void synchronize() override {}
  [[nodiscard]] double seconds_since(const Event& earlier) const override {
    return std::chrono::duration<double>(time_ - dynamic_cast<const HostEvent&>(earlier).time_)
        .count();
  }

 private:
  Clock::time_point time_ = Clock::now();
};

/// Wraps a workspace's executor, and times each piece of work that it is given.
class Stopwatch : public Executor {
 public:
  Stopwatch(Workspace& workspace, const std::vector<GroupInfo>& groups,
            std::vector<Profile::Row>& rows)
      : inner_(std::move(workspace.executor())),
        workspace_(workspace),
        groups_(groups),
        rows_(rows) {}

  void begin(Stream* stream) override {
    inner_->begin(stream_ = stream);
    ++runs_;
    laps_.clear();
    start_ = now();
  }
  void end(bool /*wait*/) override { inner_->end(/*wait=*/true); }
  void acquire(const Tensor& tensor, Hazards::Access access) override {
    inner_->acquire(tensor, access);
  }

  [[nodiscard]] int64_t workers(const Resolved& resolved) const override {
    return inner_->workers(resolved);
  }
  [[nodiscard]] bool can_reach(const Tensor& tensor) const override {
    return inner_->can_reach(tensor);
  }

  void copy(const Tensor& to, const Tensor& from) override {
    const std::size_t row = row_of(-1, "copy");
    // Between the host and a device, each byte crosses once.
    const int64_t bytes = (to.device() == from.device() ? 2 : 1) * to.bytes();
    if (runs_ == 1) count(row, {0, static_cast<double>(bytes)});
    time(row, [&] { inner_->copy(to, from); });
  }

  void launch(const plan::Launch& launch, const Resolved& resolved) override {
    // What is in no group moves elements: an append, or a copy to or from a view.
    if (launch.group < 0)
      return time(row_of(-1, "copy"), [&] { inner_->launch(launch, resolved); });
    const GroupInfo& group = groups_[launch.group];
    const std::size_t row = row_of(launch.group, group.name);
    // A custom call may take several launches.
    if (runs_ == 1 && launch.kernel == group.kernels.front())
      count(row, cost_of(group, workspace_.bindings()));
    time(row, [&] { inner_->launch(launch, resolved); });
  }

  void call(const plan::HostCall& call, std::span<const Tensor> operands,
            std::span<const Tensor> results) override {
    const bool is_group = call.group >= 0;
    const std::size_t row = row_of(call.group, is_group ? groups_[call.group].name : call.name);
    if (runs_ == 1)
      count(row, is_group ? cost_of(groups_[call.group], workspace_.bindings()) : Cost());
    time(row, [&] { inner_->call(call, operands, results); });
  }

  /// Of the run that has ended.
  [[nodiscard]] std::vector<Profile::Span> timeline() const {
    std::vector<Profile::Span> spans;
    for (const auto& [row, before, after] : laps_)
      spans.push_back({row, before->seconds_since(*start_), after->seconds_since(*before)});
    return spans;
  }

 private:
  struct Lap {
    std::size_t row;
    std::unique_ptr<Event> before;
    std::unique_ptr<Event> after;
  };

  [[nodiscard]] std::unique_ptr<Event> now() const {
    return stream_ ? stream_->record() : std::make_unique<HostEvent>();
  }

  void time(std::size_t row, const auto& work) {
    std::unique_ptr<Event> before = now();
    work();
    // A device's executor holds work back until it is told that no more is coming.
    inner_->end(/*wait=*/false);
    laps_.push_back({row, std::move(before), now()});
    inner_->begin(stream_);
  }

  std::size_t row_of(int group, const std::string& name) {
    const auto [entry, added] = positions_.try_emplace({group, name}, rows_.size());
    if (added) rows_.push_back({group, name});
    if (added && group >= 0) rows_.back().sources = groups_[group].sources;
    return entry->second;
  }

  void count(std::size_t row, const Cost& cost) {
    ++rows_[row].calls;
    rows_[row].cost.flops += cost.flops;
    rows_[row].cost.bytes += cost.bytes;
  }

  std::unique_ptr<Executor> inner_;
  const Workspace& workspace_;
  const std::vector<GroupInfo>& groups_;
  std::vector<Profile::Row>& rows_;
  std::map<std::pair<int, std::string>, std::size_t> positions_;
  int64_t runs_ = 0;
  Stream* stream_ = nullptr;
  std::unique_ptr<Event> start_;
  std::vector<Lap> laps_;
};

/// Of one call, or 0 for what is no tensor expression on a CPU.
double estimate_of(const GroupInfo& group, const Runner& runner, const Bindings& sizes) {
  const Target& target = runner.compilation()->target;
  const auto* fusion = group.node->as<op::Fusion>();
  const auto is_opaque = [](const Node& node) { return kind_of(node.op) == OpKind::kOpaque; };
  if (target.gpu || !fusion || std::ranges::any_of(fusion->body->nodes, is_opaque)) return 0;
  return cost::estimate_seconds(passes::with_sizes(*fusion->body, {sizes.begin(), sizes.end()}),
                                target, runner.executable().threads());
}

}  // namespace

Profile profile(const Runner& runner, std::span<const Tensor> inputs,
                std::chrono::milliseconds duration) {
  const std::unique_ptr<Workspace> workspace = runner.executable().new_workspace();
  if (runner.compilation() == nullptr)
    fail("a model that checks itself can't be profiled: give --check false");
  const std::vector<GroupInfo> groups = map_groups(*runner.compilation());
  const std::unique_ptr<Stream> stream = runner.device() ? runner.device()->new_stream() : nullptr;

  Profile result;
  auto owned = std::make_unique<Stopwatch>(*workspace, groups, result.rows);
  const Stopwatch& stopwatch = *owned;
  workspace->executor() = std::move(owned);
  const auto run = [&] {
    std::vector<Tensor> outputs(runner.outputs().size());
    workspace->run(inputs, outputs, stream.get());
    return stopwatch.timeline();
  };
  run();

  constexpr int64_t kLeastRuns = 3;
  constexpr int64_t kMostRuns = 10'000;
  std::map<std::size_t, std::vector<double>> samples;
  for (const auto end = Clock::now() + duration;
       result.runs < kLeastRuns || (result.runs < kMostRuns && Clock::now() < end);) {
    ++result.runs;
    result.timeline = run();
    for (const auto& [row, start, seconds] : result.timeline) {
      samples[row].resize(result.runs);
      samples[row].back() += seconds;
    }
  }

  double total = 0;
  for (auto& [row, seconds] : samples) {
    std::ranges::sort(seconds);
    total += result.rows[row].seconds = seconds[seconds.size() / 2];
  }
  for (Profile::Row& row : result.rows) row.share = total > 0 ? row.seconds / total : 0;
  for (Profile::Row& row : result.rows) {
    if (row.group < 0) continue;
    row.estimated_seconds = static_cast<double>(row.calls) *
                            estimate_of(groups[row.group], runner, workspace->bindings());
  }
  result.by_events = stream != nullptr;
  result.sizes = workspace->bindings();
  return result;
}

}  // namespace cinter::report
