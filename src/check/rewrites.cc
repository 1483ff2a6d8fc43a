#include "check/rewrites.h"

#include <algorithm>
#include <utility>

#include "check/shrink.h"
#include "driver/backend.h"
#include "passes/half_floats.h"
#include "passes/shadow.h"
#include "passes/specialize.h"
#include "reference/probe.h"

namespace cinter::check {
namespace {

using passes::Subject;

/// How `rewritten` differs from the unrewritten subgraph's result, unless that is only rounding.
Difference fault_in(const Tensor& rewritten, const Subject& subgraph, const Evidence& evidence) {
  const Tensor& plain = evidence.results[1];
  if (rewritten == plain) return {};
  const Program body = passes::with_sizes(
      *subgraph.body, Substitution(evidence.sizes.begin(), evidence.sizes.end()));
  reference::Probe probe(body, evidence.operands);
  const auto truth = [&](int64_t at) { return probe.at(body.outputs[0].value, at); };
  // Winograd's error is some tens of roundings, relative to a pixel that may be up to 64 times as
  // large as those that the result reads.
  const double leeway = 4096 * unit_roundoff(arithmetic_type(plain.dtype()));
  if (is_rounding(rewritten, plain, truth, leeway)) return {};
  return compare(rewritten, plain, Settings().tolerance(plain.dtype()));
}

}  // namespace

RewriteCheck::RewriteCheck(const Program& program, Options options, Listener listener)
    : options_(std::move(options)), listener_(std::move(listener)) {
  options_.skip.insert(passes::kComputeInF32);
  options_.cache = false;
  const Backend backend = Backend::chosen_by(options_);
  options_.device = backend.device;
  const Program shadow = passes::shadow_rewrites(program, backend.target, subgraphs_);
  shadow_ =
      make_runner(shadow, options_, nullptr, [this](const plan::HostCall& call) -> HostFunction {
        const auto subgraph = std::ranges::find(subgraphs_, call.message, &Subject::message);
        if (subgraph == subgraphs_.end() || !call.source.empty()) return nullptr;
        return [this, subgraph](std::span<const Tensor> operands, std::span<const Tensor>) {
          judge(*subgraph, Evidence(*subgraph, operands));
        };
      });
}

void RewriteCheck::run(std::span<const Tensor> inputs, Stream* stream) const {
  std::vector<Tensor> outputs(shadow_->outputs().size());
  shadow_->run(inputs, outputs, stream);
  if (stream != nullptr) stream->synchronize();
}

void RewriteCheck::judge(const Subject& subgraph, const Evidence& evidence) const {
  if (const Difference difference = fault_in(evidence.results[0], subgraph, evidence)) {
    listener_({CheckFailure::Kind::kPass, subgraph.nodes, subgraph.result_names[0], difference,
               blame(subgraph, evidence)},
              subgraph);
  }
}

std::string RewriteCheck::blame(const Subject& subgraph, const Evidence& evidence) const {
  const Case alone = make_case(*subgraph.body, {evidence.operands.begin(), evidence.operands.end()},
                               evidence.sizes);
  std::vector<std::string> names = pass_names();
  std::erase(names, "fuse");
  for (auto name = names.begin(); name != names.end(); ++name) {
    Options so_far = options_;
    so_far.skip.insert(name + 1, names.end());
    std::vector<Tensor> result(1);
    make_runner(alone.program, so_far)->run(alone.inputs, result, nullptr);
    if (fault_in(result[0], subgraph, evidence)) return *name;
  }
  return {};
}

}  // namespace cinter::check
