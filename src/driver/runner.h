#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cinter/options.h"
#include "driver/pipeline.h"
#include "graph/program.h"
#include "runtime/executable.h"

namespace cinter {

/// A program, ready to run on one target.
class Runner {
 public:
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  virtual ~Runner() = default;

  [[nodiscard]] const std::vector<Port>& inputs() const { return inputs_; }
  [[nodiscard]] const std::vector<Port>& outputs() const { return outputs_; }

  /// Each of `outputs` that has elements is written in place, and the others are allocated.
  virtual Usage run(std::span<const Tensor> inputs, std::span<Tensor> outputs,
                    Stream* stream) const = 0;
  /// What a run will use, as far as that does not depend on its inputs.
  [[nodiscard]] virtual Usage expected_usage() const = 0;
  [[nodiscard]] virtual std::string explain(std::string_view stage) const = 0;
  /// The interpreter has none, which is an error.
  [[nodiscard]] virtual const Executable& executable() const = 0;
  virtual void release_memory() const { executable().release_memory(); }
  /// Null for the interpreter, for a program that checks itself, and for code from the cache.
  [[nodiscard]] virtual const Compilation* compilation() const { return nullptr; }
  /// The outputs that it can append to in place.
  [[nodiscard]] virtual std::span<const plan::Cache> caches() const { return {}; }
  [[nodiscard]] virtual std::shared_ptr<Device> device() const { return nullptr; }

 protected:
  Runner(std::vector<Port> inputs, std::vector<Port> outputs)
      : inputs_(std::move(inputs)), outputs_(std::move(outputs)) {}
  explicit Runner(const Program& program)
      : Runner(program.ports(program.inputs), program.ports(program.outputs)) {}

 private:
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
};

/// The options that choose what to compute are already in `program`. It does not act on `check`.
[[nodiscard]] std::unique_ptr<Runner> make_runner(const Program& program, const Options& options,
                                                  const Instrument& instrument = nullptr,
                                                  const Judges& judges = nullptr);
/// On this CPU, with the schedules that suit `cpu`. It always has a compilation.
[[nodiscard]] std::unique_ptr<Runner> make_runner(const Program& program, const Options& options,
                                                  const Target& cpu);

}  // namespace cinter
