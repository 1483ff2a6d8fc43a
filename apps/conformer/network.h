#pragma once

#include <cinter/cinter.h>

/// WeNet's conformer. Every size comes from the weights.
namespace conformer {

/// What two unpadded convolutions of size 3 and stride 2 leave of an axis.
template <class Size>
Size subsampled(Size size) {
  return ((size - 1) / 2 - 1) / 2;
}

/// `features` f32[batch, frames, bins] and their `lengths` i32[batch] give `log_probs`
/// f32[batch, steps, tokens] and `encoded` f32[batch, steps, width].
[[nodiscard]] cinter::Program build_encoder(const cinter::Weights& weights);

[[nodiscard]] bool has_decoder(const cinter::Weights& weights);

/// One utterance, `encoded` f32[1, steps, width], and some `sentences` i64[count, length + 1] give
/// `log_probs` f32[count, length]: that of each token but the first, after those before it.
[[nodiscard]] cinter::Program build_decoder(const cinter::Weights& weights);

}  // namespace conformer
