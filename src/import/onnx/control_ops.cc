// Branches and loops.

#include <algorithm>
#include <array>
#include <functional>

#include "import/common/idioms.h"
#include "import/onnx/table.h"
#include "ops/ops.h"

namespace cinter::onnx_import {
namespace {

using namespace ops;
using importing::Assumptions;
using importing::either;

Values tensors_in(std::span<const Item> items) {
  Values values;
  for (const Item& item : items) values.push_back(tensor_in(item, "an output of its graph"));
  return values;
}

Items as_items(const Values& values) { return {values.begin(), values.end()}; }

/// Converts `graph` into a region.
///
/// Data may decide a rank anew in each iteration of a loop, so a region can't assume one. At such a
/// question it forks instead: an `if` on the answer holds one copy of the graph for each. Where the
/// graph only works for one answer, the other is an error in the run where it occurs.
Items run_in(Call& call, Body& body, Site& outer, const Graph& graph, const Items& inputs,
             Value iteration, const Assumptions& assumed = {.probe = 0}) {
  Site site(body, outer, assumed);
  Value is_unlikely;
  try {
    return call.scope().run(graph, site, inputs, iteration);
  } catch (const importing::Question& question) {
    is_unlikely = question.is_unlikely;
  }
  constexpr int kMaxForks = 4;
  const int question = assumed.probe.value();
  if (question == kMaxForks) fail("data decides more than {} ranks in its graph", kMaxForks);
  const auto answered = [&](bool unlikely) {
    Assumptions next{.unlikely = assumed.unlikely, .probe = question + 1};
    if (unlikely) next.unlikely.insert(question);
    return next;
  };
  std::optional<bool> converting;
  const auto branch = [&](bool unlikely) {
    return [&, unlikely](Body& inner) {
      converting = unlikely;
      const Items results = run_in(call, inner, site, graph, inputs, iteration, answered(unlikely));
      converting.reset();
      return tensors_in(results);
    };
  };
  try {
    return as_items(choose(is_unlikely, branch(true), branch(false)));
  } catch (const Error& error) {
    if (!converting || !importing::is_refusal(error)) throw;
    return run_in(call, body, outer, graph, inputs, iteration, answered(!*converting));
  }
}

/// Only the branch that is taken is kept where that is known, or where the two can't be one op:
/// they differ in rank, or one is wrong for these sizes.
Outputs convert_if(Call& call) {
  const Value condition = reshape(call.input(0), {});
  const Subgraph then = call.get<Subgraph>("then_branch");
  const Subgraph otherwise = call.get<Subgraph>("else_branch");
  const auto taken = [&] {
    const bool truth = call.site().decide_or_assume(condition, "the condition holds");
    return call.scope().run(truth ? *then : *otherwise, call.site(), {});
  };
  const auto* known = call.site().evaluator().known(condition);
  if (known && known->front().count.is_constant()) return taken();

  const auto branch = [&](const Subgraph& graph) {
    return [&call, graph](Body& body) {
      return tensors_in(run_in(call, body, call.site(), *graph, {}, {}));
    };
  };
  return either([&] { return as_items(choose(condition, branch(then), branch(otherwise))); },
                taken);
}

class Loop {
 public:
  explicit Loop(Call& call) : call_(call), body_(call.get<Subgraph>("body")) {
    if (call.optional_input(0)) limit_ = reshape(call.input(0), {});
    start_ = call.optional_input(1) ? reshape(call.input(1), {}) : yes(call.builder());
    for (int i = 2; i < call.input_count(); ++i) initial_.push_back(call.item(i));
    if (body_->inputs.size() < 2 + initial_.size() || body_->outputs.size() <= initial_.size())
      fail("its body has too few inputs or outputs for {} carried values", initial_.size());
  }

