#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/mma.h"
#include "loop/function.h"
#include "schedule/tensor_expr.h"

namespace cinter::te {

/// `whole = outer * extent(inner) + inner`.
struct Fuse {
  Symbol outer;
  Symbol inner;
  Symbol whole;
};

struct Loop {
  Symbol index;
  bool reduces = false;
  loop::LoopKind kind = loop::LoopKind::kSerial;
  bool caches_writes = false;
  std::vector<loop::Prefetch> prefetches = {};  ///< In terms of the stage's axes.
};

/// A stage, as the primitives leave it and as lowering reads it.
struct Nest {
  /// Where the elements lie.
  struct Binding {
    Buffer buffer;
    Dim position;  ///< In terms of the axes.
  };
  struct Attachment {
    const Nest* host;
    Symbol loop;
  };

  struct Tensorized {
    const MmaInstruction* instruction;
    Symbol loop;  ///< The outermost of those that it runs.
    /// Operands that don't suit the instruction are an error, and not left to plain loops.
    bool is_required = true;
  };

  explicit Nest(const Tensor& tensor);
  /// A stage that computes nothing. It only needs `demands` at each point of `axes`.
  Nest(std::vector<Symbol> axes, std::vector<loop::Load> demands);

  /// Changes how the tensor is computed, but not what it is.
  void set_body(Expr formula);
  [[nodiscard]] bool reads_from(const Buffer& buffer) const;
  /// The place of a loop, from the outside in.
  [[nodiscard]] int depth_of(const Symbol& index) const;
  /// The same, but it refuses a loop that already has a kind, a cache or a prefetch.
  [[nodiscard]] int depth_of_plain(const Symbol& index) const;

  std::string name;
  Tensor tensor;  ///< Absent for a stage that computes nothing.
  std::vector<Symbol> axes;
  Expr body;
  Reduction reduction{};  ///< It has no axes if there is none.
  std::vector<loop::Load> reads;

  std::vector<Loop> loops;
  std::vector<Split> splits;
  std::vector<Fuse> fuses;
  std::optional<Attachment> attachment;
  std::optional<Binding> binding;
  std::optional<Tensorized> tensorized;
  bool is_inlined = false;
  bool flushes_subnormals = false;

  /// Unused elements after each row of its scratch.
  int64_t row_padding = 0;
  /// Unless this is 0, its scratch holds panels of so many columns, one after another.
  int64_t panel_width = 0;
  /// Along these axes, it computes whole aligned blocks around what is read.
  std::map<Symbol, int64_t> multiples;
};

/// What the primitives have done to a stage.
[[nodiscard]] const Nest& nest_of(const Stage& stage);
/// The same, to change. A stage that is inlined is an error.
[[nodiscard]] Nest& nest_of(Stage& stage);

/// Puts a stage in front of `before`, or else last.
Stage& add_stage(Schedule& schedule, Nest nest, const Stage* before = nullptr);

/// One tensor of `together`, with its axis for each of the common ones.
struct Member {
  Tensor tensor;
  std::vector<Symbol> axes;
};

/// A stage that walks `axes` and, at each point, needs all of every member that lies there.
/// Tensors computed at its loops thus share those loops, even if none reads another.
[[nodiscard]] Nest together(std::vector<Symbol> axes, const std::vector<Member>& members);

}  // namespace cinter::te
