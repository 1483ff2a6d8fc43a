// A safetensors file is a u64 length, a JSON object of that length, and then the elements of its
// tensors, with no gaps.

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/tensor.h"
#include "base/type.h"
#include "formats/weight_files.h"

namespace cinter {
namespace {

using Json = nlohmann::json;

constexpr int64_t kLengthBytes = 8;
constexpr std::string_view kMetadata = "__metadata__";

struct Code {
  std::string_view name;
  DType dtype;
};

constexpr auto kCodes = std::to_array<Code>({
    {"BOOL", DType::kBool},
    {"U8", DType::kU8},
    {"I8", DType::kI8},
    {"U16", DType::kU16},
    {"I16", DType::kI16},
    {"U32", DType::kU32},
    {"I32", DType::kI32},
    {"U64", DType::kU64},
    {"I64", DType::kI64},
    {"F16", DType::kF16},
    {"BF16", DType::kBF16},
    {"F32", DType::kF32},
    {"F64", DType::kF64},
    {"F8_E4M3", DType::kF8E4M3FN},
    {"F8_E5M2", DType::kF8E5M2},
    {"F8_E8M0", DType::kF8E8M0},
});

std::vector<int64_t> integers_in(const Json& entry, const char* key) {
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array() ||
      !std::ranges::all_of(*list, &Json::is_number_unsigned))
    fail("its '{}' is not a list of sizes", key);
  return list->get<std::vector<int64_t>>();
}

/// A tensor of the header. Its offsets count from the end of the header.
struct Entry {
  std::string name;
  DType dtype;
  std::vector<int64_t> shape;
  int64_t begin;
  int64_t end;
};

Entry read_entry(const std::string& name, const Json& entry, int64_t data_bytes) {
  const auto dtype = entry.find("dtype");
  if (dtype == entry.end() || !dtype->is_string()) fail("it has no dtype");
  const auto& dtype_name = dtype->get_ref<const std::string&>();
  const auto* code = std::ranges::find(kCodes, dtype_name, &Code::name);
  if (code == kCodes.end()) fail("the dtype '{}' is not supported", dtype_name);
  const std::vector<int64_t> shape = integers_in(entry, "shape");
  if (shape.size() > kMaxRank) fail("the rank is past the limit of {}", kMaxRank);
  const int64_t bytes = checked_size(code->dtype, shape) * size_of(code->dtype);
  const std::vector<int64_t> ends = integers_in(entry, "data_offsets");
  if (ends.size() != 2 || ends[0] < 0 || ends[1] < 0 || ends[1] - ends[0] != bytes)
    fail("its offsets don't span the {} bytes of {}", bytes, describe(code->dtype, shape));
  if (ends[1] > data_bytes) fail("it lies past the end: is the file truncated?");
  return {name, code->dtype, shape, ends[0], ends[1]};
}

/// The format has each tensor begin where another ends, with no overlap and no hole.
void expect_contiguous(std::vector<Entry> entries, int64_t data_bytes) {
  std::ranges::sort(entries, {}, [](const Entry& x) { return std::pair(x.begin, x.end); });
  const Entry* last = nullptr;
  const auto expect_no_hole_before = [&](int64_t offset) {
    if (const int64_t hole = offset - (last ? last->end : 0); hole > 0)
      fail("{} bytes belong to no tensor, at offset {}: is a name there twice?", hole,
           offset - hole);
  };
  for (const Entry& entry : entries) {
    if (last && entry.begin < last->end)
      fail("the tensors '{}' and '{}' overlap", last->name, entry.name);
    expect_no_hole_before(entry.begin);
    last = &entry;
  }
  expect_no_hole_before(data_bytes);
}

}  // namespace

NamedTensors parse_safetensors(const MappedFile& file) {
  constexpr int64_t kMaxHeader = 100'000'000;
  const std::string_view text = file.text();
  if (file.size <= kLengthBytes || text[kLengthBytes] != '{')
    fail("this is not a safetensors file");
  const int64_t length = Scalar::load(DType::kI64, text.data()).to_int();
  if (length < 0 || length > kMaxHeader) fail("the header is past {} bytes", kMaxHeader);
  const int64_t start = kLengthBytes + length;
  if (start > file.size) fail("the file is truncated: it ends inside its header");
  const Json header = Json::parse(text.substr(kLengthBytes, length), nullptr, false);
  if (!header.is_object()) fail("the header is not valid JSON");

  std::vector<Entry> entries;
  for (const auto& [name, entry] : header.items()) {
    if (name == kMetadata) continue;
    entries.push_back(with_context(fmt::format("tensor '{}'", name),
                                   [&] { return read_entry(name, entry, file.size - start); }));
  }
  expect_contiguous(entries, file.size - start);
  NamedTensors tensors;
  for (const Entry& x : entries)
    tensors[x.name] = tensor_in(file, start + x.begin, x.dtype, x.shape);
  return tensors;
}

void write_safetensors(const std::filesystem::path& path, const NamedTensors& tensors) {
  // The widest first, so that each is aligned.
  std::vector<std::pair<std::string, Tensor>> order(tensors.begin(), tensors.end());
  std::ranges::sort(order, {}, [](const auto& entry) {
    return std::pair(-size_of(entry.second.dtype()), std::string_view(entry.first));
  });
  Json header = Json::object();
  std::vector<std::span<const std::byte>> parts(2);
  int64_t offset = 0;
  for (const auto& [name, tensor] : order) {
    const auto* code = std::ranges::find(kCodes, tensor.dtype(), &Code::dtype);
    if (code == kCodes.end())
      fail("tensor '{}': safetensors has no {}: save as a folder", name, name_of(tensor.dtype()));
    if (name == kMetadata) fail("tensor '{}': safetensors keeps this name for itself", name);
    header[name] = {{"dtype", code->name},
                    {"shape", tensor.shape()},
                    {"data_offsets", {offset, offset + tensor.bytes()}}};
    offset += tensor.bytes();
    parts.push_back(bytes_of(tensor));
  }
  std::string text;
  try {
    text = header.dump();
  } catch (const Json::type_error&) {
    fail("safetensors needs names that are UTF-8");
  }
  text.append(-text.size() % kLengthBytes, ' ');
  const std::array length = {std::ssize(text)};
  parts[0] = std::as_bytes(std::span(length));
  parts[1] = std::as_bytes(std::span(text));
  write_file_atomically(path, parts);
}

}  // namespace cinter
