#pragma once

#include <string>
#include <vector>

#include "cinter/builder.h"
#include "graph/program.h"

namespace cinter::passes {

inline constexpr const char* kLowerPrecision = "lower-precision";

struct Precision {
  DType dtype = DType::kF32;
  /// A 16-bit float is then for both operands of every matmul, and not just for weights.
  bool halves_activations = false;
  std::vector<std::string> kept = {};  ///< As `Options::keep_f32`.
};

/// A matmul with constant weights, or a look-up in a table of embeddings.
struct Layer {
  const Node* node;
  ValueId weights;
  bool is_constant;  ///< The weights are, as they need not be where activations are halved.
  std::string name;
  std::string weights_name;
  int bits = 8;  ///< Of its weights, where the precision is i4.
};

/// Gives each constant that has a name that for its source, which passes keep.
[[nodiscard]] Program with_named_weights(Program program);

/// Those that `precision` changes, outside branches and loops.
[[nodiscard]] std::vector<Layer> find_layers(const Program& program, const Precision& precision);

/// Whether `pattern`, as in `Precision::kept`, stands for a layer in any precision.
[[nodiscard]] bool has_layer(const Program& program, std::string_view pattern);

/// Refuses a name to keep that stands for no layer.
void expect_known_layers(const Program& program, const Precision& precision);

/// Refuses a layer of `program` that `grouped` has in a given group, where no pass would reach it.
void expect_no_grouped_layer(const Program& program, const Program& grouped,
                             const Precision& precision);

struct LoweredLayer {
  Value result;
  Value weights;  ///< What the stored ones stand for, in f32.
};

/// `layer` of `program`, on these operands.
[[nodiscard]] LoweredLayer lower_layer(const Program& program, const Layer& layer,
                                       std::vector<Value> operands, const Precision& precision);

/// Does so for each layer. This changes results, by far more than rounding does.
///
/// i16 and i8: dot(x, w)  =>  dot(quantize(x, s), quantize(w, t)) * s * t, with an s for each row,
/// window of a 1-D convolution, or image, and a t for each column. No sum can overflow.
/// i4: dot(x, w)  =>  dot(dequantize(quantize(x, s), s), dequantize(codes, t)), with an s and a t
/// for each block of terms. What is no matmul of two matrices goes as for i8.
///
/// f16 and bf16: w  =>  cast(cast(w, f16), f32). A table is stored as f16, which has more
/// digits, unless it is also a matmul's weights in bf16.
[[nodiscard]] Program lower_precision(const Program& program, const Precision& precision);

}  // namespace cinter::passes
