// `Program`, its nodes, and the builder.

#include <utility>

#include "api/load.h"
#include "base/tensor.h"
#include "graph/fields.h"
#include "values.h"

namespace cinter::python {
namespace {

// ---- Attributes ----

nb::object to_python(const auto& attribute) { return nb::cast(attribute, nb::rv_policy::copy); }
nb::object to_python(ScalarOp op) { return to_str(info(op).name); }
nb::object to_python(std::optional<ScalarOp> op) { return op ? to_python(*op) : nb::none(); }
nb::object to_python(const Region& region) { return to_python(*region); }
nb::object to_python(const Tensor& constant) {
  nb::object array = to_numpy(constant);
  array.attr("setflags")("write"_a = false);
  return array;
}

/// A copy, since a program's constants may not change.
Tensor constant_from(nb::handle array) { return host_tensor(array, Access::kRead).clone(); }

void assign(auto& attribute, nb::handle given) {
  if (!nb::try_cast(given, attribute)) fail("it can't be {}", nb::repr(given).c_str());
}
void assign(ScalarOp& op, nb::handle given) { op = scalar_op(nb::str(given).c_str()); }
void assign(std::optional<ScalarOp>& op, nb::handle given) {
  if (!given.is_none()) assign(op.emplace(), given);
}
void assign(Tensor& constant, nb::handle given) { constant = constant_from(given); }
void assign(Region& region, nb::handle given) {
  region = std::make_shared<const Program>(expect<Program>(given, "a region", "a Program"));
}

template <std::size_t kIndex = 0>
Op primitive_named(std::string_view name) {
  if constexpr (kIndex == std::variant_size_v<Op>) {
    if (const std::optional<ScalarOp> op = scalar_op_named(name)) return op::Elementwise{*op};
    fail("there is no primitive '{}'", name);
  } else {
    using Primitive = std::variant_alternative_t<kIndex, Op>;
    return Facts<Primitive>::kName == name ? Primitive() : primitive_named<kIndex + 1>(name);
  }
}

Op primitive(const std::string& name, const nb::kwargs& attributes) {
  Op op = primitive_named(name);
  std::vector<std::string_view> known;
  const auto fill = [&]<class T>(std::string_view field, T& attribute) {
    known.push_back(field);
    const nb::object key = to_str(field);
    if (attributes.contains(key)) {
      with_context(field, [&] { assign(attribute, nb::object(attributes[key])); });
    } else if (std::is_same_v<T, Tensor> || std::is_same_v<T, Region>) {
      fail("the attribute '{}' is missing", field);
    }
  };
  std::visit([&](auto& o) { for_each_field(o, fill); }, op);
  for (const auto [key, value] : attributes) {
    if (std::ranges::count(known, nb::str(key).c_str()) == 0)
      fail("there is no attribute '{}' among [{}]", nb::str(key).c_str(), fmt::join(known, ", "));
  }
  return op;
}

void bind_window(nb::module_& ops) {
  using op::Window;
  nb::class_<Window>(ops, "Window", "How a primitive's window slides along one axis.")
      .def(nb::init<int64_t, int64_t, int64_t, Dim, Dim, int64_t>(), "size"_a = 1, "stride"_a = 1,
           "dilation"_a = 1, "low"_a = 0, "high"_a = 0, "input_dilation"_a = 1)
      .def_ro("size", &Window::size)
      .def_ro("stride", &Window::stride)
      .def_ro("dilation", &Window::dilation)
      .def_ro("low", &Window::low)
      .def_ro("high", &Window::high)
      .def_ro("input_dilation", &Window::input_dilation);
}

// ---- Programs ----

/// Python's `Node`, which needs no program.
struct NodeObject {
  NodeObject(const Node& node, const Program& program, const std::vector<std::string>& names)
      : op(node.op), source(node.source) {
    for (const ValueId operand : node.operands) operands.append(to_str(names[operand]));
    for (const ValueId result : node.results) {
      results.append(to_str(names[result]));
      types.push_back(program.type(result));
    }
  }

  Op op;
  std::string source;
  nb::list operands;
  nb::list results;
  std::vector<Type> types;
};

std::vector<NodeObject> nodes_of(const Program& program) {
  const std::vector<std::string> names = program.value_names();
  std::vector<NodeObject> nodes;
  for (const Node& node : program.nodes) nodes.emplace_back(node, program, names);
  return nodes;
}

Program rewrite_by(const Program& program, const nb::callable& rule) {
  struct Lent {
    std::shared_ptr<Draft> draft;
    ~Lent() {
      if (draft) draft->close();
    }
  } lent;
  const std::vector<std::string> names = program.value_names();
  return rewrite(program, [&](const Node& node, Builder& builder, const std::vector<Value>& xs) {
    if (!lent.draft) lent.draft = std::make_shared<Draft>(builder);
    const BuilderObject object{lent.draft};
    const nb::object result =
        rule(NodeObject(node, program, names), BuilderObject(object), Call(object).wrap(xs));
    if (result.is_none()) return Value();
    const auto value = expect<ValueObject>(result, "the result of a rule", "a Value or None");
    return Call(object, value).wrap(value).get();
  });
}

void bind_program(nb::module_& core) {
  nb::class_<NodeObject>(core, "Node", "One primitive of a program. Values go by their names.")
      .def_prop_ro("op", [](const NodeObject& node) { return to_str(name_of(node.op)); })
      .def_prop_ro("attributes", [](const NodeObject& node) { return attributes_of(node.op); })
      .def_prop_ro("source", [](const NodeObject& node) { return to_str(node.source); })
      .def_ro("operands", &NodeObject::operands)
      .def_ro("results", &NodeObject::results)
      .def_ro("types", &NodeObject::types, nb::rv_policy::copy)
      .def("__repr__", [](nb::handle node) {
        return nb::str("<Node {0.results} = {0.op} of {0.operands}>").format(node);
      });

  nb::class_<Program>(core, "Program", "A tensor program, which never changes.")
      .def_prop_ro("inputs", [](const Program& p) { return describe(p.ports(p.inputs)); })
      .def_prop_ro("outputs", [](const Program& p) { return describe(p.ports(p.outputs)); })
      .def_prop_ro("nodes", nodes_of, nb::rv_policy::move)
      .def("__str__", [](const Program& p) { return to_str(to_string(p)); })
      .def(
          "__eq__", [](const Program& a, const Program& b) { return a == b; }, nb::is_operator())
      .attr("__hash__") = nb::none();

  core.def(
      "parse", [](const std::string& text) { return without_gil([&] { return parse(text); }); },
      "text"_a, "Reads the text of a .cir file, as str(program) gives it.");
  core.def("rewrite", rewrite_by, "program"_a, "rule"_a,
           "Replaces each node that has one result by rule(node, builder, operands), unless None.");
}

// ---- The builder ----

using B = const BuilderObject&;

/// What `with builder.source(name)` holds.
struct Naming {
  std::shared_ptr<Draft> draft;
  std::string other;

