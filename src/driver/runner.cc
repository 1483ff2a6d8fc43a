#include "driver/runner.h"

#include <algorithm>
#include <utility>

#include <malloc.h>

#include "base/error.h"
#include "base/tensor.h"
#include "driver/backend.h"
#include "driver/explain.h"
#include "driver/pipeline.h"
#include "reference/interpreter.h"

namespace cinter {
namespace {

/// LLVM's kernels read elements at any address, and C's may not.
plan::Plan plan_for(const Backend& backend, plan::Plan plan) {
  if (backend.kind != Backend::Kind::kC) return plan;
  for (Tensor& constant : plan.constants) constant = aligned(constant);
  return plan;
}

class CompiledRunner : public Runner {
 public:
  CompiledRunner(const Program& program, const Backend& backend, const Options& options,
                 int threads, const Instrument& instrument, const Judges& judges)
      : Runner(program),
        device_(backend.device),
        compilation_(lower_to_loops(program, backend.target, options, instrument)),
        executable_(plan_for(backend, compilation_.lowered.plan),
                    backend.build(compilation_.lowered), threads, device_, judges) {
    // The C library would keep all that compiling took.
    malloc_trim(0);
  }

  Usage run(std::span<const Tensor> inputs, std::span<Tensor> outputs,
            Stream* stream) const override {
    return executable_.run(inputs, outputs, stream);
  }
  [[nodiscard]] Usage expected_usage() const override { return executable_.expected_usage(); }
  [[nodiscard]] std::string explain(std::string_view stage) const override {
    return cinter::explain(compilation_, stage);
  }
  [[nodiscard]] const Executable& executable() const override { return executable_; }
  [[nodiscard]] const Compilation* compilation() const override { return &compilation_; }
  [[nodiscard]] std::span<const plan::Cache> caches() const override {
    return executable_.plan().main.caches;
  }
  [[nodiscard]] std::shared_ptr<Device> device() const override { return device_; }

 private:
  std::shared_ptr<Device> device_;
  Compilation compilation_;
  Executable executable_;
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
  const int threads = thread_count(options.threads);
  if (options.target == "reference" && !options.device) {
    if (!options.loop_passes.empty()) fail("the reference target has no loops to run a pass on");
    // It judges the compiler's passes, so it takes only those that the caller asks for.
    Options own = options;
    for (std::string& name : pass_names()) own.skip.insert(std::move(name));
    own.skip.erase("fuse");
    if (!options.skip.contains(passes::kLowerPrecision)) own.skip.erase(passes::kLowerPrecision);
    return std::make_unique<ReferenceRunner>(optimize(program, own));
  }
  return std::make_unique<CompiledRunner>(program, Backend::chosen_by(options), options, threads,
                                          instrument, judges);
}

std::unique_ptr<Runner> make_runner(const Program& program, const Options& options,
                                    const Target& cpu) {
  return std::make_unique<CompiledRunner>(program, Backend{Backend::Kind::kLlvm, cpu, nullptr},
                                          options, thread_count(options.threads), nullptr, nullptr);
}

}  // namespace cinter
