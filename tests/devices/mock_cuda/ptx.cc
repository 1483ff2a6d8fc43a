// The instructions that CUDA source writes as PTX, by the manual of its ISA. The mock compiler
// makes each `asm` a call of the function that has its name, with its operands in the instruction's
// order.

#include <bit>
#include <cstring>
#include <vector>

#include "cinter/scalar.h"
#include "devices/mock_cuda/block.h"

namespace {

using namespace cinter;
using namespace cinter::mock;
using Word = std::uint32_t;

struct Copy {
  void* to;
  const void* from;
};

std::vector<Copy>& copies_in_flight() {
  static std::array<std::vector<Copy>, 1024> of_thread;
  return of_thread.at(this_thread());
}

struct Cell {
  unsigned row;
  unsigned column;
};

/// Where element `i` of the fragments lies, for thread `t` of group `g`.
struct Layout {
  DType dtype;
  unsigned k;
  Cell (*a)(unsigned g, unsigned t, unsigned i);
  Cell (*b)(unsigned g, unsigned t, unsigned i);
};

constexpr Layout halves(DType dtype) {
  return {
      dtype, 16,
      [](unsigned g, unsigned t, unsigned i) {
        return Cell{i < 2 || (4 <= i && i < 6) ? g : g + 8, t * 2 + i % 2 + (i < 4 ? 0 : 8)};
      },
      [](unsigned g, unsigned t, unsigned i) { return Cell{t * 2 + i % 2 + (i < 2 ? 0 : 8), g}; }};
}
constexpr Layout kTf32 = {
    DType::kF32, 8,
    [](unsigned g, unsigned t, unsigned i) {
      return Cell{i == 0 || i == 2 ? g : g + 8, i < 2 ? t : t + 4};
    },
    [](unsigned g, unsigned t, unsigned i) { return Cell{i == 0 ? t : t + 4, g}; }};
constexpr Layout kBytes = {
    DType::kI8, 32,
    [](unsigned g, unsigned t, unsigned i) {
      return Cell{i < 4 || (8 <= i && i < 12) ? g : g + 8, t * 4 + i % 4 + (i < 8 ? 0 : 16)};
    },
    [](unsigned g, unsigned t, unsigned i) { return Cell{t * 4 + i % 4 + (i < 4 ? 0 : 16), g}; }};

/// The first thread of a warp to go on multiplies for all of them.
template <class Sum>
void mma(const Layout& layout, const std::array<Sum*, 4>& d, const Registers& own,
         const std::array<Sum, 4>& c) {
  using Matrix = std::array<std::array<double, 32>, 32>;
  static std::array<std::pair<Matrix, unsigned>, 32> products;
  const auto& all = exchange(~0U, own);
  auto& [product, readers] = products.at(this_thread() / kWarp);
  if (readers++ % kWarp == 0) {
    Matrix a{};
    Matrix b{};
    const auto each = static_cast<unsigned>(4 / size_of(layout.dtype));
    for (unsigned lane = 0; lane < kWarp; ++lane) {
      for (unsigned i = 0; i < 6 * each; ++i) {
        const std::uint64_t bits = all[lane][i / each] >> (i % each * 32 / each);
        const Cell at = i < 4 * each ? layout.a(lane / 4, lane % 4, i)
                                     : layout.b(lane / 4, lane % 4, i - 4 * each);
        (i < 4 * each ? a : b)[at.row][at.column] = Scalar::load(layout.dtype, &bits).to_double();
      }
    }
    product = {};
    for (unsigned i = 0; i < 16 * 8; ++i) {
      for (unsigned k = 0; k < layout.k; ++k) product[i / 8][i % 8] += a[i / 8][k] * b[k][i % 8];
    }
  }
  const unsigned lane = this_thread() % kWarp;
  for (unsigned i = 0; i < 4; ++i)
    *d[i] = static_cast<Sum>(c[i] + product[i < 2 ? lane / 4 : lane / 4 + 8][lane % 4 * 2 + i % 2]);
}

std::uint16_t rounded(float a, DType dtype) { return Scalar::from_double(dtype, a).bits(); }

}  // namespace

// NOLINTBEGIN: the names are PTX's.
#pragma GCC visibility push(default)

std::uint64_t mock_shuffle(unsigned mask, std::uint64_t bits, int distance) {
  return exchange(mask, {bits})[this_thread() % kWarp ^ distance][0];
}

void cvt_f32_f16(float& x, std::uint16_t a) { x = Scalar::load(DType::kF16, &a).to_double(); }
void cvt_rn_f16_f32(std::uint16_t& x, float a) { x = rounded(a, DType::kF16); }
void cvt_rn_bf16_f32(std::uint16_t& x, float a) { x = rounded(a, DType::kBF16); }
void cvt_rna_tf32_f32(Word& x, float a) {
  x = a != a ? 0x7fffe000 : (std::bit_cast<Word>(a) + 0x1000) & ~0x1fffU;
}

// Until a thread waits for its copies, their destinations hold NaNs.
void cp_async_cg_shared_global(void* to, const void* from, int bytes) {
  if (bytes != 16 || (std::bit_cast<long>(to) | std::bit_cast<long>(from)) % 16 != 0)
    __builtin_trap();
  std::memset(to, 0xff, 16);
  copies_in_flight().push_back({to, from});
}
void cp_async_wait_all() {
  for (const auto& [to, from] : copies_in_flight()) std::memcpy(to, from, 16);
  copies_in_flight().clear();
}

#define CINTER_MMA(name, Sum, layout)                                                         \
  void mma_sync_aligned_##name(Sum& d0, Sum& d1, Sum& d2, Sum& d3, Word a0, Word a1, Word a2, \
                               Word a3, Word b0, Word b1, Sum c0, Sum c1, Sum c2, Sum c3) {   \
    mma<Sum>(layout, {&d0, &d1, &d2, &d3}, {a0, a1, a2, a3, b0, b1}, {c0, c1, c2, c3});       \
  }
CINTER_MMA(m16n8k16_row_col_f32_f16_f16_f32, float, halves(DType::kF16))
CINTER_MMA(m16n8k16_row_col_f32_bf16_bf16_f32, float, halves(DType::kBF16))
CINTER_MMA(m16n8k8_row_col_f32_tf32_tf32_f32, float, kTf32)
CINTER_MMA(m16n8k32_row_col_s32_s8_s8_s32, int, kBytes)

#pragma GCC visibility pop
// NOLINTEND
