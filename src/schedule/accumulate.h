#pragma once

#include <optional>
#include <vector>

#include "loop/function.h"
#include "schedule/tensor_expr.h"

/// The statements that write the fields of an element, or combine others into them.
///
/// A scalar combiner is one `Store`. Each field of a tuple may depend on all the old ones, so both
/// tuples are copied to registers first. For an argmax, in a vector loop:
///
///     old_key[lane] = key[at]            new_key[lane] = x[j]
///     old_place[lane] = place[at]        new_place[lane] = j
///     key[at] = select(wins, old_key[lane], new_key[lane])
///     place[at] = select(wins, old_place[lane], new_place[lane])
namespace cinter::te {

/// One element, which has each field at the same index of an array of its own.
struct Slot {
  std::vector<Buffer> fields;
  Dim index;
};

/// The vector loop around some statements, if there is one.
struct Lanes {
  Dim lane = 0;
  int width = 1;
};

[[nodiscard]] Fields load(const Slot& slot);
[[nodiscard]] loop::Block assign(const Slot& slot, const Fields& values);
/// Lanes that share a slot are all taken in, but for a tuple: see `fold_lanes`.
[[nodiscard]] loop::Block accumulate(const Slot& slot, const Fields& values,
                                     const Reduction& reduction, const Lanes& lanes = {});
/// Combines the `width` tuples from `first` on into the first, by halves.
[[nodiscard]] loop::Block fold_lanes(const Slot& first, int width, const Reduction& reduction);

/// `body`, while `arrays` exist.
[[nodiscard]] loop::Block allocate(const std::vector<Buffer>& arrays, loop::Block body);
/// A vector loop, with the registers of `accumulate` moved out in front of it.
[[nodiscard]] loop::Block vector_loop(const Symbol& lane, int width, loop::Block body);

}  // namespace cinter::te
