// Turns a schedule into loops, from the outside in. Bounds are inferred on the way, so that each
// version of a loop, for full tiles and for tails, gets producers of just the right size.

#include "schedule/lower.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <ranges>
#include <set>
#include <span>
#include <utility>

#include "base/error.h"
#include "loop/mma.h"
#include "schedule/accumulate.h"
#include "schedule/bounds.h"
#include "schedule/cursor.h"

namespace cinter::te {
namespace {

using loop::Array;
using loop::Block;
using loop::LoopKind;
using loop::Stmt;
using Loops = std::span<const Loop>;

Block block_of(Stmt stmt) {
  Block block;
  block.push_back(std::move(stmt));
  return block;
}

Block operator+(Block first, Block second) {
  std::ranges::move(second, std::back_inserter(first));
  return first;
}

/// Runs `then` if `index >= 0`.
Block branch(const Dim& index, Block then, Block otherwise = {}) {
  if (index.is_constant()) return index.value() >= 0 ? std::move(then) : std::move(otherwise);
  return block_of({loop::If{index, std::move(then), std::move(otherwise)}});
}

bool is_expanded(const Loop& loop) {
  return loop.kind == LoopKind::kVector || loop.kind == LoopKind::kUnrolled;
}

/// Whether a cached tile has an element for each iteration of `loop`.
bool has_slots(const Loop& loop) { return !loop.reduces || loop.kind == LoopKind::kVector; }

/// The most iterations of a vector or unrolled loop.
int64_t copies(const Cursor& at, const Loop& loop) {
  return std::min(range_of(at.limit(loop.index)).hi, range_of(loop.index.extent()).hi);
}

int width_of(const Cursor& at, const Loop& loop) {
  if (loop.kind == LoopKind::kThread) return static_cast<int>(copies(at, loop));
  if (loop.kind != LoopKind::kVector) return 0;
  return static_cast<int>(std::bit_ceil(static_cast<std::uint64_t>(copies(at, loop))));
}

/// Among a GPU's threads, an unrolled loop has one version, which tests each iteration. All that it
/// indexes can then stay in registers.
bool is_predicated(const Cursor& at, const Loop& loop) {
  return loop.kind == LoopKind::kUnrolled &&
         std::ranges::count(at.stage().loops, LoopKind::kThread, &Loop::kind) > 0;
}

Box whole(const Nest& stage) {
  Box box;
  for (const Symbol& axis : stage.axes) box.push_back({0, axis.extent() - 1});
  return box;
}

/// Where a tensor's elements lie: in one array, or in one for each field of a tuple.
struct Storage {
  std::vector<Buffer> fields;
  std::function<Dim(const std::vector<Dim>&)> position;

  [[nodiscard]] const Buffer& buffer() const { return fields.front(); }
};

/// Where a stage's innermost statement writes: its storage, or a cached tile.
struct Destination {
  std::vector<Buffer> fields;
  std::function<Dim(const Cursor&)> position;

  [[nodiscard]] Slot at(const Cursor& here) const { return {fields, position(here)}; }
};

/// An array of `size` for each field of `stage`.
std::vector<Buffer> arrays_for(const Nest& stage, const std::string& name, const Dim& size,
                               Array::Memory memory, bool padded = false) {
  std::vector<Buffer> arrays;
  for (const Expr& field : stage.body ? fields_of(stage.body) : Fields(1)) {
    const DType dtype = field ? field.dtype() : stage.tensor->type.dtype;
    auto array = std::make_shared<Array>(name, Type{dtype, {size}}, memory);
    array->padded = padded;
    arrays.push_back(std::move(array));
  }
  return arrays;
}

/// Those of the stage's vector loop, which `at` is inside if there is one.
Lanes lanes_at(const Cursor& at) {
  const std::vector<Loop>& loops = at.stage().loops;
  if (loops.empty() || loops.back().kind != LoopKind::kVector) return {};
  return {at.value(loops.back().index).value(), width_of(at, loops.back())};
}

/// Makes the code that is inside a loop, given the place there.
using Body = std::function<Block(const Cursor&)>;

/// Moves back any sweep of prefetches that would pass the end of its buffer. One that names an
/// untouched page does no harm, but walks the page tables each time, and can halve a tile's speed.
void keep_prefetches_inside(Block& body, const Symbol& index) {
  std::map<loop::Buffer, int64_t> reach;  // The lines of one sweep move together.
  for (const loop::Stmt& stmt : body) {
    if (const auto* s = stmt.as<loop::Prefetch>()) {
      int64_t& most = reach.emplace(s->buffer, s->index.offset()).first->second;
      most = std::max(most, s->index.offset());
    }
  }
  for (loop::Stmt& stmt : body) {
    auto* s = std::get_if<loop::Prefetch>(&stmt.form);
    if (s == nullptr) continue;
    const Dim furthest = s->index - s->index.offset() + reach.at(s->buffer);
    const Dim end = interval_of(furthest, {{index, {0, index.extent() - 1}}}).hi + 1;
    s->index = s->index - max(end - s->buffer->type.size(), 0);
  }
}

class Lowering {
 public:
  explicit Lowering(const Schedule& schedule) {
    for (const Stage& stage : schedule.stages()) stages_.push_back(&nest_of(stage));
    validate(stages_);
  }

