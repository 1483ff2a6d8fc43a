#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace conformer {

using Tokens = std::vector<std::int64_t>;

struct Hypothesis {
  Tokens tokens;
  double score = 0;  ///< A log-probability.
};

/// CTC prefix beam search over rows of `tokens` log-probabilities, where token 0 is the blank. Each
/// step tries its `width` likeliest tokens. It gives at most that many hypotheses, the best first.
[[nodiscard]] std::vector<Hypothesis> search(std::span<const float> log_probs, std::size_t tokens,
                                             std::size_t width);

}  // namespace conformer
