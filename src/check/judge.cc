// Decides whether one fusion group computed the right results. If the fused and unfused results are
// not close, float64 decides whether that is only rounding. Both sides share the matmul and
// convolution schedules, so a bug there would not show: those ops, and with `deep` all ops, are
// also compared with the interpreter on sampled elements. There an f32 matmul with K = 256 may be
// off by about 256 * 2^-24 of the sum of its terms' magnitudes.

#include "check/judge.h"

#include <algorithm>
#include <cmath>

#include "base/overloaded.h"
#include "base/tensor.h"
#include "check/masked_keys.h"
#include "graph/views.h"
#include "passes/specialize.h"
#include "reference/probe.h"

namespace cinter::check {
namespace {

using Kind = CheckFailure::Kind;
using Verdict = CheckedGroup::Verdict;
using reference::Probe;

/// One unfused op, together with the views of its operands, and the tensors that it read and wrote.
struct OpRun {
  Program body;  ///< Without symbols.
  std::vector<Tensor> operands;
  Tensor result;
  std::size_t which = 0;  ///< Of the body's outputs.

  [[nodiscard]] ValueId output() const { return body.outputs[which].value; }
  [[nodiscard]] const Node& op() const {
    // A library's call has an epilogue.
    for (const Node& node : body.nodes) {
      if (kind_of(node.op) == OpKind::kContraction) return node;
    }
    const Node* inner = body.producer(behind_views(body, output()));
    return inner ? *inner : *body.producer(output());
  }
};

/// How many terms are combined into an element, each with a rounding.
int64_t terms_in(const OpRun& op_run) {
  const Node& node = op_run.op();
  const auto size = [&](ValueId value) { return op_run.body.type(value).size().value(); };
  const auto operand = [&](int i) {
    return evaluate(op_run.body.type(node.operands[i]).shape, {});
  };
  const auto taps = [](const std::vector<op::Window>& windows) {
    int64_t count = 1;
    for (const op::Window& window : windows) count *= window.size;
    return count;
  };
  return match(
      node.op, [&](const op::Dot&) { return operand(0).back(); },
      [&](const op::Convolution& o) { return taps(o.windows) * operand(0).back() / o.groups; },
      [&](const op::MaskedConvolution& o) {
        return taps(o.windows) * operand(0).back() / o.groups;
      },
      [&](const op::Reduce&) { return size(node.operands[0]) / size(node.results[0]); },
      // A combiner may round several times.
      [&](const op::ReduceTuple& o) {
        return size(node.operands[0]) / size(node.results[0]) * std::ssize(o.combiner->nodes);
      },
      [&](const op::ReduceWindow& o) { return taps(o.windows); },
      [&](const op::Scan& o) { return operand(0)[o.axis]; },
      [&](const op::Scatter& o) { return o.combiner ? size(node.operands[1]) : 0; },
      [](const auto&) -> int64_t { return 0; });
}

/// In any order, a sum of n terms is off by at most n roundings of the sum of their magnitudes.
Difference against_interpreter(const OpRun& op_run, int64_t effort, bool tf32) {
  if (op_run.result.size() == 0) return {};
  const int64_t terms = terms_in(op_run);
  const DType dtype = arithmetic_type(op_run.result.dtype());
  // A scatter rounds to its own dtype each time.
  const double rounding =
      unit_roundoff(op_run.op().as<op::Scatter>() ? op_run.result.dtype() : dtype);
  // TF32 truncates to 11 bits, so each of two factors may lose one part in 1,024.
  const double bound = static_cast<double>(terms) * rounding + (tf32 ? 0x1p-9 : 0);
  Probe values(op_run.body, op_run.operands);
  Probe magnitudes(op_run.body, op_run.operands, Probe::Leaves::kMagnitudes);
  Probe normal_magnitudes(op_run.body, op_run.operands, Probe::Leaves::kNormalMagnitudes);
  const bool may_flush = kind_of(op_run.op().op) == OpKind::kContraction;
  const auto slack = [&](int64_t i) {
    if (terms == 0) return 0.0;
    // A combiner may subtract, so that magnitudes bound nothing.
    Probe& scale = op_run.op().as<op::ReduceTuple>() ? values : magnitudes;
    const Scalar magnitude = scale.at(op_run.output(), i);
    // Terms that underflow are each off by a little, and a sum that may overflow by any amount.
    if (!std::isfinite(magnitude.cast(dtype).to_double())) return HUGE_VAL;
    const double least = reference::least_normal(dtype);
    const double rounded = bound * (std::abs(magnitude.to_double()) + least);
    if (!may_flush) return rounded;
    const double flushed = magnitude.to_double() -
                           normal_magnitudes.at(op_run.output(), i).to_double() +
                           static_cast<double>(terms) * least;
    return rounded + flushed;
  };
  constexpr int64_t kLeastSamples = 16;
  return compare_sample(
      op_run.result, [&](int64_t i) { return values.at(op_run.output(), i); }, slack,
      std::max(effort / (terms + 16), kLeastSamples));
}

/// The NaNs of `results`, if no operand has one, or their infinities, if all are finite.
Difference newly_not_finite(std::span<const Tensor> operands, const Tensor& result) {
  const auto is_finite = [](float x) { return std::isfinite(x); };
  if (!is_float(result.dtype()) ||
      (result.dtype() == DType::kF32 && std::ranges::all_of(result.elements<float>(), is_finite)))
    return {};
  bool had_nan = false;
  bool had_infinity = false;
  for (const Tensor& operand : operands) {
    for (int64_t i = 0; is_float(operand.dtype()) && i < operand.size(); ++i) {
      had_nan |= std::isnan(element(operand, i).to_double());
      had_infinity |= std::isinf(element(operand, i).to_double());
    }
  }
  Difference found;
  found.compared = result.size();
  found.shape = result.shape();
  for (int64_t i = 0; !had_nan && i < result.size(); ++i) {
    const Scalar x = element(result, i);
    if (std::isnan(x.to_double()) || (!had_infinity && std::isinf(x.to_double())))
      found.add(i, x, x);
  }
  return found;
}

class Judge {
 public:
  Judge(const passes::Subject& subject, const Evidence& evidence, const Settings& settings,
        bool tf32)
      : subject_(subject), evidence_(evidence), settings_(settings), tf32_(tf32) {
    for (const auto& [symbol, size] : evidence.sizes) sizes_.emplace(symbol, size);
  }