  loop::Function run(std::string name, const std::vector<Buffer>& arguments) {
    loop::Function function{.name = std::move(name), .buffers = {}, .sizes = {}, .body = {}};
    for (const Buffer& argument : arguments) {
      const Type flat{argument->type.dtype, {argument->type.size()}};
      function.buffers.push_back(std::make_shared<const Array>(argument->name, flat));
      storage_[argument.get()] = {{function.buffers.back()}, [argument](const auto& indices) {
                                    return flatten(indices, argument->type.shape);
                                  }};
    }
    std::map<const Nest*, Box> boxes;
    std::vector<const Nest*> roots;
    for (const Nest* stage : stages_) {
      if (stage->attachment) continue;
      roots.push_back(stage);
      boxes[stage] = whole(*stage);
      has_phases_ |= (stage->tensor && stage->tensor->call) ||
                     std::ranges::count(stage->loops, LoopKind::kParallel, &Loop::kind) > 0;
    }
    function.body = produce(roots, boxes, [] { return Block(); });
    function.sizes = sizes_in(function.body);
    return function;
  }

 private:
  // ---- Stages ----

  /// Computes `stages` in turn, each into storage that lasts until `then` is done.
  Block produce(std::span<const Nest* const> stages, const std::map<const Nest*, Box>& boxes,
                const std::function<Block()>& then) {
    if (stages.empty()) return then();
    const Nest& stage = *stages.front();
    const auto rest = [&] { return produce(stages.subspan(1), boxes, then); };
    if (stage.tensor && stage.tensor->call) return invoke(*stage.tensor->call, rest);
    const Box& box = boxes.at(&stage);
    Destination destination;
    if (stage.tensor) {
      const Storage& storage = storage_[stage.tensor.get()] = place(stage, box);
      destination = {storage.fields, [&stage, position = storage.position](const Cursor& at) {
                       const Substitution point = at.point();
                       std::vector<Dim> indices;
                       for (const Symbol& axis : stage.axes) indices.push_back(point.at(axis));
                       return position(indices);
                     }};
    }
    const bool was_flushing = std::exchange(is_flushing_, stage.flushes_subnormals);
    Block code = nest(Cursor(stage, box), stage.loops, destination);
    if (is_flushing_ != was_flushing)
      code = block_of({loop::Subnormals{is_flushing_, std::move(code)}});
    is_flushing_ = was_flushing;
    code = std::move(code) + rest();
    if (!stage.tensor || stage.binding) return code;
    return allocate(destination.fields, std::move(code));
  }

  /// The first of a call's results to be wanted brings all the others.
  Block invoke(const Invocation& call, const std::function<Block()>& then) {
    if (!invoked_.insert(&call).second) return then();
    loop::Invoke statement{call.callee, {}, {}};
    for (const Symbol& size : call.callee->sizes) statement.sizes.push_back(call.sizes.at(size));
    std::vector<Buffer> temporaries;
    auto input = call.inputs.begin();
    int results = 0;
    for (const auto& [name, type, is_output, size] : call.callee->parameters) {
      if (size) continue;
      if (!is_output) {
        statement.buffers.push_back(storage_of(*(input++)->get()).buffer());
        continue;
      }
      const auto stage = std::ranges::find_if(stages_, [&](const Nest* each) {
        return each->tensor->call.get() == &call && each->tensor->result == results;
      });
      ++results;
      const Type flat{type.dtype, {substitute(type.size(), call.sizes)}};
      Buffer buffer = std::make_shared<const Array>(name, flat);
      if (stage != stages_.end())
        buffer = (storage_[(*stage)->tensor.get()] = place(**stage, whole(**stage))).buffer();
      if (stage == stages_.end() || !(*stage)->binding) temporaries.push_back(buffer);
      statement.buffers.push_back(buffer);
    }
    Block code = block_of({std::move(statement)}) + then();
    for (const Buffer& buffer : temporaries)
      code = block_of({loop::Allocate{buffer, std::move(code)}});
    return code;
  }

