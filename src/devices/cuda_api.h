#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <type_traits>

/// The part of NVIDIA's interfaces that is used, so that a build needs no toolkit. Where there is
/// one, a test holds all this against its headers. Each list has `X(name, result, parameters)`.
namespace cinter::devices::cuda {

using Status = int;
using Handle = void*;
using Address = unsigned long long;

inline constexpr Status kSuccess = 0;

// ---- The driver ----

inline constexpr Status kOutOfMemory = 2;
inline constexpr Status kNoDevice = 100;
inline constexpr Status kNotReady = 600;
inline constexpr int kProcessorCount = 16;
inline constexpr int kCapabilityMajor = 75;
inline constexpr int kCapabilityMinor = 76;
inline constexpr int kHasMemoryPools = 115;
inline constexpr unsigned kEventWithoutTime = 2;
inline constexpr int kNotCapturing = 0;
inline constexpr unsigned kFollowsDefaultStream = 0;
inline constexpr unsigned kIgnoresDefaultStream = 1;
inline constexpr int kRelaxedCapture = 2;

struct KernelNode {
  Handle function = nullptr;
  std::array<unsigned, 3> grid = {1, 1, 1};
  std::array<unsigned, 3> block = {1, 1, 1};
  unsigned shared_bytes = 0;
  void** parameters = nullptr;
  std::array<void*, 3> unused = {};
};

#define CINTER_CUDA_DRIVER(X)                                                                      \
  X(cuCtxPopCurrent_v2, Status, (Handle*))                                                         \
  X(cuCtxPushCurrent_v2, Status, (Handle))                                                         \
  X(cuCtxSynchronize, Status, ())                                                                  \
  X(cuDeviceGet, Status, (int*, int))                                                              \
  X(cuDeviceGetAttribute, Status, (int*, int, int))                                                \
  X(cuDeviceGetCount, Status, (int*))                                                              \
  X(cuDeviceGetName, Status, (char*, int, int))                                                    \
  X(cuDevicePrimaryCtxRetain, Status, (Handle*, int))                                              \
  X(cuDriverGetVersion, Status, (int*))                                                            \
  X(cuEventCreate, Status, (Handle*, unsigned))                                                    \
  X(cuEventDestroy_v2, Status, (Handle))                                                           \
  X(cuEventElapsedTime, Status, (float*, Handle, Handle))                                          \
  X(cuEventQuery, Status, (Handle))                                                                \
  X(cuEventRecord, Status, (Handle, Handle))                                                       \
  X(cuEventSynchronize, Status, (Handle))                                                          \
  X(cuGetErrorString, Status, (Status, const char**))                                              \
  X(cuGraphAddKernelNode_v2, Status,                                                               \
    (Handle*, Handle, const Handle*, std::size_t, const KernelNode*))                              \
  X(cuGraphCreate, Status, (Handle*, unsigned))                                                    \
  X(cuGraphDestroy, Status, (Handle))                                                              \
  X(cuGraphExecDestroy, Status, (Handle))                                                          \
  X(cuGraphInstantiateWithFlags, Status, (Handle*, Handle, unsigned long long))                    \
  X(cuGraphLaunch, Status, (Handle, Handle))                                                       \
  X(cuInit, Status, (unsigned))                                                                    \
  X(cuLaunchKernel, Status,                                                                        \
    (Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Handle, void**, \
     void**))                                                                                      \
  X(cuMemAllocAsync, Status, (Address*, std::size_t, Handle))                                      \
  X(cuMemAllocHost_v2, Status, (void**, std::size_t))                                              \
  X(cuMemFreeAsync, Status, (Address, Handle))                                                     \
  X(cuMemAlloc_v2, Status, (Address*, std::size_t))                                                \
  X(cuMemFree_v2, Status, (Address))                                                               \
  X(cuMemcpyDtoDAsync_v2, Status, (Address, Address, std::size_t, Handle))                         \
  X(cuMemcpyDtoHAsync_v2, Status, (void*, Address, std::size_t, Handle))                           \
  X(cuMemcpyHtoDAsync_v2, Status, (Address, const void*, std::size_t, Handle))                     \
  X(cuMemsetD8Async, Status, (Address, unsigned char, std::size_t, Handle))                        \
  X(cuModuleGetFunction, Status, (Handle*, Handle, const char*))                                   \
  X(cuModuleLoadData, Status, (Handle*, const void*))                                              \
  X(cuModuleUnload, Status, (Handle))                                                              \
  X(cuStreamCreate, Status, (Handle*, unsigned))                                                   \
  X(cuStreamDestroy_v2, Status, (Handle))                                                          \
  X(cuStreamIsCapturing, Status, (Handle, int*))                                                   \
  X(cuStreamSynchronize, Status, (Handle))                                                         \
  X(cuStreamWaitEvent, Status, (Handle, Handle, unsigned))                                         \
  X(cuThreadExchangeStreamCaptureMode, Status, (int*))

// ---- NVRTC ----

inline constexpr Status kInvalidOption = 5;
inline constexpr Status kCompilationFailed = 6;

#define CINTER_CUDA_COMPILER(X)                                                       \
  X(nvrtcCompileProgram, Status, (Handle, int, const char* const*))                   \
  X(nvrtcCreateProgram, Status,                                                       \
    (Handle*, const char*, const char*, int, const char* const*, const char* const*)) \
  X(nvrtcDestroyProgram, Status, (Handle*))                                           \
  X(nvrtcGetCUBIN, Status, (Handle, char*))                                           \
  X(nvrtcGetCUBINSize, Status, (Handle, std::size_t*))                                \
  X(nvrtcGetErrorString, const char*, (Status))                                       \
  X(nvrtcGetProgramLog, Status, (Handle, char*))                                      \
  X(nvrtcGetProgramLogSize, Status, (Handle, std::size_t*))

// ---- cuBLASLt ----

inline constexpr Status kAllocationFailed = 3;
inline constexpr int kF32 = 0;
inline constexpr int kF16 = 2;
inline constexpr int kBF16 = 14;
inline constexpr int kI8 = 3;
inline constexpr int kI32 = 10;
inline constexpr int kComputeI32 = 72;
inline constexpr int kComputeF32 = 68;
inline constexpr int kComputeTF32 = 77;
inline constexpr int kMostWorkspace = 1;
inline constexpr int kReductionSchemes = 3;
inline constexpr std::uint32_t kReduceInComputeType = 2;
inline constexpr std::array kLeastAlignments = {5, 6, 7, 8};
inline constexpr int kTransposesFirst = 3;
inline constexpr int kEpilogue = 7;
inline constexpr int kBiasPointer = 8;
inline constexpr std::uint32_t kNoEpilogue = 1;
inline constexpr std::uint32_t kReluEpilogue = 2;
inline constexpr std::uint32_t kBiasEpilogue = 4;
inline constexpr int kBatchCount = 5;
inline constexpr int kBatchStride = 6;

struct Heuristic {
  std::array<std::uint64_t, 8> algorithm;
  std::size_t workspace_bytes;
  Status state;
  float waves;
  std::array<int, 4> reserved;
};

#define CINTER_CUDA_LIBRARY(X)                                                             \
  X(cublasLtCreate, Status, (Handle*))                                                     \
  X(cublasLtGetStatusString, const char*, (Status))                                        \
  X(cublasLtMatmul, Status,                                                                \
    (Handle, Handle, const void*, const void*, Handle, const void*, Handle, const void*,   \
     const void*, Handle, void*, Handle, const void*, void*, std::size_t, Handle))         \
  X(cublasLtMatmulAlgoGetHeuristic, Status,                                                \
    (Handle, Handle, Handle, Handle, Handle, Handle, Handle, int, Heuristic*, int*))       \
  X(cublasLtMatmulDescCreate, Status, (Handle*, int, int))                                 \
  X(cublasLtMatmulDescDestroy, Status, (Handle))                                           \
  X(cublasLtMatmulDescSetAttribute, Status, (Handle, int, const void*, std::size_t))       \
  X(cublasLtMatmulPreferenceCreate, Status, (Handle*))                                     \
  X(cublasLtMatmulPreferenceDestroy, Status, (Handle))                                     \
  X(cublasLtMatmulPreferenceSetAttribute, Status, (Handle, int, const void*, std::size_t)) \
  X(cublasLtMatrixLayoutCreate, Status,                                                    \
    (Handle*, int, std::uint64_t, std::uint64_t, std::int64_t))                            \
  X(cublasLtMatrixLayoutDestroy, Status, (Handle))                                         \
  X(cublasLtMatrixLayoutSetAttribute, Status, (Handle, int, const void*, std::size_t))

// ---- cuDNN, whose f32 and f16 have the same numbers ----

inline constexpr int kChannelsLast = 1;
inline constexpr int kCrossCorrelation = 1;
inline constexpr int kTensorCoreMath = 1;
inline constexpr int kFmaMath = 3;
inline constexpr int kImplicitGemm = 1;  ///< With its indices computed beforehand.
inline constexpr int kReluActivation = 1;
inline constexpr int kNoActivation = 5;
inline constexpr int kPropagateNan = 1;

#define CINTER_CUDA_CONVOLUTIONS(X)                                                              \
  X(cudnnConvolutionBiasActivationForward, Status,                                               \
    (Handle, const void*, Handle, const void*, Handle, const void*, Handle, int, void*,          \
     std::size_t, const void*, Handle, const void*, Handle, const void*, Handle, Handle, void*)) \
  X(cudnnConvolutionForward, Status,                                                             \
    (Handle, const void*, Handle, const void*, Handle, const void*, Handle, int, void*,          \
     std::size_t, const void*, Handle, void*))                                                   \
  X(cudnnCreate, Status, (Handle*))                                                              \
  X(cudnnCreateActivationDescriptor, Status, (Handle*))                                          \
  X(cudnnCreateConvolutionDescriptor, Status, (Handle*))                                         \
  X(cudnnCreateFilterDescriptor, Status, (Handle*))                                              \
  X(cudnnCreateTensorDescriptor, Status, (Handle*))                                              \
  X(cudnnDestroyActivationDescriptor, Status, (Handle))                                          \
  X(cudnnDestroyConvolutionDescriptor, Status, (Handle))                                         \
  X(cudnnDestroyFilterDescriptor, Status, (Handle))                                              \
  X(cudnnDestroyTensorDescriptor, Status, (Handle))                                              \
  X(cudnnGetConvolutionForwardWorkspaceSize, Status,                                             \
    (Handle, Handle, Handle, Handle, Handle, int, std::size_t*))                                 \
  X(cudnnGetCudartVersion, std::size_t, ())                                                      \
  X(cudnnGetErrorString, const char*, (Status))                                                  \
  X(cudnnSetActivationDescriptor, Status, (Handle, int, int, double))                            \
  X(cudnnSetConvolution2dDescriptor, Status, (Handle, int, int, int, int, int, int, int, int))   \
  X(cudnnSetConvolutionMathType, Status, (Handle, int))                                          \
  X(cudnnSetFilter4dDescriptor, Status, (Handle, int, int, int, int, int, int))                  \
  X(cudnnSetStream, Status, (Handle, Handle))                                                    \
  X(cudnnSetTensor4dDescriptor, Status, (Handle, int, int, int, int, int, int))

/// Makes a member for each function of a list, in a struct that has a `library`.
#define CINTER_CUDA_IMPORT(name, result, parameters) \
  std::add_pointer_t<result parameters> name = library[#name];

}  // namespace cinter::devices::cuda
