#include "lower/group_formulas.h"

#include <ranges>
#include <utility>

#include <fmt/format.h>

#include "graph/views.h"
#include "lower/loops.h"
#include "schedule/tensor_expr.h"

namespace cinter::lower {

GroupFormulas::GroupFormulas(const Program& group, fusion::Views views) : Formulas(group) {
  views.resize(group.inputs.size() + 1);
  const auto argument = [&](std::string_view role, ValueId value) {
    const Shape base = views[arguments_.size()].base_of(shape(value));
    arguments_.push_back(te::placeholder(fmt::format("{}{}", role, arguments_.size()),
                                         {group.type(value).dtype, {product(base)}}));
    return base;
  };
  for (const Program::Named& input : group.inputs) {
    const fusion::View& view = views[arguments_.size()];
    const Shape base = argument("in", input.value);
    read_as(input.value, [view, base, buffer = arguments_.back()](const Indices& place) {
      return at(buffer, flatten(view.in_base(place), base));
    });
  }
  argument("out", group.outputs[0].value);
  result_view_ = views.back();
}

loop::Block GroupFormulas::write(Indices place, const loop::Expr& value) const {
  std::vector<const Node*> views;
  for (const Node* node = group_.producer(group_.outputs[0].value); is_view(*node);
       node = group_.producer(node->operands[0]))
    views.push_back(node);
  for (const Node* view : std::views::reverse(views)) {
    const Indices before = std::exchange(place, {});
    if (const auto* transpose = view->as<op::Transpose>()) {
      for (const int axis : transpose->permutation) place.push_back(before[axis]);
    } else {
      place = reshape_indices(before, shape(view->operands[0]), shape(view->results[0]));
    }
  }
  const Shape base = result_view_.base_of(shape(group_.outputs[0].value));
  return assign(arguments_.back(), flatten(result_view_.in_base(place), base), value);
}

loop::Buffer GroupFormulas::add_temporary(std::string name, DType dtype, const Dim& size) {
  kernels_.temporaries.push_back({dtype, {size}});
  return *arguments_.insert(arguments_.end() - 1,
                            te::placeholder(std::move(name), {dtype, {size}}));
}

void GroupFormulas::add_kernel(std::string name, loop::Block body, const Dim& work) {
  loop::Function function{.name = std::move(name),
                          .buffers = arguments_,
                          .sizes = sizes_in(body),
                          .body = std::move(body)};
  if (task_count(function) != 0) kernels_.kernels.push_back({std::move(function), work});
}

}  // namespace cinter::lower
