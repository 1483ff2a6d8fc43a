#include "reference/reductions.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <type_traits>
#include <vector>

#include "graph/combiner.h"
#include "reference/arithmetic.h"
#include "reference/movement.h"

namespace cinter::reference {
namespace {

Scalar identity(ScalarOp combiner, DType dtype) { return identity_of(combiner, dtype).value(); }

/// A combiner's arithmetic, with every float in double.
struct WideScalars {
  static Scalar constant(const Scalar& x) { return x.cast(widened(x.dtype())); }
  static Scalar cast(const Scalar& x, DType dtype) { return x.cast(widened(dtype)); }
  static Scalar apply(ScalarOp op, std::span<const Scalar> x) { return reference::apply(op, x); }
};

int64_t count_of(std::span<const int64_t> sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies());
}

/// A tensor with one window for each axis, dilated and padded so that every tap lands inside.
class Windowed {
 public:
  Windowed(const Tensor& x, std::span<const op::Window> windows, const Scalar& fill)
      : windows_(windows) {
    Sizes low;
    Sizes high;
    Sizes interior;
    for (const op::Window& window : windows) {
      low.push_back(window.low.value());
      high.push_back(window.high.value());
      interior.push_back(window.input_dilation - 1);
      sizes_.push_back(window.size);
    }
    padded_ = pad(x, fill, low, high, interior);
  }

  [[nodiscard]] const Tensor& padded() const { return padded_; }

  /// Visits, in row-major order, the positions in `padded` that the window at `place` covers.
  template <class Visit>
  void for_each_tap(const Index& place, Visit&& visit) const {
    Index source(place.size());
    for_each_index(sizes_, [&](const Index& tap) {
      for (std::size_t a = 0; a < place.size(); ++a) {
        source[a] = place[a] * windows_[a].stride + tap[a] * windows_[a].dilation;
      }
      visit(position_of(source, padded_.shape()));
    });
  }

 private:
  std::span<const op::Window> windows_;
  Sizes sizes_;
  Tensor padded_;
};

// Matmuls are nearly all of a model's work, so they run over plain arrays of `T`: double for
// floats, and for integers uint64_t, which wraps to the right low bits whatever their sign.

template <class T>
constexpr DType kDTypeOf = std::is_same_v<T, double> ? DType::kF64 : DType::kU64;

/// An aligned copy.
template <class T>
std::vector<T> array_of(const Tensor& tensor) {
  std::vector<T> array(tensor.size());
  for (int64_t i = 0; i < tensor.size(); ++i) element(tensor, i).cast(kDTypeOf<T>).store(&array[i]);
  return array;
}

template <class T>
Tensor tensor_of(const std::vector<T>& array, DType dtype, const Sizes& shape) {
  Tensor tensor(dtype, shape);
  for (int64_t i = 0; i < tensor.size(); ++i) put(tensor, i, Scalar::load(kDTypeOf<T>, &array[i]));
  return tensor;
}

/// sums[0, width) += row[0, depth) x matrix[0, depth)[0, width), whose rows lie `stride` apart.
template <class T>
void add_product(T* sums, const T* row, const T* matrix, int64_t depth, int64_t width,
                 int64_t stride) {
  for (int64_t k = 0; k < depth; ++k) {
    for (int64_t j = 0; j < width; ++j) sums[j] += row[k] * matrix[k * stride + j];
  }
}

template <class T>
Tensor dot_as(const Tensor& a, const Tensor& b, const op::Dot& o, const Sizes& shape) {
  const std::span<const int64_t> outer = std::span(shape).first(shape.size() - 1);
  const int64_t rows_in_batch = count_of(outer.subspan(o.batch_rank));
  const int64_t depth = a.shape().back();
  const int64_t width = shape.back();
  const std::vector<T> left = array_of<T>(a);
  const std::vector<T> right = array_of<T>(b);
  std::vector<T> sums(checked_size(a.dtype(), shape));
  for (int64_t row = 0; row < count_of(outer); ++row) {
    const T* matrix = right.data() + row / rows_in_batch * depth * width;
    add_product(sums.data() + row * width, left.data() + row * depth, matrix, depth, width, width);
  }
  return tensor_of(sums, a.dtype(), shape);
}

enum class Padding : std::uint8_t { kZeros, kSkipped };

template <class T>
Tensor convolution_as(const Tensor& x, const Tensor& weights, const op::Convolution& o,
                      const Sizes& shape, Padding padding) {
  // With windows of one element on the batch and channel axes, a tap is a pixel's first channel.
  std::vector<op::Window> windows(x.rank());
  std::ranges::copy(o.windows, windows.begin() + 1);
  const Windowed windowed(x, windows, Scalar::from_int(x.dtype(), 0));
  const Windowed counts(filled(x.shape(), Scalar::from_int(DType::kBool, 1)), windows,
                        Scalar::from_int(DType::kBool, padding == Padding::kZeros ? 1 : 0));
  Sizes pixels = shape;
  pixels.back() = 1;

  const int64_t outputs = shape.back();
  const int64_t depth = x.shape().back() / o.groups;
  const int64_t width = outputs / o.groups;
  const std::vector<T> input = array_of<T>(windowed.padded());
  const std::vector<T> filters = array_of<T>(weights);
  std::vector<T> sums(checked_size(x.dtype(), shape));
  for_each_index(pixels, [&](const Index& pixel) {
    T* sum = sums.data() + position_of(pixel, shape);
    const T* filter = filters.data();
    windowed.for_each_tap(pixel, [&](int64_t tap) {
      const bool adds = depth > 0 && element(counts.padded(), tap).bits() != 0;
      for (int64_t g = 0; adds && g < o.groups; ++g) {
        add_product(sum + g * width, input.data() + tap + g * depth, filter + g * width, depth,
                    width, outputs);
      }
      filter += depth * outputs;
    });
  });
  return tensor_of(sums, x.dtype(), shape);
}

}  // namespace

