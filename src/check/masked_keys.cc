#include "check/masked_keys.h"

#include <algorithm>
#include <cmath>

#include "base/tensor.h"
#include "fusion/attention.h"
#include "reference/probe.h"

namespace cinter::check {
namespace {

/// A copy of `tensor`, with what `replacement` makes of each position that is not finite.
Tensor mended(const Tensor& tensor, const auto& replacement) {
  const Tensor copy(tensor.dtype(), tensor.shape());
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const Scalar x = element(tensor, i);
    const Scalar kept = std::isfinite(x.to_double()) ? x : replacement(i).cast(x.dtype());
    kept.store(copy.data() + i * size_of(x.dtype()));
  }
  return copy;
}

}  // namespace

Tensor without_masked_keys(const Program& body, std::span<const Tensor> operands,
                           const Tensor& fused, const Tensor& unfused) {
  const std::optional<fusion::Attention> attention = fusion::as_attention(body);
  if (!attention) return unfused;
  std::vector<Tensor> finite(operands.begin(), operands.end());
  for (ValueId cache : {attention->logits->operands[1], attention->result->operands[1]}) {
    while (body.producer(cache) && !body.producer(cache)->operands.empty())
      cache = body.producer(cache)->operands[0];
    for (std::size_t i = 0; i < finite.size(); ++i) {
      if (body.inputs[i].value == cache)
        finite[i] = mended(finite[i], [](int64_t) { return Scalar::from_int(DType::kF32, 0); });
    }
  }
  reference::Probe probe(body, finite);
  return mended(unfused, [&](int64_t i) {
    return std::isfinite(element(fused, i).to_double()) ? probe.at(body.outputs[0].value, i)
                                                        : element(unfused, i);
  });
}

}  // namespace cinter::check
