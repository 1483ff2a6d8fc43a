// A task takes some rows of one head, and keeps those rows along the lanes. So both matmuls
// are transposed, and broadcast the keys and the values as they lie: neither is packed, and the
// softmax never reduces across lanes.
//
//     for each block of keys that the mask leaves
//       scores[key, row]  = sum over i of keys[key, i] * queries[i, row]
//       scores[key, row]  = exp(score - top[row])
//       sums[i, row]      = sums[i, row] * decay[row]
//                           + sum over key of values[key, i] * scores[key, row]

#include "lower/cpu/flash_prefill.h"

#include <cmath>

#include "base/dim_bounds.h"
#include "base/rounding.h"
#include "loop/math.h"
#include "lower/loops.h"

namespace cinter::lower {
namespace {

using loop::Block;
using loop::Buffer;
using loop::Expr;
using enum ScalarOp;

constexpr DType kF32 = DType::kF32;
/// The height of a register tile, as in any other matmul.
constexpr int64_t kTile = 6;
/// The scores of a block, its keys and the queries then stay in the first-level cache.
constexpr int64_t kBlock = 8 * kTile;

/// A task copies each block of keys and values, so it is as tall as leaves the threads enough
/// tasks. Under a causal mask a short one skips more blocks.
int64_t rows_in_a_task(const AttentionFormulas& a, const Target& target) {
  constexpr int64_t kShortest = 64;  // With 16, AVX2 took a sixth longer.
  constexpr int64_t kTallest = 256;  // On 1,500 keys, 64 took 6% longer, and 512 no less.
  if (a.mask_varies_by_row()) return kShortest;
  const int64_t rows = std::max<int64_t>(estimate(a.rows), 1);
  // An open count of heads is those of one sequence, times a batch that may be 1.
  const int64_t heads = std::max<int64_t>(std::llround(value_if_sizes_are(a.heads, 1)), 1);
  const int64_t tasks =
      std::max(divide_up(rows, kTallest), divide_up(int64_t{4} * target.cores, heads));
  return divide_up(divide_up(rows, tasks), kShortest) * kShortest;
}

using Element = std::function<Expr(const Dim&, const Dim&)>;

/// What the parts of a task share. Each array of state has one piece for each part.
struct Task {
  Task(const AttentionFormulas& a, const Target& target, Dim head)
      : a(a),
        lanes(target.lanes(kF32)),
        width(prefill_rows(target)),
        rows(rows_in_a_task(a, target)),
        head(std::move(head)) {}

  [[nodiscard]] Dim blocks() const { return ceil_div(a.keys, kBlock); }
  [[nodiscard]] Dim keys_in(const Dim& block) const { return min(a.keys - block * kBlock, kBlock); }

  /// Copies `count` rows of `size` elements, as f32.
  [[nodiscard]] Block stage(const Buffer& to, const Dim& count, int64_t size,
                            const Element& element) const {
    return serial("line", count, [&](const Dim& line) {
      return in_vectors(lanes, size, [&](const Dim& i) {
        return assign(to, line * pitch + i, element(line, i));
      });
    });
  }

  /// Transposes a matrix of `height` by `length`. The back end shuffles blocks of 4x4.
  [[nodiscard]] Block transpose(const Buffer& to, const Dim& to_start, const Buffer& from,
                                const Dim& from_start, int64_t height, int64_t length) const {
    constexpr int64_t kSide = 4;
    return serial("band", length / kSide, [&](const Dim& band) {
      return serial("vector", height / lanes, [&](const Dim& vector) {
        return unrolled("j", kSide, [&](const Dim& within) {
          return vectorized(lanes, lanes, [&](const Dim& lane) {
            const Dim i = vector * lanes + lane;
            const Dim j = band * kSide + within;
            return assign(to, to_start + j * height + i, at(from, from_start + i * length + j));
          });
        });
      });
    });
  }

  const AttentionFormulas& a;
  int64_t lanes;
  int64_t width;  ///< The rows of a full part, which are the lanes of a register tile.
  int64_t rows;
  Dim head;
  int64_t pitch = divide_up(std::max(a.head_size, a.value_size), lanes) * lanes;

