// With one row, attention waits on memory. A task takes one split of the keys for all the heads
// that share them, and so reads each key and value once. Its lanes run along a head.
//
//     for each block of keys that the mask leaves
//       for each key:     scores[member, key] = sum over i of queries[member, i] * keys[key, i]
//       for each member:  scores[member, key] = exp(score - top[member])
//       for each key:     sums[member, i]    += scores[member, key] * values[key, i]
//
// The loop over the keys fetches the block's values, and that over the values the next keys.

#include "lower/cpu/flash_decoding.h"

#include <cmath>
#include <utility>

#include "base/memory.h"
#include "base/rounding.h"
#include "lower/loops.h"

namespace cinter::lower {
namespace {

using loop::Block;
using loop::Buffer;
using loop::Expr;
using enum ScalarOp;

constexpr DType kF32 = DType::kF32;

}  // namespace

class FlashDecoding::Task {
 public:
  Task(const FlashDecoding& kernel, int64_t members, const Dim& group, Dim row, Dim split)
      : kernel_(kernel),
        members_(members),
        first_head_(group * members),
        row_(std::move(row)),
        split_(std::move(split)) {}

  [[nodiscard]] Block run() const {
    const Dim blocks = ceil_div(a_.keys, block_);
    const Dim first = floor_div(blocks * split_, kernel_.splits_);
    const Dim last = floor_div(blocks * (split_ + 1), kernel_.splits_);
    Block body = each_member([&](const Dim& m) {
      return in_vectors(lanes_, a_.head_size, [&](const Dim& i) {
        return assign(queries_, m * pitch_ + i, a_.query(first_head_ + m, row_, i));
      });
    });
    body = std::move(body) + fill(sums_, 0, lanes_) + fill(top_, no_top(), 1) + fill(total_, 0, 1) +
           assign(share_, 0, a_.share());
    if (a_.has_mask()) body = std::move(body) + find_best_mask(blocks);
    body =
        std::move(body) + serial("block", last - first, [&](const Dim& number) {
          const Dim block = first + number;
          return unless_masked(block, multiply_keys(block) + weigh(block) + multiply_values(block));
        });
    return allocating({queries_, sums_, scores_, top_, total_, decay_, best_, share_},
                      {{loop::Subnormals{true, std::move(body) + write_tuples()}}});
  }

 private:
  [[nodiscard]] Dim keys_in(const Dim& block) const {
    return min(a_.keys - block * block_, block_);
  }

  [[nodiscard]] Block each_member(const Body& body) const {
    return serial("member", members_, body);
  }
  [[nodiscard]] Block each_key(const Dim& block, const Body& body) const {
    return vectorized(block_, keys_in(block), body);
  }

  [[nodiscard]] Expr mask(const Dim& member, const Dim& block, const Dim& key) const {
    return a_.mask(first_head_ + member, row_, block * block_ + key);
  }

  [[nodiscard]] Block find_best_mask(const Dim& blocks) const {
    const Buffer best = registers("best", kF32, block_);
    return fill(best_, -HUGE_VAL, 1) + each_member([&](const Dim& m) {
             return allocating(
                 {best},
                 fill(best, -HUGE_VAL, block_) + serial("block", blocks, [&](const Dim& block) {
                   return each_key(block, [&](const Dim& key) {
                     return accumulate(best, key, mask(m, block, key), kMax);
                   });
                 }) + vectorized(block_, block_, [&](const Dim& key) {
                   return accumulate(best_, m, at(best, key), kMax);
                 }));
           });
  }

  [[nodiscard]] Block unless_masked(const Dim& block, Block work) const {
    if (!a_.has_mask()) return work;
    const Buffer counts = registers("counts", DType::kI32, 1);
    const Block test = each_member([&](const Dim& m) {
      return each_key(block, [&](const Dim& key) {
        const Expr can_count = AttentionFormulas::can_count(mask(m, block, key), at(best_, m));
        return accumulate(counts, 0, loop::cast(can_count, DType::kI32), kOr);
      });
    });
    return allocating({counts},
                      fill(counts, 0, 1) + test + when(at(counts, 0) > 0, std::move(work)));
  }

  /// Fetches the `size` elements of one key or value.
  static Block fetch(int64_t size, const std::function<Expr(const Dim&)>& element) {
    const std::vector<loop::Load> loads = loop::loads_in(element(0));
    if (loads.empty()) return {};
    const int64_t line = kAlignment / size_of(loads.front().buffer->type.dtype);
    return copies(divide_up(size, line), [&](int64_t i) { return prefetch(element(i * line)); });
  }

