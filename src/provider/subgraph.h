#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <vector>

#include "cinter/model.h"
#include "import/onnx/model.h"
#include "provider/ort.h"

namespace cinter::provider {

/// A fused node. Many threads may run it at once.
///
/// Its first run compiles it. Only there does ONNX Runtime show the weights as the session has
/// them, with any that `AddInitializer` replaced, and where they stay while it lives. So none is
/// copied.
class Subgraph {
 public:
  /// `graph` is the body of `fused`, whose inputs include its constants.
  Subgraph(Ort::ConstGraph graph, Ort::ConstNode fused, Options options);

  /// Reads the inputs and writes the outputs where ONNX Runtime keeps them.
  void run(Ort::KernelContext context, bool borrows_threads);

 private:
  struct Compilation {
    std::atomic<bool> is_ready = false;
    std::optional<Model> model;
  };

  const Model& model_for(Ort::KernelContext context, const NamedTensors& inputs);

  onnx_import::Model source_;
  std::vector<std::size_t> positions_;            ///< Of its inputs, among those of the fused node.
  std::map<std::string, std::size_t> constants_;  ///< The same.
  std::string name_;
  Options options_;
  std::mutex compiling_;
  Compilation declared_;
  /// A file may declare stale shapes for the values inside it, which ONNX Runtime forgives. Inputs
  /// that differ from theirs get this, which assumes nothing.
  Compilation open_;
};

}  // namespace cinter::provider
