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
inline constexpr unsigned kFollowsDefaultStream = 0;
inline constexpr unsigned kIgnoresDefaultStream = 1;
inline constexpr int kRelaxedCapture = 2;

#define CINTER_CUDA_DRIVER(X)                                                                      \
  X(cuCtxPopCurrent_v2, Status, (Handle*))                                                         \
  X(cuCtxPushCurrent_v2, Status, (Handle))                                                         \
  X(cuCtxSynchronize, Status, ())                                                                  \
  X(cuDeviceGet, Status, (int*, int))                                                              \
  X(cuDeviceGetAttribute, Status, (int*, int, int))                                                \
  X(cuDeviceGetCount, Status, (int*))                                                              \
  X(cuDeviceGetName, Status, (char*, int, int))                                                    \
  X(cuDevicePrimaryCtxRetain, Status, (Handle*, int))                                              \
  X(cuEventCreate, Status, (Handle*, unsigned))                                                    \
  X(cuEventDestroy_v2, Status, (Handle))                                                           \
  X(cuEventElapsedTime, Status, (float*, Handle, Handle))                                          \
  X(cuEventQuery, Status, (Handle))                                                                \
  X(cuEventRecord, Status, (Handle, Handle))                                                       \
  X(cuEventSynchronize, Status, (Handle))                                                          \
  X(cuGetErrorString, Status, (Status, const char**))                                              \
  X(cuGraphDestroy, Status, (Handle))                                                              \
  X(cuGraphExecDestroy, Status, (Handle))                                                          \
  X(cuGraphInstantiateWithFlags, Status, (Handle*, Handle, unsigned long long))                    \
  X(cuGraphLaunch, Status, (Handle, Handle))                                                       \
  X(cuInit, Status, (unsigned))                                                                    \
  X(cuLaunchKernel, Status,                                                                        \
    (Handle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, Handle, void**, \
     void**))                                                                                      \
  X(cuMemAlloc_v2, Status, (Address*, std::size_t))                                                \
  X(cuMemFree_v2, Status, (Address))                                                               \
  X(cuMemcpyDtoDAsync_v2, Status, (Address, Address, std::size_t, Handle))                         \
  X(cuMemcpyDtoHAsync_v2, Status, (void*, Address, std::size_t, Handle))                           \
  X(cuMemcpyHtoDAsync_v2, Status, (Address, const void*, std::size_t, Handle))                     \
  X(cuModuleGetFunction, Status, (Handle*, Handle, const char*))                                   \
  X(cuModuleLoadData, Status, (Handle*, const void*))                                              \
  X(cuModuleUnload, Status, (Handle))                                                              \
  X(cuStreamBeginCapture_v2, Status, (Handle, int))                                                \
  X(cuStreamCreate, Status, (Handle*, unsigned))                                                   \
  X(cuStreamDestroy_v2, Status, (Handle))                                                          \
  X(cuStreamEndCapture, Status, (Handle, Handle*))                                                 \
  X(cuStreamSynchronize, Status, (Handle))                                                         \
  X(cuStreamWaitEvent, Status, (Handle, Handle, unsigned))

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
inline constexpr int kComputeF32 = 68;
inline constexpr int kComputeTF32 = 77;
inline constexpr int kMostWorkspace = 1;
inline constexpr std::array kLeastAlignments = {5, 6, 7, 8};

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
  X(cublasLtMatmulPreferenceCreate, Status, (Handle*))                                     \
  X(cublasLtMatmulPreferenceDestroy, Status, (Handle))                                     \
  X(cublasLtMatmulPreferenceSetAttribute, Status, (Handle, int, const void*, std::size_t)) \
  X(cublasLtMatrixLayoutCreate, Status,                                                    \
    (Handle*, int, std::uint64_t, std::uint64_t, std::int64_t))                            \
  X(cublasLtMatrixLayoutDestroy, Status, (Handle))

/// Makes a member for each function of a list, in a struct that has a `library`.
#define CINTER_CUDA_IMPORT(name, result, parameters) \
  std::add_pointer_t<result parameters> name = library[#name];

}  // namespace cinter::devices::cuda
