// cuBLASLt, in plain loops over column-major matrices. It takes only the combinations of dtypes,
// layouts and epilogues that the manual's tables list.

#include <cstring>

#include "cinter/scalar.h"
#include "devices/mock_cuda/queue.h"

namespace {

using namespace cinter;

struct Layout {
  DType dtype;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t stride;
  std::int32_t batch = 1;
  std::int64_t batch_stride = 0;

  [[nodiscard]] std::int64_t offset(std::int64_t matrix, std::int64_t row,
                                    std::int64_t column) const {
    return (matrix * batch_stride + row + column * stride) * size_of(dtype);
  }
};

struct Operation {
  int compute;
  int scale;
  std::int32_t transposes = 0;
  std::uint32_t epilogue = kNoEpilogue;
  const char* bias = nullptr;
};

struct Preferences {
  std::uint32_t reductions = 7;
};

template <class T>
T& as(Handle handle) {
  return *static_cast<T*>(handle);
}

template <class T>
Status set(T& field, const void* value, std::size_t size) {
  if (size != sizeof(T)) return mock::kInvalidValue;
  return std::memcpy(static_cast<void*>(&field), value, size), kSuccess;
}

bool is_supported(const Operation& o, const Layout& a, const Layout& b, const Layout& d) {
  const auto [m, k] =
      o.transposes != 0 ? std::pair(a.columns, a.rows) : std::pair(a.rows, a.columns);
  if (k != b.rows || m != d.rows || b.columns != d.columns || a.dtype != b.dtype ||
      a.batch != d.batch || b.batch != d.batch)
    return false;
  if (a.dtype == DType::kI8) {
    return o.compute == kComputeI32 && o.scale == kI32 && d.dtype == DType::kI32 &&
           o.transposes != 0 && o.epilogue == kNoEpilogue && m % 4 == 0 && k % 4 == 0;
  }
  return o.scale == kF32 && (d.dtype == DType::kF32 || d.dtype == a.dtype) &&
         (o.compute == kComputeF32 || (o.compute == kComputeTF32 && a.dtype == DType::kF32));
}

}  // namespace

// NOLINTBEGIN(readability-named-parameter)

Status cublasLtCreate(Handle*) { return kSuccess; }
const char* cublasLtGetStatusString(Status) { return "a mock's error"; }
Status cublasLtMatmulDescCreate(Handle* operation, int compute, int scale) {
  if (compute == kComputeTF32) mock::count("tf32");
  return *operation = new Operation{compute, scale}, kSuccess;
}
Status cublasLtMatmulDescSetAttribute(Handle handle, int which, const void* value,
                                      std::size_t size) {
  auto& o = as<Operation>(handle);
  if (which == kTransposesFirst) return set(o.transposes, value, size);
  if (which == kEpilogue) return set(o.epilogue, value, size);
  return which == kBiasPointer ? set(o.bias, value, size) : mock::kInvalidValue;
}
Status cublasLtMatmulDescDestroy(Handle operation) {
  return delete &as<Operation>(operation), kSuccess;
}
Status cublasLtMatmulPreferenceCreate(Handle* wishes) {
  return *wishes = new Preferences, kSuccess;
}
Status cublasLtMatmulPreferenceDestroy(Handle wishes) {
  return delete &as<Preferences>(wishes), kSuccess;
}
Status cublasLtMatmulPreferenceSetAttribute(Handle wishes, int which, const void* value,
                                            std::size_t size) {
  if (which == kReductionSchemes) return set(as<Preferences>(wishes).reductions, value, size);
  return size == (which == kMostWorkspace ? 8 : 4) ? kSuccess : mock::kInvalidValue;
}
Status cublasLtMatrixLayoutCreate(Handle* layout, int type, std::uint64_t rows,
                                  std::uint64_t columns, std::int64_t stride) {
  const std::map<int, DType> dtypes = {{kF32, DType::kF32},
                                       {kF16, DType::kF16},
                                       {kBF16, DType::kBF16},
                                       {kI8, DType::kI8},
                                       {kI32, DType::kI32}};
  *layout = new Layout{dtypes.at(type), static_cast<int64_t>(rows), static_cast<int64_t>(columns),
                       stride};
  return kSuccess;
}
Status cublasLtMatrixLayoutSetAttribute(Handle layout, int which, const void* value,
                                        std::size_t size) {
  if (which == kBatchCount) return set(as<Layout>(layout).batch, value, size);
  return which == kBatchStride ? set(as<Layout>(layout).batch_stride, value, size)
                               : mock::kInvalidValue;
}
Status cublasLtMatrixLayoutDestroy(Handle layout) { return delete &as<Layout>(layout), kSuccess; }

