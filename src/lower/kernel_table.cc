#include "lower/kernel_table.h"

#include <algorithm>
#include <numeric>
#include <set>

#include <fmt/format.h>

#include "base/dim_bounds.h"
#include "base/error.h"
#include "base/watch.h"
#include "cinter/builder.h"
#include "fusion/border.h"
#include "fusion/open_starts.h"
#include "graph/text.h"
#include "graph/views.h"
#include "loop/gpu_mapping.h"
#include "lower/append.h"
#include "lower/border.h"
#include "lower/tuning_key.h"

namespace cinter::lower {
namespace {

/// A name for people to read, from the ops that do the most.
std::string kernel_name(const Program& group, std::size_t number) {
  constexpr std::size_t kMostOps = 4;
  std::vector<std::string_view> ops;
  for (const Node& node : group.nodes) {
    const bool is_minor =
        is_view(node) || (kind_of(node.op) == OpKind::kSource && group.nodes.size() > 1);
    if (!is_minor && std::ranges::count(ops, name_of(node.op)) == 0)
      ops.push_back(name_of(node.op));
  }
  if (ops.empty()) ops.emplace_back("copy");
  ops.resize(std::min(ops.size(), kMostOps));
  return fmt::format("k{}_{}", number, fmt::join(ops, "_"));
}

/// Whether `function` uses nothing but what `original` is given and what it makes itself.
bool is_closed(loop::Function function, const loop::Function& original) {
  std::set<loop::Buffer> arrays(original.buffers.begin(), original.buffers.end());
  std::set<Symbol> symbols(original.sizes.begin(), original.sizes.end());
  bool closed = function.buffers == original.buffers;
  visit(function.body, [&](const loop::Stmt& stmt) {
    if (const auto* s = stmt.as<loop::Allocate>()) arrays.insert(s->buffer);
    if (const auto* s = stmt.as<loop::For>()) symbols.insert(s->index);
    if (const auto* s = stmt.as<loop::Bind>()) symbols.insert(s->symbol);
    if (const auto* s = stmt.as<loop::Store>()) closed &= arrays.contains(s->buffer);
    if (const auto* s = stmt.as<loop::Prefetch>()) closed &= arrays.contains(s->buffer);
    closed &= !stmt.as<loop::Invoke>();
  });
  visit_expressions(function.body, [&](const loop::Expr& expr) {
    if (const auto* e = expr.as<loop::Let>()) symbols.insert(e->symbol);
    if (const auto* e = expr.as<loop::Sum>()) symbols.insert(e->index);
    if (const auto* e = expr.as<loop::Load>()) closed &= arrays.contains(e->buffer);
  });
  visit_indices(function.body, [&](const Dim& index) {
    closed &= std::ranges::includes(symbols, symbols_in(index));
  });
  return closed;
}

loop::Function run_pass(const LoopPass& pass, const loop::Function& function) {
  loop::Function result = pass.run(function);
  if (!is_closed(result, function)) {
    fail(
        "the loop pass for '{}' changed its kernel's buffers or sizes, or uses an array or an "
        "index "
        "that the kernel lacks",
        fmt::join(pass.nodes, "', '"));
  }
  result.name = function.name;
  result.sizes = function.sizes;
  return result;
}

/// Makes a size argument of where each view starts, and of each open extent, so that kernels which
/// differ only in those are one. Gives the text of what is left.
std::string generalize(fusion::Views& views, std::vector<Symbol>& symbols, Shape& values) {
  const auto argument = [&](const char* name, const Dim& value, int64_t most) {
    values.push_back(value);
    return symbols.emplace_back(name, Range{0, most});
  };
  std::string text;
  for (fusion::View& view : views) {
    for (auto& [axis, start, extent] : view.cuts) {
      // A GPU's vector accesses must be seen to be aligned.
      constexpr int64_t kWidestAccess = 16;
      const int64_t step = start.is_constant() ? std::gcd(start.value(), kWidestAccess) : 1;
      const int64_t most = range_of(extent).hi;
      text += fmt::format("{} {} {} {},", axis, start == 0 ? 0 : step, extent.is_constant(), most);
      if (start != 0) start = argument("start", floor_div(start, step), most / step) * step;
      if (!extent.is_constant()) extent = argument("extent", extent, most);
    }
    text += ';';
  }
  return text.find(',') == std::string::npos ? "" : text;
}

std::vector<std::string> fault_sites_of(const Program& group) {
  std::vector<std::string> sites;
  for (std::size_t site = 0; site < group.nodes.size(); ++site) {
    const Node& node = group.nodes[site];
    if (!node.as<op::Gather>() && !node.as<op::Scatter>()) continue;
    sites.resize(site);
    sites.push_back(fmt::format("node '{}' ({})", node.source, name_of(node.op)));
  }
  return sites;
}

}  // namespace

KernelTable::Launches KernelTable::launch(const Program& group, bool prepares,
                                          fusion::Views views) {
  checkpoint();
  const std::vector<std::string> sources = sources_of(group);
  const auto is_here = [&](const std::string& node) {
    return !prepares && std::ranges::count(sources, node) > 0;
  };
  std::vector<std::size_t> passes;
  for (std::size_t i = 0; i < passes_.size(); ++i) {
    if (std::ranges::all_of(passes_[i].nodes, is_here)) passes.push_back(i);
  }

  const std::optional<fusion::OpenStarts> open = as_a_repeat(group);
  const Program& body = open ? open->group : group;
  std::vector<Symbol> symbols = symbols_in(body);
  Shape values;
  for (const Symbol& symbol : symbols)
    values.push_back(open ? substitute(symbol, open->starts) : symbol);
  const std::string text =
      to_string(body, {.anonymous = true}) + generalize(views, symbols, values);
  const auto [entry, added] =
      groups_.try_emplace(fmt::format("{}{}", text, fmt::join(passes, " ")), symbols);
  LoweredGroup& lowered = entry->second;
  if (added) {
    auto [kernels, temporaries] = lower_group(body, target_, kernel_name(group, kernels_.size()),
                                              tuned_choices(group, target_.tuning), views);
    for (Kernel& kernel : kernels) {
      kernel.key = tuning_key(group);
      for (const std::size_t i : passes) {
        kernel.function = run_pass(passes_[i], kernel.function);
        applied_[i] = true;
      }
      lowered.kernels.push_back(add(std::move(kernel)));
    }
    lowered.temporaries = std::move(temporaries);
  }
  launched_[&group] = lowered.kernels.back();
  Substitution renamed;
  for (std::size_t i = 0; i < symbols.size(); ++i) renamed.emplace(lowered.symbols[i], values[i]);

  Launches result;
  for (const int number : lowered.kernels) {
    plan::Launch& next = result.launches.emplace_back(launch(number, renamed));
    next.sources = sources;
    next.fault_sites = fault_sites_of(group);
  }
  for (const Type& type : lowered.temporaries)
    result.temporaries.push_back({type.dtype, {substitute(type.size(), renamed)}});
  return result;
}

std::optional<fusion::OpenStarts> KernelTable::as_a_repeat(const Program& group) {
  // A GPU's vector accesses must be seen to be aligned.
  std::optional<fusion::OpenStarts> open =
      target_.gpu ? std::nullopt : fusion::with_open_starts(group);
  if (!open) return std::nullopt;
  Shape starts;
  for (const auto& [symbol, start] : open->starts) starts.push_back(start);
  const auto first = starts_.emplace(to_string(open->group, {.anonymous = true}), starts).first;
  return first->second == starts ? std::nullopt : std::move(open);
}

plan::Launch KernelTable::launch_copy(const Type& type, const fusion::View& from,
                                      const fusion::View& to) {
  Builder builder;
  builder.output("", builder.input("", type));
  return launch(std::move(builder).build(), /*prepares=*/true, {from, to}).launches.front();
}

plan::Launch KernelTable::launch(const loop::Outline::Launch& part, const Substitution& sizes) {
  const loop::Function& function = *part.kernel;
  // Its author asked for threads, so every task is worth sharing.
  constexpr int64_t kWorkInTask = 4096;
  if (!parts_.contains(&function))
    parts_.emplace(&function, add({function, task_count(function) * kWorkInTask}));
  Substitution own;
  for (const Symbol& size : function.sizes)
    own.emplace(size, substitute(part.sizes[own.size()], sizes));

  plan::Launch result = launch(parts_.at(&function), own);
  visit_expressions(function.body, [&](const loop::Expr& expr) {
    const auto* check = expr.as<loop::CheckedIndex>();
    if (check && check->site >= std::ssize(result.fault_sites))
      result.fault_sites.resize(check->site + 1, fmt::format("kernel '{}'", function.name));
  });
  return result;
}

plan::Launch KernelTable::launch_append(const op::Append& o, const Type& past, const Type& more,
                                        const Dim& held, const Dim& capacity) {
  if (!appends_.contains(past.dtype)) {
    const std::string name = fmt::format("k{}_append", kernels_.size());
    appends_.emplace(past.dtype, add(lower_append(past.dtype, target_, name)));
  }
  const int number = appends_.at(past.dtype);
  const std::span<const Dim> shape = past.shape;
  const Dim step = product(shape.subspan(o.axis + 1));
  return launch_with(number, {product(shape.first(o.axis)), step, held * step, shape[o.axis] * step,
                              more.shape[o.axis] * step, o.length * step, capacity * step});
}

std::vector<plan::Launch> KernelTable::launch_border(const Program& group) {
  const auto [pad, fill] = fusion::as_border(group).value();
  const auto [entry, added] = borders_.try_emplace({fill.dtype(), fill.bits()});
  if (added)
    entry->second = add(lower_border(fill, target_, fmt::format("k{}_border", kernels_.size())));
  launched_[&group] = entry->second;
  const std::span<const Dim> shape = group.type(group.outputs[0].value).shape;
  std::vector<plan::Launch> launches;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const Dim& low = pad->low[axis];
    const Dim& high = pad->high[axis];
    if (low == 0 && high == 0) continue;
    const Dim step = product(shape.subspan(axis + 1));
    const Shape sizes = {product(shape.first(axis)), low * step, (shape[axis] - low - high) * step,
                         high * step};
    launches.emplace_back(launch_with(entry->second, sizes)).sources = sources_of(group);
  }
  return launches;
}