  Buffer queries = scratch("queries", kF32, pitch* rows);
  Buffer sums = scratch("sums", kF32, pitch* rows);
  Buffer tops = scratch("tops", kF32, rows);
  Buffer totals = scratch("totals", kF32, rows);
  /// Queries and results pass through here too.
  Buffer keys = scratch("keys", kF32, std::max(kBlock, width) * pitch);
  Buffer values = scratch("values", kF32, kBlock* pitch);
  Buffer scores = scratch("scores", kF32, kBlock* width);
  Buffer decay = scratch("decay", kF32, width);
  Buffer share = registers("share", kF32, 1);
  /// The greatest mask in each block.
  Buffer block_masks = scratch("block_masks", kF32, blocks());
  /// The least, over the rows, of a row's greatest mask.
  Buffer least_best = registers("least_best", kF32, 1);
};

/// The `width` rows of a task, from its row `own` on, that fill the lanes of one register tile.
class Part {
 public:
  Part(const Task& task, const Dim& task_row, const Dim& own, int64_t width)
      : t_(task),
        width_(width),
        own_(own),
        first_row_(task_row + own_),
        rows_(min(a_.rows - first_row_, width_)) {}

  [[nodiscard]] Block start() const {
    const auto query = [&](const Dim& row, const Dim& i) {
      return a_.query(t_.head, min(first_row_ + row, a_.rows - 1), i);
    };
    const auto set = [&](const Buffer& array, const Dim& start, double value) {
      return each_lane(
          [&](const Dim& row) { return assign(array, start + row, loop::constant(kF32, value)); });
    };
    return t_.stage(t_.keys, width_, a_.head_size, query) +
           t_.transpose(t_.queries, state(0), t_.keys, 0, width_, t_.pitch) +
           set(t_.tops, own_, no_top()) + set(t_.totals, own_, 0) +
           serial("i", t_.pitch, [&](const Dim& i) { return set(t_.sums, state(i), 0); }) +
           (a_.has_mask() ? survey_mask() : Block());
  }

  [[nodiscard]] Block take(const Dim& block) const {
    return multiply_keys(block) + weigh(block) + multiply_values(block);
  }

  [[nodiscard]] Block finish() const {
    return each_lane([&](const Dim& row) {
             return assign(t_.decay, row, a_.inverse(at(t_.totals, own_ + row)));
           }) +
           t_.transpose(t_.keys, 0, t_.sums, state(0), t_.pitch, width_) +
           serial("row", rows_, [&](const Dim& row) {
             return in_vectors(t_.lanes, a_.value_size, [&](const Dim& i) {
               return a_.write(t_.head, first_row_ + row, i,
                               at(t_.keys, row * t_.pitch + i) * at(t_.decay, row));
             });
           });
  }

 private:
  /// Where this part's rows start in the queries or the sums, at element `i` of a head.
  [[nodiscard]] Dim state(const Dim& i) const { return own_ * t_.pitch + i * width_; }

  /// Lanes past the last row compute on whatever they hold, and nothing reads their results.
  [[nodiscard]] Block each_lane(const Body& body) const { return vectorized(width_, width_, body); }
  [[nodiscard]] Block each_row(const Body& body) const { return vectorized(width_, rows_, body); }

  [[nodiscard]] Block each_key(const Dim& block, const Body& body) const {
    return serial("vector", ceil_div(t_.keys_in(block), t_.lanes), [&](const Dim& vector) {
      const Dim first = vector * t_.lanes;
      return vectorized(t_.lanes, min(t_.keys_in(block) - first, t_.lanes),
                        [&](const Dim& lane) { return body(first + lane); });
    });
  }

  [[nodiscard]] Block survey_mask() const {
    const Buffer best = registers("best", kF32, width_);
    const Buffer here = by_rows_ ? scratch("here", kF32, width_) : registers("here", kF32, width_);
    const Block blocks = serial("block", t_.blocks(), [&](const Dim& block) {
      const auto note = [&](const Dim& row, const Dim& key) {
        return accumulate(here, row, a_.mask(t_.head, first_row_ + row, block * kBlock + key),
                          kMax);
      };
      const Block look =
          by_rows_
              ? serial("row", rows_,
                       [&](const Dim& row) {
                         return each_key(block, [&](const Dim& key) { return note(row, key); });
                       })
              : serial("key", t_.keys_in(block), [&](const Dim& key) {
                  return each_row([&](const Dim& row) { return note(row, key); });
                });
      return fill(here, -HUGE_VAL, width_) + look + each_lane([&](const Dim& row) {
               return accumulate(best, row, at(here, row), kMax) +
                      accumulate(t_.block_masks, block, at(here, row), kMax);
             });
    });
    return allocating({best, here},
                      fill(best, -HUGE_VAL, width_) + blocks + each_row([&](const Dim& row) {
                        return accumulate(t_.least_best, 0, at(best, row), kMin);
                      }));
  }

