#include "cli/trial.h"

#include <fmt/format.h>

#include "base/error.h"
#include "cinter/builder.h"
#include "cli/random_inputs.h"
#include "passes/specialize.h"

namespace cinter::cli {

Trial::Trial(const Request& request, Options options) {
  const auto start = Clock::now();
  const Source source = Source::open(request.path);
  // A library shows only its ports, so --dim and --shape are for the random inputs alone.
  if (source.library()) {
    Builder builder;
    for (const auto& [name, dtype, shape] : source.declarations().inputs) {
      std::vector<Builder::Size> sizes;
      for (const auto& size : shape)
        std::visit([&](const auto& x) { sizes.emplace_back(x); }, size);
      builder.input(name, dtype, sizes);
    }
    ports_ = passes::specialize(builder.program(), std::exchange(options.dims, {}),
                                std::exchange(options.shapes, {}));
  }
  impl_ = std::make_shared<Model::Impl>(source, std::move(options), start);
  std::vector<std::string> names;
  for (const TensorInfo& input : impl_->inputs) names.push_back(input.name);
  for (const TensorInfo& input : impl_->optional_inputs) names.push_back(input.name);
  inputs_ = read_inputs(request, names);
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
    inputs_.merge(random_inputs(ports_ ? *ports_ : impl_->program(), inputs_));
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
  const Model::Impl::Call arranged = call();
  return report::profile(*arranged.runner, arranged.inputs, std::chrono::seconds(1));
}

}  // namespace cinter::cli
