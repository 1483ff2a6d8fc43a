#pragma once

#include <optional>
#include <vector>

#include <cinter/cinter.h>

#include "conformer/search.h"

namespace conformer {

struct Transcripts {
  cinter::Tensor log_probs;    ///< [batch, steps, tokens]
  std::vector<Tokens> tokens;  ///< For each utterance.
};

/// The encoder and any decoder, each compiled once for all batches and lengths.
class Recognizer {
 public:
  Recognizer(const cinter::Weights& weights, const cinter::Options& options);

  /// `features` is f32[batch, frames, bins], and `lengths` counts each utterance's frames, as i32.
  [[nodiscard]] Transcripts run(const cinter::Tensor& features,
                                const cinter::Tensor& lengths) const;

 private:
  cinter::Model encoder_;
  std::optional<cinter::Model> decoder_;
};

}  // namespace conformer
