#include "standalone/session.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "runtime/tensor_info.h"

namespace cinter::standalone {
namespace {

int position_of(std::span<const Port> ports, const char* name, std::string_view what) {
  if (name == nullptr) fail("state: the name of an {} is null", what);
  const auto port = std::ranges::find(ports, name, &Port::name);
  if (port == ports.end()) fail("state: the model has no {} '{}'", what, name);
  return static_cast<int>(port - ports.begin());
}

}  // namespace

Session::Session(const Executable& model, std::span<const CinterState> state)
    : model_(model), main_(model.plan().main) {
  for (const auto& [output, input] : state) {
    const int from = position_of(main_.outputs, output, "output");
    if (!outputs_.emplace(position_of(main_.inputs, input, "input"), from).second)
      fail("state: two outputs go to the input '{}'", input);
  }
}

void Session::run(const CinterTensor* given, CinterTensor* buffers) {
  procedure_of(&model_, given, buffers);
  NamedTensors feeds;
  for (int i = 0; i < std::ssize(main_.inputs); ++i) {
    if (!outputs_.contains(i) || given[i].data != nullptr)
      feeds[main_.inputs[i].name] = input_of(main_.inputs[i], given[i]);
  }
  for (FirstState first = first_state(feeds);;) {
    try {
      return run_once(feeds, first.zeros(), buffers);
    } catch (const GuardError& error) {
      if (!first.mend(error)) throw;
    }
  }
}

FirstState Session::first_state(const NamedTensors& feeds) const {
  if (!state_.empty()) return {{}, {}, {}};
  const std::vector<TensorInfo> inputs = describe(main_.inputs);
  const std::vector<TensorInfo> outputs = describe(main_.outputs);
  std::vector<FirstState::Part> parts;
  for (const auto& [input, output] : outputs_) {
    if (!feeds.contains(inputs[input].name))
      parts.push_back({inputs[input], FirstState::growing_axes(inputs[input], outputs[output])});
  }
  return {std::move(parts), inputs, feeds};
}

void Session::run_once(const NamedTensors& feeds, const NamedTensors& zeros,
                       CinterTensor* buffers) {
  State next = state_;
  std::vector<Tensor> inputs;
  for (int i = 0; i < std::ssize(main_.inputs); ++i) {
    const std::string& name = main_.inputs[i].name;
    const NamedTensors& from = feeds.contains(name) ? feeds : zeros;
    inputs.push_back(from.contains(name) ? from.at(name) : next.at(i).logical_view());
    if (outputs_.contains(i) && from.contains(name)) next[i] = {inputs[i], inputs[i].shape()};
  }
  std::vector<bool> is_kept(main_.outputs.size());
  for (const auto& [input, output] : outputs_) is_kept[output] = true;
  std::vector<Tensor> outputs = place_outputs(main_, inputs, buffers, is_kept);

  const StateBuffer::Run run{main_.outputs,   main_.caches, bind_inputs(main_.inputs, inputs),
                             model_.device(), inputs,       outputs};
  std::vector<const plan::Cache*> resumed;
  for (const auto& [input, output] : outputs_) {
    if (const auto* cache = next.at(input).bind(run, input, output)) resumed.push_back(cache);
  }
  Journal journal;
  model_.run(inputs, outputs, nullptr, {resumed, &journal});

  for (std::size_t i = 0; i < outputs.size(); ++i) set_shape(buffers[i], outputs[i].shape());
  for (const auto& [input, output] : outputs_) {
    StateBuffer& held = next.at(input);
    if (std::ranges::count(resumed, input, &plan::Cache::input) == 0)
      held = {outputs[output], outputs[output].shape(), true};
    set_shape(buffers[output], held.shape);
    if (buffers[output].data != nullptr)
      deliver(main_.outputs[output], held.moved(nullptr, held.shape).storage, buffers[output]);
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (!is_kept[i]) deliver(main_.outputs[i], outputs[i], buffers[i]);
  }
  journal.commit();
  state_ = std::move(next);
}

}  // namespace cinter::standalone
