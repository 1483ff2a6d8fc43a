#include "loop/function.h"

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

#include "base/dim_bounds.h"
#include "base/memory.h"
#include "base/overloaded.h"

namespace cinter::loop {

std::vector<Block*> blocks_in(Stmt& stmt) {
  return match(
      stmt.form, [](If& s) { return std::vector{&s.then, &s.otherwise}; },
      [](auto& s) -> std::vector<Block*> {
        if constexpr (requires { s.body; }) return {&s.body};
        return {};
      });
}

void visit(Block& block, const std::function<void(Stmt&)>& visitor) {
  for (Stmt& stmt : block) {
    visitor(stmt);
    for (Block* inner : blocks_in(stmt)) visit(*inner, visitor);
  }
}

Block substitute(Block block, const Substitution& values) {
  for (Stmt& stmt : block) {
    Substitution inside = values;
    match(
        stmt.form,
        [&](Store& s) {
          s.index = substitute(s.index, values);
          s.value = substitute(s.value, values);
        },
        [&](For& s) {
          const Dim extent = substitute(s.index.extent(), values);
          if (extent == s.index.extent()) return;
          const Symbol old = std::exchange(s.index, Symbol::index(s.index.name(), extent));
          inside[old] = s.index;
        },
        [&](If& s) { s.index = substitute(s.index, values); },
        [&](Bind& s) { s.value = substitute(s.value, values); },
        [&](Prefetch& s) { s.index = substitute(s.index, values); }, [](auto&) {});
    for (Block* inner : blocks_in(stmt)) *inner = substitute(std::move(*inner), inside);
  }
  return block;
}

int64_t most_iterations(const For& loop) {
  const int64_t most = loop.index.range().hi + 1;
  return loop.width > 0 ? std::min<int64_t>(most, loop.width) : most;
}

void replace_array(Block& block, const Buffer& old, const Buffer& array,
                   const std::function<Dim(const Dim&)>& index) {
  const auto redirect = [&](const Expr& expr) {
    const auto* read = expr.as<Load>();
    return read && read->buffer == old ? load(array, {index(read->indices.front())}) : expr;
  };
  visit(block, [&](Stmt& stmt) {
    if (auto* bind = std::get_if<Bind>(&stmt.form)) bind->value = rewrite(bind->value, redirect);
    if (auto* fetch = std::get_if<Prefetch>(&stmt.form); fetch && fetch->buffer == old)
      *fetch = {array, index(fetch->index)};
    auto* store = std::get_if<Store>(&stmt.form);
    if (store == nullptr) return;
    store->value = rewrite(store->value, redirect);
    if (store->buffer == old)
      std::tie(store->buffer, store->index) = std::pair(array, index(store->index));
  });
}

void visit_indices(Block body, const std::function<void(const Dim&)>& add) {
  const auto add_node = [&](const Expr& expr) {
    match(
        expr.form(), [&](const IndexValue& e) { add(e.index); },
        [&](const NonNegative& e) { add(e.index); }, [&](const CheckedIndex& e) { add(e.extent); },
        [&](const Load& e) { add(e.indices.front()); },
        [&](const Sum& e) { add(e.index.extent()); }, [](const auto&) {});
  };
  visit(body, [&](const Stmt& stmt) {
    match(
        stmt.form,
        [&](const Store& s) {
          add(s.index);
          visit(s.value, add_node);
        },
        [&](const For& s) { add(s.index.extent()); }, [&](const If& s) { add(s.index); },
        [&](const Allocate& s) { add(s.buffer->type.size()); },
        [&](const Bind& s) { visit(s.value, add_node); }, [&](const Prefetch& s) { add(s.index); },
        [](const Barrier&) {}, [](const Subnormals&) {}, [](const Mma&) {},
        [&](const Invoke& s) { std::ranges::for_each(s.sizes, add); });
  });
}

std::vector<Symbol> sizes_in(Block body) {
  std::set<Symbol> sizes;
  visit_indices(body, [&](const Dim& dim) {
    for (const Symbol& symbol : symbols_in(dim)) {
      if (!symbol.is_index()) sizes.insert(symbol);
    }
  });
  visit(body, [&](const Stmt& stmt) {
    if (const auto* bind = stmt.as<Bind>()) sizes.erase(bind->symbol);
  });
  return {sizes.begin(), sizes.end()};
}

std::set<Buffer> arrays_written_in(Block block) {
  std::set<Buffer> written;
  visit(block, [&](const Stmt& stmt) {
    if (const auto* store = stmt.as<Store>()) written.insert(store->buffer);
  });
  return written;
}

bool flushes_subnormals(Block block) {
  bool flushes = false;
  visit(block, [&](const Stmt& stmt) { flushes |= stmt.as<Subnormals>() != nullptr; });
  return flushes;
}

bool overflows(std::span<const Buffer> arguments, int64_t bytes) {
  int64_t moved = 0;
  for (const Buffer& buffer : arguments) moved += range_of(buffer->type.bytes()).lo;
  return moved > bytes + bytes / 4;
}

std::vector<Buffer> outputs_past(const Function& function, int64_t bytes) {
  if (!overflows(function.buffers, bytes)) return {};

  const std::set<Buffer> written = arrays_written_in(function.body);
  std::set<Buffer> read;
  Block body = function.body;
  visit(body, [&](const Stmt& stmt) {
    if (const auto* store = stmt.as<Store>(); store && store->combiner) read.insert(store->buffer);
    if (const auto* prefetch = stmt.as<Prefetch>()) read.insert(prefetch->buffer);
  });
  visit_expressions(body, [&](const Expr& expr) {
    if (const auto* load = expr.as<Load>()) read.insert(load->buffer);
  });
  std::vector<Buffer> outputs = function.buffers;
  std::erase_if(outputs, [&](const Buffer& buffer) {
    return !written.contains(buffer) || read.contains(buffer) ||
           range_of(buffer->type.bytes()).lo < least_streamed(bytes);
  });
  return outputs;
}

void visit_expressions(Block block, const std::function<void(const Expr&)>& visitor) {
  visit(block, [&](const Stmt& stmt) {
    if (const auto* store = stmt.as<Store>()) visit(store->value, visitor);
    if (const auto* bind = stmt.as<Bind>()) visit(bind->value, visitor);
  });
}

std::vector<Port> ports_of(const Function& function, bool outputs) {
  std::vector<Port> ports;
  for (const auto& [name, type, is_output, size] : function.parameters) {
    if (!size && is_output == outputs) ports.push_back({name, type});
  }
  return ports;
}

std::vector<const For*> parallel_loops(const Function& function) {
  std::vector<const For*> loops;
  for (const Block* block = &function.body; block->size() == 1;) {
    const auto* loop = block->front().as<For>();
    if (loop == nullptr || loop->kind != LoopKind::kParallel) break;
    loops.push_back(loop);
    block = &loop->body;
  }
  return loops;
}

Dim task_count(const Function& function) {
  Dim count = 1;
  for (const For* loop : parallel_loops(function)) count *= loop->index.extent();
  return count;
}

Dim scratch_bytes(const Array& array) {
  const Dim bytes = array.type.bytes();
  const bool small = bytes.is_constant() && bytes.value() <= kMaxStackBytes;
  if (small || array.memory != Array::Memory::kScratch) return 0;
  return ceil_div(bytes, kAlignment) * kAlignment;
}

Dim scratch_bytes(const Block& block) {
  Dim most;
  for (const Stmt& stmt : block) {
    const Dim bytes = match(
        stmt.form, [](const Store&) { return Dim(); }, [](const Prefetch&) { return Dim(); },
        [](const Barrier&) { return Dim(); }, [](const Invoke&) { return Dim(); },
        [](const If& s) { return max(scratch_bytes(s.then), scratch_bytes(s.otherwise)); },
        [](const Allocate& s) { return scratch_bytes(*s.buffer) + scratch_bytes(s.body); },
        [](const Bind& s) {
          const auto [least, most] = s.symbol.range();
          return interval_of(scratch_bytes(s.body), {{s.symbol, {least, most}}}).hi;
        },
        [](const auto& s) { return scratch_bytes(s.body); });
    most = max(most, bytes);
  }
  return most;
}

}  // namespace cinter::loop
