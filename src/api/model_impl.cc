#include "api/model_impl.h"

#include <algorithm>

#include <fmt/format.h>

#include "api/load.h"
#include "base/error.h"
#include "base/large_stack.h"
#include "base/progress.h"
#include "base/watch.h"
#include "check/checker.h"
#include "check/precision.h"
#include "driver/backend.h"
#include "driver/options.h"
#include "driver/pipeline.h"
#include "passes/specialize.h"

namespace cinter {
namespace {

bool has_port(const auto& ports, std::string_view name) {
  return std::ranges::any_of(ports, [&](const auto& port) { return port.name == name; });
}

std::string names_of(const std::vector<TensorInfo>& ports) {
  std::vector<std::string> names;
  for (const TensorInfo& port : ports) names.push_back(fmt::format("'{}'", port.name));
  return names.empty() ? "none" : fmt::format("{}", fmt::join(names, ", "));
}

std::string type_of(const Port& port) { return to_string(port.type); }

std::string type_of(const TensorInfo& port) {
  std::vector<std::string> sizes;
  for (const auto& size : port.shape)
    sizes.push_back(std::visit([](const auto& x) { return fmt::format("{}", x); }, size));
  return fmt::format("{}[{}]", name_of(port.dtype), fmt::join(sizes, ", "));
}

std::vector<Tensor> in_order(const auto& ports, const NamedTensors& feeds) {
  std::vector<Tensor> tensors;
  tensors.reserve(ports.size());
  for (const auto& port : ports) {
    const auto found = feeds.find(port.name);
    if (found == feeds.end()) fail("input '{}' is missing: expected {}", port.name, type_of(port));
    tensors.push_back(found->second);
  }
  return tensors;
}

/// The program that assumes no broadcasting between dynamic sizes, unless `feeds` contradict that.
Program tightest(const Program& program, const NamedTensors& feeds) {
  const Program tight = passes::assume_no_broadcasting(program);
  const std::vector<Port> ports = tight.ports(tight.inputs);
  return fits(ports, in_order(ports, feeds)) ? tight : program;
}

void expect_usable(const NamedTensors& tensors, const std::shared_ptr<Device>& device) {
  for (const auto& [name, tensor] : tensors) {
    if (tensor.data() == nullptr && (tensor.size() > 0 || tensor.rank() == 0))
      fail("the tensor for '{}' has no elements", name);
    if (tensor.device() && tensor.device() != device) {
      fail("'{}' lies on the device '{}', where the model does not run", name,
           tensor.device()->info().name);
    }
  }
}

/// The other options may name nodes that a probe lacks.
Options for_a_probe(const Options& options) {
  return {.target = options.target,
          .device = options.device,
          .threads = options.threads,
          .memory_limit = options.memory_limit,
          .cache = options.cache};
}

}  // namespace

Model::Impl::Impl(Source source, Options options, Clock::time_point start)
    : declared(source.declarations()),
      optional_inputs(describe(source.optional_inputs())),
      source_(std::move(source)),
      options_(std::move(options)),
      check_(check::choose_settings(options_.check)) {
  if (options_.memory_limit < 0) fail("the memory limit is {} bytes", options_.memory_limit);
  if (const ExportedLibrary* library = source_.library()) {
    if (check_) fail("an exported library can't be checked: check the model that it came from");
    usual_ = library->open(options_);
    inputs = declared.inputs;
    outputs = declared.outputs;
    return;
  }
  const Progress progress;
  try {
    const Imported imported = source_.import(options_, nullptr);
    const Program& whole = imported.program;
    usual_assumed_ = latest_assumed_ = imported.assumed;
    asks_questions_ = imported.questions > 0;
    inputs = describe(whole.ports(whole.inputs));
    outputs = describe(whole.ports(whole.outputs));
    usual_ = compile(passes::assume_no_broadcasting(whole));
    options_.device = usual_->device();
    equals_ = find_aliased_dims(usual_->inputs());
    assumes_more_ = equals_.size() > find_aliased_dims(whole.ports(whole.inputs)).size();
    record(usual_->expected_usage());
    stats_.compilations = 1;
  } catch (const NeedsRun&) {
    if (!describe_as_declared()) throw;
    asks_questions_ = true;
    // What is wrong with the options need not wait for a run.
    std::ignore = thread_count(options_.threads);
    expect_consistent(options_);
    if (options_.target != "reference")
      options_.device = Backend::named(options_.target, options_.device).device;
  }
  stats_.compile_seconds = seconds_since(start);
}

bool Model::Impl::describe_as_declared() {
  inputs = declared.inputs;
  outputs = options_.outputs.empty() ? declared.outputs : std::vector<TensorInfo>();
  for (const std::string& name : options_.outputs) {
    const auto output = std::ranges::find(declared.outputs, name, &TensorInfo::name);
    if (output == declared.outputs.end()) return false;
    outputs.push_back(*output);
  }
  return declared.has_all_outputs && options_.keep.empty() && !options_.keep_all;
}

Model::Impl::Call Model::Impl::arrange(const NamedTensors& feeds, const NamedTensors& out,
                                       const Assumptions& assumed) {
  for (const auto& [name, tensor] : feeds) {
    if (tensor.rank() > 0 && tensor.size() == 1 && declared.scalars.contains(name))
      return arrange(with_scalars(feeds, declared), out, assumed);
    if (!has_input(name)) fail("there is no input '{}': the inputs are {}", name, names_of(inputs));
  }
  expect_usable(feeds, device());
  expect_usable(out, device());
  Call call{usual_, in_order(inputs, feeds), destinations(feeds, out)};
  if (!usual_ || feeds.size() > inputs.size() || differ(equals_, call.inputs) ||
      assumed != usual_assumed_) {
    const std::shared_ptr<const Specialization> special = specialization_for(feeds, assumed);
    if (!special) return {};
    call.runner = special->runner;
    call.inputs = in_order(call.runner->inputs(), feeds);
  }
  if (has_specializations_) release_idle_runners(call.runner);
  return call;
}

void Model::Impl::release_idle_runners(const std::shared_ptr<const Runner>& runner) {
  // It outlives the lock, since it may be the last to hold a caller's callbacks.
  std::shared_ptr<const Runner> idle;
  {
    const std::lock_guard lock(specializations_mutex_);
    if (calls_ == 0 && usual_) latest_calls_[usual_] = 0;
    latest_calls_[runner] = ++calls_;
    const auto oldest =
        std::ranges::min_element(latest_calls_, {}, [](const auto& entry) { return entry.second; });
    if (calls_ - oldest->second <= kIdleRuns) return;
    idle = latest_calls_.extract(oldest).key().lock();
  }
  if (idle) idle->release_memory();
}

std::shared_ptr<const Model::Impl::Shapes> Model::Impl::certain_output_shapes(const Call& call) {
  if (asks_questions_ || check_) return nullptr;
  auto& [mutex, runner, from, to] = latest_shapes_;
  const std::lock_guard lock(mutex);
  if (runner.lock() == call.runner && std::ranges::equal(from, call.inputs, {}, {}, &Tensor::shape))
    return to;
  to = std::make_shared<const Shapes>(
      output_shapes(call.runner->executable().plan().main, call.inputs));
  runner = call.runner;
  from.clear();
  for (const Tensor& input : call.inputs) from.push_back(input.shape());
  return to;
}

bool Model::Impl::has_input(std::string_view name) const {
  return has_port(inputs, name) || has_port(optional_inputs, name);
}

CheckReport Model::Impl::check(const NamedTensors& feeds, std::string_view settings,
                               const std::filesystem::path& repro_dir) {
  const std::optional<check::Settings> chosen =
      settings.empty() ? check_.value_or(check::Settings()) : check::choose_settings(settings);
  if (!chosen) fail("a check can't be run with the settings '{}'", settings);
  CheckReport report;
  const auto attempt = [&](const Assumptions& assumed) {
    const Program program = program_for(feeds, assumed);
    const std::vector<Tensor> tensors = arrange(feeds, {}, assumed).inputs;
    report = check::run_check(program, options_, *chosen, tensors, repro_dir);
    if (report.ok()) check::measure_precision(program, options_, tensors, report);
  };
  retry(attempt, feeds);
  return report;
}

Program Model::Impl::program_for(const NamedTensors& feeds, const Assumptions& assumed) {
  const bool is_usual = arrange(feeds, {}, assumed).runner == usual_;
  const NamedTensors exact = with_scalars(feeds, declared);
  return tightest(is_usual ? program() : specialization_for(exact, assumed)->imported.program,
                  exact);
}

std::shared_ptr<const Model::Impl::Specialization> Model::Impl::latest_specialization() const {
  const std::lock_guard lock(specializations_mutex_);
  const auto latest = std::ranges::find_if(
      specializations_, [](const auto& s) { return !s->imported.assumed.probe; });
  return latest == specializations_.end() ? nullptr : *latest;
}

std::shared_ptr<const Runner> Model::Impl::runner() const {
  const std::shared_ptr<const Specialization> latest = usual_ ? nullptr : latest_specialization();
  return latest ? latest->runner : usual_;
}

Program Model::Impl::program() const {
  const std::shared_ptr<const Specialization> latest = usual_ ? nullptr : latest_specialization();
  return latest ? latest->imported.program : source_.program(options_);
}

std::unique_ptr<Runner> Model::Impl::compile(const Program& program) const {
  expect_applicable(options_, program);
  if (options_.verbose && stats().compilations == 0) check::print_weights(program, options_);
  return check_ ? check::make_checked_runner(program, options_, *check_)
                : make_runner(program, options_);
}

void Model::Impl::record(const Usage& usage) {
  const std::lock_guard lock(stats_mutex_);
  stats_.kernels = usage.launches;
  stats_.arena_bytes = usage.arena_bytes;
  stats_.scratch_bytes = usage.scratch_bytes;
}

std::string Model::Impl::explain(std::string_view stage) const {
  const std::shared_ptr<const Runner> compiled = runner();
  // The text must stand for the whole model, and not just for its usual sizes.
  if (!compiled || (stage == "graph" && (assumes_more_ || !usual_)))
    return to_string(optimize(program(), options_));
  // The groups must have the ids that a check gives them, so the check's own are left out.
  if (stage == "dot" && check_) return explain_imported(program(), stage, options_);
  return compiled->explain(stage);
}

void Model::Impl::release_memory() const {
  if (usual_) usual_->release_memory();
  const std::lock_guard lock(specializations_mutex_);
  for (const auto& special : specializations_) special->runner->release_memory();
}

Stats Model::Impl::stats() const {
  const std::lock_guard lock(stats_mutex_);
  return stats_;
}

std::vector<Model::Impl::AliasedDims> Model::Impl::find_aliased_dims(
    const std::vector<Port>& inputs) {
  std::map<Symbol, std::pair<std::size_t, std::size_t>> first;
  std::vector<AliasedDims> pairs;
  for (std::size_t input = 0; input < inputs.size(); ++input) {
    for (std::size_t axis = 0; axis < inputs[input].type.shape.size(); ++axis) {
      const std::optional<Symbol> symbol = as_symbol(inputs[input].type.shape[axis]);
      if (!symbol) continue;
      const auto [entry, added] = first.try_emplace(*symbol, input, axis);
      if (!added) pairs.push_back({input, axis, entry->second.first, entry->second.second});
    }
  }
  return pairs;
}

std::vector<Tensor> Model::Impl::destinations(const NamedTensors& feeds,
                                              const NamedTensors& out) const {
  const std::vector<TensorInfo>& ports = outputs;
  std::vector<Tensor> results(ports.size());
  for (const auto& [name, tensor] : out) {
    const auto port = std::ranges::find(ports, name, &TensorInfo::name);
    if (port == ports.end())
      fail("there is no output '{}': the outputs are {}", name, names_of(ports));
    for (const NamedTensors* others : {&feeds, &out}) {
      for (const auto& [other_name, other] : *others) {
        if (&other != &tensor && overlap(tensor, other))
          fail("the buffer for output '{}' overlaps that of '{}'", name, other_name);
      }
    }
    results[port - ports.begin()] = tensor;
  }
  return results;
}

bool Model::Impl::differ(std::span<const AliasedDims> pairs, std::span<const Tensor> tensors) {
  return std::ranges::any_of(pairs, [&](const AliasedDims& pair) {
    const auto& a = tensors[pair.input].shape();
    const auto& b = tensors[pair.other_input].shape();
    return pair.axis < a.size() && pair.other_axis < b.size() && a[pair.axis] != b[pair.other_axis];
  });
}

bool Model::Impl::Specialization::suits(const NamedTensors& feeds,
                                        const Assumptions& assumed) const {
  if (assumed != imported.assumed) return false;
  const std::vector<Port>& ports = runner->inputs();
  const auto is_fed = [&](const Port& port) { return feeds.contains(port.name); };
  if (ports.size() != feeds.size() || !std::ranges::all_of(ports, is_fed)) return false;
  const std::vector<Tensor> tensors = in_order(ports, feeds);
  const auto is_same = [&](const auto& fixed) {
    return feeds.at(fixed.first).to(nullptr) == fixed.second;
  };
  if (!fits(ports, tensors) || !std::ranges::all_of(imported.fixed_values, is_same)) return false;
  if (imported.premises.empty()) return true;
  const Bindings sizes = bind_inputs(imported.program.ports(imported.program.inputs), tensors);
  return std::ranges::all_of(imported.premises,
                             [&](const Guard& guard) { return holds(guard, sizes); });
}

std::shared_ptr<const Model::Impl::Specialization> Model::Impl::find_specialization(
    const NamedTensors& feeds, const Assumptions& assumed) {
  const std::lock_guard lock(specializations_mutex_);
  const auto known = std::ranges::find_if(specializations_,
                                          [&](const auto& s) { return s->suits(feeds, assumed); });
  if (known == specializations_.end()) return nullptr;
  specializations_.splice(specializations_.begin(), specializations_, known);
  return specializations_.front();
}

std::shared_ptr<const Model::Impl::Specialization> Model::Impl::specialization_for(
    const NamedTensors& feeds, const Assumptions& assumed) {
  if (auto known = find_specialization(feeds, assumed)) return known;
  std::unique_lock compile_lock(compiling_, std::defer_lock);
  while (!compile_lock.try_lock_for(std::chrono::milliseconds(5))) checkpoint();
  if (auto compiled_meanwhile = find_specialization(feeds, assumed)) return compiled_meanwhile;
  return on_large_stack([&] { return add_specialization(feeds, assumed); });
}

std::shared_ptr<const Model::Impl::Specialization> Model::Impl::add_specialization(
    const NamedTensors& feeds, const Assumptions& assumed) {
  constexpr std::size_t kMaxSpecializations = 16;
  const Clock::time_point start = Clock::now();
  const Progress progress;
  Imported imported = source_.import(options_, &feeds, {}, assumed);
  if (assumed.probe && *assumed.probe >= imported.questions) return nullptr;
  // Inputs that the graph can't reconcile are refused before anything is compiled for them.
  const std::vector<Port> ports = imported.program.ports(imported.program.inputs);
  const Bindings sizes = bind_inputs(ports, in_order(ports, feeds));
  for (const Guard& guard : imported.program.guards) {
    if (is_decided(guard, sizes)) enforce(guard, sizes, ports);
  }
  const Program program = tightest(imported.program, feeds);
  std::shared_ptr<const Runner> runner =
      assumed.probe ? make_runner(program, for_a_probe(options_)) : compile(program);
  auto special = std::make_shared<const Specialization>(
      Specialization{std::move(imported), std::move(runner)});

  // Freed after the locks are, since it may hold a caller's callbacks.
  std::shared_ptr<const Specialization> oldest;
  const std::scoped_lock lock(specializations_mutex_, stats_mutex_);
  specializations_.push_front(special);
  has_specializations_ = true;
  if (specializations_.size() > kMaxSpecializations) {
    oldest = std::move(specializations_.back());
    specializations_.pop_back();
  }
  ++stats_.compilations;
  stats_.compile_seconds += seconds_since(start);
  return special;
}

}  // namespace cinter
