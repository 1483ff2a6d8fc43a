#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "cinter/device.h"
#include "cinter/loop.h"
#include "cinter/program.h"
#include "cinter/tensor.h"

namespace cinter {

/// The names of the compiler's graph passes, in the order in which they first run.
[[nodiscard]] std::vector<std::string> pass_names();

/// A rewrite of the whole program. It must keep the names and types of the inputs and outputs.
struct GraphPass {
  std::string name;
  std::function<Program(const Program&)> run;
  /// It follows the first run of this pass, which comes before "fuse". Empty means before them all.
  std::string after = {};
};

/// A rewrite of the loops of each kernel that has ops from all of the source `nodes`. There being
/// no such kernel is an error. It must keep the function's buffers, and stay inside them.
struct LoopPass {
  std::vector<std::string> nodes;
  std::function<loop::Function(const loop::Function&)> run;
};

struct Options {
  /// "cpu", "c", "cuda", "opencl", or "reference" for the slow interpreter that they are tested
  /// against. A number picks one of several devices, as in "cuda:1".
  std::string target = "cpu";
  /// Runs on this device, whatever `target` says.
  std::shared_ptr<Device> device = {};
  /// 0 means as many as there are CPUs that the process may use. Results don't depend on it.
  int threads = 0;
  /// What the layers of an f32 model, its matmuls and convolutions with weights, compute in: "f32",
  /// "f16", "bf16", "i16", "i8" or "i4". Inputs and outputs keep their dtypes.
  std::string precision = "f32";
  /// Layers that stay in f32, by their source nodes or their weights. A last `*` matches any end.
  std::vector<std::string> keep_f32 = {};
  /// Loading prints a summary of each weight, before and after `precision`, to standard error.
  bool verbose = false;
  /// Lets a GPU's library round the f32 operands of large matmuls to 11 bits.
  bool tf32 = false;
  /// Has each run check its kernels: "true", "false", or settings as for `Model::check`. A failure
  /// is an error. Empty leaves it to the environment variable CINTER_CHECK.
  std::string check = {};
  /// The most bytes that one run may take for its intermediates, scratch and outputs. A run that
  /// needs more is refused before it allocates them. 0 means no limit.
  std::int64_t memory_limit = 0;

  // ---- What to compute ----

  /// Compiles for just these values of named dimensions.
  std::map<std::string, std::int64_t> dims = {};
  /// Compiles for just these shapes of inputs.
  std::map<std::string, std::vector<std::int64_t>> shapes = {};
  /// Computes only these outputs or other named values, in this order. Empty means all outputs.
  std::vector<std::string> outputs = {};
  /// Values to give as further outputs.
  std::vector<std::string> keep = {};
  bool keep_all = false;
  /// Where an ONNX model's external data lies. Empty means the folder of its file.
  std::filesystem::path data_dir = {};

  // ---- How ----

  /// Without it, each op that is in none of `groups` is a kernel of its own. Views and constants
  /// never need one.
  bool fuse = true;
  /// Takes the schedules that `cinter tune` has found for this CPU and this number of threads.
  bool tuning = true;
  /// Keeps the code of the target "cpu" on disk, and takes it from there in later loads.
  bool cache = true;
  /// Each list is one kernel. A name stands for all the ops from that source node, or else for the
  /// op that makes that value. No graph pass looks inside a group.
  std::vector<std::vector<std::string>> groups = {};
  /// Passes to leave out. Without "fold-constants", nothing is computed before a run.
  std::set<std::string> skip = {};
  std::vector<GraphPass> passes = {};
  std::vector<LoopPass> loop_passes = {};
  /// Called with the program after each graph pass.
  std::function<void(std::string_view pass, const Program&)> dump = {};
  /// The shapes that inputs will usually have. Kernels are planned for them, and still serve all.
  std::map<std::string, std::vector<std::int64_t>> likely_shapes = {};
  /// Take the place of an ONNX model's initializers of these names, dtypes and shapes.
  NamedTensors initializers = {};
};

}  // namespace cinter
