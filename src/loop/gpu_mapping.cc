#include "loop/gpu_mapping.h"

#include <algorithm>
#include <bit>
#include <map>
#include <set>
#include <utility>

#include "base/dim_bounds.h"
#include "base/error.h"
#include "base/overloaded.h"
#include "loop/tensor_cores.h"

namespace cinter::loop {
namespace {

using Memory = Array::Memory;

/// How many threads `block` needs: the largest product of the widths of nested thread loops.
int threads_for(Block block) {
  int most = 1;
  visit(block, [&](const Stmt& stmt) {
    const auto* loop = stmt.as<For>();
    if (loop && loop->kind == LoopKind::kThread)
      most = std::max(most, loop->width * threads_for(loop->body));
  });
  return most;
}

Block guarded(const Dim& index, Block body) {
  if (provably_le(0, index)) return body;
  return {{If{index, std::move(body), {}}}};
}

/// The one statement of `loop`, behind any tests, if all its iterations combine into one element.
Store* common_sum(For& loop) {
  Block* body = &loop.body;
  while (body->size() == 1) {
    auto* test = std::get_if<If>(&body->front().form);
    if (test == nullptr || !test->otherwise.empty()) break;
    body = &test->then;
  }
  auto* store = body->size() == 1 ? std::get_if<Store>(&body->front().form) : nullptr;
  return store && store->combiner && !depends_on(store->index, loop.index) ? store : nullptr;
}

/// Turns thread loops into tests on the thread id, and collects the arrays allocated outside them.
/// Each piece of per-thread work gets a candidate `Barrier` in front, which `BarrierPlacer` may
/// drop.
class ThreadLowering {
 public:
  ThreadLowering(Symbol thread, bool shuffles) : thread_(std::move(thread)), shuffles_(shuffles) {}

  /// Rewrites code that all threads of the block reach together.
  Block in_block(Block block) {
    Block code;
    for (Stmt& stmt : block) {
      const auto whole = [&] { code.push_back(std::move(stmt)); };
      const auto apart = [&] {
        code.push_back({Barrier{}});
        // A test that always holds keeps it one statement.
        code.push_back(
            {If{0, in_team({std::move(stmt)}, thread_, thread_.extent().value(), {}), {}}});
      };
      match(
          stmt.form, [&](Store&) { apart(); },
          [&](For& s) {
            if (s.kind == LoopKind::kThread || s.kind == LoopKind::kVector) return apart();
            s.body = in_block(std::move(s.body));
            code.push_back({Barrier{}});
            whole();
          },
          [&](If& s) {
            s = {s.index, in_block(std::move(s.then)), in_block(std::move(s.otherwise))};
            whole();
          },
          [&](Bind& s) {
            s.body = in_block(std::move(s.body));
            code.push_back({Barrier{}});
            whole();
          },
          [&](Allocate& s) {
            arrays.push_back(s.buffer);
            std::ranges::move(in_block(std::move(s.body)), std::back_inserter(code));
          },
          [&](auto& s) {
            // A CPU's instructions and floating-point modes leave only their plain loops.
            if constexpr (requires { s.body; })
              std::ranges::move(in_block(std::move(s.body)), std::back_inserter(code));
          });
    }
    return code;
  }

  std::vector<Buffer> arrays;

 private:
  /// Rewrites code that a team of `size` threads reaches together, where `member` is a thread's
  /// index in the team. Member 0 runs whatever is outside any further thread loop.
  Block in_team(Block block, const Dim& member, int64_t size, Substitution indices) {
    Block code;
    for (Stmt& stmt : block) {
      auto* loop = std::get_if<For>(&stmt.form);
      auto* choice = std::get_if<If>(&stmt.form);
      Block part;
      if (loop && loop->kind == LoopKind::kThread && common_sum(*loop)) {
        part = substitute(reduce_across(std::move(*loop), member), indices);
      } else if (loop && loop->kind == LoopKind::kThread) {
        const int team = threads_for(loop->body);
        // Where teams nest evenly, this form has no division inside another.
        const std::optional<Dim> before = divide_exactly(thread_ - member, team);
        const Dim index = before ? floor_div(thread_, team) - *before : floor_div(member, team);
        const Dim extent = substitute(loop->index.extent(), indices);
        indices[loop->index] = index;
        part = in_team(std::move(loop->body), member - index * team, team, indices);
        if (!provably_le(size, extent * team)) part = guarded(extent - 1 - index, std::move(part));
      } else if (choice) {
        part = {{If{substitute(choice->index, indices),
                    in_team(std::move(choice->then), member, size, indices),
                    in_team(std::move(choice->otherwise), member, size, indices)}}};
      } else {
        part = guarded(-member, substitute({std::move(stmt)}, indices));
      }
      std::ranges::move(part, std::back_inserter(code));
    }
    return code;
  }