  /// Converts to one `while` op. A sequence may only be appended to, and its new elements are
  /// stacked.
  Items rolled() {
    Values tensors;
    for (const Item& item : initial_) {
      if (!std::holds_alternative<Sequence>(item))
        tensors.push_back(tensor_in(item, "what is carried"));
    }
    const Values results = repeat(limit_, start_, tensors, std::bind_front(&Loop::step, this));

    // Where only the limit ends it, each stack has that length.
    const auto* limit = limit_ && always_ ? call_.site().evaluator().known(limit_) : nullptr;
    auto tensor = results.begin();
    auto next_stack = results.begin() + std::ssize(tensors);
    const auto stack = [&] {
      const Value all = *next_stack++;
      return limit ? slice(all, 0, 0, max(limit->front().count, 0)) : all;
    };
    Items outputs = initial_;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      auto* sequence = std::get_if<Sequence>(&outputs[i]);
      if (!sequence) outputs[i] = *tensor++;
      if (!sequence || !grows_[i]) continue;
      const Value rows = stack();
      Shape shape(rows.shape().begin() + 1, rows.shape().end());
      shape[0] *= rows.shape()[0];
      sequence->parts.push_back({reshape(rows, shape), /*is_stack=*/true});
    }
    while (next_stack != results.end()) outputs.emplace_back(stack());
    return outputs;
  }

  /// Unrolls the loop, for a body that reads a sequence or needs its iteration number as a
  /// constant.
  Items unrolled() {
    constexpr int64_t kMaxIterations = 1024;
    Site& site = call_.site();
    const int64_t limit = limit_ ? site.constants(limit_).front().count.value() : INT64_MAX;
    Items carried = initial_;
    std::vector<Values> stacks(body_->outputs.size() - 1 - carried.size());
    Value more = start_;
    for (int64_t iteration = 0; iteration < limit && site.decide(more); ++iteration) {
      if (iteration == kMaxIterations) fail("it has more than {} iterations", kMaxIterations);
      const Value index = size_value(call_.builder(), iteration);
      const Items next = call_.scope().run(*body_, site, inputs(index, carried), index);
      more = tensor_in(next[0], "the condition");
      std::copy_n(next.begin() + 1, carried.size(), carried.begin());
      const Values rows = tensors_in(std::span(next).last(stacks.size()));
      for (std::size_t i = 0; i < rows.size(); ++i) stacks[i].push_back(unsqueeze(rows[i], {0}));
    }
    for (const Values& rows : stacks) carried.emplace_back(concat(rows, 0));
    return carried;
  }

 private:
  static Value yes(Builder& builder) { return scalar(builder, Scalar::from_int(DType::kBool, 1)); }
  static bool is_yes(Value x) { return uniform_value(x) == Scalar::from_int(DType::kBool, 1); }

  [[nodiscard]] Items inputs(Value index, const Items& carried) const {
    Items all;
    for (const Value x : {index, yes(index.builder())}) {
      const auto& declared = body_->inputs[all.size()].shape;
      all.emplace_back(reshape(x, Shape(declared ? declared->size() : 0, 1)));
    }
    all.insert(all.end(), carried.begin(), carried.end());
    return all;
  }

  Iteration step(Body& body, Value index, const Values& tensors) {
    Items carried;
    auto tensor = tensors.begin();
    for (const Item& item : initial_) {
      const auto* sequence = std::get_if<Sequence>(&item);
      carried.push_back(sequence ? Item(Sequence{{}, sequence}) : Item(*tensor++));
    }
    const Items next = run_in(call_, body, call_.site(), *body_, inputs(index, carried), index);

    Iteration iteration{{}, {}, reshape(tensor_in(next[0], "the condition"), {})};
    always_ = is_yes(start_) && is_yes(iteration.more);
    grows_.assign(initial_.size(), false);
    for (std::size_t i = 0; i < initial_.size(); ++i) {
      const auto* before = std::get_if<Sequence>(&initial_[i]);
      const auto* after = std::get_if<Sequence>(&next[i + 1]);
      if (!before) {
        iteration.carried.push_back(tensor_in(next[i + 1], "what is carried"));
        continue;
      }
      if (!after || after->continues != before)
        fail("its body does more to a sequence than append");
      grows_[i] = !after->parts.empty();
      if (grows_[i]) iteration.rows.push_back(stack_of({after->parts}));
    }
    for (const Value row : tensors_in(std::span(next).subspan(1 + initial_.size())))
      iteration.rows.push_back(row);
    return iteration;
  }

