// A scan of [outer, length, inner] along its middle axis. Lines that lie side by side go forward
// together, a strip of them in each task. A few long lines are cut into chunks instead. Each chunk
// is scanned alone, and a second kernel adds to it the ends of those before:
//
//     [1 1 1 | 1 1 1]  =>  [1 2 3 | 1 2 3]  =>  [1 2 3 | 4 5 6]
//
// A chunk then starts from just the value that ends the last, so sums of positive terms never fall.
// On a GPU, a thread takes a chunk, and neighbouring threads take those of neighbouring lines.
// If a chunk's own sum overflows, the line's may not, so that chunk is taken term by term.

#include "lower/scan.h"

#include <cmath>
#include <span>
#include <utility>

#include "base/dim_bounds.h"
#include "lower/loops.h"
#include "schedule/tensor_expr.h"

namespace cinter::lower {
namespace {

using loop::Block;
using loop::Buffer;

struct Chunking {
  int64_t least;  ///< The terms in a chunk.
  int64_t most;   ///< The chunks in a line.
};
/// A chunk takes about 15 µs, several times what it costs to wake a thread.
constexpr Chunking kOnACpu = {1 << 14, 256};
constexpr Chunking kOnAGpu = {64, 4096};

class Scanner {
 public:
  Scanner(const op::Scan& o, const Type& type, const Target& target)
      : combiner_(o.combiner),
        target_(target),
        wide_(arithmetic_type(type.dtype)),
        outer_(product(std::span(type.shape).first(o.axis))),
        length_(type.shape[o.axis]),
        inner_(product(std::span(type.shape).subspan(o.axis + 1))),
        x_(te::placeholder("in", {type.dtype, {type.size()}})),
        y_(te::placeholder("out", x_->type)) {}

  [[nodiscard]] GroupKernels lower(const std::string& name) const {
    if (has_few_long_lines()) return by_chunks(name);
    const Block body = target_.gpu ? by_threads() : inner_ == 1 ? by_lines() : by_strips();
    const Dim work = inner_ == 1 ? 2 * y_->type.size() : floor_div(y_->type.size(), 4);
    return {{{{name, {x_, y_}, sizes_in(body), body}, work}}};
  }

 private:
  /// Not for a product of floats, which a chunk may take to 0 or infinity where the line does not.
  /// Nor for f16 and bf16, whose chunks would be rounded before their ends are carried on.
  [[nodiscard]] bool has_few_long_lines() const {
    constexpr int64_t kLinesThatFillAGpu = 1 << 15;
    const bool are_few = target_.gpu ? !provably_le(kLinesThatFillAGpu, outer_ * inner_)
                                     : inner_ == 1 && provably_le(outer_ + 1, target_.cores);
    return are_few && !provably_le(length_, 2 * chunking_.least) && wide_ == y_->type.dtype &&
           !(combiner_ == ScalarOp::kMul && is_float(wide_));
  }

  [[nodiscard]] Block start(const Buffer& totals, const Dim& slot) const {
    return assign(totals, slot, loop::constant(identity_of(combiner_, wide_).value()));
  }

  [[nodiscard]] Block step(const Buffer& totals, const Dim& slot, const Dim& position) const {
    return accumulate(totals, slot, loop::cast(at(x_, position), wide_), combiner_) +
           assign(y_, position, loop::cast(at(totals, slot), y_->type.dtype));
  }

  [[nodiscard]] Block line(const Dim& first, const Dim& count) const {
    const Buffer total = registers("total", wide_, 1);
    const Body next = [&](const Dim& i) { return step(total, 0, first + i * inner_); };
    return allocating({total}, start(total, 0) + serial("along", count, next));
  }

  [[nodiscard]] Dim origin_of(const Dim& line) const {
    return floor_div(line, inner_) * length_ * inner_ + mod(line, inner_);
  }

  [[nodiscard]] Block by_lines() const {
    return parallel("line", outer_, [&](const Dim& i) { return line(i * length_, length_); });
  }

  [[nodiscard]] Block by_threads() const {
    constexpr int64_t kLinesInABlock = 128;
    return in_strips(outer_ * inner_, kLinesInABlock, [&](const Dim& first, const Dim& count) {
      return across(count, wide_, target_,
                    [&](const Dim& i) { return line(origin_of(first + i), length_); });
    });
  }