  /// One register tile: `store(j, row, sum over k of scalar(j, k) * vector(k, row))`.
  [[nodiscard]] Block tile(
      int64_t height, const Dim& depth, const Element& scalar, const Element& vector,
      const std::function<Block(const Dim&, const Dim&, const Expr&)>& store) const {
    const Buffer sums = registers("tile", kF32, height * width_);
    const auto each_sum = [&](const std::function<Block(const Dim&, const Dim&)>& body) {
      return copies(height, [&](int64_t j) {
        return each_lane([&](const Dim& row) { return body(j, row); });
      });
    };
    const Block multiply = serial("k", depth, [&](const Dim& k) {
      return each_sum([&](const Dim& j, const Dim& row) {
        return accumulate(sums, j * width_ + row, scalar(j, k) * vector(k, row));
      });
    });
    return allocating(
        {sums}, fill(sums, 0, width_) + multiply + each_sum([&](const Dim& j, const Dim& row) {
                  return store(j, row, at(sums, j * width_ + row));
                }));
  }

  [[nodiscard]] Block multiply_keys(const Dim& block) const {
    return serial("tile", ceil_div(t_.keys_in(block), height_), [&](const Dim& number) {
      const Dim first = number * height_;
      return tile(
          height_, a_.head_size,
          [&](const Dim& j, const Dim& i) { return at(t_.keys, (first + j) * t_.pitch + i); },
          [&](const Dim& i, const Dim& row) { return at(t_.queries, state(i) + row); },
          [&](const Dim& j, const Dim& row, const Expr& sum) {
            return assign(t_.scores, (first + j) * width_ + row, sum);
          });
    });
  }

  [[nodiscard]] Block score(const Buffer& logits, const Dim& place, const Dim& row,
                            const Dim& key) const {
    return assign(logits, place, a_.score(t_.head, first_row_ + row, key, at(logits, place)));
  }

  [[nodiscard]] Block score_by_rows(const Dim& block) const {
    const Buffer logits = scratch("logits", kF32, width_ * kBlock);
    const Block rows = serial("row", rows_, [&](const Dim& row) {
      return each_key(block, [&](const Dim& key) {
        return score(logits, row * kBlock + key, row, block * kBlock + key);
      });
    });
    return allocating({logits}, t_.transpose(logits, 0, t_.scores, 0, kBlock, width_) + rows +
                                    t_.transpose(t_.scores, 0, logits, 0, width_, kBlock));
  }

  /// Turns the block's logits into weights, and merges their top and total into those so far.
  [[nodiscard]] Block weigh(const Dim& block) const {
    const Buffer top = registers("top", kF32, width_);
    const Buffer total = registers("total", kF32, width_);
    const Block find_top = serial("key", t_.keys_in(block), [&](const Dim& key) {
      const auto score_row = [&](const Dim& row) {
        return score(t_.scores, key * width_ + row, row, block * kBlock + key);
      };
      // The top may pass over a NaN, which its own weight carries on.
      return (by_rows_ ? Block() : each_row(score_row)) + each_lane([&](const Dim& row) {
               const Expr x = at(t_.scores, key * width_ + row);
               return assign(top, row, select(x > at(top, row), x, at(top, row)));
             });
    });
    const Block exponentiate = serial("key", t_.keys_in(block), [&](const Dim& key) {
      return each_lane([&](const Dim& row) {
        const Dim place = key * width_ + row;
        return assign(t_.scores, place,
                      loop::exp_of_nonpositive(at(t_.scores, place) - at(top, row))) +
               accumulate(total, row, at(t_.scores, place));
      });
    });
    const Block merge = each_lane([&](const Dim& row) {
      return assign(t_.decay, row,
                    loop::exp_of_nonpositive(at(t_.tops, own_ + row) - at(top, row))) +
             assign(t_.tops, own_ + row, at(top, row)) +
             assign(
                 t_.totals, own_ + row,
                 at(t_.totals, own_ + row) * at(t_.decay, row) + at(total, row) * at(t_.share, 0));
    });
    const Block recall =
        each_lane([&](const Dim& row) { return assign(top, row, at(t_.tops, own_ + row)); });
    return (by_rows_ ? score_by_rows(block) : Block()) +
           allocating({top, total},
                      recall + find_top + fill(total, 0, width_) + exponentiate + merge);
  }

