#include "provider/subgraph.h"

#include <algorithm>
#include <set>
#include <utility>

#include "api/load.h"
#include "base/large_stack.h"
#include "driver/options.h"
#include "provider/graph_reader.h"
#include "runtime/thread_pool.h"

namespace cinter::provider {
namespace {

/// The session's pool, whose threads are awake already where ONNX Runtime runs nodes of its own.
HostThreads threads_of(Ort::KernelContext context) {
  using Member = std::function<void(int)>;
  return [context](int size, const Member& member) {
    const auto call = [](void* f, std::size_t i) {
      (*static_cast<Member*>(f))(static_cast<int>(i));
    };
    context.ParallelFor(call, size, 0, const_cast<Member*>(&member));
  };
}

bool fits(const onnx_import::DeclaredPort& port, const Tensor& tensor) {
  const auto agree = [](const onnx_import::DeclaredDim& dim, int64_t size) {
    return dim.size.value_or(size) == size;
  };
  return !port.shape || std::ranges::equal(*port.shape, tensor.shape(), agree);
}

Model compile(const std::string& name, const onnx_import::Model& model, Options options) {
  const Clock::time_point start = Clock::now();
  const Source source(onnx_import::File(name, model));
  // A precision is for the whole model, and this part of it may have no layer.
  const auto is_layered = [&] {
    const auto is_matrix = [](const auto& x) { return x.second.shape.size() >= 2; };
    try {
      return has_layers(source.program(), options);
    } catch (const NeedsRun&) {
      return std::ranges::any_of(model.graph.initializers, is_matrix);
    }
  };
  if (options.precision != "f32" && !is_layered()) options.precision = "f32";
  return load(source, options, start);
}

}  // namespace

Subgraph::Subgraph(Ort::ConstGraph graph, Ort::ConstNode fused, Options options)
    : name_(graph.GetModelPath().empty() ? "ONNX model" : graph.GetModelPath()),
      options_(std::move(options)) {
  std::set<std::string> constants;
  for (const Ort::ConstNode& node : graph.GetNodes()) {
    for (const Ort::ConstValueInfo& value : operands_of(node)) {
      if (value.IsConstantInitializer()) constants.insert(value.GetName());
    }
  }
  std::vector<Ort::ConstValueInfo> inputs;
  for (std::size_t position = 0; const Ort::ConstValueInfo& value : fused.GetInputs()) {
    if (constants.contains(value.GetName())) {
      constants_[value.GetName()] = position++;
    } else {
      inputs.push_back(value);
      positions_.push_back(position++);
    }
  }
  source_ = {opset_of(graph), graph_of(graph.GetNodes(), inputs, fused.GetOutputs())};
}

const Model& Subgraph::model_for(Ort::KernelContext context, const NamedTensors& inputs) {
  const auto is_right = [&](const auto& port) { return fits(port, inputs.at(port.name)); };
  const bool is_as_declared = std::ranges::all_of(source_.graph.inputs, is_right);
  auto& [is_ready, compiled] = is_as_declared ? declared_ : open_;
  if (is_ready) return compiled.value();
  const std::lock_guard lock(compiling_);
  if (!compiled) {
    onnx_import::Model model = source_;
    for (const auto& [name, position] : constants_)
      model.graph.initializers[name] = view_of(context.GetInput(position));
    for (onnx_import::DeclaredPort& input : model.graph.inputs) {
      if (!is_as_declared) input.shape.reset();
    }
    compiled = on_large_stack([&] { return compile(name_, model, options_); });
  }
  is_ready = true;
  return *compiled;
}

void Subgraph::run(Ort::KernelContext context, bool borrows_threads) {
  NamedTensors inputs;
  for (const onnx_import::DeclaredPort& port : source_.graph.inputs) {
    const Ort::ConstValue value = context.GetInput(positions_[inputs.size()]);
    inputs[port.name] = Tensor::view(onnx_import::dtype_of(port.element_type),
                                     value.GetTensorTypeAndShapeInfo().GetShape(),
                                     const_cast<void*>(value.GetTensorRawData()));
  }
  const HostThreads team = threads_of(context);
  std::optional<BorrowedThreads> borrowed;
  if (borrows_threads) borrowed.emplace(team);
  run_into(model_for(context, inputs), inputs,
           [&](std::size_t i, const std::vector<int64_t>& shape) {
             return context.GetOutput(i, shape).GetTensorMutableRawData();
           });
}

}  // namespace cinter::provider