  [[nodiscard]] Block by_strips() const {
    constexpr int64_t kStrip = 512;
    const Buffer totals = scratch("totals", wide_, kStrip);
    return parallel("outer", outer_, [&](const Dim& outer) {
      return in_strips(inner_, kStrip, [&](const Dim& first, const Dim& count) {
        const auto each_line = [&](const Body& body) {
          return across(count, wide_, target_, body);
        };
        const Body row = [&](const Dim& along) {
          const Dim origin = (outer * length_ + along) * inner_ + first;
          return each_line([&](const Dim& i) { return step(totals, i, origin + i); });
        };
        return allocating({totals}, each_line([&](const Dim& i) { return start(totals, i); }) +
                                        serial("along", length_, row));
      });
    });
  }

  [[nodiscard]] GroupKernels by_chunks(const std::string& name) const {
    const Dim chunk = max(ceil_div(length_, chunking_.most), chunking_.least);
    const Dim chunks = min(ceil_div(length_, chunk), chunking_.most);
    const Dim lines = outer_ * inner_;
    const Buffer ends = te::placeholder("ends", {wide_, {lines * chunks}});
    const auto each_chunk = [&](const Dim& skipped, const auto& body) {
      const auto take = [&](const Dim& i, const Dim& task) {
        const Dim number = task + skipped;
        return body(i * chunks, number, origin_of(i) + number * chunk * inner_,
                    min(length_ - number * chunk, chunk));
      };
      const Dim tasks = max(chunks - skipped, 0);
      if (target_.gpu) {
        constexpr int64_t kThreads = 32;
        return in_strips(lines * tasks, kThreads, [&](const Dim& first, const Dim& count) {
          return threads(kThreads, count, [&](const Dim& t) {
            return take(mod(first + t, lines), floor_div(first + t, lines));
          });
        });
      }
      return parallel("line", lines, [&](const Dim& i) {
        return parallel("chunk", tasks, [&](const Dim& task) { return take(i, task); });
      });
    };
    const Block alone = each_chunk(0, [&](const Dim& row, const Dim& number, const Dim& first,
                                          const Dim& count) {
      return line(first, count) + assign(ends, row + number, at(y_, first + (count - 1) * inner_));
    });
    const Buffer carry = registers("carry", wide_, 1);
    const auto unless_overflowed = [&](const Dim& end, Block usual, Block by_terms) {
      if (combiner_ != ScalarOp::kAdd || !is_float(wide_)) return usual;
      const auto is_finite = [&](const loop::Expr& x) {
        return loop::apply(ScalarOp::kAbs, {x}) < loop::constant(wide_, HUGE_VAL);
      };
      return when(is_finite(at(carry, 0)) & loop::apply(ScalarOp::kNot, {is_finite(at(ends, end))}),
                  std::move(by_terms), std::move(usual));
    };
    const Block joined = each_chunk(1, [&](const Dim& row, const Dim& number, const Dim& first,
                                           const Dim& count) {
      const Body pass_over = [&](const Dim& earlier) {
        const Body term = [&](const Dim& i) {
          return accumulate(carry, 0, at(x_, first + ((earlier - number) * chunk + i) * inner_));
        };
        return unless_overflowed(row + earlier,
                                 accumulate(carry, 0, at(ends, row + earlier), combiner_),
                                 serial("term", chunk, term));
      };
      const Body add = [&](const Dim& i) {
        return accumulate(y_, first + i * inner_, at(carry, 0), combiner_);
      };
      const Body again = [&](const Dim& i) { return step(carry, 0, first + i * inner_); };
      const Block added =
          target_.gpu ? serial("term", count, add) : across(count, wide_, target_, add);
      return allocating({carry},
                        start(carry, 0) + serial("earlier", number, pass_over) +
                            unless_overflowed(row + number, added, serial("term", count, again)));
    });
    const Dim& size = y_->type.size();
    return {{{{name + "_chunks", {x_, ends, y_}, sizes_in(alone), alone}, 2 * size},
             {{name, {x_, ends, y_}, sizes_in(joined), joined}, floor_div(size, 4)}},
            {ends->type}};
  }

  ScalarOp combiner_;
  const Target& target_;
  Chunking chunking_ = target_.gpu ? kOnAGpu : kOnACpu;
  DType wide_;
  Dim outer_;
  Dim length_;
  Dim inner_;
  Buffer x_;
  Buffer y_;
};

}  // namespace

GroupKernels lower_scan(const op::Scan& o, const Type& type, const Target& target,
                        const std::string& name) {
  return Scanner(o, type, target).lower(name);
}

}  // namespace cinter::lower
