#include "import/onnx/tensors.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "base/narrow.h"
#include "base/tensor.h"
#include "formats/text.h"
#include "import/onnx/large_weights.h"
#include "ops/ops.h"

namespace cinter::onnx_import {
namespace {

struct ElementType {
  std::string_view name;
  std::optional<DType> dtype = std::nullopt;
};

/// In the order of `TensorProto.DataType`.
constexpr auto kElementTypes = std::to_array<ElementType>({
    {"undefined"},
    {"float", DType::kF32},
    {"uint8", DType::kU8},
    {"int8", DType::kI8},
    {"uint16", DType::kU16},
    {"int16", DType::kI16},
    {"int32", DType::kI32},
    {"int64", DType::kI64},
    {"string"},
    {"bool", DType::kBool},
    {"float16", DType::kF16},
    {"double", DType::kF64},
    {"uint32", DType::kU32},
    {"uint64", DType::kU64},
    {"complex64"},
    {"complex128"},
    {"bfloat16", DType::kBF16},
    {"float8e4m3fn", DType::kF8E4M3FN},
    {"float8e4m3fnuz", DType::kF8E4M3FNUZ},
    {"float8e5m2", DType::kF8E5M2},
    {"float8e5m2fnuz", DType::kF8E5M2FNUZ},
    {"uint4", DType::kU4},
    {"int4", DType::kI4},
    {"float4e2m1", DType::kF4E2M1},
    {"float8e8m0", DType::kF8E8M0},
    {"uint2", DType::kU2},
    {"int2", DType::kI2},
    {"float6e2m3", DType::kF6E2M3},
    {"float6e3m2", DType::kF6E3M2},
});

bool is_listed(int64_t type) { return type >= 0 && type < std::ssize(kElementTypes); }

int64_t byte_count(const std::map<std::string, std::string>& entries, const std::string& key,
                   int64_t otherwise) {
  const auto entry = entries.find(key);
  if (entry == entries.end()) return otherwise;
  const std::string_view text = entry->second;
  int64_t count = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
  if (error != std::errc() || end != text.end() || count < 0) {
    fail("the {} of its external data, '{}', is not a count of bytes", key, text);
  }
  return count;
}

Tensor unpack(DType dtype, const std::vector<int64_t>& shape, std::span<const std::byte> bytes) {
  const Tensor tensor(dtype, shape);
  const int bits = value_bits(dtype);
  auto next = bytes.begin();
  unsigned pending = 0;
  int count = 0;
  for (std::uint8_t& code : tensor.elements<std::uint8_t>()) {
    if (count < bits)
      pending |= std::to_integer<unsigned>(*next++) << std::exchange(count, count + 8);
    code = pending & narrow_format(dtype).mask();
    pending >>= bits;
    count -= bits;
  }
  return tensor;
}

/// An index is a position in row-major order, or else a row of coordinates.
Tensor densify(const std::vector<int64_t>& shape, const Tensor& values, const Tensor& indices) {
  constexpr int64_t kSparsest = 1000;
  if (checked_bytes(values.dtype(), shape) > kMaxConjuredBytes + kSparsest * values.bytes()) {
    fail("the sparse {} is past the limit of {} bytes for so few values",
         describe(values.dtype(), shape), kMaxConjuredBytes);
  }
  const Tensor dense(values.dtype(), shape);
  const std::vector<int64_t> extents = indices.rank() == 1 ? std::vector{dense.size()} : shape;
  if (!is_integer(indices.dtype()) || indices.size() != values.size() * std::ssize(extents))
    fail("{} can't place {} sparse values", describe(indices.dtype(), indices.shape()),
         values.size());
  std::fill_n(dense.data(), dense.bytes(), std::byte{0});
  for (int64_t i = 0, read = 0; i < values.size(); ++i) {
    int64_t position = 0;
    for (const int64_t extent : extents) {
      const int64_t index = element(indices, read++).to_int();
      if (index < 0 || index >= extent) fail("the sparse index {} is out of range", index);
      position = position * extent + index;
    }
    element(values, i).store(dense.data() + position * size_of(dense.dtype()));
  }
  return dense;
}

}  // namespace

std::optional<DType> find_dtype(int64_t element_type) {
  return is_listed(element_type) ? kElementTypes[element_type].dtype : std::nullopt;
}

DType dtype_of(int64_t element_type) {
  if (const std::optional<DType> dtype = find_dtype(element_type)) return *dtype;
  if (!is_listed(element_type)) fail("element type {} is not supported", element_type);
  fail("element type {} is not supported", kElementTypes[element_type].name);
}

Tensor TensorLoader::load(const StoredTensor& stored) {
  const DType dtype = dtype_of(stored.element_type);
  if (!stored.sparse.empty())
    return densify(stored.shape, load(stored.sparse[0]), load(stored.sparse[1]));
  const int bits = stored.is_packed ? value_bits(dtype) : info(dtype).bits;
  const int64_t bytes = (checked_size(dtype, stored.shape) * bits + 7) / 8;
  const auto [data, found] = stored.external ? find_external(*stored.external, bytes)
                                             : MappedFile{stored.data, stored.bytes};
  if (found != bytes) {
    fail("{} takes {} bytes, but its data has {}", describe(dtype, stored.shape), bytes, found);
  }
  if (bytes == 0) return {dtype, stored.shape};
  const MappedFile part{data, bytes};
  Tensor tensor =
      bits < 8 ? unpack(dtype, stored.shape, part.bytes()) : Tensor(dtype, stored.shape, data);
  // A file's bytes lie at any address. Of a large tensor, only what needs it aligned takes a copy.
  if (bytes < kLargeWeightBytes) tensor = aligned(tensor);
  part.expect_unchanged();
  return tensor;
}

Value TensorLoader::emit(const StoredTensor& stored, Builder& builder) {
  const DType dtype = dtype_of(stored.element_type);
  const bool has_pairs = (dtype == DType::kI4 || dtype == DType::kU4) && stored.is_packed &&
                         stored.sparse.empty() && !stored.shape.empty() &&
                         stored.shape.back() % 2 == 0;
  if (!has_pairs || checked_size(dtype, stored.shape) < 2 * kLargeWeightBytes)
    return builder.constant(load(stored));
  constexpr int64_t kUint8 = 2;
  StoredTensor pairs = stored;
  pairs.element_type = kUint8;
  pairs.shape.back() /= 2;
  const Value bytes = ops::unsqueeze(builder.constant(load(pairs)), {-1});
  const Value shifts = ops::cast(ops::arange(builder, 2) * 4, DType::kU8);
  const Value codes =
      ops::apply(ScalarOp::kShiftRight, {bytes, shifts}) & ops::scalar_like(bytes, 15);
  return ops::reshape(ops::bitcast(codes, dtype), {stored.shape.begin(), stored.shape.end()});
}

MappedFile ExternalFiles::find(const std::filesystem::path& folder, const std::string& location) {
  if (location.empty() || location.find('\0') != std::string::npos)
    fail("its external data has no valid location");
  if (!stays_in_its_folder(location))
    fail("its external data is at '{}', which is not a path inside the model's folder", location);
  const std::lock_guard lock(mutex_);
  if (const auto known = files_.find({folder, location}); known != files_.end())
    return known->second;
  if (folder.empty()) {
    fail("its data is in the file '{}': load the model by its path, or give the data's folder",
         location);
  }
  return files_.emplace(std::pair(folder, location), map_file(folder / location)).first->second;
}

MappedFile TensorLoader::find_external(const std::map<std::string, std::string>& entries,
                                       int64_t expected_bytes) {
  const std::string location = entries.contains("location") ? entries.at("location") : "";
  const MappedFile file = files_.find(folder_, location);
  const int64_t offset = byte_count(entries, "offset", 0);
  // Some writers give 0 for a length that they don't know.
  const int64_t given = byte_count(entries, "length", 0);
  const int64_t length = given == 0 ? expected_bytes : given;
  if (length > file.size - offset) {
    fail(
        "its {} bytes at offset {} lie past the end of '{}', which has {}: is that file truncated?",
        length, offset, location, file.size);
  }
  return {{file.data, static_cast<std::byte*>(file.data.get()) + offset}, length};
}

}  // namespace cinter::onnx_import
