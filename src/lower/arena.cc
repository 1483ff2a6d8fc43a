#include "lower/arena.h"

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "base/dim_bounds.h"
#include "base/overloaded.h"
#include "base/watch.h"

namespace cinter::lower {
namespace {

using plan::BufferId;
using Home = plan::Buffer::Home;

struct Life {
  int begin = -1;
  int end = -1;
};

class Lives {
 public:
  explicit Lives(plan::Procedure& procedure)
      : procedure_(procedure), lives_(procedure.buffers.size()) {
    walk(procedure.body);
  }

  [[nodiscard]] const Life& of(BufferId buffer) const { return lives_[buffer]; }
  /// The buffers that are allocated, in the order in which their lives begin.
  [[nodiscard]] const std::vector<BufferId>& births() const { return births_; }

 private:
  void walk(plan::Block& block) {
    for (plan::Instruction& instruction : block) {
      checkpoint();
      step(instruction);
    }
    std::erase_if(block, [&](const plan::Instruction& instruction) {
      const auto* allocation = std::get_if<plan::Allocate>(&instruction.form);
      return allocation && is_in_arena(allocation->buffer);
    });
  }

  void step(plan::Instruction& instruction) {
    const int start = ++now_;
    match(
        instruction.form,
        [&](const plan::Allocate& i) {
          // A buffer whose size varies is allocated in each branch, or in each turn.
          if (lives_[i.buffer].begin < 0) {
            lives_[i.buffer].begin = now_;
            births_.push_back(i.buffer);
          }
          use(i.buffer);
        },
        [&](const plan::Launch& i) {
          std::ranges::for_each(i.buffers, [&](BufferId b) { use(b); });
        },
        [&](const plan::HostCall& i) {
          for (const plan::View& view : i.operands) use(view.buffer);
          for (const plan::View& view : i.results) use(view.buffer);
        },
        [&](const plan::Copy& i) {
          use(i.from);
          use(i.to);
        },
        [&](const plan::BindSize& i) { use(i.buffer); }, [](const Guard&) {},
        [](const plan::SetSizes&) {},
        [&](plan::If& i) {
          use(i.condition);
          walk(i.then);
          walk(i.otherwise);
        },
        [&](plan::While& i) {
          use(i.condition);
          walk(i.body);
          for (const plan::Stack& stack : i.stacks) {
            use(stack.row);
            use(stack.rows);
          }
          for (Life& life : lives_) {
            if (life.begin < start && life.end >= start) life.end = now_;
          }
        });
  }

  void use(BufferId buffer) { lives_[buffer].end = now_; }

  [[nodiscard]] bool is_in_arena(BufferId buffer) const {
    return procedure_.buffers[buffer].home == Home::kArena;
  }

  plan::Procedure& procedure_;
  std::vector<Life> lives_;
  std::vector<BufferId> births_;
  int now_ = 0;
};

}  // namespace

void plan_memory(plan::Procedure& procedure) {
  struct Place {
    int64_t bytes;
    int taken_until;
  };
  const Lives lives(procedure);
  std::vector<Place> in_arena;
  std::vector<Place> late;
  for (const BufferId id : lives.births()) {
    checkpoint();
    plan::Buffer& buffer = procedure.buffers[id];
    if (buffer.home == Home::kHeap) continue;
    std::vector<Place>& places = buffer.home == Home::kArena ? in_arena : late;
    const int64_t bytes = estimate(buffer.type.bytes());
    // The nearest in size, and of those the last used, which is warmest in the cache.
    const auto misfit = [&](const Place& place) {
      return std::tuple(place.taken_until >= lives.of(id).begin, std::abs(place.bytes - bytes),
                        -place.taken_until);
    };
    auto best = std::ranges::min_element(places, {}, misfit);
    if (best == places.end() || std::get<0>(misfit(*best)))
      best = places.insert(places.end(), {0, 0});
    *best = {std::max(best->bytes, bytes), lives.of(id).end};
    buffer.index = static_cast<int>(best - places.begin());
  }
}

}  // namespace cinter::lower
