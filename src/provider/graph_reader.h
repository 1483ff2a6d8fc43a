#pragma once

#include <span>
#include <string>
#include <vector>

#include "import/onnx/import.h"
#include "import/onnx/model.h"
#include "import/onnx/tensors.h"
#include "provider/ort.h"

namespace cinter::provider {

/// As the importer's table has it: "Relu", or "com.microsoft.Gelu".
[[nodiscard]] std::string op_of(Ort::ConstNode node);

/// All that a node reads, with what its own graphs read from outside.
[[nodiscard]] std::vector<Ort::ConstValueInfo> operands_of(Ort::ConstNode node);

/// Those that have a name.
[[nodiscard]] std::vector<Ort::ConstValueInfo> results_of(Ort::ConstNode node);

[[nodiscard]] onnx_import::DeclaredPort port_of(Ort::ConstValueInfo value);

/// It refers to the elements of `value`. Strings get none, and the importer refuses them by type.
[[nodiscard]] onnx_import::StoredTensor view_of(Ort::ConstValue value);

/// That of the default domain.
[[nodiscard]] int64_t opset_of(Ort::ConstGraph graph);

/// `nodes`, as a graph that the importer takes. It has no initializers, but for those of the graphs
/// inside it, which are copied.
[[nodiscard]] onnx_import::Graph graph_of(std::span<const Ort::ConstNode> nodes,
                                          std::span<const Ort::ConstValueInfo> inputs,
                                          std::span<const Ort::ConstValueInfo> outputs);

[[nodiscard]] Ort::ConstValue initializer_of(Ort::ConstValueInfo value);

}  // namespace cinter::provider
