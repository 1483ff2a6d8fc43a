#include "import/onnx/scope.h"

#include <algorithm>

#include "base/error.h"
#include "import/onnx/table.h"

namespace cinter::onnx_import {
namespace {

constexpr int kMaxDepth = 30;
constexpr int64_t kMaxNodes = 500'000;

}  // namespace

Value tensor_in(const Item& item, std::string_view what) {
  if (const Value* value = std::get_if<Value>(&item)) return *value;
  fail("{} must be a tensor, but is {}", what,
       std::holds_alternative<Sequence>(item) ? "a sequence" : "an empty optional");
}

Scope::Scope(Context& context, Site& site)
    : context_(context),
      site_(site),
      graph_(context.model.graph),
      opset_(context.model.opset.value_or(kNewestOpset)) {}

Scope::Scope(const Scope& caller, const Graph& graph, Site& site, const Items& inputs)
    : context_(caller.context_),
      site_(site),
      graph_(graph),
      opset_(caller.opset_),
      depth_(caller.depth_ + 1),
      iterations_(caller.iterations_) {
  if (depth_ > kMaxDepth) fail("graphs and functions are nested more than {} deep", kMaxDepth);
  if (inputs.size() > graph.inputs.size())
    fail("its graph is given {} inputs, but takes {}", inputs.size(), graph.inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) define(graph.inputs[i].name, inputs[i]);
}

Items Scope::run() {
  const std::string caller = site_.builder().source();
  for (const ModelNode& node : graph_.nodes) {
    if (depth_ == 0 && context_.on_node) context_.on_node(node);
    site_.builder().set_source(prefix_ + node.name);
    with_context(fmt::format("node '{}' ({})", node.name, node.op), [&] {
      try {
        convert(node);
      } catch (const NotStatic& error) {
        site_.need_static(error.size, error.what());
      }
    });
  }
  site_.builder().set_source(caller);
  if (graph_.outputs.empty()) fail("the graph has no outputs");
  Items outputs;
  for (const DeclaredPort& output : graph_.outputs)
    outputs.push_back(with_context("the graph's outputs", [&] { return look_up(output.name); }));
  return outputs;
}

Items Scope::run(const Graph& graph, Site& site, const Items& inputs, Value iteration) {
  Scope inner(*this, graph, site, inputs);
  inner.parent_ = this;
  inner.arguments_ = arguments_;
  inner.prefix_ = prefix_;
  if (iteration) inner.iterations_.push_back(iteration);
  return inner.run();
}

Items Scope::call(const Function& function, const Attributes& attributes, const Items& inputs) {
  Items all = inputs;
  all.resize(std::max(all.size(), function.graph.inputs.size()));
  Scope inner(*this, function.graph, site_, all);
  inner.opset_ = function.opset.value_or(opset_);
  inner.arguments_ = attributes;
  inner.arguments_.insert(function.defaults.begin(), function.defaults.end());
  inner.prefix_ = site_.builder().source() + "/";
  return inner.run();
}

Attributes Scope::resolve(const Attributes& attributes) const {
  Attributes resolved;
  for (const auto& [name, value] : attributes) {
    const auto* reference = std::get_if<Reference>(&value);
    if (!reference || arguments_.contains(reference->name))
      resolved.emplace(name, reference ? arguments_.at(reference->name) : value);
  }
  return resolved;
}

void Scope::convert(const ModelNode& node) {
  if (++context_.nodes > kMaxNodes)
    fail("with its functions and loops written out, the model has more than {} nodes", kMaxNodes);
  Items inputs;
  for (const std::string& name : node.inputs)
    inputs.push_back(name.empty() ? Item() : look_up(name));
  const Attributes attributes = resolve(node.attributes);
  Items results;
  if (const Converter* converter = find_converter(node.op, opset_)) {
    Call call(*this, node, attributes, std::move(inputs));
    results = converter->convert(call).items;
    call.expect_all_used();
  } else {
    results = call(context_.model.functions.at(node.op), attributes, inputs);
  }

  if (node.outputs.empty()) fail("it has no outputs");
  for (std::size_t i = 0; i < node.outputs.size(); ++i) {
    const std::string& name = node.outputs[i];
    if (name.empty()) continue;
    Value* value = i < results.size() ? std::get_if<Value>(&results[i]) : nullptr;
    if (i >= results.size() || (value && !*value))
      fail("output {} ('{}') is not supported", i, name);
    if (items_.contains(name) || graph_.initializers.contains(name))
      fail("'{}' is defined twice", name);
    if (value) *value = site_.with_short_sizes(site_.evaluator().fold(*value));
    if (value && depth_ == 0) site_.builder().name(*value, name);
    define(name, results[i]);
  }
}

/// An initializer is loaded when it is first used, so one that nothing uses does no harm.
const Item* Scope::find(const std::string& name) {
  if (const auto found = items_.find(name); found != items_.end()) return &found->second;
  const auto stored = graph_.initializers.find(name);
  if (stored == graph_.initializers.end()) return parent_ ? parent_->find(name) : nullptr;
  const Value constant = with_context(fmt::format("initializer '{}'", name), [&] {
    return context_.tensors.emit(stored->second, site_.builder());
  });
  return &(items_[name] = depth_ == 0 ? site_.builder().name(constant, name) : constant);
}

Item Scope::look_up(const std::string& name) {
  if (const Item* found = find(name)) {
    Item item = *found;
    if (Value* value = std::get_if<Value>(&item)) *value = site_.admit(*value);
    if (auto* sequence = std::get_if<Sequence>(&item)) {
      for (Sequence::Part& part : sequence->parts) part.value = site_.admit(part.value);
    }
    return item;
  }
  fail("'{}' is not defined by any input, initializer or node", name);
}

}  // namespace cinter::onnx_import
