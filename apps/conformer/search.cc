#include "conformer/search.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>

namespace conformer {
namespace {

constexpr std::int64_t kBlank = 0;
constexpr double kNever = -HUGE_VAL;

double log_add(double a, double b) {
  const auto [low, high] = std::minmax(a, b);
  return low == kNever ? high : high + std::log1p(std::exp(low - high));
}

/// The paths that spell one prefix, by how they end.
struct Paths {
  double in_blank = kNever;
  double in_token = kNever;

  [[nodiscard]] double all() const { return log_add(in_blank, in_token); }
};

using Beam = std::vector<std::pair<Tokens, Paths>>;

Tokens likeliest(std::span<const float> row, std::size_t count) {
  Tokens best(std::min(count, row.size()));
  const auto is_likelier = [&](std::int64_t a, std::int64_t b) {
    return row[a] > row[b] || (row[a] == row[b] && a < b);
  };
  std::ranges::partial_sort_copy(std::views::iota(0, static_cast<int>(row.size())), best,
                                 is_likelier);
  return best;
}

Beam advance(const Beam& beam, std::span<const float> row, std::size_t width) {
  std::map<Tokens, Paths> next;
  const auto add = [](double& total, double more) { total = log_add(total, more); };
  for (const std::int64_t token : likeliest(row, width)) {
    for (const auto& [prefix, paths] : beam) {
      if (token == kBlank) {
        add(next[prefix].in_blank, paths.all() + row[token]);
        continue;
      }
      // A token counts twice only with a blank in between.
      const bool repeats = !prefix.empty() && prefix.back() == token;
      if (repeats) add(next[prefix].in_token, paths.in_token + row[token]);
      Tokens longer = prefix;
      longer.push_back(token);
      add(next[longer].in_token, (repeats ? paths.in_blank : paths.all()) + row[token]);
    }
  }
  Beam best(next.begin(), next.end());
  std::ranges::sort(best, std::greater(), [](const auto& entry) { return entry.second.all(); });
  best.resize(std::min(best.size(), width));
  return best;
}

}  // namespace

std::vector<Hypothesis> search(std::span<const float> log_probs, std::size_t tokens,
                               std::size_t width) {
  Beam beam = {{{}, {.in_blank = 0}}};
  for (; !log_probs.empty(); log_probs = log_probs.subspan(tokens))
    beam = advance(beam, log_probs.first(tokens), width);
  std::vector<Hypothesis> hypotheses;
  for (const auto& [prefix, paths] : beam) hypotheses.push_back({prefix, paths.all()});
  return hypotheses;
}

}  // namespace conformer
