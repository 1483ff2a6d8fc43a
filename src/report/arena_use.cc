#include "report/arena_use.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/overloaded.h"
#include "base/tensor.h"
#include "runtime/workspace.h"

namespace cinter::report {
namespace {

struct Timeline {
  std::vector<int> steps;
  std::map<plan::BufferId, std::pair<int, int>> lives;

  [[nodiscard]] int now() const { return static_cast<int>(steps.size()) - 1; }

  void use(plan::BufferId buffer) {
    lives.try_emplace(buffer, now(), now()).first->second.second = now();
  }

  void step(int group, const std::vector<plan::BufferId>& buffers) {
    steps.push_back(group);
    for (const plan::BufferId buffer : buffers) use(buffer);
  }

  void walk(const plan::Block& block) {
    for (const plan::Instruction& instruction : block) {
      match(
          instruction.form, [&](const plan::Launch& i) { step(i.group, i.buffers); },
          [&](const plan::Copy& i) { step(-1, {i.from, i.to}); },
          [&](const plan::HostCall& i) {
            step(i.group, {});
            for (const plan::View& view : i.operands) use(view.buffer);
            for (const plan::View& view : i.results) use(view.buffer);
          },
          [&](const plan::BindSize& i) { use(i.buffer); },
          [&](const plan::If& i) {
            use(i.condition);
            walk(i.then);
            walk(i.otherwise);
          },
          [&](const plan::While& i) {
            const int before = now();
            walk(i.body);
            for (const plan::Stack& stack : i.stacks) use(stack.row);
            // Buffers from before the loop stay live to its end, since the next iteration needs
            // them.
            for (auto& [buffer, life] : lives) {
              if (life.first <= before && life.second > before) life.second = now();
            }
          },
          [](const auto&) {});
    }
  }
};

}  // namespace

ArenaUse arena_use(const plan::Procedure& procedure, const Bindings& sizes) {
  Timeline timeline;
  timeline.walk(procedure.body);
  const std::vector<int64_t> offsets = arena_offsets(procedure.buffers, sizes);
  ArenaUse use{std::move(timeline.steps), {}, offsets.back()};
  for (const auto& [buffer, life] : timeline.lives) {
    const auto& [type, home, place] = procedure.buffers[buffer];
    if (home != plan::Buffer::Home::kArena) continue;
    std::vector<int64_t> shape = evaluate(type.shape, sizes);
    for (int64_t& size : shape) size = std::max<int64_t>(size, 0);
    use.allocations.push_back({offsets[place],
                               checked_size(type.dtype, shape) * size_of(type.dtype), life.first,
                               life.second, describe(type.dtype, shape)});
  }
  return use;
}

}  // namespace cinter::report
