#include "import/onnx/import.h"

#include <functional>
#include <utility>

#include <fmt/format.h>

#include "base/error.h"
#include "base/mapping.h"
#include "base/tensor.h"
#include "formats/mapped_file.h"
#include "import/onnx/inputs.h"
#include "import/onnx/table.h"

namespace cinter::onnx_import {
namespace {

/// Lists every unsupported op in the model, so that one error reports them all.
class Survey {
 public:
  explicit Survey(const Model& model) : model_(model) {
    pending_.emplace_back(&model.graph, checked(model.opset.value_or(kNewestOpset)));
    while (!pending_.empty()) {
      const auto [graph, opset] = pending_.back();
      pending_.pop_back();
      for (const ModelNode& node : graph->nodes) visit(node, opset);
    }
  }

  void expect_supported() const {
    std::vector<std::string> counts;
    for (const auto& [op, count] : unsupported_)
      counts.push_back(fmt::format("{} ({} node{})", op, count, count == 1 ? "" : "s"));
    if (!counts.empty()) {
      fail("unsupported ops{}: {}", model_.opset ? fmt::format(" at opset {}", *model_.opset) : "",
           fmt::join(counts, ", "));
    }
    if (!model_.opset && uses_default_domain_)
      fail("the model names no opset of the default domain");
  }

 private:
  static int64_t checked(int64_t opset) {
    if (opset >= kOldestOpset && opset <= kNewestOpset) return opset;
    fail("opset {} is not supported: export or convert the model to one from {} to {}", opset,
         kOldestOpset, kNewestOpset);
  }

  void visit_graphs(const Attributes& attributes, int64_t opset) {
    for (const auto& [name, value] : attributes) {
      if (const auto* graph = std::get_if<Subgraph>(&value))
        pending_.emplace_back(graph->get(), opset);
    }
  }

  void visit(const ModelNode& node, int64_t opset) {
    visit_graphs(node.attributes, opset);
    uses_default_domain_ |= called_.empty() && node.op.find('.') == std::string::npos;
    if (find_converter(node.op, opset)) return;
    const auto function = model_.functions.find(node.op);
    if (function == model_.functions.end()) {
      ++unsupported_[node.op];
    } else if (called_.emplace(node.op, opset).second) {
      const int64_t own = checked(function->second.opset.value_or(opset));
      pending_.emplace_back(&function->second.graph, own);
      visit_graphs(function->second.defaults, own);
    }
  }

