// Holds the declarations of devices/cuda_api.h against the toolkit's. It passes by building.

#include <cublasLt.h>
#include <cuda.h>
#include <cudnn.h>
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
CINTER_CUDA_CONVOLUTIONS(CHECK)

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
static_assert(kHasMemoryPools == CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED);
static_assert(kEventWithoutTime == CU_EVENT_DISABLE_TIMING);
static_assert(kNotCapturing == CU_STREAM_CAPTURE_STATUS_NONE);
static_assert(sizeof(KernelNode) == sizeof(CUDA_KERNEL_NODE_PARAMS_v2));
static_assert(offsetof(KernelNode, block) == offsetof(CUDA_KERNEL_NODE_PARAMS_v2, blockDimX));
static_assert(offsetof(KernelNode, parameters) == offsetof(CUDA_KERNEL_NODE_PARAMS_v2, kernelParams));
static_assert(kI8 == CUDA_R_8I && kI32 == CUDA_R_32I && kComputeI32 == CUBLAS_COMPUTE_32I);
static_assert(kReductionSchemes == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK);
static_assert(kReduceInComputeType == CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
static_assert(kTransposesFirst == CUBLASLT_MATMUL_DESC_TRANSA && CUBLAS_OP_T == 1);
static_assert(kEpilogue == CUBLASLT_MATMUL_DESC_EPILOGUE);
static_assert(kBiasPointer == CUBLASLT_MATMUL_DESC_BIAS_POINTER);
static_assert(kNoEpilogue == CUBLASLT_EPILOGUE_DEFAULT && kReluEpilogue == CUBLASLT_EPILOGUE_RELU);
static_assert(kBiasEpilogue == CUBLASLT_EPILOGUE_BIAS);
static_assert((kBiasEpilogue | kReluEpilogue) == CUBLASLT_EPILOGUE_RELU_BIAS);
static_assert(kBatchCount == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT);
static_assert(kBatchStride == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET);
static_assert(kF32 == CUDNN_DATA_FLOAT && kF16 == CUDNN_DATA_HALF && kSuccess == CUDNN_STATUS_SUCCESS);
static_assert(kChannelsLast == CUDNN_TENSOR_NHWC && kCrossCorrelation == CUDNN_CROSS_CORRELATION);
static_assert(kTensorCoreMath == CUDNN_TENSOR_OP_MATH && kFmaMath == CUDNN_FMA_MATH);
static_assert(kImplicitGemm == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM);
static_assert(kReluActivation == CUDNN_ACTIVATION_RELU && kNoActivation == CUDNN_ACTIVATION_IDENTITY);
static_assert(kPropagateNan == CUDNN_PROPAGATE_NAN);

int main() {}