  Call& call_;
  Subgraph body_;
  Value limit_;
  Value start_;
  Items initial_;
  bool always_ = false;      ///< The condition is never false.
  std::vector<bool> grows_;  ///< For each of `initial_`.
};

Outputs convert_loop(Call& call) {
  Loop loop(call);
  return either([&] { return loop.rolled(); }, [&] { return loop.unrolled(); });
}

/// Runs `step` on the state followed by one slice of each of `series`, for each index of their
/// first axis. `step` returns the next state, then the scan outputs.
using ScanStep = std::function<Values(Body&, Value iteration, const Values&)>;

Values scan(const Values& state, const Values& series, const ScanStep& step) {
  Builder& builder = series[0].builder();
  for (const Value x : series) {
    expect_rank_at_least(x, 1, "an input to scan");
    builder.require({x.shape()[0], Guard::Relation::kEqual, series[0].shape()[0],
                     "the inputs to scan differ in length", ""});
  }
  return repeat(builder, series[0].shape()[0], state,
                [&](Body& body, Value iteration, Values inputs) {
                  for (const Value x : series) inputs.push_back(body.row(x, iteration));
                  const Values next = step(body, iteration, inputs);
                  const auto rows = next.begin() + std::ssize(state);
                  return Iteration{{next.begin(), rows}, {rows, next.end()}};
                });
}

Outputs convert_scan(Call& call) {
  const bool has_batch = call.opset() < 9;
  const Subgraph graph = call.get<Subgraph>("body");
  Values inputs;
  for (int i = has_batch ? 1 : 0; i < call.input_count(); ++i) inputs.push_back(call.input(i));
  const int64_t scanned = call.get<int64_t>("num_scan_inputs");
  const int64_t carried = std::ssize(inputs) - std::clamp<int64_t>(scanned, 0, std::ssize(inputs));
  const int64_t stacked = std::ssize(graph->outputs) - carried;
  if (scanned < 1 || scanned > std::ssize(inputs) || stacked < 0)
    fail("it can't scan {} of its {} inputs with this body", scanned, inputs.size());
  const auto settings = [&](std::string_view name, int64_t count) {
    const Ints values = call.find<Ints>(name).value_or(Ints(count));
    if (std::ssize(values) != count) fail("attribute '{}' needs {} values", name, count);
    return values;
  };
  const Ints axes = settings("scan_input_axes", scanned);
  const Ints backwards = settings(has_batch ? "directions" : "scan_input_directions", scanned);
  const Ints output_axes = settings("scan_output_axes", stacked);
  const Ints prepends = settings("scan_output_directions", stacked);

  const auto run = [&](Site& site, const Values& all) {
    Values series;
    for (int64_t i = 0; i < scanned; ++i) {
      const Value x = move_axis(all[carried + i], axes[i], 0);
      series.push_back(backwards[i] != 0 ? flip(x, 0) : x);
    }
    Values results =
        scan({all.begin(), all.begin() + carried}, series,
             [&](Body& body, Value iteration, const Values& x) {
               return tensors_in(run_in(call, body, site, *graph, as_items(x), iteration));
             });
    for (int64_t i = 0; i < stacked; ++i) {
      Value& y = results[carried + i];
      y = move_axis(prepends[i] != 0 ? flip(y, 0) : y, 0, output_axes[i]);
    }
    return results;
  };
  if (!has_batch) return run(call.site(), inputs);
  return scan({}, inputs, [&](Body& body, Value /*iteration*/, const Values& sample) {
    Site site(body, call.site());
    return run(site, sample);
  });
}

constexpr auto kConverters = std::to_array<Converter>({
    {"If", convert_if},
    {"Loop", convert_loop},
    {"Scan", convert_scan, 8},
});

}  // namespace

Converters control_converters() { return kConverters; }

}  // namespace cinter::onnx_import