  Storage place(const Nest& stage, const Box& box) const {
    if (const auto& binding = stage.binding) {
      return {storage_of(*binding->buffer).fields,
              [&stage, position = binding->position](const std::vector<Dim>& indices) {
                return substitute(position, point_at(stage.axes, indices));
              }};
    }
    Shape shape;
    for (const Symbol& axis : stage.axes) {
      // A constant lets it lie on a stack, or in a GPU's shared memory.
      constexpr int64_t kShortAxis = 256;
      const Dim bound = invariant_bound(box[shape.size()].extent(), axis.extent());
      shape.push_back(range_of(bound).hi <= kShortAxis ? range_of(bound).hi : bound);
    }
    if (!shape.empty()) shape.back() += stage.row_padding;
    const int64_t width = stage.panel_width;
    if (width > 0) shape.insert(shape.begin(), ceil_div(std::exchange(shape.back(), width), width));
    const bool is_global = has_phases_ && !stage.attachment;
    return {arrays_for(stage, stage.name, product(shape),
                       is_global ? Array::Memory::kGlobal : Array::Memory::kScratch),
            [box, shape, width](std::vector<Dim> indices) {
              for (std::size_t i = 0; i < box.size(); ++i) indices[i] = indices[i] - box[i].lo;
              if (width > 0) {
                const Dim column = std::exchange(indices.back(), mod(indices.back(), width));
                indices.insert(indices.begin(), floor_div(column, width));
              }
              return flatten(indices, shape);
            }};
  }

  [[nodiscard]] const Storage& storage_of(const Array& array) const {
    const auto found = storage_.find(&array);
    if (found == storage_.end()) fail("'{}' is not among the parameters", array.name);
    return found->second;
  }

  /// The main nest of a stage, from the first of `loops` inwards.
  Block nest(const Cursor& at, Loops loops, const Destination& to) {
    if (loops.empty()) return innermost(at, to);
    return specialize(at, loops, [&](const Cursor& here) {
      return loops.front().reduces ? reduce(here, loops, to) : enter(here, loops, to);
    });
  }

  Block enter(const Cursor& at, Loops loops, const Destination& to) {
    const Loop& loop = loops.front();
    Block body = iterate(at, loops, [&](const Cursor& inside) {
      Block code;
      for (const auto& [buffer, position] : loop.prefetches) {
        code.push_back(
            {loop::Prefetch{storage_of(*buffer).buffer(), substitute(position, inside.point())}});
      }
      std::vector<const Nest*> guests;
      for (const Nest* stage : stages_) {
        const auto& host = stage->attachment;
        if (host && host->host == &at.stage() && host->loop == loop.index) guests.push_back(stage);
      }
      std::map<const Nest*, Box> boxes;
      if (!guests.empty()) boxes = infer_bounds(stages_, inside, loop.index);
      return std::move(code) +
             produce(guests, boxes, [&] { return nest(inside, loops.subspan(1), to); });
    });
    const auto& tensorized = at.stage().tensorized;
    return tensorized && tensorized->loop == loop.index ? as_mma(at, *tensorized, std::move(body))
                                                        : body;
  }

  /// Marks `body` as the work of one instruction, unless it is a tail of fewer terms.
  static Block as_mma(const Cursor& at, const Nest::Tensorized& request, Block body) {
    const auto& [row, index, is_required] = request;
    if (body.empty() || (row->m == 1 && row->k > 1 && at.extent(index) != Dim(row->k))) return body;
    loop::Mma mma{std::string(row->name), std::move(body)};
    // That can only be judged once loops have become threads.
    if (row->is_warp_wide()) return block_of({std::move(mma)});
    const auto operands = operands_of(mma);
    const auto* why_not = std::get_if<std::string>(&operands);
    if (why_not == nullptr) return block_of({std::move(mma)});
    if (is_required) {
      fail("can't tensorize '{}' of '{}' with {}: {}", index.name(), at.stage().name, row->name,
           *why_not);
    }
    return std::move(mma.body);
  }

