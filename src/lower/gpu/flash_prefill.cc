// A block takes up to 64 rows of one head, and goes through the keys a few at a
// time. Its threads are 16 teams of 16. A team has some rows, and its members share out first their
// keys and then the elements of their results, which stay in registers.
//
//     for each block of keys that the mask leaves
//       scores[row, key]  = score(sum over i of queries[row, i] * keys[key, i])
//       top[row]          = max(top[row], the team's scores)
//       weights[row, key] = exp(scores[row, key] - top[row])
//       sums[row, i]      = sums[row, i] * decay[row] + sum over key of weights[row, key] *
//       values[key, i]

#include <cmath>

#include "base/dim_bounds.h"
#include "base/rounding.h"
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
constexpr int64_t kTeam = 16;
constexpr int64_t kLanes = 4;

using Element = std::function<Expr(const Dim&, const Dim&)>;
using Pair = std::function<Block(const Dim&, const Dim&)>;

Expr number(double value) { return loop::constant(kF32, value); }

/// `body(team, member)`.
Block each_member(const Pair& body) {
  return each_thread([&](const Dim& t) { return body(floor_div(t, kTeam), mod(t, kTeam)); });
}

/// An array with `count` elements for each thread, which so become its registers.
struct Own {
  Own(std::string name, int64_t count)
      : count(count), array(scratch(std::move(name), kF32, kThreadsInBlock * count)) {}

  [[nodiscard]] Dim place(const Dim& team, const Dim& member, const Dim& i) const {
    return (team * kTeam + member) * count + i;
  }
  [[nodiscard]] Expr operator()(const Dim& team, const Dim& member, const Dim& i) const {
    return at(array, place(team, member, i));
  }
  [[nodiscard]] Block fill(double value) const {
    return each_member([&](const Dim& team, const Dim& member) {
      return unrolled("i", count, [&](const Dim& i) {
        return assign(array, place(team, member, i), number(value));
      });
    });
  }

  int64_t count;
  Buffer array;
};

class Prefill {
 public:
  Prefill(const AttentionFormulas& a, const DeviceInfo& device) : a_(a) {
    const auto fits = [&] {
      const int64_t floats = (rows() + keys()) * pitch_ + rows() * (keys() + kLanes + 2) + kTeam;
      return 4 * floats <= device.shared_bytes && down_ * wide_ * kLanes <= 32;
    };
    while (down_ > 1 && (!fits() || provably_le(2 * a.rows, rows()))) down_ /= 2;
    if (!fits()) along_ = 1;
  }

  [[nodiscard]] Block kernel(const Dim& is_wanted) const {
    return parallel("head", a_.heads * is_wanted, [&](const Dim& head) {
      return parallel("rows", ceil_div(a_.rows, rows()),
                      [&](const Dim& number) { return Task(*this, head, number * rows()).run(); });
    });
  }

 private:
  [[nodiscard]] int64_t rows() const { return kTeam * down_; }
  [[nodiscard]] int64_t keys() const { return kTeam * along_; }

  class Task {
   public:
    Task(const Prefill& k, Dim head, Dim first_row)
        : k_(k), head_(std::move(head)), first_row_(std::move(first_row)) {}

    [[nodiscard]] Block run() const {
      const Element query = [&](const Dim& row, const Dim& i) {
        return a_.query(head_, real_row(row), i);
      };
      const Block start = stage(queries_, k_.rows(), a_.rows - first_row_, a_.head_size, query) +
                          sums_.fill(0) + totals_.fill(0) + old_tops_.fill(no_top()) +
                          (a_.has_mask() ? best_masks_.fill(-HUGE_VAL) : Block());
      const Block blocks = serial("block", ceil_div(a_.keys, k_.keys()), [&](const Dim& block) {
        const Dim first = block * k_.keys();
        return unless_masked(first, score(first) + weigh() + add_values(first));
      });
      return allocating(
          {queries_, staged_, weights_, tops_, row_totals_, is_live_, scores_.array, sums_.array,
           totals_.array, old_tops_.array, best_masks_.array, own_.array},
          start + blocks + finish());
    }

   private:
    /// A block's rows past the last repeat it, and are not written.
    [[nodiscard]] Dim real_row(const Dim& row) const { return min(first_row_ + row, a_.rows - 1); }

    /// `body(team, member, i, row)` for each of a thread's rows.
    [[nodiscard]] Block each_row(const auto& body) const {
      return each_member([&](const Dim& team, const Dim& member) {
        return unrolled("i", k_.down_,
                        [&](const Dim& i) { return body(team, member, i, i * kTeam + team); });
      });
    }

    /// Sets `to[row]` to the `own_` values of the row's team, combined.
    [[nodiscard]] Block combine(const Buffer& to, ScalarOp op, int64_t rows) const {
      return copies(rows, [&](int64_t i) {
        return threads(kTeam, kTeam, [&](const Dim& team) {
          return assign(to, i * kTeam + team, loop::constant(identity_of(op, kF32).value())) +
                 threads(kTeam, kTeam, [&](const Dim& member) {
                   return accumulate(to, i * kTeam + team, own_(team, member, i), op);
                 });
        });
      });
    }

