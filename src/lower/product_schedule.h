#pragma once

#include <cstdint>
#include <optional>

#include "base/target.h"
#include "lower/formulas.h"
#include "schedule/nest.h"

namespace cinter::lower {

/// Every choice in the schedule of a dot or convolution. None of them changes a result but `depth`.
struct ProductParameters {
  int64_t rows = 1;        ///< Of the register tile.
  int64_t columns = 1;     ///< Of a panel. Packed weights fix it.
  int64_t panels = 1;      ///< That the register tile spans, each a stream of reads.
  int64_t block_rows = 1;  ///< The rows that one panel serves, before the next panel is begun.
  int64_t depth = 512;     ///< The most terms in one partial sum.
  bool prefetch = false;   ///< Fetch the next panel of weights, bit by bit, while this one is used.
  bool prefetch_rows = false;  ///< Fetch the next tile's rows likewise.
  /// Tasks go through all the matrices of a batch for one block of rows, and then the next block.
  bool rows_first = false;
  /// A panel outgrows the cache, so each slab of `depth` terms serves the whole block in its turn.
  bool by_slabs = false;
};

/// `row_bytes` is what a row takes in scratch where the product shares only its rows with other
/// steps, and else 0. `batches` counts the matrices.
[[nodiscard]] ProductParameters choose_parameters(const Step& step, const Target& target,
                                                  const Choices& choices, int64_t row_bytes,
                                                  int64_t batches);

struct ProductLoops {
  Symbol panels;
  std::optional<Symbol> tiles;  ///< Of rows, if there are any.
};

ProductLoops schedule_product(te::Stage& stage, const Product& product,
                              const ProductParameters& parameters, const Target& target);

}  // namespace cinter::lower