  /// A butterfly: each thread takes its term, and then combines with the thread 16, 8, 4, 2 and 1
  /// away. The first stores the total. Without shuffles, it takes all the terms itself.
  [[nodiscard]] Block reduce_across(For loop, const Dim& member) const {
    const int team = loop.width;
    if (!shuffles_ || team > kWarpSize || !std::has_single_bit<unsigned>(team) ||
        !divide_exactly(thread_ - member, team) || !divide_exactly(thread_.extent(), team))
      return guarded(-member, {{For{loop.index, LoopKind::kSerial, 0, std::move(loop.body)}}});

    Store& sum = *common_sum(loop);
    const Store whole = sum;
    const DType dtype = whole.value.dtype();
    const ScalarOp combiner = whole.combiner.value();
    const auto part = std::make_shared<const Array>("part", Type{dtype, {1}}, Memory::kRegisters);
    const auto iteration = [&](const Dim& index) {
      return guarded(loop.index.extent() - 1 - index, substitute(loop.body, {{loop.index, index}}));
    };
    Block code = {{Store{part, 0, constant(identity_of(combiner, dtype).value()), std::nullopt}}};
    sum = {part, 0, whole.value, std::nullopt};
    std::ranges::move(iteration(member), std::back_inserter(code));
    for (int distance = team / 2; distance > 0; distance /= 2)
      code.push_back(
          {Store{part, 0, {dtype, Shuffle{distance, team}, {load(part, {0})}}, combiner}});
    sum = {whole.buffer, whole.index, load(part, {0}), combiner};
    std::ranges::move(guarded(-member, iteration(0)), std::back_inserter(code));
    return guarded(team - 1 - member, {{Allocate{part, std::move(code)}}});
  }

  Symbol thread_;
  bool shuffles_;
};

/// The arrays, other than private ones, that have been touched since the last barrier.
struct Touched {
  std::set<Buffer> read;
  /// Each array, with the statement that wrote it. A statement can't race with itself: each time,
  /// it writes different elements, or writes from the same thread.
  std::set<std::pair<Buffer, const Stmt*>> written;

  void add(const Touched& other) {
    read.insert(other.read.begin(), other.read.end());
    written.insert(other.written.begin(), other.written.end());
  }

  [[nodiscard]] bool races_with(const Touched& later) const {
    const auto is_read_later = [&](const auto& write) { return later.read.contains(write.first); };
    const auto overwrites = [&](const auto& write) {
      return read.contains(write.first) || std::ranges::any_of(written, [&](const auto& earlier) {
               return earlier.first == write.first && earlier.second != write.second;
             });
    };
    return std::ranges::any_of(written, is_read_later) ||
           std::ranges::any_of(later.written, overwrites);
  }
};

/// Keeps just the candidate barriers that separate conflicting accesses, and drops the rest.
class BarrierPlacer {
 public:
  explicit BarrierPlacer(std::vector<Buffer> arrays) : arrays_(std::move(arrays)) {}

  /// A block runs one task after another. The tasks reuse the block's own arrays, so those can race
  /// from one task to the next, but they touch different elements of the kernel's arguments.
  void run(Block& body) {
    Touched touched;
    walk(body, touched);
    const auto is_argument = [&](const Buffer& array) {
      return std::ranges::count(arrays_, array) == 0;
    };
    std::erase_if(touched.read, is_argument);
    std::erase_if(touched.written, [&](const auto& write) { return is_argument(write.first); });
    walk(body, touched);
    drop_unneeded(body);
  }