    /// Copies `count` lines of `size` to shared memory, with zeros for those from `real` on, and
    /// up to a whole vector.
    [[nodiscard]] Block stage(const Buffer& to, int64_t count, const Dim& real, int64_t size,
                              const Element& element) const {
      const int64_t vectors = divide_up(size, kLanes);
      return each_thread([&](const Dim& t) {
        return serial("round", divide_up(count * vectors, kThreadsInBlock), [&](const Dim& round) {
          const Dim n = round * kThreadsInBlock + t;
          const Dim line = floor_div(n, vectors);
          return when_at_most(
              n, count * vectors - 1, vectorized(kLanes, kLanes, [&](const Dim& lane) {
                const Dim i = mod(n, vectors) * kLanes + lane;
                const Expr is_real =
                    loop::less_equal(line + 1, real) & loop::less_equal(i + 1, size);
                return assign(to, line * k_.pitch_ + i,
                              loop::choose(is_real, element(line, i), number(0)));
              }));
        });
      });
    }

    /// Skips the block if no thread has a key that can count beside the best that it has seen.
    [[nodiscard]] Block unless_masked(const Dim& first, Block work) const {
      if (!a_.has_mask()) return work;
      const Block look = each_member([&](const Dim& team, const Dim& member) {
        const Dim flag = own_.place(team, member, 0);
        return assign(own_.array, flag, number(0)) + unrolled("i", k_.down_, [&](const Dim& i) {
                 return unrolled("j", k_.along_, [&](const Dim& j) {
                   const Dim key = first + j * kTeam + member;
                   const Expr mask = a_.mask(head_, real_row(i * kTeam + team), key);
                   const Expr counts =
                       AttentionFormulas::can_count(mask, best_masks_(team, member, i));
                   return when_at_most(
                       key + 1, a_.keys,
                       accumulate(own_.array, flag, loop::cast(counts, kF32), kMax) +
                           accumulate(best_masks_.array, best_masks_.place(team, member, i), mask,
                                      kMax));
                 });
               });
      });
      Expr live = at(is_live_, 0);
      for (int64_t team = 1; team < kTeam; ++team) live = live + at(is_live_, team);
      return look + combine(is_live_, kMax, 1) + when(live > 0, std::move(work));
    }

    [[nodiscard]] Block score(const Dim& first) const {
      const Element key = [&](const Dim& line, const Dim& i) {
        return a_.key(head_, first + line, i);
      };
      const Block multiply = each_member([&](const Dim& team, const Dim& member) {
        return serial("vector", divide_up(a_.head_size, kLanes), [&](const Dim& vector) {
          return unrolled("i", k_.down_, [&](const Dim& i) {
            return unrolled("j", k_.along_, [&](const Dim& j) {
              return vectorized(kLanes, kLanes, [&](const Dim& lane) {
                const auto of = [&](const Buffer& lines, const Dim& line) {
                  return at(lines, line * k_.pitch_ + vector * kLanes + lane);
                };
                return accumulate(scores_.array, scores_.place(team, member, i * k_.along_ + j),
                                  of(queries_, i * kTeam + team) * of(staged_, j * kTeam + member));
              });
            });
          });
        });
      });
      const Block finish =
          each_row([&](const Dim& team, const Dim& member, const Dim& i, const Dim& row) {
            return assign(own_.array, own_.place(team, member, i), old_tops_(team, member, i)) +
                   unrolled("j", k_.along_, [&](const Dim& j) {
                     const Dim key = first + j * kTeam + member;
                     const Dim place = scores_.place(team, member, i * k_.along_ + j);
                     const Expr logit = at(scores_.array, place);
                     return when_at_most(key + 1, a_.keys,
                                         assign(scores_.array, place,
                                                a_.score(head_, real_row(row), key, logit)),
                                         assign(scores_.array, place, number(-HUGE_VAL))) +
                            accumulate(own_.array, own_.place(team, member, i), logit, kMax);
                   });
          });
      return stage(staged_, k_.keys(), a_.keys - first, a_.head_size, key) + scores_.fill(0) +
             multiply + finish + combine(tops_, kMax, k_.down_);
    }

    /// Each thread keeps the total of its own keys, until the end.
    [[nodiscard]] Block weigh() const {
      return each_row([&](const Dim& team, const Dim& member, const Dim& i, const Dim& row) {
        const Dim own = own_.place(team, member, i);
        const Expr decay = at(own_.array, own);
        return assign(own_.array, own, weight_of(old_tops_(team, member, i), at(tops_, row))) +
               assign(old_tops_.array, own, at(tops_, row)) +
               accumulate(totals_.array, own, decay, kMul) +
               unrolled("n", k_.wide_ * kLanes,
                        [&](const Dim& n) {
                          return accumulate(sums_.array, sum_place(team, member, i, n), decay,
                                            kMul);
                        }) +
               unrolled("j", k_.along_, [&](const Dim& j) {
                 const Dim place = scores_.place(team, member, i * k_.along_ + j);
                 const Expr x = at(scores_.array, place);
                 return assign(scores_.array, place, weight_of(x, at(tops_, row)) * a_.share()) +
                        accumulate(totals_.array, own, x) +
                        assign(weights_, row * weights_pitch_ + j * kTeam + member, x);
               });
      });
    }

