#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

/// What an ONNX file says, as plain data, so that one source file alone needs protobuf. Beyond
/// the order of the nodes, nothing here has been checked against anything else.
#include "formats/mapped_file.h"

namespace cinter::onnx_import {

using std::int64_t;

struct StoredTensor {
  int64_t element_type = 0;
  std::vector<int64_t> shape;
  /// Little-endian elements, where they are in the model's own file.
  std::shared_ptr<void> data;
  int64_t bytes = 0;
  /// Otherwise "location", and perhaps "offset" and "length".
  std::optional<std::map<std::string, std::string>> external;
  /// Elements of fewer than 8 bits lie end to end, from the low bits up.
  bool is_packed = true;
  /// Of a sparse tensor: its values, and then their indices. All else is zero.
  std::vector<StoredTensor> sparse = {};
};

struct Graph;
using Subgraph = std::shared_ptr<const Graph>;

/// Inside a function, an attribute of the node that calls it.
struct Reference {
  std::string name;
};

/// `monostate` stands for the kinds whose value no supported op needs, such as types.
using Attribute =
    std::variant<std::monostate, int64_t, float, std::string, std::vector<int64_t>,
                 std::vector<float>, std::vector<std::string>, StoredTensor, Subgraph, Reference>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

struct ModelNode {
  std::string name;  ///< That of its first output, where the file gives none.
  std::string op;    ///< As in "Relu", "com.microsoft.Gelu" or "domain.function:overload".
  /// An empty name stands for an absent value.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  Attributes attributes;
};

struct DeclaredDim {
  std::optional<int64_t> size;
  std::string name;               ///< Empty for a fixed size, and for a dynamic one with no name.
  bool is_question_mark = false;  ///< Exporters name unrelated sizes "?", so that is no name.
};

struct DeclaredPort {
  std::string name;
  bool is_tensor = false;
  int64_t element_type = 0;
  std::optional<std::vector<DeclaredDim>> shape = std::nullopt;
};

struct Graph {
  std::vector<DeclaredPort> inputs;
  std::map<std::string, StoredTensor> initializers;
  std::vector<ModelNode> nodes;  ///< In topological order.
  std::vector<DeclaredPort> outputs;
};

struct Function {
  std::optional<int64_t> opset;
  Graph graph;
  Attributes defaults;
};

struct Model {
  std::optional<int64_t> opset;  ///< Of the default domain.
  Graph graph;
  std::map<std::string, Function> functions;  ///< By the `op` of a node that calls one.
  std::map<std::string, std::string> origin;
  std::map<std::string, std::string> metadata;
};

/// Large weights stay where they lie in `file`.
[[nodiscard]] Model decode_model(const MappedFile& file);

}  // namespace cinter::onnx_import
