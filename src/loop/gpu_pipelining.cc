// Software pipelining, with two buffers for each staged operand. The next tiles are then on their
// way to shared memory while these are multiplied:
//
//     for k: { barrier; stage(k); barrier; multiply(k) }
//     =>  barrier; stage(0); for k: { barrier; stage(k + 1); multiply(k) }
//
// Iteration k uses buffer k % 2. The one barrier shows both that stage(k) has arrived, and that
// multiply(k - 1) is done with the buffer that stage(k + 1) overwrites.

#include <algorithm>
#include <iterator>
#include <set>

#include "base/dim_bounds.h"
#include "loop/gpu_mapping.h"

namespace cinter::loop {
namespace {

using Memory = Array::Memory;

/// The arrays that `block` reads, and those that it writes, other than registers.
struct Accesses {
  explicit Accesses(Block block) {
    visit_expressions(block, [&](const Expr& expr) {
      if (const auto* load = expr.as<Load>()) note(read, load->buffer);
    });
    visit(block, [&](const Stmt& stmt) {
      if (const auto* store = stmt.as<Store>()) note(written, store->buffer);
      has_barrier |= stmt.as<Barrier>() != nullptr;
    });
  }

  static void note(std::multiset<Buffer>& arrays, const Buffer& array) {
    if (array->memory != Memory::kRegisters) arrays.insert(array);
  }
  [[nodiscard]] std::size_t count(const Buffer& array) const {
    return read.count(array) + written.count(array);
  }

  std::multiset<Buffer> read;
  std::multiset<Buffer> written;
  bool has_barrier = false;
};

class Pipeliner {
 public:
  Pipeliner(const Block& body, std::vector<Buffer>& arrays, int64_t room)
      : all_(body), arrays_(arrays), room_(room) {}

  void run(Block& block) {
    Block code;
    for (Stmt& stmt : block) {
      auto* loop = std::get_if<For>(&stmt.form);
      if (!loop || !pipeline(*loop, code)) {
        for (Block* inner : blocks_in(stmt)) run(*inner);
      }
      code.push_back(std::move(stmt));
    }
    block = std::move(code);
  }

 private:
  /// Adds the first stage to `prologue`, unless the loop has another form.
  bool pipeline(For& loop, Block& prologue) {
    const auto is_barrier = [](const Stmt& stmt) { return stmt.as<Barrier>() != nullptr; };
    Block& body = loop.body;
    if (loop.kind != LoopKind::kSerial || std::ranges::count_if(body, is_barrier) != 2 ||
        !is_barrier(body.front()))
      return false;
    const auto middle = std::find_if(body.begin() + 1, body.end(), is_barrier);
    Block stage(body.begin() + 1, middle);
    Block use(middle + 1, body.end());
    const std::set<Buffer> staged = arrays_written_in(stage);
    if (!can_double(staged, Accesses(stage), Accesses(use))) return false;

    for (const Buffer& old : staged) {
      const Dim size = old->type.size();
      room_ -= old->type.bytes().value();
      const auto twice = std::make_shared<const Array>(old->name, Type{old->type.dtype, {2 * size}},
                                                       Memory::kShared);
      *std::ranges::find(arrays_, old) = twice;
      for (Block* part : {&stage, &use})
        replace_array(*part, old, twice,
                      [&](const Dim& i) { return mod(loop.index, 2) * size + i; });
    }
    const Dim last = loop.index.extent() - 1;
    prologue.push_back({Barrier{}});
    prologue.push_back({If{last, substitute(stage, {{loop.index, 0}}), {}}});
    body = {{Barrier{}},
            {If{last - loop.index - 1, substitute(stage, {{loop.index, loop.index + 1}}), {}}}};
    std::ranges::move(use, std::back_inserter(body));
    return true;
  }

  [[nodiscard]] bool can_double(const std::set<Buffer>& staged, const Accesses& stage,
                                const Accesses& use) const {
    int64_t bytes = 0;
    for (const Buffer& array : staged) {
      if (array->memory != Memory::kShared || mod(array->type.bytes(), 16) != 0 ||
          stage.read.contains(array) || stage.count(array) + use.count(array) != all_.count(array))
        return false;
      bytes += array->type.bytes().value();
    }
    const auto is_unchanged = [&](const Buffer& array) { return !all_.written.contains(array); };
    return bytes > 0 && bytes <= room_ && use.written.empty() && !stage.has_barrier &&
           !use.has_barrier && std::ranges::all_of(stage.read, is_unchanged);
  }

  Accesses all_;
  std::vector<Buffer>& arrays_;
  int64_t room_;
};

}  // namespace

void pipeline_copies(Block& body, std::vector<Buffer>& arrays, int64_t room) {
  Pipeliner(body, arrays, room).run(body);
}

}  // namespace cinter::loop