  Block innermost(const Cursor& at, const Destination& to) {
    const Nest& stage = at.stage();
    if (!stage.tensor) return {};
    std::map<Buffer, const Storage*> sources;
    const Expr value = rewrite(substitute(stage.body, at.point()), [&](const Expr& expr) {
      if (const auto* field = expr.as<loop::Field>()) {
        const auto& [first, indices] = *expr.operand(0).as<loop::Load>();
        return loop::load(sources.at(first)->fields[field->index], indices);
      }
      const auto* read = expr.as<loop::Load>();
      if (!read) return expr;
      const Storage& storage = storage_of(*read->buffer);
      sources.emplace(storage.buffer(), &storage);
      return loop::load(storage.buffer(), {storage.position(read->indices)});
    });
    if (stage.reduction.axes.empty()) return within_bounds(at, assign(to.at(at), fields_of(value)));
    const Lanes lanes = stage.reduction.tuple ? lanes_at(at) : Lanes();
    return within_bounds(at, accumulate(to.at(at), fields_of(value), stage.reduction, lanes));
  }

  static Block within_bounds(const Cursor& at, Block code) {
    for (const Dim& margin : at.overruns()) code = branch(margin, std::move(code));
    return code;
  }

  // ---- Reductions ----

  /// The first of `loops` reduces. The outermost such loop starts the result off.
  Block reduce(const Cursor& at, Loops loops, const Destination& to) {
    const Nest& stage = at.stage();
    const bool outermost = &*std::ranges::find_if(stage.loops, &Loop::reduces) == &loops.front();
    const bool reduces_lanes = loops.back().reduces && loops.back().kind == LoopKind::kVector;
    const Fields identity = identity_of(stage.reduction, stage.body.dtype());

    std::vector<Loop> slots;
    std::ranges::copy_if(loops, std::back_inserter(slots), has_slots);
    const Loops results = Loops(slots).first(slots.size() - reduces_lanes);
    const auto fill = [&](Loops over, const Destination& what) {
      return sweep(at, over, [&](const Cursor& here) { return assign(what.at(here), identity); });
    };
    if (!loops.front().caches_writes) {
      ensure(!(outermost && reduces_lanes && stage.reduction.tuple), "lanes of tuples need a tile");
      return (outermost ? fill(results, to) : Block()) + enter(at, loops, to);
    }

    const Destination tile = new_tile(at, slots);
    Reduction merging = stage.reduction;
    merging.contracts = false;
    const bool folds = outermost && reduces_lanes && merging.tuple;
    const bool assigns = outermost && (!reduces_lanes || folds);
    Block code = outermost && !assigns ? fill(results, to) : Block();
    code = std::move(code) + fill(slots, tile) + enter(at, loops, tile);
    code = std::move(code) + sweep(at, folds ? results : Loops(slots), [&](const Cursor& here) {
             if (folds) {
               const Slot first = tile.at(here.entering(slots.back().index, 0));
               return fold_lanes(first, width_of(at, slots.back()), merging) +
                      assign(to.at(here), load(first));
             }
             const Fields partial = load(tile.at(here));
             if (assigns) return assign(to.at(here), partial);
             return accumulate(to.at(here), partial, merging,
                               merging.tuple ? lanes_at(here) : Lanes());
           });
    return allocate(tile.fields, std::move(code));
  }

  static Destination new_tile(const Cursor& at, const std::vector<Loop>& slots) {
    Shape shape;
    for (const Loop& slot : slots) {
      shape.push_back(slot.kind == LoopKind::kVector ? width_of(at, slot) : at.limit(slot.index));
    }
    const bool in_registers = std::ranges::all_of(slots, is_expanded);
    return {arrays_for(at.stage(), at.stage().name + "_tile", product(shape),
                       in_registers ? Array::Memory::kRegisters : Array::Memory::kScratch,
                       /*padded=*/std::ranges::none_of(slots, &Loop::reduces)),
            [slots, shape](const Cursor& here) {
              std::vector<Dim> indices;
              for (const Loop& slot : slots) indices.push_back(here.value(slot.index).value());
              return flatten(indices, shape);
            }};
  }

  /// `body` for each element of a tile, every lane of a reducing vector loop included.
  Block sweep(const Cursor& at, Loops slots, const Body& body) {
    if (slots.empty()) return within_bounds(at, body(at));
    if (const Loop& lanes = slots.front(); lanes.reduces) {
      const int width = width_of(at, lanes);
      const Symbol lane = Symbol::index(lanes.index.name(), width);
      return within_bounds(at, vector_loop(lane, width, body(at.entering(lanes.index, lane))));
    }
    const Loops own = slots.first(slots.size() - slots.back().reduces);
    return specialize(at, own, [&](const Cursor& here) {
      return iterate(here, own,
                     [&](const Cursor& inside) { return sweep(inside, slots.subspan(1), body); });
    });
  }

  // ---- Loops and their tails ----

