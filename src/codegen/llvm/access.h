#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "codegen/llvm/indices.h"
#include "loop/expr.h"

namespace cinter::llvm_backend {

/// The vector loop that code is being emitted for.
struct Lanes {
  std::optional<Symbol> index;  ///< Nothing outside a vector loop.
  int width = 1;
  Value* mask = nullptr;  ///< The active lanes, of which there is at least one. Null for all.
  Value* tail = nullptr;  ///< The mask that the extent alone gives.
};

/// Emits loads and stores, each in the cheapest form that its index allows: one element for all
/// lanes, a contiguous vector, a short stretch, or a lane at a time. Inactive lanes never write, or
/// leave the buffer.
class Access {
 public:
  Access(Builder& builder, Indices& indices, const Lanes& lanes, bool has_masked_loads)
      : b_(builder), indices_(indices), lanes_(lanes), has_masked_loads_(has_masked_loads) {}

  /// `buffer` starts `offset` bytes past `base`, which must be available everywhere.
  void place(const loop::Array& buffer, Value* base, const Dim& offset = 0);

  /// Has whole, aligned cache lines that are stored to `buffer` go past the caches.
  void stream(const loop::Array& buffer) { streamed_.insert(&buffer); }

  /// What `index` grows by from one lane to the next, if that is the same for all.
  [[nodiscard]] std::optional<Dim> stride(const Dim& index) const;

  /// Whether a load is cheap and touches no memory, even if no lane is active.
  [[nodiscard]] bool obeys_any_mask(const loop::Array& buffer, const Dim& index) const;

  Value* load(const loop::Array& buffer, const Dim& index);
  /// With no branch, which in a sum would have LLVM put off the arithmetic and spill the loads.
  /// `index` is contiguous, and `wanted` is the same for all lanes.
  Value* load_or(const loop::Array& buffer, const Dim& index, Value* wanted, const Scalar& fill);
  void store(const loop::Array& buffer, const Dim& index, Value* value);
  void prefetch(const loop::Array& buffer, const Dim& index, bool to_write);

  /// How many neighbouring elements `load_transposed` takes from each lane's place.
  [[nodiscard]] static int block_size(DType dtype);
  /// The loads at `index`, `index + 1` and so on, by contiguous loads and shuffles. All lanes are
  /// active, and their count is a multiple of the block size.
  std::vector<Value*> load_transposed(const loop::Array& buffer, const Dim& index);

 private:
  struct Place {
    Value* base;
    Dim offset;
  };

  Value* address(const loop::Array& buffer, const Dim& index);
  [[nodiscard]] Dim at_lane(const Dim& index, int lane) const;
  [[nodiscard]] llvm::Type* memory_type(DType dtype, int lanes) const;
  Value* load_bits(const loop::Array& buffer, const Dim& index);
  /// At a contiguous `index`, whose first element is at the address `first`.
  Value* load_run(const loop::Array& buffer, const Dim& index, Value* first);
  /// Where masks are dear, a whole vector is read if it lies inside the buffer, as in a panel.
  [[nodiscard]] bool reads_past_tail(const loop::Array& buffer, const Dim& index) const;
  /// By one masked load of the whole stretch, and a shuffle.
  Value* load_every(const loop::Array& buffer, const Dim& index, int step);
  /// Null unless each element goes to a run of lanes, as in an enlarged image.
  Value* load_repeating(const loop::Array& buffer, const Dim& index);
  void store_past_caches(Value* value, Value* first);

  Builder& b_;
  Indices& indices_;
  const Lanes& lanes_;
  bool has_masked_loads_;
  std::map<const loop::Array*, Place> places_;
  std::set<const loop::Array*> streamed_;
  std::map<llvm::Constant*, Value*> stand_ins_;  ///< The memory that holds each fill.
};

}  // namespace cinter::llvm_backend
