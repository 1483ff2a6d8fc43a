// The DFT in ordinary primitives. A static length of up to 256 is one matmul by the DFT matrix. A
// longer one is factored by Cooley-Tukey: 1,024 becomes two rounds of length 32, with twiddle
// factors between them. A longer prime length, or a symbolic one, uses Bluestein's algorithm,
// unless a run finds many short rows.

#include "ops/signal.h"

#include <cmath>
#include <numbers>

#include "base/dim_bounds.h"
#include "base/error.h"
#include "ops/control.h"

namespace cinter::ops {
namespace {

/// The longest transform that is computed as one matmul.
constexpr int64_t kDirect = 256;
/// Bluestein's convolution length is rounded up to a multiple of this, so that it has a known
/// factor.
constexpr int64_t kChirpFactor = 1024;

/// The angle 2 pi steps / n. `steps` is first reduced modulo n, in exact integer arithmetic.
Value angle_of(Value steps, const Dim& n) {
  const Value period = size_value(steps.builder(), n);
  return cast(floored_mod(steps, period), DType::kF64) * (2 * std::numbers::pi) /
         cast(period, DType::kF64);
}

Value real_part(Value z) { return slice(z, -1, 0, 1); }
Value imaginary_part(Value z) { return slice(z, -1, 1, 1); }
Value conjugate(Value z) {
  return z.shape().back() == 1 ? z : concat({real_part(z), -imaginary_part(z)}, -1);
}
/// `i * z`.
Value times_i(Value z) { return concat({-imaginary_part(z), real_part(z)}, -1); }

/// The complex product of `z`, which may be real, and `w`.
Value times(Value z, Value w) {
  if (z.shape().back() == 1) return z * w;
  return real_part(z) * w + imaginary_part(z) * times_i(w);
}

/// `exp(-2 pi i steps / n)`, looked up among the n roots of 1.
Value twiddles(Value steps, const Dim& n, DType dtype) {
  const Value angle = unsqueeze(angle_of(arange(steps.builder(), n), n), {-1});
  const Value roots = cast(concat({cos(angle), -sin(angle)}, -1), dtype);
  return take(roots, floored_mod(steps, size_value(steps.builder(), n)), 0);
}

/// `i * j`, for each row `i` and column `j`.
Value times_table(Builder& builder, const Dim& rows, const Dim& columns) {
  return unsqueeze(arange(builder, rows), {1}) * arange(builder, columns);
}

/// The first `length` elements along axis 1, with zeros for any that are missing.
Value with_length(Value x, const Dim& length) {
  const Value longer = pad(x, {{}, {0, max(length - x.shape()[1], 0)}, {}}, scalar_like(x, 0));
  return longer.shape()[1] == length ? longer : slice(longer, 1, 0, length);
}

// Each transform below takes [rows, n, parts], and gives [rows, bins, 2].

Value transform(Value x, const Dim& bins);

/// One real matmul by the DFT matrix.
Value directly(Value x, const Dim& bins) {
  const Dim& rows = x.shape()[0];
  const Dim& n = x.shape()[1];
  Value table = unsqueeze(twiddles(times_table(x.builder(), n, bins), n, x.dtype()), {1});
  if (x.shape().back() == 2) table = concat({table, times_i(table)}, 1);
  return reshape(matmul(flatten(x, 1), flatten(table, 2)), {rows, bins, 2});
}

/// Cooley and Tukey's: for n = a * b, transforms of length a, twiddles, and then of length b.
Value by_factors(Value x, const Dim& a, const Dim& b) {
  const Dim& rows = x.shape()[0];
  const auto down_columns = [&](Value matrices) {
    const Shape& shape = matrices.shape();
    const Value columns =
        reshape(transpose(matrices, {0, 2, 1, 3}), {rows * shape[2], shape[1], shape[3]});
    const Value y = (shape[1].is_constant() ? transform : directly)(columns, shape[1]);
    return reshape(y, {rows, shape[2], shape[1], 2});
  };
  const Value halfway = times(down_columns(reshape(x, {rows, a, b, x.shape().back()})),
                              twiddles(times_table(x.builder(), b, a), a * b, x.dtype()));
  return reshape(transpose(down_columns(halfway), {0, 2, 1, 3}), {rows, a * b, 2});
}

/// Bluestein's: since 2jk = j^2 + k^2 - (k - j)^2, the transform is a convolution with a chirp, and
/// that may be done by transforms of any length that is long enough.
Value by_chirp(Value x, const Dim& bins) {
  Builder& builder = x.builder();
  const Dim& n = x.shape()[1];
  const Dim blocks = ceil_div(2 * n, kChirpFactor);
  const Dim length = blocks * kChirpFactor;
  const auto chirp = [&](Value i) { return twiddles(i * i, 2 * n, x.dtype()); };
  const auto spectrum = [&](Value z) {
    return by_factors(with_length(z, length), kChirpFactor, blocks);
  };

  const Value i = arange(builder, length);
  const Value filter =
      unsqueeze(conjugate(chirp(minimum(i, size_value(builder, length) - i))), {0});
  const Value both = times(spectrum(times(x, chirp(arange(builder, n)))), spectrum(filter));
  const Value convolved =
      conjugate(spectrum(conjugate(both))) / size_value(builder, length, x.dtype());
  return times(slice(convolved, 1, 0, bins), chirp(arange(builder, bins)));
}

/// The DFT matrix is made in each run, which pays where many short rows share it: from about one
/// row for each 16 elements of their length.
Value of_open_length(Value x, const Dim& bins) {
  constexpr int64_t kLongest = 1024;
  constexpr int64_t kElementsForARow = 16;
  const Dim n = x.shape()[1];
  const Dim longest = min(x.shape()[0] * kElementsForARow, kLongest);
  if (provably_le(longest, kElementsForARow)) return by_chirp(x, bins);
  const auto short_rows = [&](Body& body) {
    // A branch takes its memory whether or not it runs, so its matrix must stay small.
    const Value rows = slice(body.capture(x), 1, 0, min(n, kLongest));
    return Values{with_length(directly(rows, min(bins, kLongest)), bins)};
  };
  const auto long_rows = [&](Body& body) { return Values{by_chirp(body.capture(x), bins)}; };
  Builder& builder = x.builder();
  return choose(less_equal(size_value(builder, n), size_value(builder, longest)), short_rows,
                long_rows)
      .front();
}

Value transform(Value x, const Dim& bins) {
  if (!x.shape()[1].is_constant()) return of_open_length(x, bins);
  const int64_t n = x.shape()[1].value();
  if (n <= kDirect) return directly(x, bins);
  auto factor = static_cast<int64_t>(std::sqrt(n));
  while (n % factor != 0) --factor;
  return factor == 1 ? by_chirp(x, bins) : with_length(by_factors(x, factor, n / factor), bins);
}

/// All `n` bins of a real signal's spectrum, whose second half mirrors its first.
Value both_sides(Value half, const Dim& n) {
  const Value k = arange(half.builder(), n);
  const Value mirrored = size_value(half.builder(), n) - k;
  const Value bins = take(with_length(half, floor_div(n, 2) + 1), minimum(k, mirrored), 1);
  return where(unsqueeze(less(mirrored, k), {1}), conjugate(bins), bins);
}

}  // namespace

Value dft(Value x, int64_t axis, const Dim& length, Fourier kind) {
  Builder& builder = x.builder();
  expect_rank_at_least(x, 2, "the signal");
  const int64_t parts = static_size(x.shape().back(), "the last size of the signal");
  if (!is_float(x.dtype()) || (parts != 1 && parts != 2)) {
    fail("a signal must be floats with a last size of 1 or 2, but is {}", to_string(x.type()));
  }
  const int along = normalize_axis(axis, x.rank());
  if (along == x.rank() - 1) fail("the last axis holds the parts of a number, and is no signal");
  builder.require({1, Guard::Relation::kAtMost, length, "a transform can't be empty", ""});
  if (length.is_constant() && length.value() > kMaxDim) {
    fail("the length {} is past the limit of {}", length.value(), kMaxDim);
  }

  const Value moved = move_axis(widen(x), along, -2);
  Shape shape(moved.shape().begin(), moved.shape().end() - 2);
  const Value rows = reshape(moved, {product(shape), x.shape()[along], parts});
  Value y;
  if (kind.inverse) {
    const Value spectrum = kind.one_sided ? both_sides(rows, length) : with_length(rows, length);
    y = transform(conjugate(spectrum), length) / size_value(builder, length, rows.dtype());
    y = kind.one_sided ? real_part(y) : conjugate(y);
  } else {
    y = transform(with_length(rows, length), kind.one_sided ? floor_div(length, 2) + 1 : length);
  }
  shape.insert(shape.end(), {y.shape()[1], y.shape()[2]});
  return move_axis(reshape(implicit_cast(y, x.dtype()), shape), -2, along);
}

Value stft(Value x, Value window, const Dim& frame_length, const Dim& step, bool one_sided) {
  Builder& builder = x.builder();
  expect_rank(x, 3, "the signal");
  const Dim& samples = x.shape()[1];
  builder.require({1, Guard::Relation::kAtMost, step, "the step must be positive", ""});
  builder.require(
      {frame_length, Guard::Relation::kAtMost, samples, "the signal is shorter than a frame", ""});
  const Value starts =
      arange(builder, floor_div(samples - frame_length, step) + 1) * size_value(builder, step);
  Value frames = take(widen(x), unsqueeze(starts, {1}) + arange(builder, frame_length), 1);
  if (window) {
    expect_rank(window, 1, "the window");
    builder.require({window.shape()[0], Guard::Relation::kEqual, frame_length,
                     "the window must be as long as a frame", ""});
    frames = frames * reshape(widen(window), {frame_length, 1});
  }
  return implicit_cast(dft(frames, 2, frame_length, {.one_sided = one_sided}), x.dtype());
}

Value cosine_window(Builder& builder, const Dim& length, const Dim& period,
                    const std::vector<double>& terms) {
  const Value i = arange(builder, length);
  Value window = builder.full({length}, terms.front(), DType::kF64);
  for (int k = 1; k < std::ssize(terms); ++k)
    window = window + terms[k] * cos(angle_of(i * k, period));
  return window;
}

Value mel_weights(const Dim& bands, const Dim& dft_length, Value sample_rate, Value lowest,
                  Value highest) {
  Builder& builder = sample_rate.builder();
  builder.require({0, Guard::Relation::kAtMost, dft_length, "the length is negative", ""});
  const auto wide = [](Value x) { return cast(x, DType::kF64); };
  const auto number = [&](const Dim& size) { return size_value(builder, size, DType::kF64); };
  // The scale's constant factor cancels on the way back.
  const auto mels = [&](Value hertz) { return log1p(wide(hertz) / 700); };
  const Value step = (mels(highest) - mels(lowest)) / number(bands + 2);
  const Value hertz = 700 * expm1(mels(lowest) + step * wide(arange(builder, bands + 2)));
  const Value corners = floor(number(dft_length + 1) * hertz / wide(sample_rate));

  const Value left = slice(corners, 0, 0, bands);
  const Value peak = slice(corners, 0, 1, bands);
  const Value right = slice(corners, 0, 2, bands);
  const Value bin = unsqueeze(wide(arange(builder, floor_div(dft_length, 2) + 1)), {1});
  const Value slope =
      where(less(bin, peak), (bin - left) / (peak - left), (right - bin) / (right - peak));
  return where(equal(bin, peak), 1, maximum(slope, 0));
}

}  // namespace cinter::ops
