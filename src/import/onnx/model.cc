#include "import/onnx/model.h"

#include <algorithm>
#include <climits>
#include <cstring>
#include <set>
#include <string_view>

#include <onnx/schema.pb.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/narrow.h"
#include "import/onnx/large_weights.h"
#include "import/onnx/node_order.h"
#include "import/onnx/tensors.h"
#include "import/onnx/wire.h"

namespace cinter::onnx_import {
namespace {

bool is_default_domain(std::string_view domain) { return domain.empty() || domain == "ai.onnx"; }

/// The fields that are newer than the schema which this is built with.
enum NewField : std::uint8_t { kNodeOverload = 8, kFunctionDefaults = 11, kFunctionOverload = 13 };

std::vector<std::string> new_fields(const auto& proto, NewField number) {
  std::vector<std::string> values;
  std::ignore = rewrite_field(proto.unknown_fields(), number,
                              [&](std::string_view bytes) { return values.emplace_back(bytes); });
  return values;
}

std::string full_name(const auto& proto, const std::string& name, NewField overload) {
  std::string full = (is_default_domain(proto.domain()) ? "" : proto.domain() + ".") + name;
  for (const std::string& text : new_fields(proto, overload))
    full += text.empty() ? "" : ":" + text;
  return full;
}

/// Of several imports of one domain, the standard binds nodes to the highest.
std::optional<int64_t> default_opset(const auto& proto) {
  std::optional<int64_t> highest;
  for (const auto& opset : proto.opset_import()) {
    if (is_default_domain(opset.domain()))
      highest = std::max(highest.value_or(opset.version()), opset.version());
  }
  return highest;
}

/// Takes the elements out of the message without copying them, so that the rest of it can go.
template <class Field>
void adopt(Field& field, StoredTensor& tensor) {
  const auto owner = std::make_shared<Field>(std::move(field));
  if (owner->empty()) return;
  tensor.data = std::shared_ptr<void>(owner, &(*owner)[0]);
  tensor.bytes = owner->size() * sizeof((*owner)[0]);
}

/// The short types have no field of their own, and lie in the low bytes of a wider one.
template <class Field>
void adopt_low_bytes(Field& field, StoredTensor& tensor) {
  const std::optional<DType> dtype = find_dtype(tensor.element_type);
  if (!dtype || size_of(*dtype) >= static_cast<int64_t>(sizeof(field[0]))) {
    return adopt(field, tensor);
  }
  tensor.is_packed = 8 % value_bits(*dtype) == 0;
  const int64_t width = size_of(*dtype);
  tensor.bytes = field.size() * width;
  tensor.data = allocate(tensor.bytes);
  for (int i = 0; i < field.size(); ++i) {
    std::memcpy(static_cast<std::byte*>(tensor.data.get()) + i * width, &field[i], width);
  }
}

StoredTensor decode(onnx::TensorProto& proto) {
  StoredTensor tensor;
  tensor.element_type = proto.data_type();
  tensor.shape.assign(proto.dims().begin(), proto.dims().end());
  if (proto.data_location() == onnx::TensorProto::EXTERNAL) {
    tensor.external.emplace();
    for (const auto& entry : proto.external_data()) (*tensor.external)[entry.key()] = entry.value();
  } else if (!proto.raw_data().empty()) {
    adopt(*proto.mutable_raw_data(), tensor);
  } else {
    switch (proto.data_type()) {
      case onnx::TensorProto::FLOAT: adopt(*proto.mutable_float_data(), tensor); break;
      case onnx::TensorProto::DOUBLE: adopt(*proto.mutable_double_data(), tensor); break;
      case onnx::TensorProto::INT64: adopt(*proto.mutable_int64_data(), tensor); break;
      case onnx::TensorProto::UINT32:
      case onnx::TensorProto::UINT64: adopt_low_bytes(*proto.mutable_uint64_data(), tensor); break;
      default: adopt_low_bytes(*proto.mutable_int32_data(), tensor);
    }
  }
  return tensor;
}

StoredTensor decode(onnx::SparseTensorProto& proto) {
  StoredTensor tensor;
  tensor.element_type = proto.values().data_type();
  tensor.shape.assign(proto.dims().begin(), proto.dims().end());
  tensor.sparse = {decode(*proto.mutable_values()), decode(*proto.mutable_indices())};
  return tensor;
}

Graph decode(onnx::GraphProto& proto, const std::map<int, MappedFile>& raw_data = {});

Attribute decode(onnx::AttributeProto& proto) {
  if (!proto.ref_attr_name().empty()) return Reference{proto.ref_attr_name()};
  switch (proto.type()) {
    case onnx::AttributeProto::INT: return proto.i();
    case onnx::AttributeProto::FLOAT: return proto.f();
    case onnx::AttributeProto::STRING: return proto.s();
    case onnx::AttributeProto::INTS: return std::vector(proto.ints().begin(), proto.ints().end());
    case onnx::AttributeProto::FLOATS:
      return std::vector(proto.floats().begin(), proto.floats().end());
    case onnx::AttributeProto::TENSOR: return decode(*proto.mutable_t());
    case onnx::AttributeProto::SPARSE_TENSOR: return decode(*proto.mutable_sparse_tensor());
    case onnx::AttributeProto::STRINGS:
      return std::vector(proto.strings().begin(), proto.strings().end());
    case onnx::AttributeProto::GRAPH:
      return std::make_shared<const Graph>(decode(*proto.mutable_g()));
    default: return {};
  }
}

ModelNode decode(onnx::NodeProto& proto) {
  ModelNode node;
  node.name = proto.name().empty() && proto.output_size() > 0 ? proto.output(0) : proto.name();
  node.op = full_name(proto, proto.op_type(), kNodeOverload);
  node.inputs.assign(proto.input().begin(), proto.input().end());
  node.outputs.assign(proto.output().begin(), proto.output().end());
  for (onnx::AttributeProto& attribute : *proto.mutable_attribute()) {
    if (!node.attributes.emplace(attribute.name(), decode(attribute)).second) {
      fail("node '{}' ({}): attribute '{}' is given twice", node.name, node.op, attribute.name());
    }
  }
  return node;
}

DeclaredPort decode(const onnx::ValueInfoProto& proto) {
  const auto& type = proto.type().tensor_type();
  DeclaredPort input{proto.name(), proto.type().has_tensor_type(), type.elem_type(), {}};
  if (!type.has_shape()) return input;
  input.shape.emplace();
  for (const auto& dim : type.shape().dim()) {
    DeclaredDim& declared = input.shape->emplace_back();
    if (dim.has_dim_value() && dim.dim_value() >= 0) declared.size = dim.dim_value();
    declared.is_question_mark = dim.dim_param() == "?";
    if (!declared.is_question_mark) declared.name = dim.dim_param();
  }
  return input;
}

/// Of the initializers and Constant nodes that share a name, the last counts, as in ONNX Runtime.
void drop_repeated_constants(Graph& graph) {
  const auto is_constant = [](const ModelNode& node) {
    return node.op == "Constant" && node.outputs.size() == 1;
  };
  std::multiset<std::string> left;
  for (const ModelNode& node : graph.nodes) {
    if (is_constant(node)) left.insert(node.outputs[0]);
  }
  for (const std::string& name : left) {
    if (graph.initializers.contains(name) &&
        std::ranges::count(graph.inputs, name, &DeclaredPort::name) == 0)
      graph.initializers.erase(name);
  }
  std::erase_if(graph.nodes, [&](const ModelNode& node) {
    if (!is_constant(node)) return false;
    left.erase(left.find(node.outputs[0]));
    return left.contains(node.outputs[0]);
  });
}

/// `raw_data` is that of the initializers which were left in the file, by their positions.
Graph decode(onnx::GraphProto& proto, const std::map<int, MappedFile>& raw_data) {
  Graph graph;
  for (const auto& input : proto.input()) graph.inputs.push_back(decode(input));
  for (int i = 0; i < proto.initializer_size(); ++i) {
    StoredTensor& tensor = graph.initializers[proto.initializer(i).name()];
    tensor = decode(*proto.mutable_initializer(i));
    if (!raw_data.contains(i)) continue;
    tensor.data = raw_data.at(i).data;
    tensor.bytes = raw_data.at(i).size;
    tensor.is_packed = true;
  }
  for (auto& tensor : *proto.mutable_sparse_initializer())
    graph.initializers[tensor.values().name()] = decode(tensor);
  for (auto& node : *proto.mutable_node()) graph.nodes.push_back(decode(node));
  for (const auto& output : proto.output()) graph.outputs.push_back(decode(output));
  drop_repeated_constants(graph);
  sort_nodes(graph);
  return graph;
}

Function decode(onnx::FunctionProto& proto) {
  Function function{default_opset(proto), {}, {}};
  for (const std::string& name : proto.input()) function.graph.inputs.push_back({name});
  for (auto& node : *proto.mutable_node()) function.graph.nodes.push_back(decode(node));
  for (const std::string& name : proto.output()) function.graph.outputs.push_back({name});
  sort_nodes(function.graph);
  for (const std::string& bytes : new_fields(proto, kFunctionDefaults)) {
    onnx::AttributeProto attribute;
    if (!attribute.ParseFromString(bytes)) fail("the function '{}' is damaged", proto.name());
    function.defaults.emplace(attribute.name(), decode(attribute));
  }
  return function;
}

void expect_a_message(std::string_view text) {
  if (text.empty()) fail("the file is empty");
  if (text.starts_with("version https://git-lfs")) {
    fail("this is a Git LFS pointer, not an ONNX model: fetch the model with `git lfs pull`");
  }
  if (text.size() > INT_MAX) {
    fail("the file is past ONNX's limit of 2 GiB: save the model with external data");
  }
}

}  // namespace

Model decode_model(const MappedFile& file) {
  expect_a_message(file.text());
  const std::optional<SplitModel> split = leave_large_weights(file.bytes());
  onnx::ModelProto proto;
  if (!split || !proto.ParseFromString(split->message) || !proto.has_graph() ||
      proto.opset_import().empty()) {
    fail("this is not an ONNX model, or it is truncated");
  }
  std::map<int, MappedFile> raw_data;
  for (const auto& [position, data] : split->raw_data)
    raw_data[position] = {{file.data, const_cast<std::byte*>(data.data())}, std::ssize(data)};
  Model model{default_opset(proto), decode(*proto.mutable_graph(), raw_data), {}, {}, {}};
  for (onnx::FunctionProto& function : *proto.mutable_functions())
    model.functions.emplace(full_name(function, function.name(), kFunctionOverload),
                            decode(function));
  model.origin = {
      {"producer_name", proto.producer_name()},
      {"graph_name", proto.graph().name()},
      {"domain", proto.domain()},
      {"description", proto.doc_string()},
      {"graph_description", proto.graph().doc_string()},
      {"version", proto.has_model_version() ? std::to_string(proto.model_version()) : ""}};
  for (const auto& entry : proto.metadata_props()) model.metadata[entry.key()] = entry.value();
  return model;
}

}  // namespace cinter::onnx_import
