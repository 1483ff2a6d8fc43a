#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "codegen/llvm/indices.h"
#include "loop/expr.h"
#include "loop/shuffles.h"

namespace cinter::llvm_backend {

/// The vector loop that code is being emitted for.
struct Lanes {
  std::optional<Symbol> index;  ///< Nothing outside a vector loop.
  int width = 1;
  Value* mask = nullptr;  ///< The active lanes, of which there is at least one. Null for all.
  Value* tail = nullptr;  ///< The mask from the loop's extent alone, without any condition.
};

/// Emits loads and stores, each in the cheapest form that the stride of its index across lanes
/// allows. For a load: a scalar for stride 0, a contiguous vector for 1, a wider masked load and a
/// shuffle for 2, 3 or -1, a load for each of a few runs, and otherwise a gather or one load per
/// lane. Inactive lanes never write, and never read outside the buffer.
class Access {
 public:
  Access(Builder& builder, Indices& indices, const Lanes& lanes, bool has_masked_loads)
      : b_(builder), indices_(indices), lanes_(lanes), has_masked_loads_(has_masked_loads) {}

  /// `buffer` starts `offset` bytes past `base`, which must dominate every access.
  void place(const loop::Array& buffer, Value* base, const Dim& offset = 0);

  /// Makes stores of whole, aligned cache lines to `buffer` non-temporal.
  void stream(const loop::Array& buffer) { streamed_.insert(&buffer); }

  /// The difference in `index` between neighbouring lanes, if it is the same for all.
  [[nodiscard]] std::optional<Dim> stride(const Dim& index) const;

  /// Whether `index >= 0`, in each lane.
  Value* non_negative(const Dim& index);

  /// Whether the load is a cheap masked one, which touches no memory even if no lane is active.
  [[nodiscard]] bool obeys_any_mask(const loop::Array& buffer, const Dim& index) const;

  Value* address(const loop::Array& buffer, const Dim& index);

  Value* load(const loop::Array& buffer, const Dim& index);
  /// For each lane, the `word` that starts at `index`. The lanes' lie end to end, or are the same.
  Value* load_words(const loop::Array& buffer, const Dim& index, DType word);
  /// `wanted ? buffer[index] : fill`, by selecting between two addresses. A branch inside a
  /// reduction would make LLVM sink the arithmetic and spill the loads. `index` is contiguous, and
  /// `wanted` is the same for all lanes.
  Value* load_or(const loop::Array& buffer, const Dim& index, Value* wanted, const Scalar& fill);
  void store(const loop::Array& buffer, const Dim& index, Value* value);
  /// Stores `parts[i]` at `index + i`, which moves by their number from lane to lane.
  void store_interleaved(const loop::Array& buffer, const Dim& index, std::vector<Value*> parts);
  void prefetch(const loop::Array& buffer, const Dim& index, bool to_write);

  /// How many consecutive elements `load_transposed` reads for each lane.
  [[nodiscard]] static int block_size(DType dtype);
  /// The loads at `index`, `index + 1` and so on, by contiguous loads and shuffles. All lanes are
  /// active, and their count is a multiple of the block size.
  std::vector<Value*> load_transposed(const loop::Array& buffer, const Dim& index);

 private:
  struct Place {
    Value* base;
    Dim offset;
  };

  [[nodiscard]] Dim at_lane(const Dim& index, int lane) const;
  [[nodiscard]] llvm::Type* memory_type(DType dtype, int lanes) const;
  Value* load_bits(const loop::Array& buffer, const Dim& index);
  /// Loads at a contiguous `index`, whose first element is at the address `first`.
  Value* load_contiguous(const loop::Array& buffer, const Dim& index, Value* first, DType dtype);
  /// A masked load does not set the hardware's prefetcher going, at least on Zen. So one of a large
  /// buffer comes with prefetches.
  void fetch_ahead(const loop::Array& buffer, Value* first, int64_t bytes);
  void prefetch(Value* place, bool to_write);
  /// Where masked loads are slow, a tail is read as a whole vector if that provably lies inside the
  /// buffer, as it does in a packed panel.
  [[nodiscard]] bool reads_past_tail(const loop::Array& buffer, const Dim& index) const;
  /// A strided load, by one masked load of the whole span and a shuffle.
  Value* load_strided(const loop::Array& buffer, const Dim& index, int step);
  /// Returns null unless each element is repeated over consecutive lanes, as in nearest upsampling.
  Value* load_repeating(const loop::Array& buffer, const Dim& index);
  /// Nothing unless the active lanes are known, and lie in a few runs.
  [[nodiscard]] std::optional<loop::Runs> runs_of(const loop::Array& buffer,
                                                  const Dim& index) const;
  Value* load_runs(const loop::Array& buffer, const loop::Runs& runs);
  void store_runs(const loop::Array& buffer, const loop::Runs& runs, Value* value);
  void store_where(Value* mask, Value* value, Value* first);
  void store_non_temporal(Value* value, Value* first);

  Builder& b_;
  Indices& indices_;
  const Lanes& lanes_;
  bool has_masked_loads_;
  std::map<const loop::Array*, Place> places_;
  std::set<const loop::Array*> streamed_;
  /// For each fill value, a constant that holds it.
  std::map<llvm::Constant*, Value*> fill_constants_;
};

}  // namespace cinter::llvm_backend
