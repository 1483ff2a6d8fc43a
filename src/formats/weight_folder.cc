// A manifest has a line `name:dtype:(sizes):count` for each tensor, whose elements are in the file
// of that name.

#include <charconv>
#include <map>
#include <ranges>
#include <string>

#include <fmt/format.h>

#include "base/error.h"
#include "base/tensor.h"
#include "cinter/files.h"
#include "formats/text.h"
#include "formats/weight_files.h"

namespace cinter {
namespace {

namespace fs = std::filesystem;

std::vector<std::string_view> fields_of(std::string_view line) {
  std::vector<std::string_view> fields;
  for (const auto field : std::views::split(line, ':'))
    fields.push_back(trimmed({field.begin(), field.end()}));
  return fields;
}

/// As numpy, PyTorch or Cinter names it. WeNet never reads this field, so any other text means f32.
DType dtype_in(std::string_view field) {
  using enum DType;
  static const std::map<std::string_view, DType> of_torch = {
      {"half", kF16}, {"double", kF64}, {"short", kI16}, {"int", kI32}, {"long", kI64}};
  const std::string_view name = field.substr(field.rfind('.') + 1);
  if (of_torch.contains(name)) return of_torch.at(name);
  const auto* row = std::ranges::find(kDTypes, name, &DTypeInfo::numpy_name);
  return row == kDTypes.end() ? dtype_named(name).value_or(kF32) : row->dtype;
}

Tensor read_entry(const fs::path& folder, const std::vector<std::string_view>& fields) {
  if (fields.size() != 4)
    fail("expected name:dtype:(sizes):count, but there are {} fields", fields.size());
  if (!stays_in_its_folder(fields[0])) fail("its name is not that of a file inside the folder");
  const DType dtype = dtype_in(fields[1]);
  const std::vector<int64_t> shape = parse_tuple(fields[2]);
  const int64_t size = checked_size(dtype, shape);
  int64_t count = -1;
  if (std::from_chars(fields[3].begin(), fields[3].end(), count).ptr != fields[3].end() ||
      count != size) {
    fail("the count is '{}', but the shape {} has {} elements", fields[3], as_tuple(shape), size);
  }
  return map_raw(folder / fields[0], dtype, shape);
}

/// Whether a manifest would give `name` back, and no other name shares its file.
bool can_be_listed(const std::string& name) {
  const fs::path path = name;
  return stays_in_its_folder(path) && path.lexically_normal().native() == name &&
         path.has_filename() && name != "." && name != kManifestName && trimmed(name) == name &&
         name.find_first_of(":\r\n") == std::string::npos;
}

}  // namespace

Tensor map_raw(const fs::path& path, DType dtype, const std::vector<int64_t>& shape) {
  const MappedFile file = map_file(path);
  const int64_t bytes = checked_size(dtype, shape) * size_of(dtype);
  if (file.size != bytes) {
    fail("{}: {} takes {} bytes, but the file has {}", path.string(), describe(dtype, shape), bytes,
         file.size);
  }
  return tensor_in(file, 0, dtype, shape);
}

NamedTensors read_weight_folder(const fs::path& folder) {
  const fs::path manifest = folder / kManifestName;
  NamedTensors tensors;
  std::map<std::string, int> line_of;
  int number = 0;
  for (const std::string& line : read_lines(manifest)) {
    ++number;
    if (line.empty()) continue;
    const std::vector<std::string_view> fields = fields_of(line);
    const std::string name(fields.front());
    with_context(fmt::format("{}, line {}: tensor '{}'", manifest.string(), number, name), [&] {
      if (!line_of.emplace(name, number).second) fail("line {} has it already", line_of.at(name));
      tensors.emplace(name, read_entry(folder, fields));
    });
  }
  return tensors;
}

void write_weight_folder(const fs::path& folder, const NamedTensors& tensors) {
  std::string manifest;
  for (const auto& [name, tensor] : tensors) {
    if (!can_be_listed(name))
      fail("tensor '{}': a file in the folder can't have this name: save as .safetensors", name);
    manifest += fmt::format("{}:{}:{}:{}\n", name, info(tensor.dtype()).numpy_name,
                            as_tuple(tensor.shape()), tensor.size());
  }
  make_folder(folder);
  for (const auto& [name, tensor] : tensors) {
    make_folder((folder / name).parent_path());
    write_file_atomically(folder / name, {bytes_of(tensor)});
  }
  write_text(folder / kManifestName, manifest);
}

}  // namespace cinter
