#include "check/precision.h"

#include <algorithm>
#include <cmath>
#include <cstdio>

#include <fmt/format.h>

#include "base/tensor.h"
#include "driver/runner.h"
#include "graph/rewriter.h"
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
  return {.target = options.target, .device = options.device, .threads = options.threads};
}

PrecisionLoss error_of(std::string name, const Tensor& exact, const Tensor& rounded) {
  if (exact.shape() != rounded.shape()) return {std::move(name), HUGE_VAL, HUGE_VAL};
  const Tensor a = convert(exact, DType::kF32);
  const Tensor b = convert(rounded, DType::kF32);
  double errors = 0;
  double squares = 0;
  double worst = 0;
  double largest = 0;
  for (int64_t i = 0; i < a.size(); ++i) {
    const double x = a.elements<float>()[i];
    if (!std::isfinite(x)) continue;
    const double y = b.elements<float>()[i];
    const double error = std::isnan(y) ? HUGE_VAL : std::abs(x - y);
    errors += error * error;
    squares += x * x;
    worst = std::max(worst, error);
    largest = std::max(largest, std::abs(x));
  }
  if (worst == 0) return {std::move(name), 0, 0};
  return {std::move(name), std::sqrt(errors / squares), worst / largest};
}

}  // namespace

void measure_precision(const Program& program, const Options& options,
                       std::span<const Tensor> inputs, CheckReport& report) {
  const passes::Precision precision = precision_of(options);
  if (precision.dtype == DType::kF32) return;
  const Program live = passes::remove_dead_code(passes::with_named_weights(program));
  const std::vector<Layer> layers = find_layers(live, precision);
  const std::vector<Tensor> pairs =
      results_of(with_pairs(live, layers, precision, false), in_f32(options), inputs);
  auto exact = pairs.begin();
  for (const Layer& layer : layers) {
    report.layers.push_back(error_of(layer.name, exact[0], exact[1]));
    exact += 2;
  }
  std::ranges::sort(report.layers, std::greater(), &PrecisionLoss::rms);
  const std::vector<Tensor> outputs = results_of(program, options, inputs);
  for (std::size_t i = 0; i < outputs.size(); ++i, ++exact) {
    if (is_float(exact->dtype()))
      report.outputs.push_back(error_of(program.outputs[i].name, *exact, outputs[i]));
  }
}

void print_weights(const Program& program, const Options& options) {
  const passes::Precision precision = precision_of(options);
  const bool rounds = precision.dtype != DType::kF32;
  const Program live = passes::remove_dead_code(passes::with_named_weights(program));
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
