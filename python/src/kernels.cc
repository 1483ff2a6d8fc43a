// `cinter.te`: tensor expressions, and their schedules.

#include <array>

#include "base/overloaded.h"
#include "operators.h"

namespace cinter::python {
namespace {

using loop::Expr;
using Any = const Operand<Expr>&;
using Name = const std::string&;
using Symbols = OneOrMany<Symbol>;

// ---- Expressions ----

Expr expr_of(Any operand, DType dtype) {
  return match(
      operand, [](const Expr& x) { return x; },
      [&](const Scalar& number) { return loop::constant(exactly(number, dtype)); },
      [&](const DimObject& index) { return loop::cast(loop::index_value(index.dim), dtype); });
}

Expr expr_of(Any operand) { return expr_of(operand, common_dtype<Expr>({&operand, 1})); }

std::vector<Expr> exprs_of(const nb::args& operands) {
  std::vector<Expr> exprs;
  for (const nb::handle x : operands)
    exprs.push_back(expr_of(expect<Operand<Expr>>(x, "an operand", "an Expr or a number")));
  return exprs;
}

Expr elementwise(ScalarOp op, const std::vector<Operand<Expr>>& operands) {
  const int conditions = op == ScalarOp::kSelect ? 1 : 0;
  const DType dtype = common_dtype(std::span(operands).subspan(conditions));
  std::vector<Expr> exprs;
  for (Any x : operands)
    exprs.push_back(expr_of(x, std::ssize(exprs) < conditions ? DType::kBool : dtype));
  return loop::apply(op, std::move(exprs));
}

std::string_view op_of(const Expr& x) {
  // In the order of `Expr::Form`.
  constexpr auto kNames = std::to_array<std::string_view>(
      {"constant", "index", "non_negative", "", "cast", "bitcast", "load", "call", "variable",
       "choose", "checked_index", "let", "sum", "tuple", "field", "shuffle"});
  static_assert(kNames.size() == std::variant_size_v<Expr::Form>);
  const auto* apply = x.as<loop::Apply>();
  return apply ? info(apply->op).name : kNames[x.form().index()];
}

Expr rewritten(const Expr& root, const nb::callable& rule) {
  return loop::rewrite(root, [&](const Expr& x) { return replacement(x, rule(Expr(x))); });
}

void bind_expr(nb::module_& te) {
  nb::class_<Expr> type(te, "Expr", "The value of one element.");
  type.def_prop_ro("dtype", &Expr::dtype)
      .def_prop_ro("op", [](const Expr& x) { return to_str(op_of(x)); })
      .def_prop_ro("operands", &Expr::operands, nb::rv_policy::copy)
      .def_prop_ro(
          "value",
          [](const Expr& x) {
            const auto* constant = x.as<loop::Constant>();
            return constant ? std::optional(constant->value) : std::nullopt;
          },
          "That of a constant, and else None.")
      .def("rewrite", rewritten, "rule"_a,
           "Replaces each node, operands first, by rule(node), unless that is None.")
      .def("__repr__", [](const Expr& x) {
        return fmt::format("<Expr {}: {}>", op_of(x), name_of(x.dtype()));
      });

  nb::class_<Comparison, Expr>(te, "_Comparison").def("__bool__", [](const Comparison& x) {
    return x.of_forms;
  });

  // Before the others, so that of two indices the result is an index.
  te.def("minimum", [](const Dim& a, const Dim& b) { return min(a, b); }, "a"_a, "b"_a);
  te.def("maximum", [](const Dim& a, const Dim& b) { return max(a, b); }, "a"_a, "b"_a);
  def_elementwise(type, te, elementwise);
  def_both_ways(type, "__pow__", "__rpow__",
                [](Any a, Any b) { return elementwise(ScalarOp::kPow, {a, b}); });

  te.def(
      "cast", [](Any x, DType dtype) { return loop::cast(expr_of(x, dtype), dtype); }, "x"_a,
      "dtype"_a, "It also makes an Expr of a number or an index.");
  te.def("bitcast", loop::bitcast, "x"_a, "dtype"_a);
  te.def(
      "choose",
      [](Any condition, Any a, Any b) {
        const DType dtype = common_dtype<Expr>(std::vector{a, b});
        return loop::choose(expr_of(condition, DType::kBool), expr_of(a, dtype), expr_of(b, dtype));
      },
      "condition"_a, "a"_a, "b"_a, "As `where`, but it evaluates only the side that it takes.");
  te.def(
      "call_extern",
      [](Name name, const nb::args& operands, std::optional<DType> dtype) {
        return dtype ? te::call_extern(*dtype, name, exprs_of(operands))
                     : te::call_extern(name, exprs_of(operands));
      },
      "name"_a, "operands"_a, "dtype"_a = nb::none(),
      "Calls a pure C function. One that is not in the registry needs its result's dtype.");
  te.def("variable", te::variable, "name"_a, "What a registered variable holds at run time.");
}

// ---- Tensors ----

te::Tensor compute(Name name, const Shape& shape, const nb::callable& formula) {
  return te::compute(name, shape, [&](const std::vector<Dim>& indices) -> te::Element {
    const nb::object result = formula(*as_tuple(indices));
    if (nb::isinstance<te::Element>(result)) return nb::cast<te::Element>(result);
    return expr_of(expect<Operand<Expr>>(result, "its formula", "an Expr or a Reduction"));
  });
}

Expr element(const te::Tensor& tensor, const OneOrMany<std::variant<Dim, Expr>>& place) {
  std::vector<te::Index> indices;
  for (const auto& index : as_list(place)) indices.emplace_back(0).form = index;
  return tensor.at(indices);
}

void bind_tensor(nb::module_& te) {
  using T = const te::Tensor&;
  const nb::class_<te::Element> reduction(te, "Reduction",
                                          "A formula that is combined over some axes.");
  nb::class_<te::Tensor>(te, "Tensor", "An array that is given, or a formula for each element.")
      .def_prop_ro("name", [](T t) { return to_str(t->name); })
      .def_prop_ro("dtype", [](T t) { return t->type.dtype; })
      .def_prop_ro("shape", [](T t) { return as_tuple(t->type.shape); })
      .def_prop_ro("axes", [](T t) { return as_tuple(t->axes); })
      .def("__getitem__", element)
      .def(
          "__eq__", [](T a, T b) { return a == b; }, nb::is_operator())
      .def("__hash__", [](T t) { return std::hash<const void*>()(t.get()); })
      .def("__repr__",
           [](T t) { return to_str(fmt::format("<Tensor {}: {}>", t->name, to_string(t->type))); })
      .attr("__iter__") = nb::none();

  te.def(
      "placeholder",
      [](Name name, DType dtype, const Shape& shape) {
        return te::placeholder(name, {dtype, shape});
      },
      "name"_a, "dtype"_a, "shape"_a, "An array that the function is given.");
  te.def("compute", compute, "name"_a, "shape"_a, "formula"_a,
         "`formula` takes an index for each axis, and gives that element.");
  te.def("reduce_axis", Symbol::index, "name"_a, "extent"_a, "An index in [0, extent).");
  te.def(
      "reduce",
      [](Name combiner, Any term, const Symbols& axes) {
        return te::reduce(scalar_op(combiner), expr_of(term), as_list(axes));
      },
      "combiner"_a, "term"_a, "axes"_a, "By 'add', 'mul', 'min', 'max', 'and' or 'or'.");
  te.def(
      "sum", [](Any term, const Symbols& axes) { return te::sum(expr_of(term), as_list(axes)); },
      "term"_a, "axes"_a);
  te.def(
      "call",
      [](const loop::Function& callee, const std::vector<te::Tensor>& inputs, const Shape& sizes) {
        return te::call(with_parameters(callee), inputs, sizes);
      },
      "callee"_a, "inputs"_a, "sizes"_a = nb::tuple(), "The outputs of a lowered function.");
}

// ---- Schedules ----

struct ScheduleObject {
  std::shared_ptr<te::Schedule> schedule;
};

struct StageObject {
  std::shared_ptr<te::Schedule> schedule;
  te::Stage* stage;
};

using S = const StageObject&;
using Index = const Symbol&;

/// A primitive that gives its stage again, so that calls chain.
template <class... Parameters>
auto chained(te::Stage& (te::Stage::*primitive)(Parameters...)) {
  return [=](S s, Parameters... arguments) {
    (s.stage->*primitive)(arguments...);
    return s;
  };
}

void bind_stage(nb::module_& te) {
  using te::Stage;
  nb::class_<StageObject>(te, "Stage", "The loops of one tensor, which go by their indices.")
      .def_prop_ro(
          "loops", [](S s) { return as_tuple(s.stage->loops()); }, "From the outside in.")
      .def(
          "split",
          [](S s, Index index, int64_t factor) {
            const te::Split split = s.stage->split(index, factor);
            return std::pair(split.outer, split.inner);
          },
          "index"_a, "factor"_a, "Gives the outer and the inner loop.")
      .def(
          "fuse", [](S s, Index outer, Index inner) { return s.stage->fuse(outer, inner); },
          "outer"_a, "inner"_a)
      .def(
          "tile",
          [](S s, Index x, Index y, int64_t x_factor, int64_t y_factor) {
            const auto [xs, ys] = s.stage->tile(x, y, x_factor, y_factor);
            return as_tuple(std::vector{xs.outer, ys.outer, xs.inner, ys.inner});
          },
          "x"_a, "y"_a, "x_factor"_a, "y_factor"_a, "Gives the four loops, from the outside in.")
      .def(
          "reorder",
          [](S s, const nb::args& order) {
            s.stage->reorder(expect<std::vector<Symbol>>(order, "the order", "loops"));
            return s;
          },
          "order"_a)
      .def("vectorize", chained(&Stage::vectorize), "index"_a)
      .def("unroll", chained(&Stage::unroll), "index"_a)
      .def("parallel", chained(&Stage::parallel), "index"_a)
      .def(
          "tensorize",
          [](S s, Index index, Name instruction) {
            s.stage->tensorize(index, instruction);
            return s;
          },
          "index"_a, "instruction"_a, "Has a matrix instruction run the loops from index inwards.")
      .def("cache_write", chained(&Stage::cache_write), "index"_a)
      .def(
          "bind",
          [](S s, Index index, Name axis) {
            s.stage->bind(index, choice<te::GpuAxis>("GPU axis", axis, {"block", "thread"}));
            return s;
          },
          "index"_a, "axis"_a, "Spreads a loop over a GPU's 'block's or 'thread's.")
      .def("bind", chained<const te::Tensor&>(&Stage::bind), "buffer"_a,
           "Stores the elements in a placeholder of the same dtype and size.")
      .def(
          "prefetch",
          [](S s, Index index, const te::Tensor& tensor, const Dim& position) {
            s.stage->prefetch(index, tensor, position);
            return s;
          },
          "index"_a, "tensor"_a, "position"_a)
      .def(
          "compute_at",
          [](S s, S host, Index index) {
            if (host.schedule != s.schedule) fail("the host belongs to another schedule");
            s.stage->compute_at(*host.stage, index);
            return s;
          },
          "host"_a, "index"_a);
}

void bind_schedule(nb::module_& te) {
  using Self = const ScheduleObject&;
  using T = const te::Tensor&;
  using Ts = const OneOrMany<te::Tensor>&;
  nb::class_<ScheduleObject>(te, "Schedule", "When and where some tensors are computed.")
      .def(
          "__init__",
          [](ScheduleObject* self, Ts results) {
            new (self) ScheduleObject{std::make_shared<te::Schedule>(as_list(results))};
          },
          "results"_a)
      .def("__getitem__", [](Self s, T t) { return StageObject{s.schedule, &(*s.schedule)[t]}; })
      .def(
          "compute_inline", [](Self s, T t) { s.schedule->compute_inline(t); }, "tensor"_a)
      .def(
          "cache_read",
          [](Self s, T t, Ts readers) { return s.schedule->cache_read(t, as_list(readers)); },
          "source"_a, "readers"_a, "Has `readers` read a copy of `source`, and gives the copy.")
      .def(
          "rfactor", [](Self s, T t, Index index) { return s.schedule->rfactor(t, index); },
          "tensor"_a, "index"_a,
          "Gives partial results, with the loop `index` as their last axis.");

  te.def(
      "lower",
      [](Self s, Name name, const std::vector<te::Parameter>& parameters) {
        return te::lower(*s.schedule, name, parameters);
      },
      "schedule"_a, "name"_a, "parameters"_a, "A parameter is a tensor, or a size that none has.");
}

}  // namespace

Expr replacement(const Expr& old, nb::handle given) {
  if (given.is_none()) return old;
  const Expr result =
      expr_of(expect<Operand<Expr>>(given, "the result of a rule", "an Expr or None"), old.dtype());
  if (result.dtype() != old.dtype())
    fail("a rule gave {} in place of {}", name_of(result.dtype()), name_of(old.dtype()));
  return result;
}

void bind_kernels(nb::module_& te) {
  bind_expr(te);
  bind_tensor(te);
  bind_stage(te);
  bind_schedule(te);
}

}  // namespace cinter::python
