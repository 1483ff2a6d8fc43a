// A register tile of a block matmul holds integer sums for one block, and float totals for all:
//
//     for each block
//       sums    = mma(activations, codes)      in i32, on the target's 4-way dot product
//       totals += f(sums)                      the zero point and the two scales
//
// With one row the codes are unpacked in registers, as they stream in. With many, a task unpacks
// its panel to scratch, once for all its tiles. Every operand is a formula of the group, so this
// file knows no layout and no weight format.

#include "lower/cpu/block_matmul.h"

#include <algorithm>

#include "base/memory.h"
#include "base/rounding.h"
#include "lower/group_formulas.h"
#include "lower/loops.h"

namespace cinter::lower {
namespace {

using fusion::kBlockKPack;
using loop::Block;
using loop::Buffer;
using loop::Expr;
using enum DType;
using enum ScalarOp;

/// Bytes that cover the memory's latency. From 1 to 8 KiB, SmolLM2-360M decodes within 5%.
constexpr int64_t kStreamAhead = 2048;

/// The fastest 4-way dot product that takes the activations, or null.
const MmaInstruction* instruction_of(const Target& target) {
  const auto best = std::ranges::find_if(target.instructions, [](const MmaInstruction* row) {
    return row->m == 1 && row->k == kBlockKPack && (row->a == kI8 || row->b == kI8);
  });
  return best == target.instructions.end() ? nullptr : *best;
}

bool is_a_nibble(const Expr& code) {
  const auto* o = code.as<loop::Apply>();
  const auto* mask = o && o->op == kAnd ? code.operand(1).as<loop::Constant>() : nullptr;
  return mask && mask->value.to_int() <= 15;
}

class Kernels {
 public:
  Kernels(const fusion::BlockMatmul& matmul, const Target& target, GroupFormulas& formulas)
      : matmul_(matmul), target_(target), formulas_(formulas) {
    formulas.read_as(matmul.sums->results[0], [this](const Indices&) { return at(sum_, 0); });
    if (instruction_) code_type_ = instruction_->a == kI8 ? instruction_->b : instruction_->a;
    if (code_type_ != kU8 && !is_a_nibble(code(0, 0, 0))) planes_ = 2;
  }

  [[nodiscard]] Block few_rows(const Dim& is_wanted) const {
    const Buffer codes = registers("codes", code_type_, run_ * width_);
    return parallel("panel", panels() * is_wanted, [&](const Dim& panel) {
      return parallel("row", matmul_.rows, [&](const Dim& row) {
        return flushing(tile(
            row, 1, panel, [&](const Dim& block, const Dim& run, int plane, const Buffer& sums) {
              return (plane == 0 ? fetch(panel, block, run, kStreamAhead) : Block()) +
                     allocating({codes}, unpack(codes, 0, panel, block, run, plane) +
                                             multiply(sums, row, 1, block, run, codes, 0));
            }));
      });
    });
  }

  [[nodiscard]] Block many_rows(const Dim& is_wanted) const {
    // With 16 registers the totals then lie on the stack, and it is still 10% faster than 4 rows.
    const int64_t height = 6;
    const int64_t terms = matmul_.blocks * matmul_.block_size;
    // A task's activations stay in the second-level cache, for the next panel.
    const int64_t task_rows =
        std::clamp<int64_t>(target_.l2_bytes / 2 / terms, 48, 264) / height * height;
    const Buffer codes = scratch("codes", code_type_, planes_ * terms * width_);
    const auto place = [&](const Dim& block, const Dim& run, int plane) {
      return ((block * planes_ + plane) * matmul_.block_size + run * run_) * width_;
    };
    const auto task = [&](const Dim& first_row, const Dim& panel) {
      const Block stage = serial("block", matmul_.blocks, [&](const Dim& block) {
        return copies(planes_, [&](int64_t plane) {
          return serial("run", matmul_.block_size / run_, [&](const Dim& run) {
            return fetch(panel, block, run, kStreamAhead) +
                   unpack(codes, place(block, run, static_cast<int>(plane)), panel, block, run,
                          static_cast<int>(plane));
          });
        });
      });
      const Dim tiles = ceil_div(min(matmul_.rows - first_row, task_rows), height);
      return allocating({codes},
                        stage + flushing(serial("tile", tiles, [&](const Dim& number) {
                          return tile(
                              first_row + number * height, height, panel,
                              [&](const Dim& block, const Dim& run, int plane, const Buffer& sums) {
                                return multiply(sums, first_row + number * height, height, block,
                                                run, codes, place(block, run, plane));
                              });
                        })));
    };
    return parallel("rows", ceil_div(matmul_.rows, task_rows) * is_wanted, [&](const Dim& rows) {
      return parallel("panel", panels(),
                      [&](const Dim& panel) { return task(rows * task_rows, panel); });
    });
  }

