#include "driver/runner.h"

#include <algorithm>
#include <utility>

#include <malloc.h>

#include "base/error.h"
#include "base/tensor.h"
#include "driver/backend.h"
#include "driver/code_cache.h"
#include "driver/explain.h"
#include "driver/native.h"
#include "driver/own_file.h"
#include "driver/pipeline.h"
#include "passes/half_floats.h"
#include "reference/interpreter.h"

namespace cinter {
namespace {

class CompiledRunner : public Runner {
 public:
  CompiledRunner(const Program& program, Backend backend, const Options& options,
                 const Instrument& instrument = nullptr, const Judges& judges = nullptr)
      : Runner(program), backend_(std::move(backend)) {
    const int threads = thread_count(options.threads);
    auto [plan, kernels] = backend_.kind == Backend::Kind::kLlvm && !instrument
                               ? build_or_recall(program, options)
                               : build(program, options, instrument);
    // Before the weights are packed, which is the peak. The next compilation pays a few
    // milliseconds for it, which would be too much for a small program.
    constexpr int64_t kManyBytes = 4 << 20;
    int64_t bytes = 0;
    for (const Tensor& constant : plan.constants) bytes += constant.bytes();
    if (bytes >= kManyBytes) {
      malloc_trim(0);
      drop_code_pages();
    }
    executable_.emplace(std::move(plan), std::move(kernels), threads, backend_.device, judges);
    expect_weights_unchanged(program);
    executable_->limit_memory(options.memory_limit);
    // The C library would keep all that compiling took.
    malloc_trim(0);
  }

  Usage run(std::span<const Tensor> inputs, std::span<Tensor> outputs,
            Stream* stream) const override {
    return executable_->run(inputs, outputs, stream);
  }
  [[nodiscard]] Usage expected_usage() const override { return executable_->expected_usage(); }
  [[nodiscard]] std::string explain(std::string_view stage) const override {
    return compilation_ ? cinter::explain(*compilation_, stage)
                        : cinter::explain(lower_again_(), stage);
  }
  [[nodiscard]] const Executable& executable() const override { return *executable_; }
  [[nodiscard]] const Compilation* compilation() const override {
    return compilation_ ? &*compilation_ : nullptr;
  }
  [[nodiscard]] std::span<const plan::Cache> caches() const override {
    return executable_->plan().main.caches;
  }
  [[nodiscard]] std::shared_ptr<Device> device() const override { return backend_.device; }

 private:
  using Built = std::pair<plan::Plan, Kernels>;

  Built build(const Program& program, const Options& options, const Instrument& instrument) {
    compilation_ = lower_to_loops(program, backend_.target, options, instrument);
    plan::Plan plan = compilation_->lowered.plan;
    // LLVM's kernels read elements at any address, and C's may not.
    if (backend_.kind == Backend::Kind::kC)
      std::ranges::transform(plan.constants, plan.constants.begin(), aligned);
    return {std::move(plan), backend_.build(compilation_->lowered)};
  }

  Built build_or_recall(const Program& program, const Options& options) {
    const std::optional<CacheEntry> entry = CacheEntry::of(program, backend_.target, options);
    if (!entry) return build(program, options, nullptr);
    std::optional<plan::Plan> plan = entry->read();
    if (plan) {
      lower_again_ = [=, this] {
        expect_weights_unchanged(program);
        return lower_to_loops(program, backend_.target, options);
      };
    } else {
      compilation_ = lower_to_loops(program, backend_.target, options);
      plan = compilation_->lowered.plan;
      plan->code = native::compile(compilation_->lowered.functions(), backend_.target);
      expect_weights_unchanged(program);
      entry->write(*plan);
    }
    Kernels kernels = native::link(std::exchange(plan->code, {}));
    return {*std::move(plan), std::move(kernels)};
  }

  Backend backend_;
  std::optional<Compilation> compilation_;  ///< Absent where the plan came from the cache.
  std::function<Compilation()> lower_again_;
  std::optional<Executable> executable_;
};

class ReferenceRunner : public Runner {
 public:
  explicit ReferenceRunner(const Program& program) : Runner(program), program_(program) {}

  Usage run(std::span<const Tensor> inputs, std::span<Tensor> outputs,
            Stream* stream) const override {
    if (stream != nullptr) fail("the reference target takes no stream");
    const std::vector<Tensor> results = reference::run(program_, inputs);
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (outputs[i].data() == nullptr) continue;
      expect_output_buffer(this->outputs()[i].name, results[i].dtype(), results[i].shape(),
                           outputs[i]);
    }
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (outputs[i].data() == nullptr) {
        outputs[i] = results[i];
      } else {
        std::copy_n(results[i].data(), results[i].bytes(), outputs[i].data());
      }
    }
    return {};
  }
  [[nodiscard]] Usage expected_usage() const override { return {}; }
  void release_memory() const override {}
  [[nodiscard]] std::string explain(std::string_view stage) const override {
    if (stage != "graph") fail("the reference target has only the stage 'graph', not '{}'", stage);
    return to_string(program_);
  }
  [[nodiscard]] const Executable& executable() const override {
    fail("the reference target interprets a program, and so has no plan");
  }

 private:
  Program program_;
};

}  // namespace

std::unique_ptr<Runner> make_runner(const Program& program, const Options& options,
                                    const Instrument& instrument, const Judges& judges) {
  std::ignore = thread_count(options.threads);
  if (options.target == "reference" && !options.device) {
    if (options.memory_limit > 0) fail("the reference target takes no memory limit");
    if (!options.loop_passes.empty()) fail("the reference target has no loops to run a pass on");
    // It is the reference for the compiler's passes, so it runs only those that set the precision.
    Options own = options;
    for (std::string& name : pass_names()) own.skip.insert(std::move(name));
    own.skip.erase("fuse");
    for (const char* name : {passes::kLowerPrecision, passes::kComputeInF32}) {
      if (!options.skip.contains(name)) own.skip.erase(name);
    }
    return std::make_unique<ReferenceRunner>(optimize(program, own));
  }
  return std::make_unique<CompiledRunner>(program, Backend::chosen_by(options), options, instrument,
                                          judges);
}

std::unique_ptr<Runner> make_runner(const Program& program, const Options& options,
                                    const Target& cpu) {
  Options afresh = options;
  afresh.cache = false;
  return std::make_unique<CompiledRunner>(program, Backend{Backend::Kind::kLlvm, cpu, nullptr},
                                          afresh);
}

}  // namespace cinter