plan::Launch KernelTable::launch_with(int number, const Shape& sizes) const {
  Substitution own;
  for (const Symbol& size : kernels_[number].function.sizes) own.emplace(size, sizes[own.size()]);
  return launch(number, own);
}

const loop::Outline& KernelTable::outline(const loop::Function& function) {
  const auto [entry, added] = outlines_.try_emplace(&function);
  if (added)
    entry->second = loop::outline(function, fmt::format("k{}_{}_", kernels_.size(), function.name));
  return entry->second;
}

std::vector<Kernel> KernelTable::finish() && {
  for (std::size_t i = 0; i < passes_.size(); ++i) {
    if (applied_[i]) continue;
    fail("no kernel has ops from '{}', so their loop pass has nothing to run on",
         fmt::join(passes_[i].nodes, "' and '"));
  }
  return std::move(kernels_);
}

int KernelTable::add(Kernel kernel) {
  if (target_.gpu)
    kernel.function = loop::map_to_gpu(std::move(kernel.function), target_.gpu->device);
  kernels_.push_back(std::move(kernel));
  return static_cast<int>(kernels_.size()) - 1;
}

plan::Launch KernelTable::launch(int number, const Substitution& sizes) const {
  const auto& [function, work, key] = kernels_[number];
  plan::Launch launch;
  launch.kernel = number;
  for (const Symbol& size : function.sizes) launch.sizes.push_back(substitute(size, sizes));
  launch.tasks = substitute(task_count(function), sizes);
  launch.threads = target_.gpu ? loop::threads_in_block(function) : 0;
  launch.scratch_bytes = substitute(scratch_bytes(function.body), sizes);
  launch.work = substitute(work, sizes);
  return launch;
}

}  // namespace cinter::lower
