#include "lower/attention.h"

#include "lower/cpu/flash_decoding.h"
#include "lower/cpu/flash_prefill.h"
#include "lower/gpu/flash_attention.h"
#include "lower/loops.h"

namespace cinter::lower {

GroupKernels lower_attention(const Program& group, const fusion::Attention& attention,
                             const Target& target, const std::string& name,
                             const fusion::Views& views) {
  GroupFormulas formulas(group, views);
  const AttentionFormulas a(group, attention, formulas);
  if (target.gpu) {
    const Dim is_few = one_if_at_most(a.rows, kFewRowsOnAGpu);
    if (is_few != 0) add_gpu_decoding(a, is_few, name, formulas);
    if (is_few != 1) add_gpu_prefill(a, 1 - is_few, target.gpu->device, name, formulas);
    return std::move(formulas).finish();
  }
  const int lanes = target.lanes(DType::kF32);
  // Up to here, a tile of rows would be mostly empty.
  const Dim is_few = one_if_at_most(a.rows, prefill_rows(target) / 8);
  const Dim products = floor_div(a.heads * a.rows * a.keys * (a.head_size + a.value_size), lanes);
  if (is_few != 0) {
    const FlashDecoding decoding(a, is_few, target, formulas);
    formulas.add_kernel(name + "_split", decoding.split(), 3 * products * is_few);
    formulas.add_kernel(name + "_merge", decoding.merge(),
                        floor_div(a.heads * a.rows * a.value_size, lanes) * 8 * is_few);
  }
  if (is_few != 1)
    formulas.add_kernel(name, flash_prefill(a, 1 - is_few, target), products * (1 - is_few));
  return std::move(formulas).finish();
}

}  // namespace cinter::lower
