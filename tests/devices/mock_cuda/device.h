// Is put in front of CUDA source, which a C++ compiler can then build for the host.

#pragma once

// C's header, which is far quicker to read than that of C++.
#define _GLIBCXX_INCLUDE_NEXT_C_HEADERS
#include <math.h>

// NOLINTBEGIN: the names are CUDA's.
#define __global__
#define __device__
#define __launch_bounds__(threads, blocks)
#define __shared__ static

extern "C" {
extern struct Index {
  unsigned x;
} threadIdx, blockIdx, gridDim;
void __syncthreads();
void __trap();
}

#define __cvta_generic_to_shared(address) (address)
unsigned long mock_shuffle(unsigned mask, unsigned long bits, int distance);
template <class T>
T __shfl_xor_sync(unsigned mask, T value, int distance) {
  unsigned long bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  bits = mock_shuffle(mask, bits, distance);
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
}

void cvt_f32_f16(float&, unsigned short);
void cvt_rn_f16_f32(unsigned short&, float);
void cp_async_cg_shared_global(void*, const void*, int);
#if __CUDA_ARCH__ >= 800
void cp_async_wait_all();
void cvt_rn_bf16_f32(unsigned short&, float);
void cvt_rna_tf32_f32(unsigned&, float);
#define MOCK_MMA(name, Sum)                                                                    \
  void mma_sync_aligned_##name(Sum&, Sum&, Sum&, Sum&, unsigned, unsigned, unsigned, unsigned, \
                               unsigned, unsigned, Sum, Sum, Sum, Sum)
MOCK_MMA(m16n8k16_row_col_f32_f16_f16_f32, float);
MOCK_MMA(m16n8k16_row_col_f32_bf16_bf16_f32, float);
MOCK_MMA(m16n8k8_row_col_f32_tf32_tf32_f32, float);
MOCK_MMA(m16n8k32_row_col_s32_s8_s8_s32, int);
#endif

inline int atomicCAS(int* place, int expected, int value) {
  return __sync_val_compare_and_swap(place, expected, value);
}
// NOLINTEND
