#include "codegen/source/statements.h"

#include <algorithm>
#include <span>
#include <vector>

#include <fmt/format.h>

#include "base/error.h"
#include "codegen/source/ptx.h"
#include "loop/polling.h"

namespace cinter::source_backend {
namespace {

using loop::Expr;
using Memory = loop::Array::Memory;

/// What `s` leaves in its element, with the combiner spelled out.
Expr stored_value(const loop::Store& s) {
  if (!s.combiner) return s.value;
  const Expr old = loop::load(s.buffer, {s.index});
  const auto* root = s.value.as<loop::Apply>();
  if (s.contracts && is_float(old.dtype()) && root && root->op == ScalarOp::kMul)
    return loop::apply(ScalarOp::kFma, {s.value.operand(0), s.value.operand(1), old});
  return loop::apply(*s.combiner, {s.value, old});
}

bool is_async_copy(const loop::Stmt& stmt) {
  const auto* loop = stmt.as<loop::For>();
  if (loop == nullptr || loop->kind != loop::LoopKind::kVector) return false;
  const loop::Store& store = *loop->body.front().as<loop::Store>();
  return store.buffer->memory == Memory::kShared &&
         store.value.as<loop::Load>()->buffer->memory == Memory::kGlobal;
}

}  // namespace

void Statements::print_task(const loop::Function& function, const Symbol& task) {
  const std::vector<const loop::For*> grid = parallel_loops(function);
  print_task(grid, task, grid.empty() ? function.body : grid.back()->body);
}

/// Takes `task` apart into the indices of `grid`, of which the last runs fastest.
void Statements::print_task(std::span<const loop::For* const> grid, const Dim& task,
                            const loop::Block& body) {
  if (grid.empty()) return print(body);
  const Symbol& index = grid.back()->index;
  values.bind(index, values.index(grid.size() == 1 ? task : mod(task, index.extent())), [&] {
    print_task(grid.first(grid.size() - 1), floor_div(task, index.extent()), body);
  });
}

void Statements::print(const loop::Block& block) {
  for (const loop::Stmt& stmt : block) std::visit([&](const auto& s) { print(s); }, stmt.form);
}

void Statements::print(const loop::Store& s) {
  const loop::Array* buffer = s.buffer.get();
  const Code value = values.root(stored_value(s));
  const Code index = values.index(s.index);
  if (buffer->memory == Memory::kGlobal && !prelude_.dialect.is_gpu()) {
    lines.add("{};", prelude_.store(buffer->type.dtype, {names.use(buffer)}, index, value).text);
  } else {
    lines.add("{}[{}] = {};", names.of(buffer), index.text, value.text);
  }
}

/// On a CPU, unrolling and vectorising are left to the C compiler.
void Statements::print(const loop::For& s) {
  ensure(s.kind != loop::LoopKind::kParallel, "a parallel loop is not outermost");
  if (prelude_.dialect.is_gpu()) {
    if (s.kind == loop::LoopKind::kVector && (prelude_.dialect.has_ptx || !is_async_copy({s})))
      return print_wide_copy(s);
    if (s.kind == loop::LoopKind::kThread) {
      thread_ = s.index;
      loop::Block body = s.body;
      visit(body, [&](const loop::Stmt& stmt) { copies_async_ |= is_async_copy(stmt); });
      return values.bind(s.index, {std::string(prelude_.dialect.thread)}, [&] { print(body); });
    }
    if (s.kind == loop::LoopKind::kUnrolled) lines.add("#pragma unroll");
  }
  const Code extent = values.index(s.index.extent());
  lines.block(fmt::format("for ({0} {1} = 0; {1} < {2}; ++{1})", values.index_type(),
                          names.declare(s.index.atom().get(), 'i'), extent.text),
              [&] {
                print(s.body);
                if (!prelude_.dialect.is_gpu() && loop::polling_interval(s))
                  lines.add("if (call->stop && *call->stop) return;");
              });
}

/// The only vector loop that `map_to_gpu` leaves: a copy between memory and a few registers, or
/// from global to shared memory.
void Statements::print_wide_copy(const loop::For& s) {
  const loop::Store& store = *s.body.front().as<loop::Store>();
  const loop::Load& load = *store.value.as<loop::Load>();
  if (is_async_copy({s})) {
    const auto address = [&](const loop::Buffer& array, const Dim& index) {
      return Code{fmt::format("{} + {}", names.use(array.get()),
                              values.index(substitute(index, {{s.index, 0}})).enclosed())};
    };
    return lines.add("{};", ptx::copy_async(prelude_, address(store.buffer, store.index),
                                            address(load.buffer, load.indices.front()))
                                .text);
  }
  const bool reads = store.buffer->memory == Memory::kRegisters;
  const loop::Array& far = *(reads ? load.buffer : store.buffer);
  const std::string near = names.use((reads ? store.buffer : load.buffer).get());
  const std::string pack = prelude_.pack(far.type.dtype, s.width);
  const Dialect& dialect = prelude_.dialect;
  const std::string place = fmt::format(
      "*({}{}{} *)({} + {})", far.memory == Memory::kShared ? dialect.shared : dialect.global,
      reads ? "const " : "", pack, names.use(&far),
      values.index(substitute(reads ? load.indices.front() : store.index, {{s.index, 0}}))
          .enclosed());

  std::vector<std::string> lanes;
  const std::string whole = names.fresh('t');
  for (int lane = 0; lane < s.width; ++lane) {
    lanes.push_back(reads ? fmt::format("{0}[{1}] = {2}.x[{1}];", near, lane, whole)
                          : fmt::format("{}[{}]", near, lane));
  }
  if (reads) {
    lines.add("const {} {} = {};", pack, whole, place);
    lines.add("{}", fmt::join(lanes, " "));
  } else {
    lines.add("const {} {} = {{{{{}}}}};", pack, whole, fmt::join(lanes, ", "));
    lines.add("{} = {};", place, whole);
  }
}

void Statements::print(const loop::If& s) {
  lines.add("if ({} >= 0) {{", values.index(s.index).text);
  lines.indented([&] { print(s.then); });
  if (s.otherwise.empty()) return lines.add("}}");
  lines.block("} else", [&] { print(s.otherwise); });
}

void Statements::print(const loop::Allocate& s) {
  const Type& type = s.buffer->type;
  if (s.buffer->memory == Memory::kShared) return print(s.body);  // Declared at the kernel's top.
  const std::string name = names.declare(s.buffer.get(), 'a');
  const Dim start = scratch_used_;
  if (const Dim bytes = scratch_bytes(*s.buffer); bytes != 0) {
    lines.add("{0}{1} *const {2} = ({0}{1} *)({3} + {4});", prelude_.dialect.global,
              stored_type_name(type.dtype), name, scratch_, values.index(start).enclosed());
    scratch_used_ += bytes;
  } else {
    // C has no empty array. The zeros are for compilers, which can't tell that loops fill it.
    lines.add("{} {}[{}] = {{0}};", stored_type_name(type.dtype), name,
              std::max<int64_t>(type.size().value(), 1));
  }
  print(s.body);
  values.discard_if_unused(s.buffer.get());
  scratch_used_ = start;
}

void Statements::print(const loop::Bind& s) {
  values.bind(s.symbol, values.root(s.value), [&] { print(s.body); });
}

void Statements::print(const loop::Barrier& /*s*/) {
  if (copies_async_ && prelude_.dialect.has_ptx) lines.add("{};", ptx::await_copies(prelude_).text);
  if (prelude_.dialect.is_gpu()) lines.add("{};", prelude_.dialect.barrier);
}

void Statements::print(const loop::Mma& s) {
  if (!thread_ || !prelude_.dialect.has_ptx) return print(s.body);
  const auto element = [&](const loop::Buffer& array, const Dim& index) {
    return fmt::format("{}[{}]", names.use(array.get()), values.index(index).text);
  };
  lines.add("{};", ptx::mma(prelude_, loop::fragments_of(s, *thread_).value(), element).text);
}

void Statements::print(const loop::Invoke& /*s*/) { internal_error("a call was not outlined"); }

}  // namespace cinter::source_backend
