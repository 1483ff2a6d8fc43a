#include "devices/cublas.h"

#include <memory>

#include "base/error.h"
#include "devices/library.h"

namespace cinter::devices::cuda {
namespace {

struct Api {
  Library library{{"libcublasLt.so.13", "libcublasLt.so.12"},
                  "large matmuls on CUDA need cuBLASLt: install it, or skip the pass "
                  "'call-library'"};
  CINTER_CUDA_LIBRARY(CINTER_CUDA_IMPORT)
};

const Api& api() {
  static const Api loaded;
  return loaded;
}

void check(Status status) {
  if (status == kSuccess) return;
  throw Error(fmt::format("cuBLASLt: {}{}",
                          status == kAllocationFailed ? "the device is out of memory: " : "",
                          api().cublasLtGetStatusString(status)),
              Error::Kind::kResources);
}

using Descriptor = std::unique_ptr<void, Status (*)(Handle)>;

Descriptor describe(auto create, Status (*destroy)(Handle), auto... arguments) {
  Handle handle = nullptr;
  check(create(&handle, arguments...));
  return {handle, destroy};
}

/// The library's matrices are column-major, so it sees this row-major one transposed.
Descriptor transposed(DType dtype, int64_t rows, int64_t columns) {
  const int type = dtype == DType::kF32 ? kF32 : dtype == DType::kF16 ? kF16 : kBF16;
  return describe(api().cublasLtMatrixLayoutCreate, api().cublasLtMatrixLayoutDestroy, type,
                  columns, rows, columns);
}

Descriptor preferences(std::uint64_t workspace_bytes) {
  Descriptor wishes =
      describe(api().cublasLtMatmulPreferenceCreate, api().cublasLtMatmulPreferenceDestroy);
  const auto set = [&](int attribute, auto value) {
    check(
        api().cublasLtMatmulPreferenceSetAttribute(wishes.get(), attribute, &value, sizeof value));
  };
  set(kMostWorkspace, workspace_bytes);
  // The default is 256, and a caller's tensor need not have that.
  for (const int operand : kLeastAlignments) set(operand, std::uint32_t{16});
  return wishes;
}

}  // namespace

Cublas::Cublas() { check(api().cublasLtCreate(&handle_)); }

void Cublas::multiply(const GemmCall& call, Handle stream) const {
  const Descriptor operation =
      describe(api().cublasLtMatmulDescCreate, api().cublasLtMatmulDescDestroy,
               call.tf32 && call.dtype == DType::kF32 ? kComputeTF32 : kComputeF32, kF32);
  const Descriptor a = transposed(call.dtype, call.m, call.k);
  const Descriptor b = transposed(call.dtype, call.k, call.n);
  const Descriptor c = transposed(DType::kF32, call.m, call.n);

  // cuBLAS is column-major, so compute C^T = B^T A^T.
  Heuristic best{};
  int found = 0;
  check(api().cublasLtMatmulAlgoGetHeuristic(handle_, operation.get(), b.get(), a.get(), c.get(),
                                             c.get(), preferences(call.workspace_bytes).get(), 1,
                                             &best, &found));
  if (found == 0) {
    fail("cuBLASLt can't multiply {0}[{1}, {2}] by {0}[{2}, {3}]: skip the pass 'call-library'",
         name_of(call.dtype), call.m, call.k, call.n);
  }
  const float one = 1;
  const float zero = 0;
  check(api().cublasLtMatmul(handle_, operation.get(), &one, call.b, b.get(), call.a, a.get(),
                             &zero, call.c, c.get(), call.c, c.get(), &best.algorithm,
                             call.workspace, call.workspace_bytes, stream));
}

}  // namespace cinter::devices::cuda
