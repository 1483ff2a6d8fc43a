#pragma once

#include <string>
#include <unordered_map>

#include "import/common/site.h"
#include "import/onnx/import.h"
#include "import/onnx/item.h"
#include "import/onnx/model.h"
#include "import/onnx/tensors.h"

namespace cinter::onnx_import {

using importing::Element;
using importing::Site;

/// What all the scopes of one import share.
struct Context {
  const Model& model;
  TensorLoader& tensors;
  const std::function<void(const ModelNode&)>& on_node;
  int64_t nodes = 0;  ///< How many have been converted.
};

/// An error unless it is a tensor.
Value tensor_in(const Item& item, std::string_view what);

/// The names of one graph or function, while its nodes are converted in order.
class Scope {
 public:
  /// Of the main graph.
  Scope(Context& context, Site& site);

  /// Gives a name its value. It hides an initializer of that name.
  void define(const std::string& name, Item item) {
    items_.insert_or_assign(name, std::move(item));
  }
  /// Converts the nodes, and gives the outputs.
  Items run();
  /// The same for a subgraph, which can see these names. For a loop's body, `iteration` is its
  /// counter.
  Items run(const Graph& graph, Site& site, const Items& inputs, Value iteration = {});

  [[nodiscard]] Context& context() const { return context_; }
  [[nodiscard]] Site& site() const { return site_; }
  [[nodiscard]] int64_t opset() const { return opset_; }
  /// The iteration counters of the enclosing loops.
  [[nodiscard]] const std::vector<Value>& iterations() const { return iterations_; }

 private:
  Scope(const Scope& caller, const Graph& graph, Site& site, const Items& inputs);

  void convert(const ModelNode& node);
  Items call(const Function& function, const Attributes& attributes, const Items& inputs);
  [[nodiscard]] Attributes resolve(const Attributes& attributes) const;
  Item look_up(const std::string& name);
  const Item* find(const std::string& name);

  Context& context_;
  Site& site_;
  const Graph& graph_;
  int64_t opset_;
  int depth_ = 0;
  Scope* parent_ = nullptr;  ///< A function has none, and sees only its own names.
  Attributes arguments_;     ///< What a `Reference` refers to.
  std::string prefix_;       ///< For the names of its nodes.
  std::vector<Value> iterations_;
  std::unordered_map<std::string, Item> items_;
};

}  // namespace cinter::onnx_import
