// Runs a model with accuracy checks, at three levels. Each fusion group is compared with its own
// ops run one by one (passes/insert_checks.h, judge.h). The compiler's graph passes are compared
// with the unrewritten program, a layer at a time (rewrites.h). The caller's passes, and with
// `deep` most others too, are compared by interpreting the whole program (history.h). For example,
// a kernel for exp(x) + y that differs from an exp kernel followed by an add kernel, by more than
// rounding, is reported with its group and the first element that differs.

#include "check/checker.h"

#include <algorithm>
#include <cstdio>
#include <map>
#include <utility>

#include "base/error.h"
#include "base/progress.h"
#include "check/history.h"
#include "check/judge.h"
#include "check/reproducer.h"
#include "check/rewrites.h"
#include "check/wording.h"
#include "host/assertion.h"
#include "passes/half_floats.h"
#include "passes/winograd.h"

namespace cinter::check {
namespace {

using passes::Subject;
using Verdict = CheckedGroup::Verdict;

/// What became of one group, or of a pass that fails. A pass has no subject.
struct Ruling {
  const Subject* subject;
  const Evidence* evidence;
  Verdict verdict;
  std::optional<CheckFailure> failure;
  std::optional<CheckFailure> overflow = {};
};
using Listener = std::function<void(const Ruling&)>;

class CheckedRunner : public Runner {
 public:
  /// Weights are prepared here, so the listener is first called before this returns.
  CheckedRunner(const Program& program, Options options, const Settings& settings,
                Listener listener)
      : Runner(program),
        settings_(settings),
        target_(options.device ? options.device->info().name : options.target),
        tf32_(options.tf32),
        listener_(std::move(listener)),
        history_(program) {
    Program meaning = program;
    options.dump = [&, theirs = options.dump](std::string_view pass, const Program& after) {
      const bool changes_precision =
          pass == passes::kLowerPrecision || pass == passes::kComputeInF32;
      if (changes_precision) meaning = after;
      // The caller's passes can only be checked on the whole program. Winograd is left out even
      // with `deep`, since its error must be judged against each layer's own magnitudes.
      const bool is_checked = std::ranges::count(options.passes, pass, &GraphPass::name) > 0 ||
                              (settings.deep && !changes_precision && pass != passes::kWinograd);
      // After "fuse" the program has two phases, so `instrument` below records that one.
      if (pass != "fuse") history_.add(std::string(pass), {{}, after}, is_checked);
      if (theirs) theirs(pass, after);
    };
    const auto instrument = [&](const passes::Phases& fused, const Target& target,
                                const fusion::KernelNames& names) {
      history_.add("fuse", fused, settings.deep);
      const auto tolerance = [&](DType dtype) { return settings.tolerance(dtype); };
      return passes::insert_checks(fused, target, names, tolerance, subjects_);
    };
    inner_ = make_runner(program, options, instrument,
                         [this](const plan::HostCall& call) { return judge_for(call); });
    const Options own_passes{.target = options.target,
                             .device = inner_->device(),
                             .threads = options.threads,
                             .fuse = options.fuse,
                             .skip = options.skip};
    rewrites_.emplace(meaning, own_passes, [this](const Finding& finding, const Subject& subgraph) {
      blame_pass(finding, &subgraph);
    });
  }

  Usage run(std::span<const Tensor> inputs, std::span<Tensor> outputs,
            Stream* stream) const override {
    const Usage usage = inner_->run(inputs, outputs, stream);
    rewrites_.value().run(inputs, stream);
    if (const std::optional<Finding> finding = history_.first_change(inputs, settings_))
      blame_pass(*finding, nullptr);
    return usage;
  }
  [[nodiscard]] Usage expected_usage() const override { return inner_->expected_usage(); }
  [[nodiscard]] std::string explain(std::string_view stage) const override {
    return inner_->explain(stage);
  }
  [[nodiscard]] const Executable& executable() const override { return inner_->executable(); }
  [[nodiscard]] std::shared_ptr<Device> device() const override { return inner_->device(); }

  [[nodiscard]] const std::vector<Subject>& subjects() const { return subjects_; }
  [[nodiscard]] const std::string& target() const { return target_; }

 private:
  void blame_pass(const Finding& finding, const Subject* subgraph) const {
    listener_(
        {nullptr, nullptr, Verdict::kFailed, failure_of(finding, subgraph, target_, settings_)});
  }

  [[nodiscard]] HostFunction judge_for(const plan::HostCall& call) const {
    const auto subject = std::ranges::find(subjects_, call.message, &Subject::message);
    if (subject == subjects_.end() || !call.source.empty()) return nullptr;
    return [this, &subject = *subject](std::span<const Tensor> operands, std::span<const Tensor>) {
      const Evidence evidence(subject, operands);
      const auto [verdict, finding, overflow] = judge(subject, evidence, settings_, tf32_);
      if (settings_.dump) std::fputs(dump_of(subject, evidence, verdict).c_str(), stderr);
      const auto worded = [&](const std::optional<Finding>& x) {
        return x ? std::optional(failure_of(*x, &subject, target_, settings_)) : std::nullopt;
      };
      listener_({&subject, &evidence, verdict, worded(finding), worded(overflow)});
    };
  }

