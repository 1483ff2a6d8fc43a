#include "graph/op.h"

#include <algorithm>

#include "base/overloaded.h"

namespace cinter {

Dim op::Window::places(const Dim& length) const {
  const Dim dilated = input_dilation == 1 ? length : max((length - 1) * input_dilation + 1, 0);
  const Dim span = Dim(size - 1) * dilation + 1;
  return floor_div(dilated + low + high - span, stride) + 1;
}

std::string_view name_of(const Op& op) {
  return match(
      op, [](const op::Elementwise& o) { return info(o.op).name; },
      [](const auto& o) { return FactsOf<decltype(o)>::kName; });
}

OpKind kind_of(const Op& op) {
  return std::visit([](const auto& o) { return FactsOf<decltype(o)>::kKind; }, op);
}

bool has_symbols(const Op& op) {
  if (std::holds_alternative<op::ReduceTuple>(op)) return false;
  const Overloaded is_symbolic{
      [](Field<const Dim> field) { return !field.value.is_constant(); },
      [](Field<const Shape> field) { return !is_static(field.value); },
      [](Field<const std::vector<op::Window>> field) {
        return std::ranges::any_of(field.value,
                                   [](const op::Window& w) { return !is_static({w.low, w.high}); });
      },
      [](Field<const Region> /*field*/) { return true; }, [](auto /*field*/) { return false; }};
  const auto any = [&](auto... fields) { return (is_symbolic(fields) || ...); };
  return std::visit([&](const auto& o) { return std::apply(any, fields_of(o)); }, op);
}

std::vector<Symbol> bound_by(const Op& op) {
  std::vector<Symbol> symbols;
  const auto add = [&](const std::vector<op::Varying>& axes) {
    for (const op::Varying& axis : axes) symbols.push_back(axis.size);
  };
  match(
      op, [&](const op::BindSize& o) { symbols = {o.symbol}; },
      [&](const op::If& o) { add(o.varying); },
      [&](const op::While& o) {
        symbols = o.stacked;
        add(o.varying);
      },
      [](const auto&) {});
  return symbols;
}

std::vector<Region*> regions_of(Op& op) {
  std::vector<Region*> regions;
  if (std::holds_alternative<op::ReduceTuple>(op)) return regions;
  const Overloaded collect{[&](Field<Region> field) { regions.push_back(&field.value); },
                           [](auto) {}};
  std::visit([&](auto& o) { std::apply([&](auto... f) { (collect(f), ...); }, fields_of(o)); }, op);
  return regions;
}

}  // namespace cinter
