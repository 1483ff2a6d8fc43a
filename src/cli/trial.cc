#include "cli/trial.h"

#include <fmt/format.h>

#include "api/load.h"
#include "base/error.h"
#include "cli/random_inputs.h"
#include "passes/specialize.h"

namespace cinter::cli {

Program program_given(const Source& source, const Options& options, const NamedTensors& given) {
  NamedTensors fixed;
  while (true) {
    try {
      return source.program_with(fixed, options);
    } catch (const NeedsRun& need) {
      const std::size_t before = fixed.size();
      for (const std::string& name : need.values) {
        if (given.contains(name)) fixed.emplace(name, given.at(name));
      }
      if (fixed.size() == before) throw;
    }
  }
}

Trial::Trial(const Request& request, Options options)
    : source_(Source::open(request.path)), options_(std::move(options)) {
  // A library shows only its signature, so --dim and --shape are for the inputs alone.
  if (is_library()) {
    ports_ = passes::specialize(source_.library()->signature(), std::exchange(options_.dims, {}),
                                std::exchange(options_.shapes, {}));
  }
  impl_ = std::make_shared<Model::Impl>(source_, options_, start_);
  std::vector<std::string> names;
  for (const TensorInfo& input : impl_->inputs) names.push_back(input.name);
  for (const TensorInfo& input : impl_->optional_inputs) names.push_back(input.name);
  inputs_ = with_scalars(read_inputs(request, names), impl_->declared);
  for (const Port& port : ports_ ? ports_->ports(ports_->inputs) : std::vector<Port>()) {
    if (inputs_.contains(port.name))
      std::ignore = bind_inputs({&port, 1}, {&inputs_[port.name], 1});
  }
}

Trial::Trial(const Model& model, NamedTensors inputs)
    : source_(impl_of(model).source()),
      options_(impl_of(model).options()),
      inputs_(with_scalars(std::move(inputs), impl_of(model).declared)) {
  expect_program();
  options_.cache = options_.verbose = false;
  options_.check = "false";
  impl_ = std::make_shared<Model::Impl>(source_, options_, start_);
}

Model Trial::variant(const std::function<void(Options&)>& change) const {
  Options changed = options_;
  changed.verbose = false;
  change(changed);
  return load(source_, changed, Clock::now());
}

void Trial::retry(const NamedTensors& feeds, const Attempt& attempt) const {
  const auto under = [&](const Assumptions& assumed) {
    attempt(impl_->arrange(feeds, {}, assumed), [&] { return impl_->program_for(feeds, assumed); });
  };
  impl_->retry(under, feeds);
}

void Trial::expect_program() const {
  if (is_library()) std::ignore = source_.program();
}

void Trial::with_inputs(bool random, const std::function<void()>& use) {
  std::vector<std::string> missing;
  for (const TensorInfo& input : impl_->inputs) {
    if (!inputs_.contains(input.name)) missing.push_back(input.name);
  }
  if (missing.empty()) return use();

  const std::string names = fmt::format("'{}'", fmt::join(missing, "', '"));
  if (!random) fail("missing input {}: give --input NAME=FILE.npy, or --random-inputs", names);
  try {
    const Program program = ports_ ? *ports_ : program_given(source_, options_, inputs_);
    inputs_.merge(random_inputs(program, inputs_, is_library()));
  } catch (const NeedsRun& need) {
    fail("{}: give --input NAME=FILE.npy for {}", need.what(), names);
  }
  try {
    use();
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::kBadInput) throw;
    throw Error(fmt::format("{} (with random values for {}: give --input NAME=FILE.npy instead)",
                            error.what(), names),
                error.kind());
  }
}

std::shared_ptr<const Runner> Trial::runner() const {
  // There is none for a model that needs a run, and its program then says why.
  if (!impl_->runner()) std::ignore = impl_->program();
  return impl_->runner();
}

report::Profile Trial::profile() const {
  report::Profile measured;
  const auto attempt = [&](const Assumptions& assumed) {
    const Model::Impl::Call arranged = impl_->arrange(inputs_, {}, assumed);
    measured = report::profile(*arranged.runner, arranged.inputs, std::chrono::seconds(1));
  };
  impl_->retry(attempt, inputs_);
  return measured;
}

}  // namespace cinter::cli
