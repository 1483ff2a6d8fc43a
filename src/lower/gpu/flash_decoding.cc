// With few rows, a block takes one row and a split of the keys, one key for each thread. It writes
// the split's (top, total, sums), and a second kernel merges those of a row:
//
//     1,000 keys  =>  splits of 256, 256, 256 and 232  =>  4 tuples  =>  the row's result

#include <cmath>

#include "loop/tensor_cores.h"
#include "lower/gpu/flash_attention.h"
#include "lower/gpu/threads.h"
#include "lower/loops.h"

namespace cinter::lower {
namespace {

using loop::Block;
using loop::Buffer;
using loop::Expr;
using enum ScalarOp;

constexpr DType kF32 = DType::kF32;
constexpr int64_t kLanes = 4;

using Pair = std::function<Block(const Dim&, const Dim&)>;

Expr number(double value) { return loop::constant(kF32, value); }

class Decoding {
 public:
  Decoding(const AttentionFormulas& a, const Dim& is_wanted, GroupFormulas& formulas)
      : a_(a),
        rows_(min(a.rows, kFewRowsOnAGpu) * is_wanted),
        tuples_(formulas.add_temporary("tuples", kF32, a.heads * rows_ * splits_ * width_)) {}

  [[nodiscard]] Block split() const {
    return each_row([&](const Dim& head, const Dim& row) {
      return parallel("split", splits_, [&](const Dim& n) { return take(head, row, n); });
    });
  }

  [[nodiscard]] Block merge() const {
    return each_row([&](const Dim& head, const Dim& row) {
      const Buffer x = registers("merged", kF32, 3);
      return threads(a_.value_size, a_.value_size, [&](const Dim& i) {
        const auto each_split = [&](const Body& body) {
          return serial("split", splits_, [&](const Dim& n) { return body(tuple(head, row, n)); });
        };
        return allocating({x}, assign(x, 0, number(no_top())) + assign(x, 1, number(0)) +
                                   assign(x, 2, number(0)) + each_split([&](const Dim& t) {
                                     return accumulate(x, 0, at(tuples_, t), kMax);
                                   }) +
                                   each_split([&](const Dim& t) {
                                     const Expr decay = weight_of(at(tuples_, t), at(x, 0));
                                     return accumulate(x, 1, decay * at(tuples_, t + 1)) +
                                            accumulate(x, 2, decay * at(tuples_, t + 2 + i));
                                   }) +
                                   a_.write(head, row, i, at(x, 2) * a_.inverse(at(x, 1))));
      });
    });
  }

 private:
  [[nodiscard]] Block each_row(const Pair& body) const {
    return parallel("head", a_.heads, [&](const Dim& head) {
      return parallel("row", rows_, [&](const Dim& row) { return body(head, row); });
    });
  }

  /// Where (top, total, sums) starts.
  [[nodiscard]] Dim tuple(const Dim& head, const Dim& row, const Dim& split) const {
    return ((head * rows_ + row) * splits_ + split) * width_;
  }

  /// Sets `to[0]` to all the threads' `terms`, combined. `to` has room for each warp's too.
  [[nodiscard]] static Block combine(const Buffer& to, ScalarOp op, const Buffer& terms) {
    const auto into = [&](const Dim& place, int64_t count, const auto& term) {
      return assign(to, place, loop::constant(identity_of(op, kF32).value())) +
             threads(count, count,
                     [&](const Dim& i) { return accumulate(to, place, term(i), op); });
    };
    return threads(kWarps, kWarps,
                   [&](const Dim& warp) {
                     return into(1 + warp, loop::kWarpSize, [&](const Dim& i) {
                       return at(terms, warp * loop::kWarpSize + i);
                     });
                   }) +
           into(0, kWarps, [&](const Dim& warp) { return at(to, 1 + warp); });
  }

