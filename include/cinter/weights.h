#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "cinter/tensor.h"

namespace cinter {

/// Tensors by name. `Builder::parameter` takes them, for a model on any device.
///
///     const Weights layer = load_weights("model.safetensors").with_prefix("encoder.0.");
///     const Value w = builder.parameter("w", layer.at("weight"));
class Weights {
 public:
  Weights() = default;
  Weights(NamedTensors tensors) : tensors_(std::move(tensors)) {}

  [[nodiscard]] const NamedTensors& tensors() const { return tensors_; }
  [[nodiscard]] auto begin() const { return tensors_.begin(); }
  [[nodiscard]] auto end() const { return tensors_.end(); }
  [[nodiscard]] std::size_t size() const { return tensors_.size(); }
  [[nodiscard]] bool empty() const { return tensors_.empty(); }

  [[nodiscard]] bool contains(std::string_view name) const { return tensors_.contains(name); }
  /// There being none is an error, which gives the whole name.
  [[nodiscard]] const Tensor& at(std::string_view name) const;
  /// Those whose names start with `prefix`, by the rest of their names.
  [[nodiscard]] Weights with_prefix(std::string_view prefix) const;
  /// All that has been taken off the names.
  [[nodiscard]] const std::string& prefix() const { return prefix_; }
  /// With each tensor of floats converted to `dtype`, which is a float too.
  [[nodiscard]] Weights as(DType dtype) const;

 private:
  NamedTensors tensors_;
  std::string prefix_;
};

/// Reads a safetensors file, or a folder of raw tensors that its `weights_info.txt` lists. That may
/// lie in a folder `model_weights` inside. The tensors are copies, whatever becomes of the files.
[[nodiscard]] Weights load_weights(const std::filesystem::path& path);

/// A path that ends in `.safetensors` gets such a file, and any other such a folder. Each file is
/// replaced in one step, so the weights may be those that were loaded from it.
void save_weights(const std::filesystem::path& path, const Weights& weights);

/// Integers, which stand for `values * largest / 32767`, or over 127 for i8.
struct Quantized {
  Tensor values;
  /// The largest magnitude, and at least 1e-30, as f32. It is a vector if there is an `axis`.
  Tensor largest;
  std::optional<int> axis = {};
};

/// To i16 or i8, by the largest magnitude in all of `tensor`, or in each of its slices along
/// `axis`. Halves round away from zero. A NaN or an infinity is an error.
[[nodiscard]] Quantized quantize(const Tensor& tensor, DType dtype, std::optional<int> axis = {});

/// As f32.
[[nodiscard]] Tensor dequantize(const Quantized& quantized);

}  // namespace cinter