  [[nodiscard]] Block multiply_keys(const Dim& block) const {
    const Buffer partial = registers("partial", kF32, members_ * lanes_);
    return serial("key", keys_in(block), [&](const Dim& k) {
      const Dim key = block * block_ + k;
      const Block multiply = copies(divide_up(a_.head_size, lanes_), [&](int64_t part) {
        return vectorized(
            lanes_, std::min(lanes_, a_.head_size - part * lanes_), [&](const Dim& lane) {
              const Dim i = part * lanes_ + lane;
              return copies(members_, [&](int64_t m) {
                return accumulate(partial, m * lanes_ + lane,
                                  at(queries_, m * pitch_ + i) * a_.key(first_head_, key, i));
              });
            });
      });
      const Block reduce = copies(members_, [&](int64_t m) {
        return assign(scores_, m * block_ + k, loop::constant(kF32, -0.0)) +
               vectorized(lanes_, lanes_, [&](const Dim& lane) {
                 return accumulate(scores_, m * block_ + k, at(partial, m * lanes_ + lane));
               });
      });
      return fetch(a_.value_size, [&](const Dim& i) { return a_.value(first_head_, key, i); }) +
             allocating({partial}, fill(partial, 0, lanes_) + multiply + reduce);
    });
  }

  /// Turns the block's logits into weights, and merges their top and total into those so far.
  [[nodiscard]] Block weigh(const Dim& block) const {
    const Buffer top = registers("top", kF32, 1);
    return each_member([&](const Dim& m) {
      const auto place = [&](const Dim& key) { return m * block_ + key; };
      const Block score = each_key(block, [&](const Dim& key) {
        return assign(
                   scores_, place(key),
                   a_.score(first_head_ + m, row_, block * block_ + key, at(scores_, place(key)))) +
               accumulate(top, 0, at(scores_, place(key)), kMax);
      });
      const Block merge = assign(decay_, m, weight_of(at(top_, m), at(top, 0))) +
                          assign(top_, m, at(top, 0)) +
                          assign(total_, m, at(total_, m) * at(decay_, m));
      const Block exponentiate = each_key(block, [&](const Dim& key) {
        return assign(scores_, place(key),
                      weight_of(at(scores_, place(key)), at(top, 0)) * at(share_, 0)) +
               accumulate(total_, m, at(scores_, place(key)));
      });
      return allocating({top}, assign(top, 0, at(top_, m)) + score + merge + exponentiate);
    });
  }

  /// It goes over the keys once for each part of a head whose sums fill the registers.
  [[nodiscard]] Block multiply_values(const Dim& block) const {
    const int64_t vectors = divide_up(a_.value_size, lanes_);
    const int64_t span = lanes_ * evenly(vectors, (kernel_.registers_ - 2) / (members_ + 1));
    return copies(divide_up(a_.value_size, span), [&](int64_t part) {
      const Buffer sums = registers("tile", kF32, members_ * span);
      const int64_t first = part * span;
      const auto each_sum = [&](const std::function<Block(int64_t, const Dim&)>& body) {
        return copies(members_, [&](int64_t m) {
          return in_vectors(lanes_, std::min(span, a_.value_size - first),
                            [&](const Dim& i) { return body(m, i); });
        });
      };
      const Block multiply = serial("key", keys_in(block), [&](const Dim& k) {
        const Dim key = block * block_ + k;
        const auto next_key = [&](const Dim& i) { return a_.key(first_head_, key + block_, i); };
        return (part == 0 ? fetch(a_.head_size, next_key) : Block()) +
               each_sum([&](int64_t m, const Dim& i) {
                 return accumulate(
                     sums, m * span + i,
                     at(scores_, m * block_ + k) * a_.value(first_head_, key, first + i));
               });
      });
      return allocating({sums},
                        fill(sums, 0, lanes_) + multiply + each_sum([&](int64_t m, const Dim& i) {
                          const Dim place = m * pitch_ + first + i;
                          return assign(sums_, place,
                                        at(sums_, place) * at(decay_, m) + at(sums, m * span + i));
                        }));
    });
  }

