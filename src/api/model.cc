#include "cinter/model.h"

#include <algorithm>
#include <utility>

#include "api/load.h"
#include "api/model_impl.h"
#include "api/scope.h"
#include "base/large_stack.h"
#include "base/watch.h"
#include "check/precision.h"
#include "driver/backend.h"
#include "driver/explain.h"
#include "driver/options.h"
#include "driver/pipeline.h"
#include "graph/mapped_weights.h"
#include "passes/specialize.h"

namespace cinter {

const std::vector<TensorInfo>& Model::inputs() const { return impl_->inputs; }

const std::vector<TensorInfo>& Model::outputs() const { return impl_->outputs; }

const std::vector<TensorInfo>& Model::optional_inputs() const { return impl_->optional_inputs; }

const std::vector<TensorInfo>& Model::declared_outputs() const { return impl_->declared.outputs; }

const std::map<std::string, std::string>& Model::origin() const { return impl_->declared.origin; }

const std::map<std::string, std::string>& Model::metadata() const {
  return impl_->declared.metadata;
}

std::vector<Tensor> Model::run(const NamedTensors& inputs, const NamedTensors& out, Stream* stream,
                               const RunLimits& limits) const {
  const Watch watch(limits);
  Impl::Call call;
  const auto attempt = [&](const Assumptions& assumed) {
    call = impl_->arrange(inputs, out, assumed);
    impl_->record(call.runner->run(call.inputs, call.outputs, stream));
  };
  impl_->retry(attempt, inputs);
  enforce(limits);
  return std::move(call.outputs);
}

void run_into(const Model& model, const NamedTensors& inputs, const OutputAllocator& allocate) {
  Model::Impl& impl = impl_of(model);
  Model::Impl::Call call;
  std::vector<Tensor> places(impl.outputs.size());
  std::vector<bool> is_placed(places.size());
  const auto place = [&](std::size_t i, const std::vector<int64_t>& shape) {
    if (!is_placed[i])
      places[i] = Tensor::view(call.runner->outputs()[i].type.dtype, shape, allocate(i, shape));
    is_placed[i] = true;
  };
  const auto attempt = [&](const Assumptions& assumed) {
    call = impl.arrange(inputs, {}, assumed);
    const auto shapes = impl.certain_output_shapes(call);
    for (std::size_t i = 0; shapes && i < shapes->size(); ++i) {
      if (std::ranges::any_of((*shapes)[i], [](int64_t size) { return size <= 0; })) continue;
      place(i, (*shapes)[i]);
      call.outputs[i] = places[i];
    }
    impl.record(call.runner->run(call.inputs, call.outputs, nullptr));
  };
  impl.retry(attempt, inputs);
  for (std::size_t i = 0; i < places.size(); ++i) {
    const Tensor& made = call.outputs[i];
    place(i, made.shape());
    if (made.data() != places[i].data()) std::copy_n(made.data(), made.bytes(), places[i].data());
  }
}

void Model::run(Scope& scope) const {
  NamedTensors feeds;
  for (const TensorInfo& input : inputs()) feeds.emplace(input.name, scope.get(input.name));
  std::vector<ValueId> places;
  for (const TensorInfo& output : outputs())
    places.push_back(scope.variables_->table.at(output.name));
  const std::vector<Tensor> results = run(feeds);
  for (std::size_t i = 0; i < results.size(); ++i)
    scope.tensors_[places[i]] = results[i].to(scope.device());
}

CheckReport Model::check(const NamedTensors& inputs, std::string_view settings,
                         const std::filesystem::path& repro_dir) const {
  return on_large_stack([&] { return impl_->check(inputs, settings, repro_dir); });
}

Program Model::program() const {
  return on_large_stack([&] { return apart_from_its_files(impl_->program()); });
}

std::shared_ptr<Device> Model::device() const { return impl_->device(); }

std::string Model::explain(std::string_view stage) const {
  return on_large_stack([&] { return impl_->explain(stage); });
}

Stats Model::stats() const { return impl_->stats(); }

void Model::release_memory() const { impl_->release_memory(); }

Model::Impl& impl_of(const Model& model) { return *model.impl_; }

int64_t memory_limit_of(const Model& model) { return impl_of(model).memory_limit(); }

Model with_outputs(const Model& model, std::vector<std::string> outputs) {
  Options options = impl_of(model).options();
  options.outputs = std::move(outputs);
  return load(impl_of(model).source(), options, Clock::now());
}

bool is_library(const Model& model) { return impl_of(model).source().library() != nullptr; }

const Declarations& declarations_of(const Model& model) { return impl_of(model).declared; }

PackedSource pack(const Model& model) { return impl_of(model).pack(); }

Model load(const Source& source, const Options& options, Clock::time_point start) {
  return on_large_stack(
      [&] { return Model(std::make_shared<Model::Impl>(source, options, start)); });
}

Model compile(Program program, const Options& options) {
  const Clock::time_point start = Clock::now();
  return on_large_stack([&] { return load(Source(std::move(program)), options, start); });
}

std::string explain(Program program, std::string_view stage, const Options& options) {
  refuse_options(options, {OptionKind::kRun}, "explaining a program does not run it");
  return on_large_stack([&] {
    program = Source(std::move(program)).program(options);
    expect_applicable(options, program);
    if (options.verbose) check::print_weights(program, options);
    return explain_imported(std::move(program), stage, options);
  });
}

std::string explain_imported(Program program, std::string_view stage, const Options& options) {
  if (options.target == "reference") return make_runner(program, options)->explain(stage);
  std::optional<Target> target = options.device ? std::nullopt : typical_gpu(options.target);
  if (!target) target = Backend::chosen_by(options).target;
  if (target->gpu) target->gpu->tf32 = options.tf32;
  // The graph's text must stand for the whole model, and not just for its usual sizes.
  if (stage == "graph") return to_string(optimize(std::move(program), options));
  return explain(lower_to_loops(passes::assume_no_broadcasting(program), *target, options), stage);
}

Program read(const std::filesystem::path& path, const Options& options) {
  refuse_options(options, {OptionKind::kCompile, OptionKind::kThreads, OptionKind::kRun},
                 "reading a program does not compile it");
  return on_large_stack([&] { return apart_from_its_files(Source::open(path).program(options)); });
}

Model load(const std::filesystem::path& path, const Options& options) {
  const Clock::time_point start = Clock::now();
  return on_large_stack([&] { return load(Source::open(path), options, start); });
}

Model load(std::span<const std::byte> bytes, const Options& options) {
  const Clock::time_point start = Clock::now();
  return on_large_stack([&] { return load(Source::from_onnx(bytes), options, start); });
}

}  // namespace cinter
