// A session keeps state, such as a KV cache, between runs: each state output becomes an input of
// the next run. Where the plan can append in place, the state lives in a buffer with extra
// capacity, which is passed as both input and output. It grows by half when it is full, so decoding
// a token usually writes only that token's keys and values.

#include <algorithm>
#include <utility>

#include "api/first_state.h"
#include "api/model_impl.h"
#include "base/error.h"
#include "base/hazards.h"
#include "base/tensor.h"
#include "base/watch.h"

namespace cinter {
namespace {

using Sizes = std::vector<int64_t>;

Tensor allocate_on(const std::shared_ptr<Device>& device, DType dtype, Sizes shape) {
  if (!device) return {dtype, std::move(shape)};
  const int64_t bytes = checked_bytes(dtype, shape);
  return {dtype, std::move(shape), device->allocate(std::max<int64_t>(bytes, 1)), device};
}

/// A state tensor, at the start of a buffer that may have extra capacity along one axis.
struct StateBuffer {
  Tensor storage;
  Sizes shape;
  bool is_ours = false;  ///< Otherwise it is the caller's, and must not be written.

  /// The tensor as a runner sees it. Its elements are only contiguous if there is no extra
  /// capacity.
  [[nodiscard]] Tensor logical_view() const {
    return {storage.dtype(), shape, {std::shared_ptr<void>(), storage.data()}, storage.device()};
  }

  /// The same elements in a new buffer.
  [[nodiscard]] StateBuffer moved(const std::shared_ptr<Device>& device, Sizes sizes) const {
    const Tensor from = storage.to(device);
    const Tensor to = allocate_on(device, storage.dtype(), std::move(sizes));
    // Each index of the axes before the one with extra capacity is one contiguous row.
    int64_t rows = 1;
    for (int axis = 0;
         axis < to.rank() && to.shape()[axis] == shape[axis] && from.shape()[axis] == shape[axis];
         ++axis)
      rows *= shape[axis];
    const int64_t bytes = checked_bytes(storage.dtype(), shape);
    if (to.shape() == from.shape()) rows = 1;
    const std::unique_ptr<Stream> stream = device ? device->new_stream() : nullptr;
    if (stream) Hazards::of(device)->await(*stream, {bytes_of(from), Hazards::Access::kRead});
    for (int64_t row = 0; bytes > 0 && row < rows; ++row) {
      std::byte* target = to.data() + row * (to.bytes() / rows);
      const std::byte* source = from.data() + row * (from.bytes() / rows);
      if (stream) {
        stream->copy(target, source, bytes / rows, CopyDirection::kOnDevice);
      } else {
        std::copy_n(source, bytes / rows, target);
      }
    }
    if (stream) stream->synchronize();
    return {to, shape, true};
  }
};

}  // namespace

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
      const auto& [name, dtype, before] = model_->inputs[i];
      if (!outputs_.contains(name) || state.contains(name) || feeds.contains(name)) continue;
      FirstState::Part& part = parts.emplace_back(FirstState::Part{ports[i], {}});
      const auto& after = model_->outputs[outputs_.at(name)].shape;
      for (std::size_t axis = 0; axis < std::min(before.size(), after.size()); ++axis) {
        const auto* size = std::get_if<std::string>(&after[axis]);
        if (size && (size->empty() || after[axis] != before[axis])) part.growing.insert(axis);
      }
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
    const Bindings sizes = bind_inputs(call.runner->inputs(), call.inputs);
    std::vector<const plan::Cache*> resumed;
    for (int i = 0; i < std::ssize(call.inputs); ++i) {
      const auto held = next.find(call.runner->inputs()[i].name);
      if (held == next.end()) continue;
      if (const auto* cache = bind_state(held->second, call, i, outputs_.at(held->first), sizes))
        resumed.push_back(cache);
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

  /// Passes `held` as this input. If the plan can update it in place, it gives that cache: the same
  /// buffer is then the output too, and `held` takes the shape that it will have after the run.
  const plan::Cache* bind_state(StateBuffer& held, Model::Impl::Call& call, int input,
                                std::size_t output, const Bindings& sizes) const {
    const auto caches = call.runner->caches();
    const auto cache = std::ranges::find(caches, input, &plan::Cache::input);
    const Shape& result = call.runner->outputs()[output].type.shape;
    if (cache == caches.end() || std::cmp_not_equal(cache->output, output) ||
        !is_decided(result[cache->axis], sizes) || (cache->is_scattered && model_->device())) {
      if (held.shape != held.storage.shape()) held = held.moved(model_->device(), held.shape);
      call.inputs[input] = held.storage;
      return nullptr;
    }
    const int64_t length = evaluate(result[cache->axis], sizes);
    if (cache->is_scattered) {
      if (!held.is_ours || held.shape != held.storage.shape())
        held = held.moved(nullptr, held.shape);
    } else if (!held.is_ours || held.storage.shape()[cache->axis] < length) {
      constexpr int64_t kLeastHeadroom = 64;
      Sizes storage = held.shape;
      storage[cache->axis] =
          std::max(length, storage[cache->axis]) + std::max(length / 2, kLeastHeadroom);
      held = held.moved(model_->device(), storage);
    }
    call.inputs[input] = held.logical_view();
    call.outputs[output] = held.storage;
    held.shape[cache->axis] = length;
    return &*cache;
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
