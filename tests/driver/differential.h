#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/tensor.h"
#include "check/shrink.h"
#include "driver/random_program.h"
#include "driver/runner.h"
#include "graph/rewriter.h"
#include "graph/text.h"
#include "passes/half_floats.h"
#include "reference/interpreter.h"

namespace cinter::testing {

inline constexpr double kHuge = 0x1p60;

inline bool agree(const Scalar& a, const Scalar& b) {
  const auto both_nan = [&] { return std::isnan(a.to_double()) && std::isnan(b.to_double()); };
  return a == b ||
         (is_float(arithmetic_type(a.dtype())) && (a.to_double() == b.to_double() || both_nan()));
}

/// `program`, where the ops that could hide a NaN show it as `mark`: a cast to an integer, a
/// `Quantize`, and a sort, in which it may displace any element of its row.
inline Program showing_nans(const Program& program, double mark) {
  Rewriter rewriter(program);
  for (const Node& node : program.nodes) {
    rewriter.keep(node);
    if ((!node.as<op::Sort>() && !node.as<op::Cast>() && !node.as<op::Quantize>()) ||
        !is_float(program.type(node.operands[0]).dtype))
      continue;
    Value is_reached = ops::is_nan(rewriter[node.operands[0]]);
    if (node.as<op::Sort>()) is_reached = ops::any(is_reached, {-1}, ops::kKeepDims);
    for (const ValueId result : node.results) {
      const Value x = rewriter[result];
      if (node.as<op::Cast>() && !is_integer(x.dtype())) continue;
      // Marks differ along a row, or an argmax would hide them.
      Value marks = ops::scalar(x.builder(), Scalar::from_double(DType::kF32, mark));
      if (x.rank() > 0)
        marks = marks + ops::cast(ops::arange(x.builder(), x.shape().back()), DType::kF32);
      rewriter[result] = ops::where(is_reached, ops::cast(marks, x.dtype()), x);
    }
  }
  return rewriter.finish();
}

/// The outputs with a NaN for each huge value. What changes in any of these is what those reach.
/// There are none if no value is huge.
inline std::vector<std::vector<Tensor>> tracing_huge_values(const Program& program,
                                                            std::span<const Tensor> inputs) {
  std::vector<Tensor> traced;
  bool has_any = false;
  for (const Tensor& input : inputs) {
    const Tensor& x = traced.emplace_back(input.clone());
    for (int64_t at = 0; is_float(x.dtype()) && at < x.size(); ++at) {
      if (std::abs(element(x, at).to_double()) != kHuge) continue;
      Scalar::from_double(x.dtype(), NAN).store(x.data() + at * size_of(x.dtype()));
      has_any = true;
    }
  }
  std::vector<std::vector<Tensor>> traces;
  for (const double mark : {double{NAN}, 1.0, 2.0, 100.0}) {
    if (has_any) traces.push_back(reference::run(showing_nans(program, mark), traced));
  }
  return traces;
}

/// Where `runner` first differs from the interpreter on `program`, if it does. A sum with huge
/// terms is not exact, so only the results that those don't reach are compared.
inline std::optional<std::string> mismatch(const Runner& runner, const Program& program,
                                           std::span<const Tensor> inputs) {
  const Program meaning = passes::compute_in_f32(program, false);
  const std::vector<Tensor> expected = reference::run(meaning, inputs);
  std::vector<std::vector<Tensor>> traces;
  std::vector<Tensor> actual(expected.size());
  runner.run(inputs, actual, nullptr);
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const std::string output = describe(expected[i].dtype(), expected[i].shape());
    if (actual[i].shape() != expected[i].shape())
      return fmt::format("output {} is not {}", i, output);
    for (int64_t at = 0; at < actual[i].size(); ++at) {
      const Scalar got = element(actual[i], at);
      const Scalar wanted = element(expected[i], at);
      if (agree(got, wanted)) continue;
      if (traces.empty()) traces = tracing_huge_values(meaning, inputs);
      const auto differs = [&](const std::vector<Tensor>& trace) {
        return !agree(wanted, element(trace[i], at));
      };
      if (std::ranges::any_of(traces, differs)) continue;
      return fmt::format("output {}, {}, has {} at {}, not {}", i, output, to_string(got), at,
                         to_string(wanted));
    }
  }
  return std::nullopt;
}

/// Cuts the ops of `program` into random stretches that can each be one kernel.
inline std::vector<std::vector<std::string>> random_groups(const Program& program, unsigned seed) {
  std::mt19937 random(seed);
  const std::vector<std::string> names = program.value_names();
  std::vector<std::vector<std::string>> groups(1);
  for (const Node& node : program.nodes) {
    const bool is_opaque = kind_of(node.op) == OpKind::kOpaque;
    if (!is_opaque) groups.back().push_back(names[node.results[0]]);
    if (is_opaque || random() % 16 == 0) groups.emplace_back();
  }
  std::erase(groups, std::vector<std::string>());
  return groups;
}

/// What goes wrong with one of the lists of inputs in `cases`, if anything does.
inline std::optional<std::string> try_cases(const Program& program,
                                            const std::vector<std::vector<Tensor>>& cases,
                                            const Options& options, std::size_t& failing) try {
  const auto runner = make_runner(program, options);
  for (failing = 0; failing < cases.size(); ++failing) {
    if (auto problem = mismatch(*runner, program, cases[failing])) return problem;
  }
  return std::nullopt;
} catch (const std::exception& error) {
  return error.what();
}

/// What goes wrong with the random program of `seed`, if anything does, and the text of the least
/// part of it that still fails. `fusion` is "automatic", "none" or "given". After so many `runs`
/// come three more, with NaNs, infinities and huge values among the inputs.
inline std::optional<std::string> try_seed(unsigned seed, Options options,
                                           std::string_view fusion = "automatic", int runs = 2) {
  RandomProgram random(seed);
  check::Case smallest{random.program(), {}};
  options.threads = 2;
  options.fuse = fusion != "none";
  if (fusion == "given") options.groups = random_groups(random.program(), seed);
  std::vector<std::vector<Tensor>> cases;
  while (std::ssize(cases) < runs) cases.push_back(random.inputs());
  for (const double marker : {double{NAN}, HUGE_VAL, kHuge})
    cases.push_back(random.inputs_with(marker));
  std::size_t failing = 0;
  const std::optional<std::string> problem = try_cases(random.program(), cases, options, failing);
  if (!problem) return std::nullopt;

  smallest.inputs = cases[failing];
  // Given groups go by the names of the whole program's values.
  if (fusion != "given") {
    smallest = check::shrink(smallest, [&](const check::Case& part) {
      return try_cases(part.program, {part.inputs}, options, failing).has_value();
    });
  }
  std::string text = fmt::format("seed {}: {}\n{}", seed, *problem, to_string(smallest.program));
  for (const Tensor& input : smallest.inputs) text += fmt::format("# {}\n", summarize(input));
  return text;
}

}  // namespace cinter::testing