  [[nodiscard]] Block take(const Dim& head, const Dim& row, const Dim& split) const {
    const Dim first = split * kThreadsInBlock;
    const Dim count = min(a_.keys - first, kThreadsInBlock);
    const Dim result = tuple(head, row, split);
    // So many threads share the keys of each element of the result.
    const int64_t sharers = std::max<int64_t>(kThreadsInBlock / a_.value_size, 1);
    const Buffer query = scratch("query", kF32, a_.head_size);
    const Buffer scores = scratch("scores", kF32, kThreadsInBlock);
    const Buffer weights = scratch("weights", kF32, kThreadsInBlock);
    const Buffer top = scratch("top", kF32, 1 + kWarps);
    const Buffer total = scratch("total", kF32, 1 + kWarps);
    const Buffer parts = scratch("parts", kF32, sharers * a_.value_size);
    const Buffer sum = registers("sum", kF32, 1);
    const auto summed = [&](const Block& terms, const std::function<Block(const Expr&)>& use) {
      return allocating({sum}, assign(sum, 0, number(0)) + terms + use(at(sum, 0)));
    };

    const int64_t lanes = a_.head_size % kLanes == 0 ? kLanes : 1;
    const Block score = each_thread([&](const Dim& t) {
      const Block terms = serial("vector", a_.head_size / lanes, [&](const Dim& vector) {
        return vectorized(lanes, lanes, [&](const Dim& lane) {
          const Dim i = vector * lanes + lane;
          return accumulate(sum, 0, at(query, i) * a_.key(head, first + t, i));
        });
      });
      const auto keep = [&](const Expr& logit) {
        return assign(scores, t, a_.score(head, row, first + t, logit));
      };
      return when_at_most(t + 1, count, summed(terms, keep), assign(scores, t, number(-HUGE_VAL)));
    });
    const Expr finite_top = loop::apply(kMax, {at(top, 0), number(no_top())});
    const Block weigh = each_thread([&](const Dim& t) {
      return assign(weights, t, weight_of(at(scores, t), finite_top) * a_.share());
    });
    const Block add_values = threads(sharers, sharers, [&](const Dim& sharer) {
      return threads(a_.value_size, a_.value_size, [&](const Dim& i) {
        const Block terms = serial("key", ceil_div(count - sharer, sharers), [&](const Dim& n) {
          const Dim key = n * sharers + sharer;
          return accumulate(sum, 0, at(weights, key) * a_.value(head, first + key, i));
        });
        return summed(terms,
                      [&](const Expr& x) { return assign(parts, sharer * a_.value_size + i, x); });
      });
    });
    const Block write = threads(a_.value_size, a_.value_size, [&](const Dim& i) {
      const Block terms = serial("sharer", sharers, [&](const Dim& sharer) {
        return accumulate(sum, 0, at(parts, sharer * a_.value_size + i));
      });
      return summed(terms, [&](const Expr& x) { return assign(tuples_, result + 2 + i, x); }) +
             when_at_most(
                 i, 0,
                 assign(tuples_, result, finite_top) + assign(tuples_, result + 1, at(total, 0)));
    });
    const Block load = threads(a_.head_size, a_.head_size, [&](const Dim& i) {
      return assign(query, i, a_.query(head, row, i));
    });
    return allocating({query, scores, weights, top, total, parts},
                      load + score + combine(top, kMax, scores) + weigh +
                          combine(total, kAdd, weights) + add_values + write);
  }

  static constexpr int64_t kWarps = kThreadsInBlock / loop::kWarpSize;

  const AttentionFormulas& a_;
  Dim rows_;
  Dim splits_ = ceil_div(a_.keys, kThreadsInBlock);
  int64_t width_ = 2 + a_.value_size;
  Buffer tuples_;
};

}  // namespace

void add_gpu_decoding(const AttentionFormulas& a, const Dim& is_wanted, const std::string& name,
                      GroupFormulas& formulas) {
  const Decoding decoding(a, is_wanted, formulas);
  formulas.add_kernel(name + "_split", decoding.split(),
                      a.heads * a.keys * (a.head_size + a.value_size) * is_wanted);
  formulas.add_kernel(name + "_merge", decoding.merge(), a.heads * a.value_size * is_wanted);
}

}  // namespace cinter::lower
