#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "base/dim.h"

/// Lists of indices into a shape, and their row-major positions.
namespace cinter {

using Indices = std::vector<Dim>;

/// Fresh indices over `shape`, named `prefix0`, `prefix1` and so on.
[[nodiscard]] std::vector<Symbol> axes_over(const Shape& shape, std::string_view prefix = "i");

[[nodiscard]] std::vector<Dim> as_indices(const std::vector<Symbol>& axes);
[[nodiscard]] Shape extents_of(const std::vector<Symbol>& axes);
/// Gives each of `axes` its value among `indices`.
[[nodiscard]] Substitution point_at(const std::vector<Symbol>& axes, std::span<const Dim> indices);

/// The row-major position of `indices` in `shape`.
[[nodiscard]] Dim flatten(std::span<const Dim> indices, std::span<const Dim> shape);
/// The inverse.
[[nodiscard]] std::vector<Dim> unflatten(Dim position, std::span<const Dim> shape);

}  // namespace cinter
