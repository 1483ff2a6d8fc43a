// `cinter._composites`: the composite ops that front ends share, and that are not public.

#include <nanobind/stl/string_view.h>

#include "front_end.h"
#include "graph/rewriter.h"
#include "ops/convolution.h"
#include "ops/gradients.h"
#include "ops/math.h"
#include "ops/pooling.h"
#include "ops/random.h"
#include "ops/reduce.h"
#include "ops/sampling.h"
#include "passes/specialize.h"
#include "values.h"

namespace cinter::python {
namespace {

using namespace ops;
using Text = const std::string&;
using Values = std::vector<Value>;

template <class Function, class... Extra>
void def(nb::module_& m, const char* name, Function function, const Extra&... extra) {
  m.def(name, as_op(name, +function), extra...);
}

Scoring scoring(std::optional<double> scale, MaybeX bias, MaybeX visible) {
  return {.scale = scale, .bias = or_absent(bias), .visible = or_absent(visible), .sink = {}};
}

void bind_attention(nb::module_& m) {
  def(m, "safe_softmax", [](Value x, int64_t axis) { return safe_softmax(x, axis); });
  const auto scale = "scale"_a.none();
  const auto bias = "bias"_a.none();
  const auto visible = "visible"_a.none();
  def(
      m, "attention",
      [](Value q, Value k, Value v, std::optional<double> s, MaybeX b, MaybeX seen) {
        const Attended attended = attention(q, k, v, scoring(s, b, seen));
        return Values{attended.output, attended.masked};
      },
      "queries"_a, "keys"_a, "values"_a, scale, bias, visible, "The output, and the scores.");
  def(
      m, "attention_gradients",
      [](Value g, Value q, Value k, Value v, std::optional<double> s, MaybeX b, MaybeX seen) {
        const AttentionGradients of = attention_gradients(g, q, k, v, scoring(s, b, seen));
        return Values{of.queries, of.keys, of.values};
      },
      "gradient"_a, "queries"_a, "keys"_a, "values"_a, scale, bias, visible);
}

template <Value (*kConvolve)(Value, Value, Value, const Windows&, int64_t)>
void def_convolution(nb::module_& m, const char* name) {
  def(
      m, name,
      [](Value x, Value weights, MaybeX bias, const Windows& windows, int64_t groups) {
        return kConvolve(x, weights, or_absent(bias), windows, groups);
      },
      "x"_a, "weights"_a, "bias"_a.none(), "windows"_a, "groups"_a);
}

void bind_windows(nb::module_& m) {
  using W = const Windows&;
  def_convolution<conv>(m, "conv");
  def_convolution<conv_transpose>(m, "conv_transpose");
  def(m, "conv_input_gradient", conv_input_gradient);
  def(m, "conv_weights_gradient", conv_weights_gradient);
  def(m, "max_pool", [](Value x, W w, bool ceil_mode) { return max_pool(x, {w, ceil_mode}); });
  def(m, "max_pool_gradient", max_pool_gradient);
  def(m, "max_pool_places", [](Value x, W w, bool ceil_mode) {
    return max_pool_places(x, {w, ceil_mode}, CellOrder::kRowMajor);
  });
  def(m, "average_pool", [](Value x, W w, bool ceil_mode, bool count_padding) {
    return average_pool(x, {w, ceil_mode}, count_padding);
  });
  def(m, "average_pool_gradient", [](Value g, Value x, W w, bool ceil_mode, bool count_padding) {
    return average_pool_gradient(g, x, {w, ceil_mode}, count_padding);
  });
}

Value sampled(Value x, Value grid, Text filter, Text outside, bool align_corners) {
  const GridSampling sampling{
      choice<Filter>("filter", filter, {"nearest", "linear", "cubic"}),
      choice<GridSampling::Outside>("border", outside, {"zeros", "edge", "mirror"}), align_corners};
  return grid_sample(x, grid, sampling);
}

/// Emits the ops of `program` on `arguments`, whose sizes take the place of its own.
Values call(const Program& program, Xs given) {
  const Values arguments = values_of(given);
  std::vector<Type> types;
  for (const Value x : arguments) types.push_back(x.type());
  std::vector<Guard> guards;
  const Program sized =
      passes::with_sizes(program, match_sizes(program.ports(program.inputs), types, guards));
  Builder& builder = arguments.at(0).builder();
  guards.insert(guards.end(), sized.guards.begin(), sized.guards.end());
  for (Guard& guard : guards) builder.require(std::move(guard));
  const Values values = splice(sized, arguments, builder);
  Values results;
  for (const Program::Named& output : sized.outputs) results.push_back(values[output.value]);
  return results;
}

}  // namespace

void bind_composites(nb::module_& m) {
  def(m, "floor_divide", floor_divide);
  def(m, "log_to_base", log_to_base);
  bind_attention(m);
  bind_windows(m);
  def(m, "grid_sample", sampled);
  def(m, "linear", linear);
  def(m, "with_shape", with_shape);
  def(m, "log_cumsum_exp", log_cumsum_exp);
  def(m, "statistics", [](Value x, const Axes& axes, double epsilon) {
    const Standardized standardized = standardize(x, axes, epsilon);
    return Values{standardized.mean, standardized.inverse_deviation};
  });
  def(m, "size_value",
      [](const BuilderObject& b, const Dim& size) { return size_value(b.draft->builder(), size); });
  def(m, "fresh_key", [](const BuilderObject& b) { return fresh_key(b.draft->builder()); });
  def(m, "call", call);
  def(m, "derive_key", derive_key);
  def(m, "random_uniform", random_uniform);
  def(m, "random_normal", random_normal);
  m.def("least", [](const Dim& a, const Dim& b) { return min(a, b); });
  m.def("greatest", [](const Dim& a, const Dim& b) { return max(a, b); });
}

}  // namespace cinter::python
