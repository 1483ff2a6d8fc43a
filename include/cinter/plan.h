#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "cinter/device.h"
#include "cinter/program.h"
#include "cinter/tensor.h"

namespace cinter {

/// A variable for each value of a program. Set the inputs, give it to `Model::run`, and then read
/// the outputs and whatever `Options::keep` named.
class Scope {
 public:
  /// Its tensors lie on `device`, or in host memory without one. Constants start with their values.
  explicit Scope(const Program& program, std::shared_ptr<Device> device = nullptr);

  /// In the order of the program's values, as `Program::value_names` gives them.
  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }
  [[nodiscard]] std::size_t size() const { return names_.size(); }
  [[nodiscard]] const std::shared_ptr<Device>& device() const { return device_; }

  /// These take any name that `Program::find` does, and another is an error.
  [[nodiscard]] const Type& type(std::string_view name) const;
  [[nodiscard]] bool is_set(std::string_view name) const;
  /// A variable that is not set is an error.
  [[nodiscard]] Tensor get(std::string_view name) const;
  /// For an input. The tensor is copied only if it lies elsewhere.
  void set(std::string_view name, const Tensor& tensor);

 private:
  friend class Model;
  struct Variables;

  std::vector<std::string> names_;
  std::shared_ptr<Device> device_;
  std::shared_ptr<const Variables> variables_;
  std::map<ValueId, Tensor> tensors_;
};

/// One step of a plan.
struct Instruction {
  enum class Kind : std::uint8_t { kKernel, kCustomCall, kCopy, kIf, kWhile };

  Kind kind = Kind::kKernel;
  std::string name;                  ///< Of the kernel, or of the custom op.
  std::vector<std::string> sources;  ///< The nodes that its ops come from.
};

/// A model's runtime form, with an arena and a set of bound buffers of its own. All that follows
/// from those is worked out once, and serves each later run. One thread at a time may use a plan.
class Plan {
 public:
  class Impl;
  explicit Plan(std::unique_ptr<Impl> impl);
  Plan(Plan&&) noexcept;
  Plan& operator=(Plan&&) noexcept;
  ~Plan();

  [[nodiscard]] const std::vector<Instruction>& instructions() const;
  /// With its buffers and guards, for reading.
  friend std::string to_string(const Plan& plan);

  /// An input is read from the tensor, and an output written to it, by each run from now on. An
  /// output that is not bound gets fresh memory. A run that is under way ends.
  void bind(std::string_view name, const Tensor& tensor);

  /// A dry run: throws what a run on the bound dtypes and shapes would throw, and launches nothing.
  void validate();
  /// Runs all the instructions that are left. Given a stream of the model's device, with every
  /// tensor on that device, it may return before they are done.
  void run(Stream* stream = nullptr);
  /// Runs the next instruction, and tells whether any is left. After the last, the plan starts
  /// again.
  bool step(Stream* stream = nullptr);
  /// That of the next instruction.
  [[nodiscard]] std::size_t position() const;

  /// Those that the present run has written, or else the latest one.
  [[nodiscard]] NamedTensors outputs() const;

 private:
  std::unique_ptr<Impl> impl_;
};

}  // namespace cinter
