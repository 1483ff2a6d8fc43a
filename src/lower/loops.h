#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/target.h"
#include "loop/function.h"

/// For writing loops by hand, as the kernels are that no tensor expression can say.
///
///     serial("row", rows, [&](Dim row) {
///       return vectorized(16, 16, [&](Dim i) { return assign(y, 16 * row + i, at(x, i)); });
///     })
namespace cinter::lower {

using Body = std::function<loop::Block(const Dim& index)>;

[[nodiscard]] loop::Block operator+(loop::Block first, loop::Block second);

[[nodiscard]] loop::Block serial(std::string name, const Dim& extent, const Body& body);
[[nodiscard]] loop::Block parallel(std::string name, const Dim& extent, const Body& body);
[[nodiscard]] loop::Block unrolled(std::string name, int64_t extent, const Body& body);
/// The first `extent` of `width` threads of a GPU's block.
[[nodiscard]] loop::Block threads(int64_t width, const Dim& extent, const Body& body);
/// One vector of `width` lanes, of which the first `extent` are active.
[[nodiscard]] loop::Block vectorized(int64_t width, const Dim& extent, const Body& body);
/// As many vectors as cover `extent`, with no loop around them.
[[nodiscard]] loop::Block in_vectors(int64_t width, int64_t extent, const Body& body);
/// `body` for each index below `extent`, in any order: by vectors of `dtype` on a CPU, and by the
/// threads of a block on a GPU.
[[nodiscard]] loop::Block across(const Dim& extent, DType dtype, const Target& target,
                                 const Body& body);
/// A task for each strip of `extent`, and one even if that is 0.
[[nodiscard]] loop::Block in_strips(
    const Dim& extent, const Dim& strip,
    const std::function<loop::Block(const Dim& first, const Dim& count)>& body);
/// A copy of `body` for each index, which is then a constant.
[[nodiscard]] loop::Block copies(int64_t count, const std::function<loop::Block(int64_t)>& body);
[[nodiscard]] loop::Block when_at_most(const Dim& a, const Dim& b, loop::Block body,
                                       loop::Block otherwise = {});
/// Runs `body` if `condition` holds, a bool that no lane decides.
[[nodiscard]] loop::Block when(const loop::Expr& condition, loop::Block body,
                               loop::Block otherwise = {});

[[nodiscard]] loop::Buffer registers(std::string name, DType dtype, int64_t size);
/// A store in a vector loop may write the inactive lanes too.
[[nodiscard]] loop::Buffer scratch(std::string name, DType dtype, const Dim& size);
[[nodiscard]] loop::Block allocating(const std::vector<loop::Buffer>& arrays, loop::Block body);

[[nodiscard]] loop::Expr at(const loop::Buffer& array, const Dim& index);
[[nodiscard]] loop::Block assign(const loop::Buffer& array, const Dim& index,
                                 const loop::Expr& value);
/// A product is added with one rounding. Lanes that share `index` are all taken in.
[[nodiscard]] loop::Block accumulate(const loop::Buffer& array, const Dim& index,
                                     const loop::Expr& value, ScalarOp combiner = ScalarOp::kAdd);
/// Sets every element of an array of a constant size.
[[nodiscard]] loop::Block fill(const loop::Buffer& array, double value, int64_t width);
/// Starts to fetch what `formula` reads, `ahead` bytes further on.
[[nodiscard]] loop::Block prefetch(const loop::Expr& formula, int64_t ahead = 0);

/// 1 where `a <= b`, and else 0. Such a factor leaves a kernel with no task.
[[nodiscard]] Dim one_if_at_most(const Dim& a, const Dim& b);

}  // namespace cinter::lower