  [[nodiscard]] Block write_tuples() const {
    return each_member([&](const Dim& m) {
      const Buffer& tuples = kernel_.tuples_;
      const Dim tuple = kernel_.tuple_of(first_head_ + m, row_, split_);
      return in_vectors(lanes_, a_.value_size,
                        [&](const Dim& i) {
                          return assign(tuples, tuple + i, at(sums_, m * pitch_ + i));
                        }) +
             assign(tuples, tuple + a_.value_size, at(top_, m)) +
             assign(tuples, tuple + a_.value_size + 1, at(total_, m));
    });
  }

  const FlashDecoding& kernel_;
  const AttentionFormulas& a_ = kernel_.a_;
  int64_t lanes_ = kernel_.lanes_;
  int64_t block_ = kernel_.block_;
  int64_t pitch_ = divide_up(std::max(a_.head_size, a_.value_size), lanes_) * lanes_;
  int64_t members_;
  Dim first_head_;
  Dim row_;
  Dim split_;

  Buffer queries_ = scratch("queries", kF32, members_* pitch_);
  Buffer sums_ = scratch("sums", kF32, members_* pitch_);
  Buffer scores_ = scratch("scores", kF32, members_* block_);
  Buffer top_ = scratch("tops", kF32, members_);
  Buffer total_ = scratch("totals", kF32, members_);
  Buffer decay_ = scratch("decay", kF32, members_);
  Buffer share_ = registers("share", kF32, 1);
  Buffer best_ = scratch("best_masks", kF32, members_);
};

FlashDecoding::FlashDecoding(const AttentionFormulas& a, Dim is_wanted, const Target& target,
                             GroupFormulas& group)
    : a_(a),
      is_wanted_(std::move(is_wanted)),
      lanes_(target.lanes(kF32)),
      registers_(target.vector_registers),
      block_(4 * lanes_),
      // Each split has two blocks or more, and a few go to each core.
      splits_(min(max(floor_div(a.keys, 2 * block_), 1), 2 * target.cores)),
      tuples_(group.add_temporary("tuples", kF32, tuple_of(a.heads, 0, 0) * is_wanted_)) {}

Dim FlashDecoding::tuple_of(const Dim& head, const Dim& row, const Dim& split) const {
  return ((head * a_.rows + row) * splits_ + split) * (a_.value_size + 2);
}

Block FlashDecoding::split() const {
  const int64_t members = a_.heads_in_a_group(std::min<int64_t>(registers_ / 2, 8));
  return parallel("group", floor_div(a_.heads, members) * is_wanted_, [&](const Dim& group) {
    return parallel("split", splits_, [&](const Dim& split) {
      return parallel("row", a_.rows, [&](const Dim& row) {
        return Task(*this, members, group, row, split).run();
      });
    });
  });
}

Block FlashDecoding::merge() const {
  const int64_t size = a_.value_size;
  const Buffer sums = scratch("sums", kF32, divide_up(size, lanes_) * lanes_);
  const Buffer top = registers("top", kF32, 1);
  const Buffer total = registers("total", kF32, 1);
  const Buffer weight = registers("weight", kF32, 1);
  const auto task = [&](const Dim& head, const Dim& row) {
    const auto field = [&](const Dim& split, const Dim& i) {
      return at(tuples_, tuple_of(head, row, split) + i);
    };
    const Block find_top = serial("split", splits_, [&](const Dim& split) {
      return accumulate(top, 0, field(split, size), kMax);
    });
    const Block add = serial("split", splits_, [&](const Dim& split) {
      return assign(weight, 0, weight_of(field(split, size), at(top, 0))) +
             accumulate(total, 0, at(weight, 0) * field(split, size + 1)) +
             in_vectors(lanes_, size, [&](const Dim& i) {
               return accumulate(sums, i, at(weight, 0) * field(split, i));
             });
    });
    const Block write =
        assign(total, 0, a_.inverse(at(total, 0))) + in_vectors(lanes_, size, [&](const Dim& i) {
          return a_.write(head, row, i, at(sums, i) * at(total, 0));
        });
    return allocating({sums, top, total, weight}, fill(sums, 0, lanes_) + fill(top, no_top(), 1) +
                                                      fill(total, 0, 1) + find_top + add + write);
  };
  return parallel("head", a_.heads * is_wanted_, [&](const Dim& head) {
    return parallel("row", a_.rows, [&](const Dim& row) { return task(head, row); });
  });
}

}  // namespace cinter::lower
