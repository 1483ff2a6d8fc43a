#pragma once

#include <functional>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "loop/expr.h"

namespace cinter::loop {

inline constexpr int64_t kMaxThreadsInBlock = 1024;
/// Scratch of up to this size lives on a CPU's stack.
inline constexpr int64_t kMaxStackBytes = 2048;

/// The blocks directly inside `stmt`.
[[nodiscard]] std::vector<Block*> blocks_in(Stmt& stmt);

[[nodiscard]] int64_t most_iterations(const For& loop);

/// Has each access to `old` go to `array`, at what `index` makes of its place.
void replace_array(Block& block, const Buffer& old, const Buffer& array,
                   const std::function<Dim(const Dim&)>& index);

/// Calls `add` for each index, extent and size in `body`.
void visit_indices(Block body, const std::function<void(const Dim&)>& add);

/// The size symbols that `body` mentions and does not bind, oldest first.
[[nodiscard]] std::vector<Symbol> sizes_in(Block body);

/// The nested parallel loops at the top of `function`, outermost first.
[[nodiscard]] std::vector<const For*> parallel_loops(const Function& function);

[[nodiscard]] Dim task_count(const Function& function);

/// What an allocation takes of the thread's scratch. Small ones live on the stack and take none.
[[nodiscard]] Dim scratch_bytes(const Array& array);
/// The most that is in use at once.
[[nodiscard]] Dim scratch_bytes(const Block& block);

[[nodiscard]] std::set<Buffer> arrays_written_in(Block block);

[[nodiscard]] bool flushes_subnormals(Block block);

/// The bytes of the smallest buffer that is worth writing past a cache of `bytes`.
constexpr int64_t least_streamed(int64_t bytes) { return bytes / 3; }

/// Whether a kernel with these `arguments` moves so much that none would be left in a cache of
/// `bytes`.
[[nodiscard]] bool overflows(std::span<const Buffer> arguments, int64_t bytes);

/// The large buffers that such a `function` writes and never reads. Fetching their old contents
/// would be a waste.
[[nodiscard]] std::vector<Buffer> outputs_past(const Function& function, int64_t bytes);

/// Calls `visitor` for each node of each expression in `block`.
void visit_expressions(Block block, const std::function<void(const Expr&)>& visitor);

/// The ports of the tensors among a function's parameters that it writes, or else of the others.
[[nodiscard]] std::vector<Port> ports_of(const Function& function, bool outputs);

}  // namespace cinter::loop
