#pragma once

// ONNX Runtime hands us its API, and nothing links to it.
#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

namespace cinter::provider {

/// The release of ONNX Runtime that has loaded us, as in "1.24.2".
inline std::string& host_version() {
  static std::string version;
  return version;
}

inline void expect_ok(const Ort::Status& status) {
  if (!status.IsOK()) throw Ort::Exception(status.GetErrorMessage(), status.GetErrorCode());
}

}  // namespace cinter::provider