  Settings settings_;
  std::string target_;
  bool tf32_;
  Listener listener_;
  History history_;
  std::vector<Subject> subjects_;
  std::unique_ptr<Runner> inner_;
  std::optional<RewriteCheck> rewrites_;
};

bool is_interpreted(const Options& options) {
  return options.target == "reference" && !options.device;
}

}  // namespace

std::unique_ptr<Runner> make_checked_runner(const Program& program, const Options& options,
                                            const Settings& settings) {
  if (is_interpreted(options)) return make_runner(program, options);
  const auto raise = [only_warning = settings.only_warning](const Ruling& ruling) {
    if (ruling.failure) raise_mismatch(ruling.failure->message, only_warning);
  };
  return std::make_unique<CheckedRunner>(program, options, settings, raise);
}

struct Checker::State {
  Options options;
  Settings settings;
  std::filesystem::path repro_dir;
  CheckReport report = {};
  std::map<int, Verdict> verdicts = {};
  std::map<int, Case> cases = {};
  std::unique_ptr<CheckedRunner> runner = {};

  void note(const Ruling& ruling) {
    const auto& [subject, evidence, verdict, failure, overflow] = ruling;
    if (subject == nullptr) {
      // A pass that is wrong in one layer is wrong in many.
      const auto blames_it = [&](const CheckFailure& other) {
        return other.group < 0 && other.pass == ruling.failure.value().pass;
      };
      if (std::ranges::none_of(report.failures, blames_it))
        report.failures.push_back(failure.value());
      return;
    }
    if (runner) {
      Progress::report(static_cast<double>(subject->id) /
                       static_cast<double>(runner->subjects().size()));
    }
    if (overflow && report.first_overflow.empty()) {
      report.first_overflow =
          fmt::format("node '{}' of group {} makes {} at [{}]", overflow->output, subject->id,
                      overflow->actual, fmt::join(overflow->index, ", "));
    }
    // In a loop, a group is judged many times. Its worst verdict and its first failure stand.
    Verdict& worst = verdicts.try_emplace(subject->id, Verdict::kClose).first->second;
    if (worst == Verdict::kFailed) return;
    if (verdict != Verdict::kClose) worst = verdict;
    if (!failure) return;
    report.failures.push_back(*failure);
    if (repro_dir.empty() || !subject->body) return;
    std::vector<Tensor> operands;
    for (const Tensor& operand : evidence->operands) operands.push_back(operand.clone());
    cases.emplace(subject->id, make_case(*subject->body, std::move(operands), evidence->sizes));
  }
};

Checker::Checker(const Program& program, Options options, Settings settings,
                 std::filesystem::path repro_dir)
    : state_(std::make_unique<State>(State{std::move(options), settings, std::move(repro_dir)})) {
  if (is_interpreted(state_->options)) fail("the reference target has no kernels to check");
  const Progress progress("compiling the check");
  state_->runner =
      std::make_unique<CheckedRunner>(program, state_->options, settings,
                                      [state = state_.get()](const Ruling& x) { state->note(x); });
}

Checker::~Checker() = default;

bool Checker::add(std::span<const Tensor> inputs) {
  const Progress progress("checking");
  std::vector<Tensor> outputs(state_->runner->outputs().size());
  try {
    state_->runner->run(inputs, outputs, nullptr);
  } catch (const Error&) {
    // Wrong values can cause a bad index or size later. The mismatch is then the real failure.
    if (state_->report.ok()) throw;
  }
  return state_->report.ok();
}

CheckReport Checker::report() const {
  const Progress progress("shrinking what failed");
  const CheckedRunner& runner = *state_->runner;
  const Options& options = state_->options;
  const std::map<int, Case>& cases = state_->cases;
  std::map<int, Verdict> verdicts = state_->verdicts;
  CheckReport report = state_->report;
  report.precision = options.precision;
  report.target = runner.target();
  for (const Subject& subject : runner.subjects()) {
    report.groups.push_back({subject.id, subject.kernel, subject.nodes,
                             verdicts.try_emplace(subject.id, Verdict::kUnchecked).first->second});
  }
  for (CheckFailure& failure : report.failures) {
    if (!cases.contains(failure.group)) continue;
    Settings own = state_->settings;
    own.dump = own.only_warning = false;
    own.deep = failure.kind == CheckFailure::Kind::kOp;
    const auto fails = [&](const Case& part, const Options& how) {
      const CheckReport again = run_check(part.program, how, own, part.inputs);
      return std::ranges::count(again.failures, failure.kind, &CheckFailure::kind) > 0;
    };
    const Subject& subject = runner.subjects()[failure.group];
    failure.reproducer =
        write_reproducer(cases.at(subject.id), !subject.in_library, options, own, fails,
                         state_->repro_dir / fmt::format("group{}", subject.id));
  }
  return report;
}

CheckReport run_check(const Program& program, const Options& options, const Settings& settings,
                      std::span<const Tensor> inputs, const std::filesystem::path& repro_dir) {
  Checker checker(program, options, settings, repro_dir);
  checker.add(inputs);
  return checker.report();
}

}  // namespace cinter::check
