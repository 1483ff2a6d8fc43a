// Moves an array that no two threads share into each thread's registers. Every access must be one
// fixed function of the thread id, plus an offset that is constant after unrolling. The offsets are
// then renumbered densely.
//
//     acc[thread + 32 * i], with 32 threads and i < 4 unrolled  =>  acc[i], of 4 elements

#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "base/dim_bounds.h"
#include "loop/gpu_mapping.h"

namespace cinter::loop {
namespace {

/// The most 4-byte registers for one array. A thread has 255 in all.
constexpr int64_t kMostRegisters = 128;

/// The terms of `index` that mention `thread`.
Dim thread_part(const Dim& index, const Symbol& thread) {
  std::vector<Term> terms;
  for (const Term& term : index.terms()) {
    if (depends_on(Dim({term}, 0), thread)) terms.push_back(term);
  }
  return {std::move(terms), 0};
}

/// Adds each value that `index` takes, if its symbols are all in `unrolled` and the values are few.
bool enumerate(const Dim& index, const std::map<Symbol, int64_t>& unrolled,
               std::set<int64_t>& values) {
  if (index.is_constant()) {
    values.insert(index.value());
    return index.value() >= 0 && std::ssize(values) <= kMostRegisters;
  }
  const Symbol symbol = symbols_in(index).back();
  if (!unrolled.contains(symbol)) return false;
  for (int64_t i = 0; i < unrolled.at(symbol); ++i) {
    if (!enumerate(substitute(index, {{symbol, i}}), unrolled, values)) return false;
  }
  return true;
}

/// `index = quotient * stride + remainder` becomes `quotient * used + remainder`.
struct Squeeze {
  int64_t stride;
  int64_t used;

  [[nodiscard]] Dim operator()(const Dim& index) const {
    return floor_div(index, stride) * (used - stride) + index;
  }
};

/// Closes the gaps that other threads' elements leave among `offsets`.
std::vector<Squeeze> close_gaps(std::set<int64_t>& offsets) {
  std::vector<Squeeze> squeezes;
  while (true) {
    int64_t dense = 0;
    while (offsets.contains(dense)) ++dense;
    const auto next = offsets.upper_bound(dense);
    if (next == offsets.end()) return squeezes;
    Squeeze squeeze{*next, 0};
    for (const int64_t offset : offsets)
      squeeze.used = std::max(squeeze.used, offset % squeeze.stride + 1);
    if (squeeze.used == squeeze.stride) return squeezes;
    std::set<int64_t> closer;
    for (const int64_t offset : offsets) closer.insert(squeeze(offset).value());
    offsets = std::move(closer);
    squeezes.push_back(squeeze);
  }
}

}  // namespace

Buffer privatize(const Buffer& array, const Symbol& thread, Block& body) {
  std::map<Symbol, int64_t> unrolled;
  visit(body, [&](const Stmt& stmt) {
    const auto* loop = stmt.as<For>();
    if (loop && (loop->kind == LoopKind::kUnrolled || loop->kind == LoopKind::kVector))
      unrolled.emplace(loop->index, most_iterations(*loop));
  });

  // Every access must be one function of the thread, plus an offset that unrolling makes constant.
  std::optional<Dim> start;
  std::set<int64_t> offsets;
  bool is_private = true;
  const auto note = [&](const Buffer& buffer, const Dim& index) {
    if (buffer != array || !is_private) return;
    const Dim own = thread_part(index, thread);
    is_private = start.value_or(own) == own && symbols_in(own).size() <= 1 &&
                 enumerate(index - own, unrolled, offsets);
    start = own;
  };
  visit_expressions(body, [&](const Expr& expr) {
    if (const auto* read = expr.as<Load>()) note(read->buffer, read->indices.front());
  });
  visit(body, [&](const Stmt& stmt) {
    if (const auto* store = stmt.as<Store>()) note(store->buffer, store->index);
  });
  if (!is_private || !start) return nullptr;

  std::set<int64_t> elements;
  for (int64_t t = 0; t < thread.extent().value(); ++t) {
    const int64_t first = evaluate(*start, {{thread, t}});
    for (const int64_t offset : offsets) {
      if (!elements.insert(first + offset).second) return nullptr;
    }
  }

  const std::vector<Squeeze> squeezes = close_gaps(offsets);
  const Type type{array->type.dtype, {*offsets.rbegin() + 1}};
  if (type.bytes().value() > 4 * kMostRegisters) return nullptr;
  auto registers = std::make_shared<const Array>(array->name, type, Array::Memory::kRegisters);
  replace_array(body, array, registers, [&](const Dim& index) {
    Dim offset = index - *start;
    for (const Squeeze& squeeze : squeezes) offset = squeeze(offset);
    return offset;
  });
  return registers;
}

}  // namespace cinter::loop