  Judgement run() {
    Judgement judgement{subject_.body ? Verdict::kClose : Verdict::kUnchecked};
    if (!subject_.body) judgement.overflow = overflow_in_custom_call();
    if (subject_.body && !evidence_.is_close) judgement = of_fusion();
    for (const OpRun& op_run : subject_.body ? op_runs() : std::vector<OpRun>()) {
      if (judgement.finding || (settings_.nan && judgement.overflow)) break;
      if (std::optional<Finding> finding = of_op_run(op_run)) return {Verdict::kFailed, finding};
      if (!judgement.overflow) judgement.overflow = overflow_in(op_run);
    }
    if (settings_.nan && judgement.overflow) return {Verdict::kFailed, judgement.overflow};
    return judgement;
  }

 private:
  [[nodiscard]] std::optional<Finding> overflow_in_custom_call() const {
    for (std::size_t i = 0; i < evidence_.results.size(); ++i) {
      if (const Difference found = newly_not_finite(evidence_.operands, evidence_.results[i])) {
        return Finding{Kind::kNotFinite, subject_.nodes, subject_.result_names[i], found,
                       subject_.kernel};
      }
    }
    return std::nullopt;
  }

  [[nodiscard]] Judgement of_fusion() const {
    const Program body = passes::with_sizes(*subject_.body, sizes_);
    Probe probe(body, evidence_.operands);
    Verdict verdict = Verdict::kClose;
    for (std::size_t i = 0; i < evidence_.results.size(); ++i) {
      const Tensor& fused = evidence_.results[i];
      const Tensor unfused = without_masked_keys(
          body, evidence_.operands, fused, evidence_.unfused[subject_.unfused->outputs[i].value]);
      const passes::Tolerance tolerance = settings_.tolerance(fused.dtype());
      const Difference difference = compare(fused, unfused, tolerance);
      if (!difference) continue;
      const std::size_t outputs = body.outputs.size();
      const ValueId value = i < outputs ? body.outputs[i].value : subject_.sums[i - outputs];
      const auto truth = [&](int64_t at) { return probe.at(value, at); };
      const bool has_banned_nan = !tolerance.equal_nan && compare(fused, fused, tolerance);
      if (settings_.is_strict() || has_banned_nan || !is_rounding(fused, unfused, truth)) {
        return {Verdict::kFailed,
                Finding{Kind::kFusion, subject_.nodes, subject_.result_names[i], difference, ""}};
      }
      verdict = Verdict::kRounding;
    }
    return {verdict};
  }

