// A session keeps state, such as a KV cache, between runs: each state output becomes an input of
// the next run.

#include <algorithm>
#include <utility>

#include "api/model_impl.h"
#include "base/error.h"
#include "base/watch.h"
#include "runtime/first_state.h"
#include "runtime/state_buffer.h"

namespace cinter {

class Session::Impl {
 public:
  Impl(std::shared_ptr<Model::Impl> model, const std::map<std::string, std::string>& state)
      : model_(std::move(model)) {
    for (const auto& [output, input] : state) {
      const auto port = std::ranges::find(model_->outputs, output, &TensorInfo::name);
      if (port == model_->outputs.end()) fail("state: the model has no output '{}'", output);
      if (!model_->has_input(input)) fail("state: the model has no input '{}'", input);
      if (!outputs_.emplace(input, port - model_->outputs.begin()).second)
        fail("state: two outputs go to the input '{}'", input);
    }
  }

  NamedTensors run(const NamedTensors& given, const NamedTensors& out) {
    for (const auto& [input, output] : outputs_) {
      if (out.contains(model_->outputs[output].name))
        fail("output '{}' is state, which the session keeps", model_->outputs[output].name);
    }
    const NamedTensors feeds = with_scalars(given, model_->declared);
    FirstState first = first_state(feeds);
    NamedTensors results;
    const auto attempt = [&](const Assumptions& assumed) {
      while (true) {
        try {
          results = run_once(feeds, current_state(feeds, first), out, assumed);
          return;
        } catch (const GuardError& error) {
          if (!first.mend(error)) throw;
        }
      }
    };
    model_->retry(attempt, model_->first_guess(), [&] {
      NamedTensors all = feeds;
      for (const auto& [name, held] : current_state(feeds, first))
        all[name] = held.moved(model_->device(), held.shape).storage;
      return all;
    });
    return results;
  }

  using State = std::map<std::string, StateBuffer>;
  State state;  ///< By the names of the inputs.

 private:
  /// For the state that has neither a value nor a default.
  [[nodiscard]] FirstState first_state(const NamedTensors& feeds) const {
    if (state.size() == outputs_.size()) return {{}, {}, {}};
    // A compilation knows of more sizes that are equal than the file does.
    const std::vector<TensorInfo> ports =
        model_->has_usual_runner() ? describe(model_->runner()->inputs()) : model_->inputs;
    std::vector<FirstState::Part> parts;
    for (std::size_t i = 0; i < ports.size(); ++i) {
      const std::string& name = model_->inputs[i].name;
      if (!outputs_.contains(name) || state.contains(name) || feeds.contains(name)) continue;
      const TensorInfo& after = model_->outputs[outputs_.at(name)];
      parts.push_back({ports[i], FirstState::growing_axes(model_->inputs[i], after)});
    }
    return {std::move(parts), ports, feeds};
  }

  /// What a run with these feeds starts from.
  [[nodiscard]] State current_state(const NamedTensors& feeds, const FirstState& first) const {
    State current = state;
    for (const auto& [name, zeros] : first.zeros()) current[name] = {zeros, zeros.shape()};
    for (const auto& [name, fed] : feeds) {
      if (outputs_.contains(name)) current[name] = {fed, fed.shape()};
    }
    return current;
  }

  /// It changes `state` only if it succeeds.
  NamedTensors run_once(NamedTensors feeds, State next, const NamedTensors& out,
                        const Assumptions& assumed) {
    const bool wants_host = std::ranges::none_of(
        feeds, [](const auto& feed) { return feed.second.device() != nullptr; });
    for (const auto& [name, held] : next) feeds.try_emplace(name, held.logical_view());

    Model::Impl::Call call = model_->arrange(feeds, out, assumed);
    const StateBuffer::Run run{call.runner->outputs(),
                               call.runner->caches(),
                               bind_inputs(call.runner->inputs(), call.inputs),
                               model_->device(),
                               call.inputs,
                               call.outputs};
    std::vector<const plan::Cache*> resumed;
    for (int i = 0; i < std::ssize(call.inputs); ++i) {
      const auto held = next.find(call.runner->inputs()[i].name);
      if (held == next.end()) continue;
      const auto output = static_cast<int>(outputs_.at(held->first));
      if (const auto* cache = held->second.bind(run, i, output)) resumed.push_back(cache);
    }
    // One input on the device keeps the outputs there.
    if (!call.inputs.empty()) call.inputs.back() = call.inputs.back().to(model_->device());
    Journal journal;
    model_->record(resumed.empty() ? call.runner->run(call.inputs, call.outputs, nullptr)
                                   : call.runner->executable().run(call.inputs, call.outputs,
                                                                   nullptr, {resumed, &journal}));

    NamedTensors results;
    for (std::size_t i = 0; i < call.outputs.size(); ++i)
      results[model_->outputs[i].name] = call.outputs[i];
    for (const auto& [input, output] : outputs_) {
      const Tensor& made = call.outputs[output];
      if (std::ranges::count(resumed, static_cast<int>(output), &plan::Cache::output) == 0)
        next[input] = {made, made.shape(), true};
      results.erase(model_->outputs[output].name);
    }
    for (auto& [name, tensor] : results) {
      if (wants_host && !out.contains(name)) tensor = tensor.to(nullptr);
    }
    checkpoint();
    journal.commit();
    state = std::move(next);
    return results;
  }

  std::shared_ptr<Model::Impl> model_;
  std::map<std::string, std::size_t> outputs_;  ///< For each input that is state.
};

Session Model::session(const std::map<std::string, std::string>& state) const {
  return Session(std::make_unique<Session::Impl>(impl_, state));
}

Session::Session(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;
Session::~Session() = default;

NamedTensors Session::run(const NamedTensors& inputs, const NamedTensors& out,
                          const RunLimits& limits) {
  const Watch watch(limits);
  return impl_->run(inputs, out);
}

NamedTensors Session::state() const {
  NamedTensors copies;
  for (const auto& [name, held] : impl_->state)
    copies[name] = held.moved(nullptr, held.shape).storage;
  return copies;
}

void Session::reset() { impl_->state.clear(); }

}  // namespace cinter