  /// Branches on the extent of each vector or unrolled loop as early as it is known, so that a full
  /// tile runs with no mask and no test.
  Block specialize(const Cursor& at, Loops loops, const Body& then) {
    if (loops.front().kind == LoopKind::kParallel) return then(at);
    for (const Loop& loop : loops) {
      if (!is_expanded(loop) || at.is_assumed(loop.index) || is_predicated(at, loop)) continue;
      const std::optional<Dim> extent = at.extent(loop.index);
      if (!extent || extent->is_constant()) continue;

      const int64_t full = copies(at, loop);
      std::vector<Dim> cases;
      for (const int64_t n : possible_extents(*extent, full)) cases.emplace_back(n);
      // Registers can't be indexed at run time. Elsewhere, one version serves all the tails.
      const auto whole = std::ranges::count(cases, Dim(full));
      if (!indexes_registers(at.stage(), loop) && std::ssize(cases) - whole > 1) {
        cases.resize(whole);
        cases.push_back(*extent);
      }
      Block code;
      for (std::size_t i = cases.size(); i-- > 0;) {
        Block version = specialize(at.assuming(loop.index, cases[i]), loops, then);
        code = i + 1 == cases.size()
                   ? std::move(version)
                   : branch(*extent - cases[i], std::move(version), std::move(code));
      }
      return code;
    }
    return then(at);
  }

  static bool indexes_registers(const Nest& stage, const Loop& loop) {
    const Loops outside = Loops(stage.loops).first(stage.depth_of(loop.index));
    return loop.kind == LoopKind::kUnrolled && !loop.reduces &&
           std::ranges::any_of(outside, &Loop::caches_writes);
  }

  /// The first of `loops`. Where it steps over a vector or unrolled loop, its tail is peeled off.
  static Block iterate(const Cursor& at, Loops loops, const Body& body) {
    const Loop& loop = loops.front();
    const bool steps = loop.kind == LoopKind::kSerial && loops.size() > 1 &&
                       is_expanded(loops[1]) && !is_predicated(at, loops[1]);
    const Split* split = steps ? at.exact_split(loop.index, loops[1].index) : nullptr;
    if (!split || at.extent(split->inner))
      return repeat(at, loop, at.extent(loop.index).value(), body);

    const Dim whole = at.extent(split->whole).value();
    const Dim full = floor_div(whole, split->factor);
    Block code = repeat(at.assuming(split->inner, split->factor), loop, full, body);
    if (remainders(whole, split->factor) == std::set<int64_t>{0}) return code;
    const Dim left = whole - full * split->factor;
    return std::move(code) + branch(left - 1, body(at.entering(loop.index, full)));
  }

  static Block repeat(const Cursor& at, const Loop& loop, const Dim& extent, const Body& body) {
    if (extent == 0) return {};
    if (loop.kind != LoopKind::kVector && range_of(extent).hi <= 1 &&
        (loop.kind != LoopKind::kParallel || extent == 1)) {
      Block once = body(at.entering(loop.index, 0));
      return provably_le(1, extent) ? once : branch(extent - 1, std::move(once));
    }
    if (is_predicated(at, loop) && !extent.is_constant()) {
      const Symbol copy = Symbol::index(loop.index.name(), copies(at, loop));
      Block code = branch(extent - 1 - copy, body(at.entering(loop.index, copy)));
      return block_of({loop::For{copy, LoopKind::kUnrolled, 0, std::move(code)}});
    }
    const Symbol index = Symbol::index(loop.index.name(), extent);
    Block code = body(at.entering(loop.index, index));
    if (code.empty()) return code;
    keep_prefetches_inside(code, index);
    if (loop.kind == LoopKind::kVector)
      return vector_loop(index, width_of(at, loop), std::move(code));
    const bool rolled = loop.kind == LoopKind::kUnrolled && !extent.is_constant();
    return block_of({loop::For{index, rolled ? LoopKind::kSerial : loop.kind, width_of(at, loop),
                               std::move(code)}});
  }

  Nests stages_;
  /// Whether the stages at the root will be kernels of their own, which share no scratch.
  bool has_phases_ = false;
  bool is_flushing_ = false;  ///< Subnormals, in the stage whose loops are being made.
  std::set<const Invocation*> invoked_;
  std::map<const Array*, Storage> storage_;
};

}  // namespace

loop::Function lower_loops(const Schedule& schedule, std::string name,
                           const std::vector<Buffer>& arguments) {
  return Lowering(schedule).run(std::move(name), arguments);
}

}  // namespace cinter::te