 private:
  void walk(Block& block, Touched& touched) {
    for (auto stmt = block.begin(); stmt != block.end(); ++stmt) {
      if (auto* choice = std::get_if<If>(&stmt->form)) {
        Touched other = touched;
        walk(choice->then, touched);
        walk(choice->otherwise, other);
        touched.add(other);
        continue;
      }
      const Stmt* barrier = &*stmt++;
      if (auto* loop = std::get_if<For>(&stmt->form); loop && needs_inner_barrier(*loop)) {
        const Touched before = touched;
        repeat(*loop, touched);
        if (!provably_le(1, loop->index.extent())) touched.add(before);
        continue;
      }
      const Touched next = touched_by(*stmt);
      if (touched.races_with(next)) needed_.insert(barrier);
      if (needed_.contains(barrier)) touched = {};
      touched.add(next);
      if (auto* bind = std::get_if<Bind>(&stmt->form)) walk(bind->body, touched);
    }
  }

  /// Walks the body twice: for the first iteration, and for races between consecutive iterations.
  void repeat(For& loop, Touched& touched) {
    walk(loop.body, touched);
    walk(loop.body, touched);
  }

  /// Whether the body needs barriers for its own accesses. If not, one before the loop is enough.
  bool needs_inner_barrier(For& loop) {
    Touched own;
    repeat(loop, own);
    bool waits = false;
    visit(loop.body, [&](const Stmt& stmt) { waits |= needed_.contains(&stmt); });
    return waits;
  }

  static Touched touched_by(const Stmt& stmt) {
    Touched touched;
    const auto note_reads = [&](const Expr& value) {
      for (const Load& load : loads_in(value)) touched.read.insert(load.buffer);
    };
    if (const auto* bind = stmt.as<Bind>()) {
      note_reads(bind->value);
      return touched;
    }
    Block copy = {stmt};
    visit(copy, [&](const Stmt& inner) {
      if (const auto* bind = inner.as<Bind>()) note_reads(bind->value);
      const auto* store = inner.as<Store>();
      if (store == nullptr) return;
      note_reads(store->value);
      if (store->buffer->memory != Memory::kRegisters)
        touched.written.emplace(store->buffer, &stmt);
    });
    return touched;
  }

  void drop_unneeded(Block& block) const {
    Block kept;
    for (auto stmt = block.begin(); stmt != block.end(); ++stmt) {
      if (stmt->as<Barrier>()) {
        if (needed_.contains(&*stmt++)) kept.push_back({Barrier{}});
        if (auto* apart = std::get_if<If>(&stmt->form)) {
          std::ranges::move(apart->then, std::back_inserter(kept));
          continue;
        }
      }
      match(
          stmt->form, [&](For& s) { drop_unneeded(s.body); },
          [&](Bind& s) { drop_unneeded(s.body); },
          [&](If& s) {
            drop_unneeded(s.then);
            drop_unneeded(s.otherwise);
          },
          [](auto&) {});
      kept.push_back(std::move(*stmt));
    }
    block = std::move(kept);
  }