  void swap() {
    std::string present = draft->builder().source();
    draft->builder().set_source(std::exchange(other, std::move(present)));
  }
};

ValueObject input(B b, const std::string& name, DType dtype,
                  const std::vector<std::variant<Dim, std::string>>& shape) {
  std::vector<Builder::Size> sizes;
  for (const auto& size : shape) sizes.emplace_back(0).form = size;
  return Call(b).wrap(b.draft->builder().input(name, dtype, sizes));
}

/// A run gives a dict, which could not hold two outputs of one name.
void output(B b, const std::string& name, X value) {
  Builder& builder = b.draft->builder();
  if (std::ranges::count(builder.program().outputs, name, &Program::Named::name) > 0)
    fail("output '{}' is declared twice", name);
  builder.output(name, value);
}

Value full(B b, const Shape& shape, const Scalar& value, DType dtype) {
  return b.draft->builder().emit(op::Full{scalar_tensor(exactly(value, dtype)), shape});
}

std::vector<ValueObject> emit(B b, const std::string& name, const nb::args& operands,
                              const nb::kwargs& attributes) {
  const auto xs = expect<std::vector<ValueObject>>(operands, "the operands", "Values");
  return Call(b, xs)(name, [&] {
    Op op = primitive(name, attributes);
    return b.draft->builder().emit_all(std::move(op), values_of(xs));
  });
}

void bind_builder(nb::module_& core) {
  nb::class_<Naming>(core, "_Naming")
      .def("__enter__", &Naming::swap)
      .def("__exit__", [](Naming& source, const nb::args&) { source.swap(); });

  nb::class_<BuilderObject>(core, "Builder", "Makes a program one checked op at a time.")
      .def(
          "__init__",
          [](BuilderObject* self, const std::optional<Program>& program) {
            new (self) BuilderObject{std::make_shared<Draft>(program.value_or(Program()))};
          },
          "program"_a = nb::none(), "The outputs of `program` become values that `find` knows.")
      .def("input", input, "name"_a, "dtype"_a, "shape"_a, "A str in `shape` names a size.")
      .def(
          "dim", [](B b, const std::string& name) { return b.draft->builder().dim(name); },
          "name"_a)
      .def("constant",
           as_op(
               "constant",
               +[](B b, nb::handle array) {
                 return b.draft->builder().constant(constant_from(array));
               }),
           "array"_a)
      .def("parameter",
           as_op(
               "parameter",
               +[](B b, const std::string& name, nb::handle array) {
                 return b.draft->builder().parameter(name, constant_from(array));
               }),
           "name"_a, "array"_a, "A constant with a name.")
      .def("full", as_op("full", full), "shape"_a, "value"_a, "dtype"_a = "f32")
      .def("arange",
           as_op(
               "arange",
               +[](B b, const Dim& count) { return ops::arange(b.draft->builder(), count); }),
           "count"_a, "0, 1, ... below `count`, as i64.")
      .def("emit", emit, "op"_a, "operands"_a, "attributes"_a,
           "Appends any primitive, named as in a program's text, and gives its results.")
      .def("output", output, "name"_a, "value"_a)
      .def(
          "name",
          [](B b, X value, const std::string& name) {
            return Call(b).wrap(b.draft->builder().name(value, name));
          },
          "value"_a, "name"_a, "Names a value for scopes, groups and `keep`, and returns it.")
      .def(
          "find",
          [](B b, const std::string& name) { return Call(b).wrap(b.draft->builder().find(name)); },
          "name"_a)
      .def(
          "source", [](B b, const std::string& name) { return Naming{b.draft, name}; }, "name"_a,
          "The ops of a `with` block over this all come from one node, which has this name.")
      .def("build", [](B b) { return b.draft->builder().build(); });
}

}  // namespace

nb::dict attributes_of(const Op& op) {
  nb::dict attributes;
  if (std::holds_alternative<op::Elementwise>(op)) return attributes;
  const auto add = [&](std::string_view name, const auto& x) {
    attributes[to_str(name)] = to_python(x);
  };
  std::visit([&](const auto& o) { for_each_field(o, add); }, op);
  return attributes;
}

void bind_programs(nb::module_& core, nb::module_& ops) {
  bind_window(ops);
  bind_program(core);
  bind_builder(core);
}

}  // namespace cinter::python