// An algorithm that splits K and adds the parts in 16 bits would be a wrong answer.
Status cublasLtMatmulAlgoGetHeuristic(Handle, Handle operation, Handle a, Handle b, Handle,
                                      Handle d, Handle wishes, int, Heuristic*, int* found) {
  *found = static_cast<int>(
      is_supported(as<Operation>(operation), as<Layout>(a), as<Layout>(b), as<Layout>(d)) &&
      (size_of(as<Layout>(d).dtype) == 4 ||
       as<Preferences>(wishes).reductions == kReduceInComputeType));
  return kSuccess;
}

Status cublasLtMatmul(Handle, Handle operation, const void* alpha, const void* a, Handle a_layout,
                      const void* b, Handle b_layout, const void* beta, const void*, Handle,
                      void* d, Handle d_layout, const void*, void*, std::size_t, Handle stream) {
  const auto o = as<Operation>(operation);
  mock::count(__func__);
  if ((o.epilogue & kReluEpilogue) != 0) mock::count("relu");
  const DType scale = o.scale == kI32 ? DType::kI32 : DType::kF32;
  if (Scalar::load(scale, alpha).to_double() != 1 || Scalar::load(scale, beta).to_double() != 0)
    return mock::kInvalidValue;
  return mock::enqueue(stream, [=, left = as<Layout>(a_layout), right = as<Layout>(b_layout),
                                result = as<Layout>(d_layout)] {
    // Each row of the first operand, and each column of the second, as doubles.
    const auto lines = [&](const Layout& layout, const void* data, int64_t n, int64_t count,
                           bool are_columns) {
      std::vector<double> all;
      for (int64_t line = 0; line < count; ++line) {
        for (int64_t k = 0; k < right.rows; ++k) {
          const int64_t offset =
              are_columns ? layout.offset(n, k, line) : layout.offset(n, line, k);
          all.push_back(
              Scalar::load(layout.dtype, static_cast<const char*>(data) + offset).to_double());
        }
      }
      return all;
    };
    for (int64_t n = 0; n < result.batch; ++n) {
      const std::vector<double> rows = lines(left, a, n, result.rows, o.transposes != 0);
      const std::vector<double> columns = lines(right, b, n, result.columns, true);
      for (int64_t cell = 0; cell < result.rows * result.columns; ++cell) {
        const int64_t i = cell % result.rows;
        const int64_t j = cell / result.rows;
        double sum = 0;
        for (int64_t k = 0; k < right.rows; ++k)
          sum += rows[i * right.rows + k] * columns[j * right.rows + k];
        if ((o.epilogue & kBiasEpilogue) != 0)
          sum += Scalar::load(result.dtype, o.bias + i * size_of(result.dtype)).to_double();
        if ((o.epilogue & kReluEpilogue) != 0 && sum < 0) sum = 0;
        Scalar::from_double(DType::kF64, sum)
            .cast(result.dtype)
            .store(static_cast<char*>(d) + result.offset(n, i, j));
      }
    }
    return kSuccess;
  });
}

// NOLINTEND(readability-named-parameter)
