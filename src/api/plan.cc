#include "cinter/plan.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "api/model_impl.h"
#include "base/error.h"
#include "base/overloaded.h"

namespace cinter {
namespace {

std::vector<Instruction> steps_of(const plan::Plan& plan) {
  using Kind = Instruction::Kind;
  std::vector<Instruction> steps;
  const auto add = [&](Kind kind, std::string name = "", std::vector<std::string> sources = {}) {
    steps.push_back({kind, std::move(name), std::move(sources)});
  };
  for (const plan::Instruction& instruction : plan.main.body) {
    match(
        instruction.form,
        [&](const plan::Launch& i) { add(Kind::kKernel, plan.kernels[i.kernel], i.sources); },
        [&](const plan::HostCall& i) {
          add(Kind::kCustomCall, i.name, std::vector(i.source.empty() ? 0 : 1, i.source));
        },
        [&](const plan::Copy&) { add(Kind::kCopy); }, [&](const plan::If&) { add(Kind::kIf); },
        [&](const plan::While&) { add(Kind::kWhile); }, [](const auto&) {});
  }
  return steps;
}

}  // namespace

class Plan::Impl {
 public:
  explicit Impl(std::shared_ptr<Model::Impl> model) : model_(std::move(model)) {
    if (const auto compiled = model_->runner()) use(compiled);
  }

  void bind(std::string_view name, const Tensor& tensor) {
    const bool is_input = model_->has_input(name);
    if (!is_input && std::ranges::count(model_->outputs, name, &TensorInfo::name) == 0)
      fail("the model has no input or output '{}'", name);
    (is_input ? feeds_ : out_).insert_or_assign(std::string(name), tensor);
    call_.reset();
    position = 0;
  }

  void validate() {
    retry([&] { workspace_->validate(call_->inputs, call_->outputs); });
  }

  bool advance(std::size_t count, Stream* stream) {
    bool has_more = false;
    retry([&] { has_more = advance_workspace(count, stream); });
    return has_more;
  }

  [[nodiscard]] NamedTensors outputs() const {
    NamedTensors named;
    for (std::size_t i = 0; i < results_.size(); ++i) {
      if (results_[i].data() != nullptr && (position == 0 || workspace_->has_written(i)))
        named.emplace(model_->outputs[i].name, results_[i]);
    }
    return named;
  }

  std::shared_ptr<const Runner> runner;
  std::vector<Instruction> instructions;
  std::size_t position = 0;

 private:
  void use(const std::shared_ptr<const Runner>& suited) {
    workspace_ = suited->executable().new_workspace();
    runner = suited;
    instructions = steps_of(runner->executable().plan());
  }

  /// Where the data calls for another compilation, that one starts from its first instruction.
  void retry(const std::function<void()>& action) {
    const auto attempt = [&](const Assumptions& assumed) {
      if (!call_ || assumed != assumed_) arrange(assumed);
      action();
    };
    model_->retry(attempt, call_ ? assumed_ : model_->first_guess(), [&] { return feeds_; });
  }

  void arrange(const Assumptions& assumed) {
    Model::Impl::Call call = model_->arrange(feeds_, out_, assumed);
    if (call.runner != runner) use(call.runner);
    call_ = std::move(call);
    assumed_ = assumed;
    position = 0;
  }

  bool advance_workspace(std::size_t count, Stream* stream) {
    try {
      if (position == 0) {
        results_ = call_->outputs;
        workspace_->start(call_->inputs, results_);
      }
      const bool has_more = workspace_->advance(count, stream);
      position = has_more ? position + count : 0;
      model_->record(workspace_->usage());
      return has_more;
    } catch (...) {
      workspace_ = runner->executable().new_workspace();
      position = 0;
      results_.clear();
      throw;
    }
  }

  std::shared_ptr<Model::Impl> model_;
  NamedTensors feeds_;
  NamedTensors out_;
  std::optional<Model::Impl::Call> call_;  ///< Absent after each change to those two.
  Assumptions assumed_;                    ///< Those of `call_`.
  std::vector<Tensor> results_;
  std::unique_ptr<Workspace> workspace_;
};

Plan Model::plan() const { return Plan(std::make_unique<Plan::Impl>(impl_)); }

Plan::Plan(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Plan::Plan(Plan&&) noexcept = default;
Plan& Plan::operator=(Plan&&) noexcept = default;
Plan::~Plan() = default;

const std::vector<Instruction>& Plan::instructions() const { return impl_->instructions; }

std::string to_string(const Plan& plan) {
  return plan.impl_->runner ? plan.impl_->runner->explain("plan") : "";
}

void Plan::bind(std::string_view name, const Tensor& tensor) { impl_->bind(name, tensor); }

void Plan::validate() { impl_->validate(); }

void Plan::run(Stream* stream) { impl_->advance(SIZE_MAX, stream); }

bool Plan::step(Stream* stream) { return impl_->advance(1, stream); }

std::size_t Plan::position() const { return impl_->position; }

NamedTensors Plan::outputs() const { return impl_->outputs(); }

}  // namespace cinter
