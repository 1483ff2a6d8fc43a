// Fourier transforms, windows and mel filters.

#include <array>

#include "import/onnx/table.h"
#include "ops/signal.h"

namespace cinter::onnx_import {
namespace {

using namespace ops;

Outputs convert_dft(Call& call) {
  const Value x = call.input(0);
  const Fourier kind{call.flag("inverse"), call.flag("onesided")};
  int64_t axis = call.opset() < 20 ? call.integer("axis", 1) : -2;
  if (call.opset() >= 20 && call.optional_input(2)) axis = static_size(call.dim(2), "the axis");
  if (call.optional_input(1)) return dft(x, axis, call.dim(1, /*fixes_inputs=*/true), kind);
  const Dim& given = x.shape()[normalize_axis(axis, x.rank())];
  return dft(x, axis, kind.inverse && kind.one_sided ? 2 * (given - 1) : given, kind);
}

Outputs convert_stft(Call& call) {
  // PyTorch exports a real signal without the last axis, for real and imaginary parts.
  const Value x = call.input(0).rank() == 2 ? unsqueeze(call.input(0), {2}) : call.input(0);
  expect_rank(x, 3, "the signal");
  const Value window = call.optional_input(2);
  Dim frame_length = window ? window.type().size() : x.shape()[1];
  if (call.optional_input(3)) frame_length = call.dim(3, /*fixes_inputs=*/true);
  return stft(x, window, frame_length, call.dim(1, /*fixes_inputs=*/true),
              call.flag("onesided", true));
}

Value as_output_type(Call& call, Value x) {
  return implicit_cast(x, dtype_of(call.integer("output_datatype", 1)));
}

Value window_of(Call& call, const std::vector<double>& terms) {
  const Dim length = call.dim(0);
  const Dim period = call.flag("periodic", true) ? length : length - 1;
  return as_output_type(call, cosine_window(call.builder(), length, period, terms));
}

Outputs convert_hann_window(Call& call) { return window_of(call, {0.5, -0.5}); }

Outputs convert_blackman_window(Call& call) { return window_of(call, {0.42, -0.5, 0.08}); }

Outputs convert_hamming_window(Call& call) {
  if (call.opset() < 29) return window_of(call, {25.0 / 46, -21.0 / 46});
  return window_of(call, {call.real("alpha", 0.54F), -call.real("beta", 0.46F)});
}

Outputs convert_mel_weight_matrix(Call& call) {
  const auto number = [&](int i) { return reshape(call.input(i), {}); };
  const Dim bands = call.dim(0);
  return as_output_type(call, mel_weights(bands, call.dim(1), number(2), number(3), number(4)));
}

constexpr auto kConverters = std::to_array<Converter>({
    {"BlackmanWindow", convert_blackman_window, 17},
    {"DFT", convert_dft, 17},
    {"HammingWindow", convert_hamming_window, 17},
    {"HannWindow", convert_hann_window, 17},
    {"MelWeightMatrix", convert_mel_weight_matrix, 17},
    {"STFT", convert_stft, 17},
});

}  // namespace

std::span<const Converter> signal_converters() { return kConverters; }

}  // namespace cinter::onnx_import
