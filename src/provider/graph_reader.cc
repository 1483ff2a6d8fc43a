#include "provider/graph_reader.h"

#include <algorithm>

#include "import/onnx/node_order.h"
#include "import/onnx/table.h"

namespace cinter::provider {
namespace {

using onnx_import::Attribute;
using onnx_import::StoredTensor;

bool is_default_domain(std::string_view domain) { return domain.empty() || domain == "ai.onnx"; }

std::vector<Ort::ConstValueInfo> present(std::vector<Ort::ConstValueInfo> values) {
  std::erase_if(values, [](const OrtValueInfo* value) { return value == nullptr; });
  return values;
}

std::vector<std::string> names_of(const std::vector<Ort::ConstValueInfo>& values) {
  std::vector<std::string> names;
  for (const Ort::ConstValueInfo& value : values) names.push_back(value ? value.GetName() : "");
  return names;
}

StoredTensor copied(Ort::ConstValue value) {
  StoredTensor tensor = view_of(value);
  tensor.data = copy_of(MappedFile{tensor.data, tensor.bytes}.bytes()).data;
  return tensor;
}

template <class T>
Attribute one(Ort::ConstOpAttr attribute) {
  T value{};
  expect_ok(attribute.GetValue(value));
  return value;
}

template <class T>
Attribute many(Ort::ConstOpAttr attribute) {
  std::vector<T> values;
  expect_ok(attribute.GetValueArray(values));
  return values;
}

Attribute value_of(Ort::ConstOpAttr attribute) {
  OrtOpAttrType type = ORT_OP_ATTR_UNDEFINED;
  // It fails for the kinds that it has no name for, such as types.
  std::ignore = Ort::Status(Ort::GetApi().OpAttr_GetType(attribute, &type));
  switch (type) {
    case ORT_OP_ATTR_INT: return one<int64_t>(attribute);
    case ORT_OP_ATTR_INTS: return many<int64_t>(attribute);
    case ORT_OP_ATTR_FLOAT: return one<float>(attribute);
    case ORT_OP_ATTR_FLOATS: return many<float>(attribute);
    case ORT_OP_ATTR_STRING: return one<std::string>(attribute);
    case ORT_OP_ATTR_STRINGS: return many<std::string>(attribute);
    case ORT_OP_ATTR_TENSOR: {
      Ort::Value tensor;
      expect_ok(attribute.GetTensorAttributeAsOrtValue(tensor));
      return copied(tensor.GetConst());
    }
    default: return {};
  }
}

onnx_import::ModelNode node_of(Ort::ConstNode node) {
  onnx_import::ModelNode result{
      node.GetName(), op_of(node), names_of(node.GetInputs()), names_of(node.GetOutputs()), {}};
  if (result.name.empty() && !result.outputs.empty()) result.name = result.outputs[0];
  for (const Ort::ConstOpAttr& attribute : node.GetAttributes())
    result.attributes[attribute.GetName()] = value_of(attribute);
  for (const auto& [name, inner] : node.GetSubgraphs()) {
    onnx_import::Graph graph = graph_of(inner.GetNodes(), inner.GetInputs(), inner.GetOutputs());
    for (const Ort::ConstValueInfo& value : inner.GetInitializers())
      graph.initializers[value.GetName()] = copied(initializer_of(value));
    result.attributes[name] = std::make_shared<const onnx_import::Graph>(std::move(graph));
  }
  return result;
}

}  // namespace

std::string op_of(Ort::ConstNode node) {
  const std::string domain = node.GetDomain();
  return (is_default_domain(domain) ? "" : domain + ".") + node.GetOperatorType();
}

std::vector<Ort::ConstValueInfo> operands_of(Ort::ConstNode node) {
  std::vector<Ort::ConstValueInfo> values = node.GetInputs();
  std::ranges::copy(node.GetImplicitInputs(), std::back_inserter(values));
  return present(std::move(values));
}

std::vector<Ort::ConstValueInfo> results_of(Ort::ConstNode node) {
  return present(node.GetOutputs());
}

onnx_import::DeclaredPort port_of(Ort::ConstValueInfo value) {
  onnx_import::DeclaredPort port{value.GetName()};
  const OrtTypeInfo* known = nullptr;
  std::ignore = Ort::Status(Ort::GetApi().GetValueInfoTypeInfo(value, &known));
  const Ort::ConstTypeInfo kind(known);
  if (known == nullptr || kind.GetONNXType() != ONNX_TYPE_TENSOR) return port;
  const Ort::ConstTensorTypeAndShapeInfo type = kind.GetTensorTypeAndShapeInfo();
  port.is_tensor = true;
  port.element_type = type.GetElementType();
  if (!type.HasShape()) return port;
  const std::vector<const char*> names = type.GetSymbolicDimensions();
  port.shape.emplace();
  for (const int64_t size : type.GetShape()) {
    const std::string_view name = names[port.shape->size()];
    port.shape->push_back(
        {size < 0 ? std::nullopt : std::optional(size), std::string(name == "?" ? "" : name)});
  }
  return port;
}

StoredTensor view_of(Ort::ConstValue value) {
  const Ort::TensorTypeAndShapeInfo type = value.GetTensorTypeAndShapeInfo();
  StoredTensor tensor{.element_type = type.GetElementType(), .shape = type.GetShape()};
  if (!onnx_import::find_dtype(tensor.element_type)) return tensor;
  tensor.data = {std::shared_ptr<void>(), const_cast<void*>(value.GetTensorRawData())};
  tensor.bytes = static_cast<int64_t>(value.GetTensorSizeInBytes());
  return tensor;
}

int64_t opset_of(Ort::ConstGraph graph) {
  int64_t opset = 0;
  for (const auto& [domain, version] : graph.GetOperatorSets()) {
    if (is_default_domain(domain)) opset = std::max(opset, version);
  }
  return opset == 0 ? onnx_import::kNewestOpset : opset;
}

onnx_import::Graph graph_of(std::span<const Ort::ConstNode> nodes,
                            std::span<const Ort::ConstValueInfo> inputs,
                            std::span<const Ort::ConstValueInfo> outputs) {
  onnx_import::Graph graph;
  std::ranges::transform(inputs, std::back_inserter(graph.inputs), port_of);
  std::ranges::transform(outputs, std::back_inserter(graph.outputs), port_of);
  // In the order of the file, which tends to keep fewer values alive than ONNX Runtime's does.
  std::vector<Ort::ConstNode> sorted(nodes.begin(), nodes.end());
  std::ranges::sort(sorted, {}, [](Ort::ConstNode node) { return node.GetId(); });
  std::ranges::transform(sorted, std::back_inserter(graph.nodes), node_of);
  sort_nodes(graph);
  return graph;
}

Ort::ConstValue initializer_of(Ort::ConstValueInfo value) {
  Ort::ConstValue data;
  expect_ok(value.GetInitializer(data));
  return data;
}

}  // namespace cinter::provider
