// The library's matrices are column-major, so it sees each of ours transposed, and computes
// C^T = B^T A^T. Its first operand is thus our `b`, and its bias runs along our columns.

#include "devices/cublas.h"

#include "base/dtype.h"
#include "base/error.h"

namespace cinter::devices::cuda {
namespace {

using Descriptor = std::unique_ptr<void, Status (*)(Handle)>;

int code_of(DType dtype) {
  switch (dtype) {
    case DType::kF16: return kF16;
    case DType::kBF16: return kBF16;
    case DType::kI8: return kI8;
    case DType::kI32: return kI32;
    default: return kF32;
  }
}

}  // namespace

struct Cublas::Api {
  Library library;
  CINTER_CUDA_LIBRARY(CINTER_CUDA_IMPORT)

  void check(Status status) const {
    if (status == kSuccess) return;
    throw Error(fmt::format("cuBLASLt: {}{}",
                            status == kAllocationFailed ? "the device is out of memory: " : "",
                            cublasLtGetStatusString(status)),
                Error::Kind::kResources);
  }

  Descriptor describe(auto create, Status (*destroy)(Handle), auto... arguments) const {
    Handle handle = nullptr;
    check(create(&handle, arguments...));
    return {handle, destroy};
  }

  void set(auto setter, const Descriptor& descriptor, int attribute, auto value) const {
    check(setter(descriptor.get(), attribute, static_cast<const void*>(&value), sizeof value));
  }

  /// For a batch of our row-major matrices.
  [[nodiscard]] Descriptor layout(DType dtype, int64_t batch, int64_t rows, int64_t columns) const {
    Descriptor matrix = describe(cublasLtMatrixLayoutCreate, cublasLtMatrixLayoutDestroy,
                                 code_of(dtype), columns, rows, columns);
    if (batch == 1) return matrix;
    set(cublasLtMatrixLayoutSetAttribute, matrix, kBatchCount, static_cast<std::int32_t>(batch));
    set(cublasLtMatrixLayoutSetAttribute, matrix, kBatchStride, rows * columns);
    return matrix;
  }

  [[nodiscard]] Descriptor operation(const GemmCall& call) const {
    const bool is_integer = call.dtype == DType::kI8;
    const int floats = call.tf32 && call.dtype == DType::kF32 ? kComputeTF32 : kComputeF32;
    Descriptor matmul = describe(cublasLtMatmulDescCreate, cublasLtMatmulDescDestroy,
                                 is_integer ? kComputeI32 : floats, is_integer ? kI32 : kF32);
    const auto& [bias, relu, result] = call.epilogue;
    const std::uint32_t epilogue = (bias ? kBiasEpilogue : 0) | (relu ? kReluEpilogue : 0);
    set(cublasLtMatmulDescSetAttribute, matmul, kTransposesFirst, call.is_b_transposed ? 1 : 0);
    set(cublasLtMatmulDescSetAttribute, matmul, kEpilogue, epilogue == 0 ? kNoEpilogue : epilogue);
    if (bias) set(cublasLtMatmulDescSetAttribute, matmul, kBiasPointer, bias);
    return matmul;
  }

  [[nodiscard]] Descriptor preferences(std::uint64_t workspace_bytes) const {
    Descriptor wishes = describe(cublasLtMatmulPreferenceCreate, cublasLtMatmulPreferenceDestroy);
    set(cublasLtMatmulPreferenceSetAttribute, wishes, kMostWorkspace, workspace_bytes);
    // Where K is split, the other schemes add the parts in the result's dtype.
    set(cublasLtMatmulPreferenceSetAttribute, wishes, kReductionSchemes, kReduceInComputeType);
    // The default is 256, and a caller's tensor need not have that.
    for (const int operand : kLeastAlignments)
      set(cublasLtMatmulPreferenceSetAttribute, wishes, operand, std::uint32_t{16});
    return wishes;
  }
};

Cublas::Cublas(const Context& context)
    : api_(std::make_shared<const Api>(Api{
          Library(context.versions_of("libcublasLt"), "there is no cuBLASLt for this driver")})) {
  api_->check(api_->cublasLtCreate(&handle_));
}

void Cublas::multiply(const GemmCall& call, Handle stream) const {
  const Api& api = *api_;
  const Descriptor operation = api.operation(call);
  const Descriptor a = api.layout(call.dtype, call.batch, call.m, call.k);
  const Descriptor b = call.is_b_transposed ? api.layout(call.dtype, call.batch, call.n, call.k)
                                            : api.layout(call.dtype, call.batch, call.k, call.n);
  const Descriptor c = api.layout(call.epilogue.result, call.batch, call.m, call.n);

  // The library keeps a cache of these.
  Heuristic best{};
  int found = 0;
  api.check(api.cublasLtMatmulAlgoGetHeuristic(handle_, operation.get(), b.get(), a.get(), c.get(),
                                               c.get(), api.preferences(call.workspace_bytes).get(),
                                               1, &best, &found));
  if (found == 0) {
    fail("cuBLASLt can't multiply {0}[{1}, {2}] by {0}[{2}, {3}]: skip the pass 'call-library'",
         name_of(call.dtype), call.m, call.k, call.n);
  }
  const float one = 1;
  const std::int32_t whole_one = 1;
  const std::int32_t zero = 0;  // As a float too.
  const void* alpha = call.dtype == DType::kI8 ? static_cast<const void*>(&whole_one) : &one;
  api.check(api.cublasLtMatmul(handle_, operation.get(), alpha, call.b, b.get(), call.a, a.get(),
                               &zero, call.c, c.get(), call.c, c.get(), &best.algorithm,
                               call.workspace, call.workspace_bytes, stream));
}

}  // namespace cinter::devices::cuda