 private:
  /// Adds one run of terms of one plane to the sums.
  using Step =
      std::function<Block(const Dim& block, const Dim& run, int plane, const Buffer& sums)>;

  static Block flushing(Block body) { return {{loop::Subnormals{true, std::move(body)}}}; }

  [[nodiscard]] int64_t panels() const { return matmul_.columns / width_; }

  /// A tile past the end repeats the last row, and stores the same results again.
  [[nodiscard]] Dim clamped(const Dim& row) const { return min(row, matmul_.rows - 1); }

  [[nodiscard]] Expr code(const Dim& block, const Dim& term, const Dim& column) const {
    return formulas_.element(matmul_.sums->operands[1], {block, term, column});
  }

  /// Fetches as many bytes as a run of codes takes, from so far past it on.
  [[nodiscard]] Block fetch(const Dim& panel, const Dim& block, const Dim& run,
                            int64_t ahead) const {
    const Expr first = code(block, run * run_, panel * width_);
    return copies(divide_up(run_ * width_ / (is_a_nibble(first) ? 2 : 1), kAlignment),
                  [&](int64_t line) { return prefetch(first, ahead + line * kAlignment); });
  }

  /// Writes one run of a panel's codes from `start` on, as the instruction takes them.
  [[nodiscard]] Block unpack(const Buffer& codes, const Dim& start, const Dim& panel,
                             const Dim& block, const Dim& run, int plane) const {
    const int64_t lanes = width_ * kBlockKPack;
    return copies(run_ / kBlockKPack, [&](int64_t step) {
      return vectorized(lanes, lanes, [&](const Dim& i) {
        // The formula simplifies with indices of their own, and the lane's two parts then rejoin.
        const Symbol term = Symbol::index("term", kBlockKPack);
        const Symbol column = Symbol::index("column", width_);
        Expr x =
            substitute(code(block, run * run_ + step * kBlockKPack + term, panel * width_ + column),
                       {{term, mod(i, kBlockKPack)}, {column, floor_div(i, kBlockKPack)}});
        if (planes_ > 1) x = plane == 0 ? loop::mixed(kShiftRight, {x, 4}) : x & 15;
        return assign(codes, start + step * lanes + i, loop::bitcast(x, code_type_));
      });
    });
  }

  [[nodiscard]] Block multiply(const Buffer& sums, const Dim& first_row, int64_t height,
                               const Dim& block, const Dim& run, const Buffer& codes,
                               const Dim& start) const {
    const auto as_mma = [&](bool runs_a_tile, Block loops) -> Block {
      if (!instruction_ || instruction_->runs_a_tile() != runs_a_tile) return loops;
      return {{loop::Mma{std::string(instruction_->name), std::move(loops)}}};
    };
    // Unrolled, LLVM would finish one 16-bit sum before it began the next, and spill all the codes.
    const bool is_rolled = height > 1 && instruction_ && instruction_->runs_a_tile();
    const auto steps = [&](int64_t count, const Body& body) {
      return is_rolled ? serial("step", count, body) : unrolled("step", count, body);
    };
    return as_mma(
        true, steps(run_ / kBlockKPack, [&](const Dim& step) {
          return unrolled("row", height, [&](const Dim& row) {
            return as_mma(
                false, unrolled("term", kBlockKPack, [&](const Dim& term) {
                  return vectorized(width_, width_, [&](const Dim& column) {
                    const Expr a = formulas_.element(
                        matmul_.sums->operands[0],
                        {block, clamped(first_row + row), run * run_ + step * kBlockKPack + term});
                    const Expr b = at(codes, start + (step * width_ + column) * kBlockKPack + term);
                    return accumulate(sums, row * width_ + column,
                                      loop::cast(a, kI32) * loop::cast(b, kI32));
                  });
                }));
          });
        }));
  }