  std::vector<Buffer> arrays_;
  std::set<const Stmt*> needed_;
};

/// if (c) { a; barrier; b }  =>  if (c) { a } barrier; if (c) { b }
/// PoCL duplicates all the code after a conditional barrier, so its size doubles with each branch.
void lift_barriers(Block& block) {
  const auto split_at_barriers = [](Block& branch) {
    lift_barriers(branch);
    std::vector<Block> segments(1);
    for (Stmt& stmt : branch) {
      if (stmt.as<Barrier>()) {
        segments.emplace_back();
      } else {
        segments.back().push_back(std::move(stmt));
      }
    }
    return segments;
  };
  Block code;
  for (Stmt& stmt : block) {
    auto* choice = std::get_if<If>(&stmt.form);
    if (choice == nullptr) {
      match(
          stmt.form, [](For& s) { lift_barriers(s.body); }, [](Bind& s) { lift_barriers(s.body); },
          [](auto&) {});
      code.push_back(std::move(stmt));
      continue;
    }
    std::vector<Block> then = split_at_barriers(choice->then);
    std::vector<Block> otherwise = split_at_barriers(choice->otherwise);
    then.resize(std::max(then.size(), otherwise.size()));
    otherwise.resize(then.size());
    for (std::size_t i = 0; i < then.size(); ++i) {
      if (i > 0) code.push_back({Barrier{}});
      if (!then[i].empty() || !otherwise[i].empty())
        code.push_back({If{choice->index, std::move(then[i]), std::move(otherwise[i])}});
    }
  }
  block = std::move(code);
}

/// Places arrays in shared memory, smallest first, while there is room. The rest go to scratch.
std::vector<Buffer> assign_memory(std::vector<Buffer> arrays, int64_t& room, Block& body) {
  const auto bytes_of = [](const Buffer& array) {
    constexpr int64_t kWidestAccess = 16;
    const Dim bytes = ceil_div(array->type.bytes(), kWidestAccess) * kWidestAccess;
    return bytes.is_constant() ? std::max(bytes.value(), kWidestAccess) : INT64_MAX;
  };
  std::multimap<int64_t, Buffer*> by_size;
  for (Buffer& array : arrays) by_size.emplace(bytes_of(array), &array);
  for (const auto& [bytes, place] : by_size) {
    Buffer& array = *place;
    const bool fits = bytes <= room;
    if (fits) room -= bytes;
    Type type = array->type;
    // Smaller scratch would be allocated on each thread's own stack.
    if (!fits) type.shape = {max(type.size(), kMaxStackBytes + 1)};
    const auto moved =
        std::make_shared<const Array>(array->name, type, fits ? Memory::kShared : Memory::kScratch);
    replace_array(body, std::exchange(array, moved), moved, std::identity());
  }
  return arrays;
}

/// Moves the arrays that a single thread allocates to its registers, or its part of the device's
/// stack.
void make_private(Block& body) {
  constexpr int64_t kMostBytes = 16 << 10;
  visit(body, [&](Stmt& stmt) {
    auto* allocation = std::get_if<Allocate>(&stmt.form);
    if (allocation == nullptr) return;
    const Buffer old = allocation->buffer;
    if (!provably_le(old->type.bytes(), kMostBytes) || !old->type.size().is_constant())
      fail("a GPU's thread can't hold '{}' of {}: compute it further in or out", old->name,
           to_string(old->type));
    allocation->buffer = std::make_shared<const Array>(old->name, old->type, Memory::kRegisters);
    replace_array(allocation->body, old, allocation->buffer, std::identity());
  });
}

Block with_arrays(const std::vector<Buffer>& arrays, Block body) {
  for (const Buffer& array : arrays) body = {{Allocate{array, std::move(body)}}};
  return body;
}

}  // namespace

Function map_to_gpu(Function kernel, const DeviceInfo& device) {
  Block* task = &kernel.body;
  for (std::size_t depth = parallel_loops(kernel).size(); depth > 0; --depth)
    task = &std::get<For>(task->front().form).body;

  const int threads = threads_for(*task);
  const Symbol thread = Symbol::index("thread", threads);
  ThreadLowering lowering(thread, device.capability > 0);
  Block body = lowering.in_block(std::move(*task));
  make_private(body);

  std::vector<Buffer> own;
  std::vector<Buffer> common;
  for (const Buffer& array : lowering.arrays) {
    const Buffer registers = privatize(array, thread, body);
    (registers ? own : common).push_back(registers ? registers : array);
  }
  int64_t room = device.shared_bytes;
  common = assign_memory(std::move(common), room, body);
  BarrierPlacer(common).run(body);
  lift_barriers(body);
  const bool has_tensor_cores = keep_tensor_cores(body, thread);
  if (has_tensor_cores) pipeline_copies(body, common, room);
  widen_accesses(body, /*copies_async=*/has_tensor_cores);
  *task = with_arrays(
      common, {{For{thread, LoopKind::kThread, threads, with_arrays(own, std::move(body))}}});
  return kernel;
}

int threads_in_block(const Function& kernel) { return threads_for(kernel.body); }

}  // namespace cinter::loop