    [[nodiscard]] Dim sum_place(const Dim& team, const Dim& member, const Dim& i,
                                const Dim& n) const {
      return sums_.place(team, member, i * k_.wide_ * kLanes + n);
    }

    /// `body(n, element)` for each vector of a row's result that `member` holds.
    [[nodiscard]] Block each_element(const Dim& member, const Pair& body) const {
      return unrolled("part", k_.wide_, [&](const Dim& part) {
        const Dim first = (part * kTeam + member) * kLanes;
        const Dim active =
            a_.value_size % kLanes == 0 ? kLanes : min(a_.value_size - first, kLanes);
        return when_at_most(first + 1, a_.value_size,
                            vectorized(kLanes, active, [&](const Dim& lane) {
                              return body(part * kLanes + lane, first + lane);
                            }));
      });
    }

    [[nodiscard]] Block add_values(const Dim& first) const {
      const Element value = [&](const Dim& line, const Dim& i) {
        return a_.value(head_, first + line, i);
      };
      return stage(staged_, k_.keys(), a_.keys - first, a_.value_size, value) +
             each_member([&](const Dim& team, const Dim& member) {
               return serial("key", k_.keys(), [&](const Dim& key) {
                 return unrolled("i", k_.down_, [&](const Dim& i) {
                   const Expr weight = at(weights_, (i * kTeam + team) * weights_pitch_ + key);
                   return each_element(member, [&](const Dim& n, const Dim& element) {
                     return accumulate(sums_.array, sum_place(team, member, i, n),
                                       weight * at(staged_, key * k_.pitch_ + element));
                   });
                 });
               });
             });
    }

    [[nodiscard]] Block finish() const {
      return each_row([&](const Dim& team, const Dim& member, const Dim& i, const Dim& /*row*/) {
               return assign(own_.array, own_.place(team, member, i), totals_(team, member, i));
             }) +
             combine(row_totals_, kAdd, k_.down_) +
             each_row([&](const Dim& team, const Dim& member, const Dim& i, const Dim& row) {
               const auto write = [&](const Dim& n, const Dim& element) {
                 return a_.write(head_, first_row_ + row, element,
                                 at(sums_.array, sum_place(team, member, i, n)) *
                                     a_.inverse(at(row_totals_, row)));
               };
               return when_at_most(first_row_ + row + 1, a_.rows, each_element(member, write));
             });
    }

    const Prefill& k_;
    const AttentionFormulas& a_ = k_.a_;
    Dim head_;
    Dim first_row_;
    int64_t weights_pitch_ = k_.keys() + kLanes;
    Buffer queries_ = scratch("queries", kF32, k_.rows() * k_.pitch_);
    Buffer staged_ = scratch("staged", kF32, k_.keys() * k_.pitch_);  ///< Keys, and then values.
    Buffer weights_ = scratch("weights", kF32, k_.rows() * weights_pitch_);
    Buffer tops_ = scratch("tops", kF32, k_.rows());
    Buffer row_totals_ = scratch("row_totals", kF32, k_.rows());
    Buffer is_live_ = scratch("is_live", kF32, kTeam);
    Own scores_{"scores", k_.down_ * k_.along_};
    Own sums_{"sums", k_.down_ * k_.wide_ * kLanes};
    Own totals_{"totals", k_.down_};
    Own old_tops_{"old_tops", k_.down_};
    Own best_masks_{"best_masks", k_.down_};
    Own own_{"own", k_.down_};  ///< What a thread gives to `combine`, or keeps for a moment.
  };

  const AttentionFormulas& a_;
  /// An odd number of vectors, so that neighbouring lines start in different banks.
  int64_t pitch_ = (divide_up(std::max(a_.head_size, a_.value_size), kLanes) | 1) * kLanes;
  int64_t wide_ = divide_up(a_.value_size, kTeam* kLanes);  ///< A thread's vectors of a result.
  int64_t down_ = 4;                                        ///< A thread's rows.
  int64_t along_ = 2;                                       ///< A thread's keys in a block.
};

}  // namespace

void add_gpu_prefill(const AttentionFormulas& a, const Dim& is_wanted, const DeviceInfo& device,
                     const std::string& name, GroupFormulas& formulas) {
  formulas.add_kernel(name, Prefill(a, device).kernel(is_wanted),
                      a.heads * a.rows * a.keys * (a.head_size + a.value_size) * is_wanted);
}

}  // namespace cinter::lower