Tensor reduce(const Tensor& x, ScalarOp combiner, std::span<const int> axes, const Sizes& shape) {
  const DType wide = widened(x.dtype());
  Tensor totals = filled(shape, identity(combiner, wide));
  Index kept;
  for_each_index(x.shape(), [&](const Index& index) {
    kept.clear();
    for (int a = 0; a < x.rank(); ++a) {
      if (!std::ranges::binary_search(axes, a)) kept.push_back(index[a]);
    }
    put(totals, kept, apply(combiner, at(totals, kept), at(x, index).cast(wide)));
  });
  return cast(totals, x.dtype());
}

std::vector<Scalar> reduce_tuple_at(
    const op::ReduceTuple& o, const Sizes& shape, Index place,
    const std::function<Scalar(std::size_t operand, const Index&)>& at) {
  Sizes terms;
  for (const int axis : o.axes) {
    place.insert(place.begin() + axis, 0);
    terms.push_back(shape[axis]);
  }
  std::vector<Scalar> totals;
  for (const Tensor& field : o.identity) totals.push_back(WideScalars::constant(element(field, 0)));
  std::vector<Scalar> next = totals;
  for_each_index(terms, [&](const Index& term) {
    for (std::size_t k = 0; k < term.size(); ++k) place[o.axes[k]] = term[k];
    for (std::size_t i = 0; i < next.size(); ++i) next[i] = WideScalars::constant(at(i, place));
    totals = combine_tuples<Scalar>(*o.combiner, totals, next, WideScalars());
  });
  return totals;
}

Tensor reduce_window(const Tensor& x, ScalarOp combiner, std::span<const op::Window> windows,
                     const Sizes& shape) {
  const Scalar start = identity(combiner, widened(x.dtype()));
  const Windowed windowed(cast(x, start.dtype()), windows, start);
  return tabulate(x.dtype(), shape, [&](const Index& place) {
    Scalar total = start;
    windowed.for_each_tap(place, [&](int64_t tap) {
      total = apply(combiner, total, element(windowed.padded(), tap));
    });
    return total;
  });
}

Tensor scan(const Tensor& x, ScalarOp combiner, int axis) {
  Tensor totals = cast(x, widened(x.dtype())).clone();
  Index before;
  for_each_index(x.shape(), [&](const Index& index) {
    before = index;
    if (--before[axis] < 0) return;
    put(totals, index, apply(combiner, at(totals, before), at(totals, index)));
  });
  return cast(totals, x.dtype());
}

Tensor dot(const Tensor& a, const Tensor& b, const op::Dot& o, const Sizes& shape) {
  return (is_float(a.dtype()) ? dot_as<double> : dot_as<std::uint64_t>)(a, b, o, shape);
}

Tensor convolution(const Tensor& x, const Tensor& weights, const op::Convolution& o,
                   const Sizes& shape) {
  const auto typed = is_float(x.dtype()) ? convolution_as<double> : convolution_as<std::uint64_t>;
  return typed(x, weights, o, shape, Padding::kZeros);
}

Tensor masked_convolution(const Tensor& x, const Tensor& weights, const Tensor& mask,
                          const Tensor& otherwise, const op::MaskedConvolution& o) {
  const Tensor sums =
      convolution_as<double>(x, weights, {o.windows, o.groups}, mask.shape(), Padding::kSkipped);
  return tabulate(x.dtype(), mask.shape(), [&](const Index& index) {
    return at(at(mask, index).bits() != 0 ? sums : otherwise, index);
  });
}

}  // namespace cinter::reference
