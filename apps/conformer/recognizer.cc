#include "conformer/recognizer.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include <fmt/format.h>

#include "conformer/network.h"

namespace conformer {
namespace {

using namespace cinter;

constexpr std::size_t kBeamWidth = 3;
constexpr double kCtcWeight = 0.5;

/// Gives each network the layers to keep that are its own.
Options options_for(Options options, bool is_decoder) {
  std::erase_if(options.keep_f32,
                [&](const std::string& name) { return name.starts_with("decoder") != is_decoder; });
  return options;
}

/// The first `steps` rows of one utterance in [batch, steps, width], as [1, steps, width].
Tensor part_of(const Tensor& batch, int64_t utterance, int64_t steps) {
  const int64_t offset = utterance * batch.bytes() / batch.shape()[0];
  return Tensor::view(batch.dtype(), {1, steps, batch.shape()[2]}, batch.data() + offset);
}

/// Adds the decoder's log-probability of each hypothesis to a share of its own. The token `end`
/// also starts a sentence.
void rescore(std::vector<Hypothesis>& beam, const Model& decoder, const Tensor& encoded,
             int64_t end) {
  int64_t length = 0;
  for (const Hypothesis& each : beam) length = std::max(length, std::ssize(each.tokens) + 1);
  const Tensor sentences(DType::kI64, {std::ssize(beam), length + 1});
  const std::span tokens = sentences.elements<int64_t>();
  std::ranges::fill(tokens, end);
  for (int64_t i = 0; i < std::ssize(beam); ++i)
    std::ranges::copy(beam[i].tokens, &tokens[i * (length + 1) + 1]);

  const Tensor log_probs = decoder.run({{"encoded", encoded}, {"sentences", sentences}}).front();
  for (int64_t i = 0; i < std::ssize(beam); ++i) {
    const std::span own =
        log_probs.elements<float>().subspan(i * length, beam[i].tokens.size() + 1);
    beam[i].score = std::accumulate(own.begin(), own.end(), kCtcWeight * beam[i].score);
  }
}

}  // namespace

Recognizer::Recognizer(const Weights& weights, const Options& options)
    : encoder_(compile(build_encoder(weights), options_for(options, false))) {
  if (has_decoder(weights)) decoder_ = compile(build_decoder(weights), options_for(options, true));
}

Transcripts Recognizer::run(const Tensor& features, const Tensor& lengths) const {
  if (features.rank() > 0 && lengths.size() != features.shape()[0])
    throw Error(
        fmt::format("there are {} lengths for a batch of {}", lengths.size(), features.shape()[0]));
  const std::vector<Tensor> outputs = encoder_.run({{"features", features}, {"lengths", lengths}});
  Transcripts result{outputs[0], {}};
  const int64_t tokens = result.log_probs.shape()[2];
  for (int64_t i = 0; i < features.shape()[0]; ++i) {
    const int64_t frames = lengths.elements<std::int32_t>()[i];
    if (frames < 0 || frames > features.shape()[1])
      throw Error(fmt::format("utterance {} has {} frames, of {}", i, frames, features.shape()[1]));
    const int64_t steps = std::max<int64_t>(subsampled(frames), 0);
    const std::span log_probs = part_of(outputs[0], i, steps).elements<const float>();
    if (std::ranges::any_of(log_probs, [](float x) { return std::isnan(x); }))
      throw Error(fmt::format("utterance {} gives NaN: are its features finite?", i));

    std::vector<Hypothesis> beam = search(log_probs, tokens, kBeamWidth);
    if (decoder_ && beam.size() > 1)
      rescore(beam, *decoder_, part_of(outputs[1], i, steps), tokens - 1);
    result.tokens.push_back(std::ranges::max(beam, {}, &Hypothesis::score).tokens);
  }
  return result;
}

}  // namespace conformer
