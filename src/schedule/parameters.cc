// The public `lower`: checks the parameter list that the user gave, and binds the outputs to it.

#include <algorithm>
#include <set>
#include <utility>

#include "base/error.h"
#include "schedule/lower.h"

namespace cinter::te {
namespace {

/// Binds each computed tensor among `tensors` to itself, and gives the buffers that are written.
std::set<Buffer> bind_outputs(Schedule& schedule, const std::vector<Tensor>& tensors) {
  for (const Tensor& tensor : tensors) {
    if (!tensor->body && !tensor->call) continue;
    const auto& binding = nest_of(schedule[tensor]).binding;
    if (binding && tensor != binding->buffer)
      fail("'{}' is bound to '{}', so pass that", tensor->name, binding->buffer->name);
    schedule[tensor].bind(tensor);
  }
  for (const Tensor& result : schedule.results()) {
    if (!nest_of(schedule[result]).binding) fail("the result '{}' is no parameter", result->name);
  }
  std::set<Buffer> written;
  for (const Stage& stage : schedule.stages()) {
    const Nest& nest = nest_of(stage);
    if (!nest.binding) continue;
    const Buffer& buffer = nest.binding->buffer;
    if (!written.insert(buffer).second) fail("two tensors are bound to '{}'", buffer->name);
    for (const Stage& other : schedule.stages()) {
      if (nest.tensor != buffer && nest_of(other).reads_from(buffer))
        fail("'{}' reads '{}', which '{}' overwrites", nest_of(other).name, buffer->name,
             nest.name);
    }
  }
  return written;
}

loop::Function lower_checked(Schedule& schedule, const std::string& name,
                             const std::vector<Parameter>& parameters) {
  if (!is_identifier(name)) fail("its name must be a C identifier");
  std::vector<Tensor> tensors;
  for (const Parameter& parameter : parameters) {
    if (std::ranges::count(parameters, parameter) > 1) fail("a parameter is listed twice");
    if (const auto* tensor = std::get_if<Tensor>(&parameter)) tensors.push_back(*tensor);
  }
  const std::set<Buffer> written = bind_outputs(schedule, tensors);
  loop::Function function = lower_loops(schedule, name, {tensors.begin(), tensors.end()});

  std::set<Symbol> given;
  std::set<Symbol> needed(function.sizes.begin(), function.sizes.end());
  for (const Parameter& parameter : parameters) {
    if (const auto* size = std::get_if<Symbol>(&parameter)) {
      if (size->is_index()) fail("the index '{}' can't be a parameter", size->name());
      function.parameters.push_back({size->name(), {DType::kI64, {}}, false, *size});
      given.insert(*size);
      continue;
    }
    const auto& tensor = std::get<Tensor>(parameter);
    function.parameters.push_back({tensor->name, tensor->type, written.contains(tensor)});
    for (const Dim& extent : tensor->type.shape) {
      if (const std::optional<Symbol> size = as_symbol(extent)) given.insert(*size);
      for (const Symbol& size : symbols_in(extent)) needed.insert(size);
    }
  }
  for (const Symbol& size : needed) {
    if (!given.contains(size))
      fail("the size '{}' is no axis of a parameter, so it must be one itself", size.name());
  }
  function.sizes.assign(given.begin(), given.end());
  return function;
}

}  // namespace

loop::Function lower(Schedule& schedule, const std::string& name,
                     const std::vector<Parameter>& parameters) {
  return with_context(fmt::format("function '{}'", name),
                      [&] { return lower_checked(schedule, name, parameters); });
}

}  // namespace cinter::te