  /// A block's term, in two parts: what the sums can start from, and the rest as a function of
  /// `sum`.
  [[nodiscard]] std::pair<Expr, Expr> term_of(const Indices& place, const Expr& sum) const {
    const Expr term = formulas_.element(matmul_.terms, place);
    const auto is_sum = [&](const Expr& x) {
      return x.as<loop::Load>() && x.as<loop::Load>()->buffer == sum_;
    };
    int readers = 0;
    Expr reader;
    visit(term, [&](const Expr& x) {
      const auto reads = static_cast<int>(std::ranges::count_if(x.operands(), is_sum));
      if (reads > 0) reader = x;
      readers += reads;
    });
    const auto* o = reader.as<loop::Apply>();
    const bool has_start = readers == 1 && o && o->op == kAdd && is_sum(reader.operand(0));
    const Expr rest = rewrite(term, [&](const Expr& x) {
      return (has_start ? x.identity() == reader.identity() : is_sum(x)) ? sum : x;
    });
    return {has_start ? reader.operand(1) : loop::constant(kI32, 0), rest};
  }

  [[nodiscard]] Block tile(const Dim& first_row, int64_t height, const Dim& panel,
                           const Step& step) const {
    const Buffer sums = registers("sums", kI32, height * width_);
    const Buffer totals = registers("totals", kF32, height * width_);
    const auto each_sum =
        [&](const std::function<Block(const Dim&, const Dim&, const Dim&)>& body) {
          return copies(height, [&](int64_t row) {
            return vectorized(width_, width_, [&](const Dim& column) {
              return body(row * width_ + column, clamped(first_row + row), panel * width_ + column);
            });
          });
        };
    const Block blocks = serial("block", matmul_.blocks, [&](const Dim& block) {
      const auto add_plane = [&](int plane) {
        return serial("run", matmul_.block_size / run_,
                      [&](const Dim& run) { return step(block, run, plane, sums); });
      };
      const Block high = planes_ == 1 ? Block() : fill(sums, 0, width_) + add_plane(0);
      const Block start = each_sum([&](const Dim& i, const Dim& row, const Dim& column) {
        const Expr first = term_of({block, row, column}, at(sums, i)).first;
        return assign(sums, i, planes_ == 1 ? first : first + at(sums, i) * 16);
      });
      return high + start + add_plane(planes_ - 1) +
             each_sum([&](const Dim& i, const Dim& row, const Dim& column) {
               return accumulate(totals, i, term_of({block, row, column}, at(sums, i)).second);
             });
    });
    return allocating({sums, totals},
                      fill(totals, 0, width_) + blocks +
                          each_sum([&](const Dim& i, const Dim& row, const Dim& column) {
                            return formulas_.write({row, column}, at(totals, i));
                          }));
  }

  const fusion::BlockMatmul& matmul_;
  const Target& target_;
  GroupFormulas& formulas_;
  const MmaInstruction* instruction_ = instruction_of(target_);
  int64_t width_ = fusion::block_panel_width(target_);
  int64_t run_ = std::min(matmul_.block_size, fusion::kBlockRun);
  Buffer sum_ =
      registers("sum", kI32, 1);  ///< Stands for the integer sum in the formula of a term.
  DType code_type_ = kU8;
  /// 2 where the instruction can't take a whole byte. Its high half then goes first, and then its
  /// low.
  int planes_ = 1;
};

}  // namespace

GroupKernels lower_block_matmul(const Program& group, const fusion::BlockMatmul& matmul,
                                const Target& target, const std::string& name,
                                const fusion::Views& views) {
  GroupFormulas formulas(group, views);
  const Kernels kernels(matmul, target, formulas);
  // Unpacking a panel costs about as much as streaming it past this many rows.
  constexpr int64_t kFewRows = 3;
  const Dim is_few = one_if_at_most(matmul.rows, kFewRows);
  const Dim products =
      matmul.rows * (matmul.blocks * matmul.block_size * matmul.columns / target.vector_bytes);
  if (is_few != 0)
    formulas.add_kernel(name + "_streamed", kernels.few_rows(is_few), 4 * products * is_few);
  if (is_few != 1)
    formulas.add_kernel(name, kernels.many_rows(1 - is_few), products * (1 - is_few));
  return std::move(formulas).finish();
}

}  // namespace cinter::lower