  [[nodiscard]] Block multiply_values(const Dim& block) const {
    const auto tile_at = [&](const Dim& first, int64_t height) {
      return tile(
          height, t_.keys_in(block),
          [&](const Dim& j, const Dim& key) { return at(t_.values, key * t_.pitch + first + j); },
          [&](const Dim& key, const Dim& row) { return at(t_.scores, key * width_ + row); },
          [&](const Dim& j, const Dim& row, const Expr& sum) {
            const Dim place = state(first + j) + row;
            return assign(t_.sums, place,
                          loop::apply(kFma, {at(t_.sums, place), at(t_.decay, row), sum}));
          });
    };
    const int64_t tail = a_.value_size % height_;
    return serial("tile", a_.value_size / height_,
                  [&](const Dim& number) { return tile_at(number * height_, height_); }) +
           (tail == 0 ? Block() : tile_at(a_.value_size - tail, tail));
  }

  const Task& t_;
  const AttentionFormulas& a_ = t_.a;
  int64_t width_;
  /// A narrow tile is taller, to keep as many sums in flight as an FMA's latency needs.
  int64_t height_ = width_ == t_.width ? kTile : 2 * kTile;
  /// Lanes along the rows would gather from such a matrix, so the scores are transposed to meet it.
  bool by_rows_ = a_.reads_a_matrix();
  Dim own_;  ///< Its first row, within the task.
  Dim first_row_;
  Dim rows_;
};

Block run(const Task& t, const Dim& first_row) {
  const AttentionFormulas& a = t.a;
  // The rows that fill no wide tile go one vector at a time, unless that would take as long.
  const Dim rows = min(a.rows - first_row, t.rows);
  const int64_t narrow = t.width >= 4 * t.lanes ? t.lanes : t.width;
  const Dim wide_parts = floor_div(rows + narrow - 1, t.width);
  const bool has_tail = narrow < t.width &&
                        !(a.rows.is_constant() && (a.rows.value() + narrow - 1) % t.width < narrow);
  const auto each_part = [&](const std::function<Block(const Part&)>& body) {
    const auto parts = [&](const Dim& first, const Dim& count, int64_t width) {
      return serial("part", count, [&](const Dim& number) {
        return body(Part(t, first_row, first + number * width, width));
      });
    };
    const Dim rest = wide_parts * t.width;
    return parts(0, wide_parts, t.width) +
           (has_tail ? parts(rest, ceil_div(max(rows - rest, 0), narrow), narrow) : Block());
  };
  const Block no_masks =
      fill(t.least_best, HUGE_VAL, 1) + serial("block", t.blocks(), [&](const Dim& block) {
        return assign(t.block_masks, block, loop::constant(kF32, -HUGE_VAL));
      });
  const Block blocks = serial("block", t.blocks(), [&](const Dim& block) {
    const auto key = [&](const Dim& k, const Dim& i) {
      return a.key(t.head, block * kBlock + k, i);
    };
    const auto value = [&](const Dim& k, const Dim& i) {
      return a.value(t.head, block * kBlock + k, i) * at(t.share, 0);
    };
    Block work = t.stage(t.keys, t.keys_in(block), a.head_size, key) +
                 t.stage(t.values, t.keys_in(block), a.value_size, value) +
                 each_part([&](const Part& part) { return part.take(block); });
    if (!a.has_mask()) return work;
    return when(AttentionFormulas::can_count(at(t.block_masks, block), at(t.least_best, 0)),
                std::move(work));
  });
  Block body = assign(t.share, 0, a.share()) + (a.has_mask() ? no_masks : Block()) +
               each_part(&Part::start) + blocks + each_part(&Part::finish);
  return allocating({t.queries, t.sums, t.tops, t.totals, t.keys, t.values, t.scores, t.decay,
                     t.share, t.block_masks, t.least_best},
                    {{loop::Subnormals{true, std::move(body)}}});
}

}  // namespace

int64_t prefill_rows(const Target& target) {
  return int64_t{target.lanes(kF32)} * (target.vector_registers / 8);
}

Block flash_prefill(const AttentionFormulas& a, const Dim& is_wanted, const Target& target) {
  return parallel("head", a.heads * is_wanted, [&](const Dim& head) {
    const Task task(a, target, head);
    return parallel("rows", ceil_div(a.rows, task.rows),
                    [&](const Dim& number) { return run(task, number * task.rows); });
  });
}

}  // namespace cinter::lower
