#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "cinter/check.h"
#include "cinter/dtype.h"
#include "cinter/limits.h"
#include "cinter/options.h"
#include "cinter/plan.h"
#include "cinter/tensor.h"

namespace cinter {

/// An input or an output of a model.
struct TensorInfo {
  std::string name;
  DType dtype = DType::kF32;
  /// Each size, or its name or formula where it varies. That may be empty.
  std::vector<std::variant<std::int64_t, std::string>> shape;
};

/// The first three describe the latest run. Before any, they are as far as the model alone tells.
struct Stats {
  std::int64_t kernels = 0;        ///< Launches.
  std::int64_t arena_bytes = 0;    ///< Intermediates, and the scratch of all threads.
  std::int64_t scratch_bytes = 0;  ///< One thread's.
  std::int64_t compilations = 0;
  double compile_seconds = 0;  ///< In all, reading the file and packing weights included.
};

/// Runs a model again and again, with some outputs of each run as inputs of the next. One thread at
/// a time may use it. The state stays on the model's device. Where an output is its input with more
/// appended, as a decoder's key-value cache is, a run writes only what is new.
class Session {
 public:
  class Impl;
  explicit Session(std::unique_ptr<Impl> impl);
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  /// As `Model::run`, but returns only the outputs that are not state. Feeding a state input
  /// replaces that state. State starts as zeros, with size 0 on each axis that no given input
  /// determines. A failed run leaves it unchanged, except for rows of a cache that the run said
  /// were unused.
  [[nodiscard]] NamedTensors run(const NamedTensors& inputs, const NamedTensors& out = {},
                                 const RunLimits& limits = {});

  /// A copy in host memory, by the names of the inputs. It is empty before the first run.
  [[nodiscard]] NamedTensors state() const;
  void reset();

 private:
  std::unique_ptr<Impl> impl_;
};

/// A compiled model. Copies share it, and many threads may run it at once.
class Model {
 public:
  class Impl;
  explicit Model(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

  /// The inputs that a run needs.
  [[nodiscard]] const std::vector<TensorInfo>& inputs() const;
  [[nodiscard]] const std::vector<TensorInfo>& outputs() const;
  /// Those that have a default, and are constants until a run feeds them.
  [[nodiscard]] const std::vector<TensorInfo>& optional_inputs() const;
  /// The outputs as the model's file declares them, which nothing relies on.
  [[nodiscard]] const std::vector<TensorInfo>& declared_outputs() const;
  /// What an ONNX file has for "producer_name", "graph_name", "domain", "description",
  /// "graph_description" and "version".
  [[nodiscard]] const std::map<std::string, std::string>& origin() const;
  /// Its own keys and values.
  [[nodiscard]] const std::map<std::string, std::string>& metadata() const;

  /// Gives the outputs, in the order of `outputs()`. Those named in `out` are written to the given
  /// tensors, which may not overlap an input or each other. The rest get memory of their own.
  ///
  /// One compilation serves all sizes of the dynamic dimensions. The model is compiled once more if
  /// a run feeds an initializer, or gives unequal sizes to dynamic dimensions that are named alike
  /// or that broadcast against each other. A model whose ranks or axes depend on its inputs is
  /// compiled by its first run, and again for other such inputs.
  ///
  /// On a device, tensors may lie there or on the host. Outputs stay there if any input is there.
  /// `stream` is as for `Plan::run`.
  [[nodiscard]] std::vector<Tensor> run(const NamedTensors& inputs, const NamedTensors& out = {},
                                        Stream* stream = nullptr,
                                        const RunLimits& limits = {}) const;
  /// Reads the inputs from `scope`, and sets the outputs there.
  void run(Scope& scope) const;

  /// `state` has, for each output to carry over, the input that it becomes.
  [[nodiscard]] Session session(const std::map<std::string, std::string>& state) const;

  /// Runs each kernel beside its own ops, unfused, and reports every one that differs.
  ///
  /// `settings` is as in "rtol=1e-4;nan=true". The keys are `rtol`, `atol`, `equal_nan`, `deep`,
  /// `nan`, `dump` and `only_warning`. Empty means the model's own, or else the defaults. With a
  /// `repro_dir`, each failing group is shrunk and written there, with its inputs.
  [[nodiscard]] CheckReport check(const NamedTensors& inputs, std::string_view settings = {},
                                  const std::filesystem::path& repro_dir = {}) const;

  /// What was compiled, before any pass.
  [[nodiscard]] Program program() const;
  /// A new one, with nothing bound.
  [[nodiscard]] Plan plan() const;
  /// Null on the CPU.
  [[nodiscard]] std::shared_ptr<Device> device() const;

  /// The model at one stage of compiling: "graph", "groups", "loops", "llvm", "asm", "c", "cuda",
  /// "opencl", "plan" or "dot". "graph" is the text of a `.cir` file, and "dot" is for Graphviz.
  /// The others are for reading, and their form may change.
  [[nodiscard]] std::string explain(std::string_view stage = "groups") const;

  [[nodiscard]] Stats stats() const;

  /// Frees the arenas and recycled output buffers that no run is using. Later runs allocate them
  /// again.
  void release_memory() const;

 private:
  friend Impl& impl_of(const Model& model);

  std::shared_ptr<Impl> impl_;
};

[[nodiscard]] Model compile(Program program, const Options& options = {});

/// As `Model::explain`, but nothing is built. So a GPU's target needs no GPU.
[[nodiscard]] std::string explain(Program program, std::string_view stage,
                                  const Options& options = {});

/// The program in a model's file, with the sizes and outputs that `options` chooses.
[[nodiscard]] Program read(const std::filesystem::path& path, const Options& options = {});

/// Compiles an ONNX file, a `.cir` text program or a Paddle model. A `.so` is an exported library,
/// and opening one runs its code.
[[nodiscard]] Model load(const std::filesystem::path& path, const Options& options = {});
/// Compiles the bytes of an ONNX file, and keeps no reference to them.
[[nodiscard]] Model load(std::span<const std::byte> bytes, const Options& options = {});

}  // namespace cinter
