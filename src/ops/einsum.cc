// Lowers einsum to matmuls. After diagonals and broadcasts are resolved, operands are contracted
// greedily in pairs. A pair's labels fall into batch, row, column and contracted ones, and each
// class is transposed and reshaped into place for one `op::Dot`.
//
//     "bij,kjb->bik"  =>  dot(x[b, i, j], transpose(y)[b, j, k]), with one batch axis

#include "ops/einsum.h"

#include <algorithm>
#include <limits>
#include <map>
#include <ranges>
#include <string>

#include "base/dim_bounds.h"
#include "base/error.h"

namespace cinter::ops {
namespace {

/// One character for each axis.
using Labels = std::string;

constexpr std::string_view kEllipsis = "...";
/// The axes of an ellipsis take labels from the end of this, so they align as in a broadcast.
constexpr std::string_view kUnnamed = "!#$%&*0123456789";
static_assert(kUnnamed.size() == kMaxRank);

/// How many operands are searched for the best pair, which keeps long equations quick.
constexpr std::size_t kSearched = 8;

struct Factor {
  Value value;
  Labels labels;
};

bool has(std::string_view labels, char label) { return labels.find(label) != Labels::npos; }

template <class Test>
Labels those(Labels labels, Test test) {
  std::erase_if(labels, std::not_fn(test));
  return labels;
}
Labels among(const Labels& labels, std::string_view others) {
  return those(labels, [&](char label) { return has(others, label); });
}
Labels without(const Labels& labels, std::string_view others) {
  return those(labels, [&](char label) { return !has(others, label); });
}

// ---- The equation ----

/// A term's letters, with `unnamed` in the place of its ellipsis.
Labels spell_out(std::string_view term, std::string_view unnamed) {
  const std::size_t dots = std::min(term.find(kEllipsis), term.size());
  Labels labels(term);
  labels.erase(dots, kEllipsis.size());
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  if (!std::ranges::all_of(labels, is_letter)) {
    fail("'{}' may hold only letters and one ellipsis", term);
  }
  return dots == term.size() ? labels : labels.insert(dots, unnamed);
}

Factor labelled(Value x, std::string_view term) {
  const int64_t unnamed = std::max<int64_t>(x.rank() - std::ssize(spell_out(term, "")), 0);
  Labels labels = spell_out(term, kUnnamed.substr(kUnnamed.size() - unnamed));
  if (std::ssize(labels) != x.rank()) fail("'{}' doesn't fit {}", term, to_string(x.type()));
  return {x, std::move(labels)};
}

/// `used` is the labels of all the operands.
Labels result_labels(std::optional<std::string_view> term, const Labels& used) {
  const Labels unnamed = among(Labels(kUnnamed), used);
  if (!term) {
    Labels once = those(without(used, unnamed),
                        [&](char label) { return used.find(label) == used.rfind(label); });
    std::ranges::sort(once);
    return unnamed + once;
  }
  Labels labels = spell_out(*term, unnamed);
  for (const char label : labels) {
    if (!has(used, label)) fail("no operand has the result's '{}'", label);
    if (labels.find(label) != labels.rfind(label)) fail("the result has '{}' twice", label);
  }
  return labels;
}

// ---- One factor ----

Axes axes_of(const Factor& x, const Labels& labels) {
  Axes axes;
  for (const char label : labels) axes.push_back(static_cast<int64_t>(x.labels.find(label)));
  return axes;
}

Shape sizes_of(const Factor& x, const Labels& labels) {
  Shape sizes;
  for (const int64_t axis : axes_of(x, labels)) sizes.push_back(x.value.shape()[axis]);
  return sizes;
}

/// Its axes in the order of `labels`, with one of size 1 for each that it lacks.
Value arranged(const Factor& x, const Labels& labels) {
  const Axes order = axes_of(x, among(labels, x.labels));
  return unsqueeze(transpose(x.value, {order.begin(), order.end()}),
                   axes_of({{}, labels}, without(labels, x.labels)));
}

Factor summed_but_for(const Factor& x, const Labels& kept) {
  return {sum(x.value, axes_of(x, without(x.labels, kept))), among(x.labels, kept)};
}

/// Keeps the diagonal of any axes that have the same label.
Factor with_distinct_labels(Factor x) {
  Builder& builder = x.value.builder();
  for (int axis = x.value.rank() - 1; axis > 0; --axis) {
    const int first = static_cast<int>(x.labels.find(x.labels[axis]));
    if (first == axis) continue;
    const Shape& shape = x.value.shape();
    builder.require({shape[first], Guard::Relation::kEqual, shape[axis],
                     "the axes of a diagonal differ in size", ""});
    const Value i = arange(builder, shape[first]);
    x.value = builder.emit(op::Gather{first}, {move_axis(x.value, axis, first + 1), i, i});
    x.labels.erase(axis, 1);
  }
  return x;
}

/// Gives each label one size. An axis of size 1 that would broadcast is dropped instead.
std::map<char, Dim> broadcast_labels(std::vector<Factor>& factors) {
  std::map<char, Dim> sizes;
  for (const auto& [value, labels] : factors) {
    for (int axis = 0; axis < value.rank(); ++axis) {
      Dim& size = sizes.try_emplace(labels[axis], 1).first->second;
      size = broadcast_shapes({size}, {value.shape()[axis]}).front();
    }
  }
  for (Factor& x : factors) {
    const Labels broadcasting = those(x.labels, [&](char label) {
      return x.value.shape()[x.labels.find(label)] == 1 && sizes[label] != 1;
    });
    x = {squeeze(x.value, axes_of(x, broadcasting)), without(x.labels, broadcasting)};
    Shape shape;
    for (const char label : x.labels) shape.push_back(sizes[label]);
    x.value = broadcast_to(x.value, shape);
  }
  return sizes;
}

// ---- Pairs ----

/// The contraction of two factors, summed over every label that is not `kept`.
Factor contract(Factor a, Factor b, const Labels& kept) {
  a = summed_but_for(a, kept + b.labels);
  b = summed_but_for(b, kept + a.labels);
  const Labels batch = among(among(a.labels, b.labels), kept);
  const Labels inner = without(among(a.labels, b.labels), kept);
  const Labels rows = without(a.labels, b.labels);
  const Labels columns = without(b.labels, a.labels);
  if (inner.empty() || columns.empty()) {
    const Labels all = a.labels + columns;
    return summed_but_for({arranged(a, all) * arranged(b, all), all}, kept);
  }

  const Dim depth = product(sizes_of(a, inner));
  Shape left = sizes_of(a, batch + rows);
  Shape result = left;
  std::ranges::copy(sizes_of(b, columns), std::back_inserter(result));
  left.push_back(depth);
  Shape right = sizes_of(b, batch);
  right.insert(right.end(), {depth, product(sizes_of(b, columns))});
  const Value y = a.value.builder().emit(op::Dot{static_cast<int>(batch.size()), a.value.dtype()},
                                         {reshape(arranged(a, batch + rows + inner), left),
                                          reshape(arranged(b, batch + inner + columns), right)});
  return {reshape(y, result), batch + rows + columns};
}

/// The labels that the contraction of factors `i` and `j` must keep.
Labels still_needed(const std::vector<Factor>& factors, std::size_t i, std::size_t j,
                    Labels needed) {
  for (std::size_t k = 0; k < factors.size(); ++k) {
    if (k != i && k != j) needed += without(factors[k].labels, needed);
  }
  return among(needed, factors[i].labels + factors[j].labels);
}

std::pair<std::size_t, std::size_t> smallest_contraction(const std::vector<Factor>& factors,
                                                         const Labels& result,
                                                         const std::map<char, Dim>& sizes) {
  std::pair<std::size_t, std::size_t> best{0, 1};
  double least = std::numeric_limits<double>::infinity();
  for (std::size_t j = 1; j < std::min(factors.size(), kSearched); ++j) {
    for (std::size_t i = 0; i < j; ++i) {
      double size = 1;
      for (const char label : still_needed(factors, i, j, result)) {
        size *= static_cast<double>(estimate(sizes.at(label)));
      }
      if (size < least) best = {i, j};
      least = std::min(least, size);
    }
  }
  return best;
}

}  // namespace

Value einsum(std::string_view equation, const std::vector<Value>& operands) {
  return with_context(fmt::format("the equation '{}'", equation), [&] {
    const std::string text = without(std::string(equation), " ");
    const std::size_t arrow = text.find("->");
    const std::string terms = text.substr(0, arrow) + ",";
    if (const auto count = std::ranges::count(terms, ','); count != std::ssize(operands)) {
      fail("it has {} terms for {} operands", count, operands.size());
    }

    std::vector<Factor> factors;
    Labels used;
    std::size_t start = 0;
    for (const Value operand : operands) {
      const std::size_t end = terms.find(',', start);
      const Factor factor = labelled(widen(operand), terms.substr(start, end - start));
      used += factor.labels;
      factors.push_back(with_distinct_labels(factor));
      start = end + 1;
    }
    const Labels result = result_labels(
        arrow == std::string::npos ? std::nullopt
                                   : std::optional(std::string_view(text).substr(arrow + 2)),
        used);

    const std::map<char, Dim> sizes = broadcast_labels(factors);
    while (factors.size() > 1) {
      const auto [i, j] = smallest_contraction(factors, result, sizes);
      factors[i] = contract(factors[i], factors[j], still_needed(factors, i, j, result));
      factors.erase(factors.begin() + static_cast<std::ptrdiff_t>(j));
    }
    return implicit_cast(arranged(summed_but_for(factors.front(), result), result),
                         operands[0].dtype());
  });
}

}  // namespace cinter::ops
