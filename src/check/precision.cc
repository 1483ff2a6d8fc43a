#include "check/precision.h"

#include <algorithm>
#include <cstdio>

#include <fmt/format.h>

#include "base/progress.h"
#include "base/tensor.h"
#include "driver/runner.h"
#include "graph/rewriter.h"
#include "ops/ops.h"
#include "passes/cleanup.h"

namespace cinter::check {
namespace {

using passes::Layer;

/// `program` with two extra outputs for each of `layers`, ahead of its own: the layer's result, or
/// with `of_weights` its weights, in f32 and then in the lower precision.
Program with_pairs(const Program& program, std::span<const Layer> layers,
                   const passes::Precision& precision, bool of_weights) {
  Rewriter rewriter(program);
  for (const Node& node : program.nodes) rewriter.keep(node);
  Builder& builder = rewriter.builder();
  const auto add = [&](Value x) {
    builder.output(fmt::format("layer {}", builder.program().outputs.size()), x);
  };
  for (const Layer& layer : layers) {
    const auto [result, weights] =
        lower_layer(program, layer, rewriter.operands_of(*layer.node), precision);
    add(rewriter[of_weights ? layer.weights : layer.node->results[0]]);
    add(of_weights ? weights : result);
  }
  return rewriter.finish();
}

/// The part of `program` that computes its outputs, which must depend on constants alone.
Program of_constants(const Program& program) {
  Builder builder;
  const std::vector<Value> values = splice_fixed(program, find_fixed_values(program), builder);
  for (const auto& [name, value] : program.outputs) builder.output(name, values[value]);
  return std::move(builder).build();
}

std::vector<Tensor> results_of(const Program& program, const Options& options,
                               std::span<const Tensor> inputs) {
  std::vector<Tensor> outputs(program.outputs.size());
  make_runner(program, options)->run(inputs, outputs, nullptr);
  return outputs;
}

Options in_f32(const Options& options) {
  return {.target = options.target,
          .device = options.device,
          .threads = options.threads,
          .cache = options.cache};
}

Program live_part_of(const Program& program) {
  return passes::remove_dead_code(passes::with_named_weights(program));
}

}  // namespace

LayerMeter::LayerMeter(const Program& program, const Options& options) {
  const passes::Precision precision = precision_of(options);
  const Program live = live_part_of(program);
  const std::vector<Layer> layers = find_layers(live, precision);
  for (const Layer& layer : layers) names_.push_back(layer.name);
  runner_ = make_runner(with_pairs(live, layers, precision, false), in_f32(options));
}

std::vector<Tensor> LayerMeter::add(std::span<const Tensor> inputs,
                                    std::map<std::string, ErrorTally>& tallies) const {
  std::vector<Tensor> results(runner_->outputs().size());
  runner_->run(inputs, results, nullptr);
  auto pair = results.begin();
  for (const std::string& name : names_) {
    tallies.try_emplace(name, name).first->second.add(pair[0], pair[1]);
    pair += 2;
  }
  return {pair, results.end()};
}

std::vector<PrecisionLoss> ranked(const std::map<std::string, ErrorTally>& tallies) {
  std::vector<PrecisionLoss> losses;
  for (const auto& [name, tally] : tallies) losses.push_back(tally.loss());
  std::ranges::sort(losses, std::greater(), &PrecisionLoss::rms);
  return losses;
}

Switchboard::Switchboard(const Program& program, const Options& options) {
  const passes::Precision precision = precision_of(options);
  const Program live = live_part_of(program);
  std::map<const Node*, Layer> layers;
  for (const Layer& layer : find_layers(live, precision)) {
    layers.emplace(layer.node, layer);
    if (std::ranges::count(names_, layer.name) == 0) names_.push_back(layer.name);
  }
  Rewriter rewriter(live);
  const Value switches = rewriter.builder().input("the layers that stay in f32",
                                                  {DType::kBool, {Dim(std::ssize(names_))}});
  for (const Node& node : live.nodes) {
    rewriter.keep(node);
    if (!layers.contains(&node)) continue;
    const Layer& layer = layers.at(&node);
    const int64_t position = std::ranges::find(names_, layer.name) - names_.begin();
    const Value is_kept = ops::reshape(ops::slice(switches, 0, position, 1), {});
    const Value lowered = lower_layer(live, layer, rewriter.operands_of(node), precision).result;
    rewriter[node.results[0]] = ops::where(is_kept, rewriter[node.results[0]], lowered);
  }
  runner_ = make_runner(rewriter.finish(), in_f32(options));
}

std::vector<Tensor> Switchboard::run(std::vector<Tensor> inputs,
                                     const std::set<std::string>& kept) const {
  const Tensor& switches = inputs.emplace_back(DType::kBool, std::vector{std::ssize(names_)});
  std::ranges::transform(names_, switches.elements<bool>().begin(),
                         [&](const std::string& name) { return kept.contains(name); });
  std::vector<Tensor> outputs(runner_->outputs().size());
  runner_->run(inputs, outputs, nullptr);
  return outputs;
}

void measure_precision(const Program& program, const Options& options,
                       std::span<const Tensor> inputs, CheckReport& report) {
  if (precision_of(options).dtype == DType::kF32) return;
  const Progress progress("measuring the error");
  std::map<std::string, ErrorTally> layers;
  const std::vector<Tensor> exact = LayerMeter(program, options).add(inputs, layers);
  report.layers = ranked(layers);
  const std::vector<Tensor> outputs = results_of(program, options, inputs);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (!is_float(exact[i].dtype())) continue;
    ErrorTally tally(program.outputs[i].name, /*by_rows=*/true);
    tally.add(exact[i], outputs[i]);
    report.outputs.push_back(tally.loss());
  }
}

void print_weights(const Program& program, const Options& options) {
  const passes::Precision precision = precision_of(options);
  const bool rounds = precision.dtype != DType::kF32;
  const Program live = live_part_of(program);
  for (const Layer& layer : find_layers(live, precision)) {
    if (!layer.is_constant) continue;
    Program pair = with_pairs(live, {&layer, 1}, precision, true);
    pair.outputs.resize(rounds ? 2 : 1);
    const std::vector<Tensor> x = results_of(of_constants(pair), in_f32(options), {});
    fmt::print(stderr, "{}\n  {:<12}{}\n",
               layer.weights_name.empty() ? layer.name : layer.weights_name, "as loaded",
               summarize(x[0]));
    if (rounds) fmt::print(stderr, "  {:<12}{}\n", "after " + options.precision, summarize(x[1]));
  }
}

}  // namespace cinter::check
