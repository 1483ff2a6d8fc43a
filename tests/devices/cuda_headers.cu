// Holds the declarations of devices/cuda_api.h against the toolkit's. It passes by building.

#include <cublasLt.h>
#include <cuda.h>
#include <nvrtc.h>

#include "devices/cuda_api.h"

using namespace cinter::devices::cuda;

/// What a calling convention sees of a type.
template <class T>
constexpr int kind_of() {
  if constexpr (std::is_pointer_v<T>) return -1;
  return sizeof(T) + (std::is_floating_point_v<T> ? 100 : 0);
}

template <class Result, class... Parameters>
constexpr auto kinds_in(Result (*)(Parameters...)) {
  return std::array{kind_of<Result>(), kind_of<Parameters>()...};
}

#define CHECK(name, result, parameters)                                                    \
  static_assert(kinds_in(&::name) == kinds_in(std::add_pointer_t<result parameters>())); \
  auto* linked_##name = &::name;

CINTER_CUDA_DRIVER(CHECK)
CINTER_CUDA_COMPILER(CHECK)
CINTER_CUDA_LIBRARY(CHECK)

static_assert(kSuccess == CUDA_SUCCESS && kSuccess == NVRTC_SUCCESS);
static_assert(kSuccess == CUBLAS_STATUS_SUCCESS);
static_assert(kOutOfMemory == CUDA_ERROR_OUT_OF_MEMORY && kNoDevice == CUDA_ERROR_NO_DEVICE);
static_assert(kNotReady == CUDA_ERROR_NOT_READY);
static_assert(kProcessorCount == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
static_assert(kCapabilityMajor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
static_assert(kCapabilityMinor == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
static_assert(kFollowsDefaultStream == CU_STREAM_DEFAULT);
static_assert(kIgnoresDefaultStream == CU_STREAM_NON_BLOCKING);
static_assert(kRelaxedCapture == CU_STREAM_CAPTURE_MODE_RELAXED);
static_assert(kInvalidOption == NVRTC_ERROR_INVALID_OPTION);
static_assert(kCompilationFailed == NVRTC_ERROR_COMPILATION);
static_assert(kAllocationFailed == CUBLAS_STATUS_ALLOC_FAILED);
static_assert(kF32 == CUDA_R_32F && kF16 == CUDA_R_16F && kBF16 == CUDA_R_16BF);
static_assert(kComputeF32 == CUBLAS_COMPUTE_32F && kComputeTF32 == CUBLAS_COMPUTE_32F_FAST_TF32);
static_assert(kMostWorkspace == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
static_assert(kLeastAlignments == std::array<int, 4>{CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES,
                                                     CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
                                                     CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES,
                                                     CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES});
static_assert(sizeof(Heuristic) == sizeof(cublasLtMatmulHeuristicResult_t));
static_assert(offsetof(cublasLtMatmulHeuristicResult_t, algo) == 0);

int main() {}
