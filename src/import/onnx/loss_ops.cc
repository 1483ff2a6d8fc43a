// Losses.

#include <array>

#include "import/onnx/table.h"
#include "ops/losses.h"

namespace cinter::onnx_import {
namespace {

using namespace ops;

Value loss_of(Call& call, Value log_probabilities) {
  using Total = LossOptions::Total;
  const auto total = call.choice<Total>(
      "reduction", {{"mean", Total::kMean}, {"sum", Total::kSum}, {"none", Total::kNone}});
  return negative_log_likelihood(
      log_probabilities, call.input(1),
      {total, call.optional_input(2), call.find<int64_t>("ignore_index")});
}

Outputs convert_negative_log_likelihood_loss(Call& call) { return loss_of(call, call.input(0)); }

Outputs convert_softmax_cross_entropy_loss(Call& call) {
  const Value scores = call.input(0);
  const Value log_probabilities = log_softmax(widen(scores), {1});
  return std::vector{implicit_cast(loss_of(call, log_probabilities), scores.dtype()),
                     implicit_cast(log_probabilities, scores.dtype())};
}

constexpr auto kConverters = std::to_array<Converter>({
    {"NegativeLogLikelihoodLoss", convert_negative_log_likelihood_loss, 12},
    {"SoftmaxCrossEntropyLoss", convert_softmax_cross_entropy_loss, 12},
});

}  // namespace

std::span<const Converter> loss_converters() { return kConverters; }

}  // namespace cinter::onnx_import