  [[nodiscard]] std::vector<OpRun> op_runs() const {
    if (subject_.in_library) {
      return {{passes::with_sizes(*subject_.body, sizes_),
               {evidence_.operands.begin(), evidence_.operands.end()},
               evidence_.results[0]}};
    }
    std::vector<OpRun> all;
    for (const Node& node : subject_.unfused->nodes) {
      const auto* group = node.as<op::Fusion>();
      if (group == nullptr) continue;
      OpRun op_run{passes::with_sizes(*group->body, sizes_), {}, {}};
      for (const ValueId operand : node.operands)
        op_run.operands.push_back(evidence_.unfused[operand]);
      for (; op_run.which < node.results.size(); ++op_run.which) {
        op_run.result = evidence_.unfused[node.results[op_run.which]];
        all.push_back(op_run);
      }
    }
    return all;
  }

  static Finding blame(const Node& node, Kind kind, const Difference& difference) {
    const std::vector<std::string> nodes(node.source.empty() ? 0 : 1, node.source);
    return {kind, nodes, node.source, difference, std::string(name_of(node.op))};
  }

  [[nodiscard]] std::optional<Finding> of_op_run(const OpRun& op_run) const {
    const Node& node = op_run.op();
    // Both sides share matmul tiles and weight packing, so only the interpreter can check those.
    const bool is_contraction = kind_of(node.op) == OpKind::kContraction;
    if (is_contraction || subject_.prepares || settings_.deep) {
      const int64_t effort = settings_.deep ? 1 << 20 : is_contraction ? 1 << 17 : 1 << 14;
      if (const Difference found = against_interpreter(op_run, effort, tf32_ && is_contraction))
        return blame(node, Kind::kOp, found);
    }
    return std::nullopt;
  }

  static std::optional<Finding> overflow_in(const OpRun& op_run) {
    std::vector<Tensor> sources = op_run.operands;
    for (const Node& inner : op_run.body.nodes) {
      if (const auto* constant = inner.as<op::Constant>()) sources.push_back(constant->value);
      if (const auto* full = inner.as<op::Full>()) sources.push_back(full->value);
    }
    const Difference found = newly_not_finite(sources, op_run.result);
    return found ? std::optional(blame(op_run.op(), Kind::kNotFinite, found)) : std::nullopt;
  }

  const passes::Subject& subject_;
  const Evidence& evidence_;
  const Settings& settings_;
  bool tf32_;
  Substitution sizes_;
};

}  // namespace

Evidence::Evidence(const passes::Subject& subject, std::span<const Tensor> all)
    : is_close(element(all[0], 0).bits() != 0),
      operands(all.subspan(1, subject.operands)),
      results(all.subspan(1 + subject.operands, subject.result_names.size())),
      unfused(results.end(), subject.unfused ? subject.unfused->values.size() : 0) {
  const Tensor* carrier = unfused.data() + unfused.size();
  for (const Symbol& size : subject.sizes) sizes.emplace(size, carrier++->shape()[0]);
}

Judgement judge(const passes::Subject& subject, const Evidence& evidence, const Settings& settings,
                bool tf32) {
  return Judge(subject, evidence, settings, tf32).run();
}

}  // namespace cinter::check
