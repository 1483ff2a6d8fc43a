#include "cinter/weights.h"

#include <system_error>

#include "base/dtype.h"
#include "base/error.h"
#include "base/mapping.h"
#include "formats/weight_files.h"

namespace cinter {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kSafetensors = ".safetensors";

std::optional<fs::path> folder_of_manifest(const fs::path& path) {
  if (path.filename() == kManifestName) return path.parent_path();
  for (const fs::path& folder : {path, path / "model_weights"}) {
    if (std::error_code ignored; fs::exists(folder / kManifestName, ignored)) return folder;
  }
  return std::nullopt;
}

}  // namespace

const Tensor& Weights::at(std::string_view name) const {
  const auto found = tensors_.find(name);
  if (found == tensors_.end()) fail("the weights have no tensor '{}{}'", prefix_, name);
  return found->second;
}

Weights Weights::with_prefix(std::string_view prefix) const {
  Weights part;
  part.prefix_ = prefix_ + std::string(prefix);
  for (auto entry = tensors_.lower_bound(prefix);
       entry != end() && entry->first.starts_with(prefix); ++entry)
    part.tensors_.emplace(entry->first.substr(prefix.size()), entry->second);
  return part;
}

Weights Weights::as(DType dtype) const {
  const auto holds_floats = [](DType type) { return is_float(arithmetic_type(type)); };
  if (!holds_floats(dtype))
    fail("weights convert only to floats: for {}, use quantize", name_of(dtype));
  Weights converted = *this;
  for (auto& [name, tensor] : converted.tensors_) {
    if (holds_floats(tensor.dtype())) tensor = convert(apart_from_its_file(tensor), dtype);
  }
  return converted;
}

bool holds_weights(const fs::path& path) {
  return path.extension() == kSafetensors || folder_of_manifest(path).has_value();
}

Weights map_weights(const fs::path& path) {
  if (const std::optional<fs::path> folder = folder_of_manifest(path))
    return read_weight_folder(*folder);
  if (std::error_code ignored; fs::is_directory(path, ignored))
    fail("{}: there is no {} in this folder, or in a folder model_weights there", path.string(),
         kManifestName);
  const MappedFile file = map_file(path);
  return with_context(path.string(), [&] { return parse_safetensors(file); });
}

Weights apart_from_their_files(const Weights& weights) {
  NamedTensors copies;
  for (const auto& [name, tensor] : weights) copies.emplace(name, apart_from_its_file(tensor));
  return copies;
}

Weights load_weights(const fs::path& path) { return apart_from_their_files(map_weights(path)); }

void save_weights(const fs::path& path, const Weights& weights) {
  NamedTensors here;
  for (const auto& [name, tensor] : weights)
    here.emplace(name, apart_from_its_file(tensor).to(nullptr));
  (path.extension() == kSafetensors ? write_safetensors : write_weight_folder)(path, here);
}

}  // namespace cinter
