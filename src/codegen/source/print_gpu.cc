#include <algorithm>
#include <set>
#include <vector>

#include <fmt/format.h>

#include "base/dim_bounds.h"
#include "base/error.h"
#include "codegen/source/print.h"
#include "codegen/source/statements.h"
#include "loop/gpu_mapping.h"
#include "loop/legalize.h"

namespace cinter::source_backend {
namespace {

/// Whether no partial result of `index` comes near the end of 32 bits.
bool is_narrow(const Dim& index) {
  constexpr double kLimit = 1 << 30;
  double most = std::abs(static_cast<double>(index.offset()));
  for (const Term& term : index.terms()) {
    double product = std::abs(static_cast<double>(term.coefficient));
    for (const AtomPtr& atom : term.factors) {
      if (!is_narrow(atom->a) || !is_narrow(atom->b)) return false;
      product *= std::max(
          {1.0, -static_cast<double>(atom->range.lo), static_cast<double>(atom->range.hi)});
    }
    most += product;
  }
  return most < kLimit;
}

/// A GPU's registers have 32 bits, so wider arithmetic takes several instructions.
DType index_dtype(const loop::Function& kernel) {
  bool narrow = is_narrow(task_count(kernel)) && is_narrow(scratch_bytes(kernel.body));
  visit_indices(kernel.body, [&](const Dim& index) { narrow &= is_narrow(index); });
  return narrow ? DType::kI32 : DType::kI64;
}

void expect_no_doubles(const loop::Function& kernel, const DeviceInfo& device) {
  visit_expressions(kernel.body, [&](const loop::Expr& expr) {
    if (expr.dtype() != DType::kF64) return;
    throw Error(fmt::format("the kernel '{}' computes in f64, which the device '{}' lacks",
                            kernel.name, device.name),
                Error::Kind::kResources);
  });
}

std::string print_kernel(loop::Function kernel, Prelude& prelude) {
  const Dialect& dialect = prelude.dialect;
  Statements out(prelude, index_dtype(kernel), "scratch");
  std::set<loop::Buffer> written;
  std::vector<loop::Buffer> shared;
  bool has_barrier = false;
  visit(kernel.body, [&](const loop::Stmt& stmt) {
    has_barrier |= stmt.as<loop::Barrier>() != nullptr;
    if (const auto* store = stmt.as<loop::Store>()) written.insert(store->buffer);
    const auto* allocation = stmt.as<loop::Allocate>();
    if (allocation && allocation->buffer->memory == loop::Array::Memory::kShared)
      shared.push_back(allocation->buffer);
  });

  std::vector<std::string> parameters;
  std::vector<std::string> pointers;
  // `restrict` promises that nothing else writes there, and another thread counts. A compiler may
  // then move the access past a barrier.
  const auto take = [&](const std::string& type, const std::string& name, bool is_restricted) {
    if (!dialect.is_opencl) {
      return parameters.push_back(
          fmt::format("{} *{}{}", type, is_restricted ? "__restrict__ " : "", name));
    }
    parameters.push_back(fmt::format("__global char *{0}_object, int64_t {0}_offset", name));
    pointers.push_back(
        fmt::format("__global {0} *{2}{1} = (__global {0} *)({1}_object + {1}_offset);", type, name,
                    is_restricted ? "restrict " : ""));
  };
  for (const loop::Buffer& buffer : kernel.buffers) {
    const bool is_written = written.contains(buffer);
    take((is_written ? "" : "const ") + stored_type_name(buffer->type.dtype),
         out.names.declare(buffer.get(), 'b'), !is_written || !has_barrier);
  }
  take("char", "all_scratch", false);
  take("int64_t", "fault", false);
  for (const Symbol& size : kernel.sizes)
    parameters.push_back("int64_t " + out.names.declare(size.atom().get(), 'n'));

  const std::string head = fmt::format(
      "{} {}(\n    {})", fmt::format(fmt::runtime(dialect.kernel), threads_in_block(kernel)),
      kernel.name, fmt::join(parameters, ",\n    "));
  out.lines.block(head, [&] {
    for (const std::string& pointer : pointers) out.lines.add("{}", pointer);
    for (const loop::Buffer& buffer : shared) {
      out.lines.add("{}{} {}[{}] __attribute__((aligned(16)));", dialect.declare_shared,
                    stored_type_name(buffer->type.dtype), out.names.declare(buffer.get(), 's'),
                    std::max<int64_t>(buffer->type.size().value(), 1));
    }
    if (const Dim bytes = scratch_bytes(kernel.body); bytes != 0) {
      out.lines.add("{}char *const scratch = all_scratch + (int64_t){} * {};", dialect.global,
                    dialect.block, out.values.index(bytes).enclosed());
    }
    const Symbol task = Symbol::index("task", task_count(kernel));
    out.lines.block(
        fmt::format("for ({0} {1} = {2}; {1} < {3}; {1} += {4})", out.values.index_type(),
                    out.names.declare(task.atom().get(), 'i'), dialect.block,
                    out.values.index(task.extent()).text, dialect.blocks),
        [&] { out.print_task(kernel, task); });
  });
  return out.lines.text();
}

}  // namespace

std::string print_gpu(std::span<const loop::Function> kernels, const DeviceInfo& device) {
  const Dialect dialect = gpu_dialect(device);
  Prelude prelude(dialect);
  std::string definitions;
  for (const loop::Function& kernel : kernels) {
    const loop::Function legal = legalize(kernel, device);
    if (!device.has_doubles) expect_no_doubles(legal, device);
    definitions += "\n" + print_kernel(legal, prelude);
  }
  return prelude.text() + definitions;
}

}  // namespace cinter::source_backend
