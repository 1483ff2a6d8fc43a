#include "import/onnx/inputs.h"

#include <algorithm>
#include <map>
#include <set>

#include <fmt/format.h>

#include "base/error.h"
#include "import/onnx/tensors.h"

namespace cinter::onnx_import {
namespace {

using Inputs = std::vector<const DeclaredPort*>;

void expect_among(const std::set<std::string>& known, const std::string& name,
                  std::string_view what) {
  if (known.contains(name)) return;
  if (known.empty()) fail("there is no {} '{}': the model has none", what, name);
  fail("there is no {} '{}': the model has '{}'", what, name, fmt::join(known, "', '"));
}

int64_t checked_dim(int64_t size, std::string_view name) {
  if (size < 0 || size > kMaxDim)
    fail("the size {} for '{}' is not in [0, {}]", size, name, kMaxDim);
  return size;
}

Inputs inputs_to_feed(const Model& model, const Options& options) {
  Inputs inputs;
  Inputs fed;
  for (const DeclaredPort& input : model.graph.inputs) {
    if (!model.graph.initializers.contains(input.name)) {
      inputs.push_back(&input);
    } else if (options.run && options.run->contains(input.name)) {
      fed.push_back(&input);
    }
  }
  inputs.insert(inputs.end(), fed.begin(), fed.end());
  return inputs;
}

void expect_known_names(const Inputs& inputs, const Options& options) {
  std::set<std::string> input_names;
  std::set<std::string> dim_names;
  for (const DeclaredPort* input : inputs) {
    input_names.insert(input->name);
    if (!input->shape) continue;
    for (const DeclaredDim& dim : *input->shape) dim_names.insert(dim.name);
  }
  dim_names.erase("");
  for (const auto& [name, size] : options.dims) expect_among(dim_names, name, "dimension");
  for (const auto& [name, shape] : options.shapes) expect_among(input_names, name, "input");
}

/// Gives each declared dimension its size or its symbol.
class Typing {
 public:
  Typing(const Model& model, const Options& options, const Inputs& inputs)
      : model_(model), options_(options) {
    for (const auto& [name, size] : options.dims) named_[name] = checked_dim(size, name);
    // Before any symbol is made, since a later input's shape may fix an earlier one's names.
    for (const DeclaredPort* input : inputs) {
      if (options.shapes.contains(input->name)) fix_names(*input, options.shapes.at(input->name));
    }
  }

  Port port(const DeclaredPort& input) {
    return with_context(fmt::format("input '{}'", input.name), [&] {
      if (!input.is_tensor) fail("only tensors are supported, not sequences, maps or optionals");
      return Port{input.name, {dtype_of(input.element_type), shape_of(input)}};
    });
  }

 private:
  void fix_names(const DeclaredPort& input, const std::vector<int64_t>& shape) {
    for (const int64_t size : shape) checked_dim(size, input.name);
    if (!input.shape) return;
    if (input.shape->size() != shape.size()) {
      fail("input '{}' has rank {}, but was given the shape [{}]", input.name, input.shape->size(),
           fmt::join(shape, ", "));
    }
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      const auto& [declared, name, is_question_mark] = (*input.shape)[axis];
      const std::optional<int64_t> size =
          options_.dims.contains(name) ? options_.dims.at(name) : declared;
      if (size && *size != shape[axis]) {
        fail("input '{}' has size {} on axis {}, but was given the shape [{}]", input.name, *size,
             axis, fmt::join(shape, ", "));
      }
      if (!name.empty()) named_.emplace(name, shape[axis]);
    }
  }

  Shape shape_of(const DeclaredPort& input) {
    if (const auto fixed = options_.shapes.find(input.name); fixed != options_.shapes.end()) {
      return {fixed->second.begin(), fixed->second.end()};
    }
    if (!input.shape) {
      const auto stored = model_.graph.initializers.find(input.name);
      if (stored != model_.graph.initializers.end())
        return {stored->second.shape.begin(), stored->second.shape.end()};
      if (options_.run == nullptr) throw NeedsRun("the file gives no rank for it: fix its shape");
      Shape shape;
      while (std::ssize(shape) < options_.run->at(input.name).rank())
        shape.push_back(Symbol(fmt::format("{}_{}", input.name, shape.size())));
      return shape;
    }
    Shape shape;
    for (const auto& [size, name, is_question_mark] : *input.shape) {
      if (size) {
        shape.emplace_back(*size);
        continue;
      }
      const std::optional<int64_t> given = size_in_run(input, shape.size());
      if (named_.contains(name) &&
          (options_.dims.contains(name) || !given || *given == size_of(name))) {
        shape.push_back(named_.at(name));
        continue;
      }
      shape.push_back(Symbol(name.empty() ? fmt::format("{}_{}", input.name, shape.size()) : name));
      if (!name.empty() && named_.emplace(name, shape.back()).second && given)
        sizes_[name] = *given;
    }
    return shape;
  }

  [[nodiscard]] std::optional<int64_t> size_in_run(const DeclaredPort& input,
                                                   std::size_t axis) const {
    if (options_.run == nullptr) return std::nullopt;
    const std::vector<int64_t>& shape = options_.run->at(input.name).shape();
    return axis < shape.size() ? std::optional(shape[axis]) : std::nullopt;
  }

  /// In the run, of the first dimension that has this name.
  [[nodiscard]] int64_t size_of(const std::string& name) const {
    return sizes_.contains(name) ? sizes_.at(name) : named_.at(name).offset();
  }

  const Model& model_;
  const Options& options_;
  std::map<std::string, Dim> named_;
  std::map<std::string, int64_t> sizes_;
};

}  // namespace

std::vector<Port> input_ports(const Model& model, const Options& options) {
  const Inputs inputs = inputs_to_feed(model, options);
  expect_known_names(inputs, options);
  Typing typing(model, options, inputs);
  std::vector<Port> ports;
  for (const DeclaredPort* input : inputs) ports.push_back(typing.port(*input));
  return ports;
}

TensorInfo as_declared(const DeclaredPort& port) {
  if (!port.is_tensor) fail("only tensors are supported, not sequences, maps or optionals");
  TensorInfo info{port.name, dtype_of(port.element_type), {}};
  for (const auto& [size, name, is_question_mark] :
       port.shape.value_or(std::vector<DeclaredDim>())) {
    if (size) {
      info.shape.emplace_back(*size);
    } else {
      info.shape.emplace_back(name);
    }
  }
  return info;
}

std::vector<Port> overridable_ports(const Model& model) {
  const Options defaults;
  Typing typing(model, defaults, {});
  std::vector<Port> ports;
  for (const DeclaredPort& input : model.graph.inputs) {
    if (model.graph.initializers.contains(input.name) && find_dtype(input.element_type)) {
      ports.push_back(typing.port(input));
    }
  }
  return ports;
}

}  // namespace cinter::onnx_import