  const Model& model_;
  std::vector<std::pair<const Graph*, int64_t>> pending_;
  std::set<std::pair<std::string_view, int64_t>> called_;
  std::map<std::string_view, int> unsupported_;
  bool uses_default_domain_ = false;
};

void expect_to_replace(const Graph& graph, const std::string& name, const Tensor& tensor) {
  const auto stored = graph.initializers.find(name);
  if (stored == graph.initializers.end()) fail("there is no initializer '{}'", name);
  const DType dtype = dtype_of(stored->second.element_type);
  if (dtype != tensor.dtype() || stored->second.shape != tensor.shape()) {
    fail("the initializer '{}' is {}, but was given {}", name,
         describe(dtype, stored->second.shape), describe(tensor.dtype(), tensor.shape()));
  }
}

void convert(Context context, const NamedTensors& initializers, Site& site,
             const std::vector<Port>& inputs, const NamedTensors& fixed_values) {
  Builder& builder = site.builder();
  Scope scope(context, site);
  for (const auto& [name, value] : initializers) {
    expect_to_replace(context.model.graph, name, value);
    scope.define(name, builder.name(builder.constant(value), name));
  }
  for (const auto& [name, type] : inputs) scope.define(name, builder.input(name, type));
  for (const auto& [name, value] : fixed_values) scope.define(name, builder.constant(value));
  const Items results = scope.run();
  for (std::size_t i = 0; i < results.size(); ++i) {
    const std::string& name = context.model.graph.outputs[i].name;
    builder.output(name, tensor_in(results[i], fmt::format("output '{}'", name)));
  }
}

void add_locations(const StoredTensor& tensor, std::set<std::string>& all) {
  if (tensor.external && tensor.external->contains("location"))
    all.insert(tensor.external->at("location"));
  for (const StoredTensor& part : tensor.sparse) add_locations(part, all);
}

void add_locations(const Graph& graph, std::set<std::string>& all) {
  for (const auto& [name, tensor] : graph.initializers) add_locations(tensor, all);
  for (const ModelNode& node : graph.nodes) {
    for (const auto& [name, value] : node.attributes) {
      if (const auto* tensor = std::get_if<StoredTensor>(&value)) add_locations(*tensor, all);
      if (const auto* inner = std::get_if<Subgraph>(&value)) add_locations(**inner, all);
    }
  }
}

}  // namespace

File::File(std::string name, std::filesystem::path folder, MappedFile bytes)
    : name_(std::move(name)),
      folder_(std::move(folder)),
      bytes_(std::move(bytes)),
      model_(
          std::make_shared<const Model>(with_context(name_, [&] { return decode_model(bytes_); }))),
      external_files_(std::make_shared<ExternalFiles>()) {
  bytes_.expect_unchanged();
  if (const Mapping* file = Mapping::of(bytes_.data)) file->drop_pages();
}

File::File(std::string name, Model model)
    : name_(std::move(name)),
      model_(std::make_shared<const Model>(std::move(model))),
      external_files_(std::make_shared<ExternalFiles>()) {}

File File::open(const std::filesystem::path& path) {
  MappedFile file = map_file(path);
  // Links stay unresolved: in a model cache, the data lies beside the link and not its target.
  return {path.string(), std::filesystem::absolute(path).parent_path(), std::move(file)};
}

File File::parse(std::span<const std::byte> bytes) { return {"ONNX model", {}, copy_of(bytes)}; }

File File::assemble(MappedFile bytes, const Externals& externals) {
  File file("ONNX model", {}, std::move(bytes));
  for (const auto& [location, data] : externals) file.external_files_->add(location, data);
  return file;
}

Externals File::externals(const std::filesystem::path& data_dir) const {
  std::set<std::string> locations;
  add_locations(model_->graph, locations);
  for (const auto& [name, function] : model_->functions) add_locations(function.graph, locations);
  Externals all;
  for (const std::string& location : locations)
    all[location] = external_files_->find(data_dir.empty() ? folder_ : data_dir, location);
  return all;
}

Imported File::import(const Options& options) const {
  return with_context(name_, [&] {
    Survey(*model_).expect_supported();
    TensorLoader tensors(*external_files_, options.data_dir.empty() ? folder_ : options.data_dir);
    const Context context{*model_, tensors, options.on_node};
    return importing::convert_for(options.run, input_ports(*model_, options), options.fixed_values,
                                  options.assumed,
                                  std::bind_front(convert, context, options.initializers));
  });
}

Declarations File::declarations() const {
  Declarations declared{{}, {}, model_->origin, model_->metadata};
  const auto note_question_marks = [&](const DeclaredPort& port) {
    for (int axis = 0; port.shape && axis < std::ssize(*port.shape); ++axis) {
      if ((*port.shape)[axis].is_question_mark)
        declared.question_marks.emplace_back(port.name, axis);
    }
  };
  with_context(name_, [&] {
    for (const DeclaredPort& input : model_->graph.inputs) {
      note_question_marks(input);
      if (input.shape && input.shape->empty()) declared.scalars.insert(input.name);
      if (model_->graph.initializers.contains(input.name)) continue;
      declared.inputs.push_back(
          with_context(fmt::format("input '{}'", input.name), [&] { return as_declared(input); }));
    }
  });
  for (const DeclaredPort& output : model_->graph.outputs) {
    note_question_marks(output);
    if (find_dtype(output.element_type)) declared.outputs.push_back(as_declared(output));
  }
  declared.has_all_outputs = declared.outputs.size() == model_->graph.outputs.size();
  return declared;
}

std::vector<Port> File::overridable() const { return overridable_ports(*model_); }

}  // namespace cinter::onnx_import
