#pragma once

#include <filesystem>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "cinter/builder.h"
#include "cinter/tensor.h"
#include "formats/mapped_file.h"
#include "import/onnx/model.h"

namespace cinter::onnx_import {

/// The dtype for one of ONNX's element types, if we have it.
[[nodiscard]] std::optional<DType> find_dtype(int64_t element_type);
/// The same, with an error that names the type.
[[nodiscard]] DType dtype_of(int64_t element_type);

/// Maps each file of external data once, so that every import of a model sees the same bytes.
class ExternalFiles {
 public:
  /// With an empty `folder`, any file that was not added is an error.
  [[nodiscard]] MappedFile find(const std::filesystem::path& folder, const std::string& location);
  void add(const std::string& location, const MappedFile& file) { files_[{{}, location}] = file; }

 private:
  std::mutex mutex_;
  std::map<std::pair<std::filesystem::path, std::string>, MappedFile> files_;
};

/// Checks stored tensors and makes handles to their elements.
class TensorLoader {
 public:
  TensorLoader(ExternalFiles& files, std::filesystem::path folder)
      : files_(files), folder_(std::move(folder)) {}

  [[nodiscard]] Tensor load(const StoredTensor& stored);
  /// The same as a value. Large weights of 4 bits stay two to a byte where they lie, and ops give
  /// their elements.
  [[nodiscard]] Value emit(const StoredTensor& stored, Builder& builder);

 private:
  /// The bytes that the entries of an external tensor refer to.
  [[nodiscard]] MappedFile find_external(const std::map<std::string, std::string>& entries,
                                         int64_t expected_bytes);

  ExternalFiles& files_;
  std::filesystem::path folder_;
};

}  // namespace cinter::onnx_import
