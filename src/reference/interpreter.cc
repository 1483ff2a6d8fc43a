#include "reference/interpreter.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/float_mode.h"
#include "base/mapping.h"
#include "base/signature.h"
#include "base/watch.h"
#include "graph/library_call.h"
#include "host/assertion.h"
#include "host/registry.h"
#include "host/suppression.h"
#include "reference/arithmetic.h"
#include "reference/elements.h"
#include "reference/movement.h"
#include "reference/pointwise.h"
#include "reference/reductions.h"

namespace cinter::reference {
namespace {

using Tensors = std::vector<Tensor>;

/// What a program hands down to its nodes and regions.
struct Context {
  Bindings bindings;
  Options options;
  std::span<const Port> inputs;  ///< The outermost program's, which a failed guard names.

  /// The dtype that values of `dtype` are held in.
  [[nodiscard]] DType held_as(DType dtype) const {
    return options.float64 ? widened(dtype) : dtype;
  }
};

/// Takes a copy of the context, since the sizes that a program binds end with it.
Tensors call(const Program& program, std::span<const Tensor> arguments, Context context);

/// One overload for each primitive.
class Evaluator {
 public:
  Evaluator(std::span<const Tensor> operands, std::span<const Type> results, Context& context)
      : in_(operands), results_(results), context_(context) {}

  Tensors operator()(const op::Constant& o) {
    return {cast(aligned(apart_from_its_file(o.value)), dtype())};
  }

  Tensors operator()(const op::Full& o) {
    return {broadcast(cast(o.value, dtype()).reshaped({}), shape())};
  }

  Tensors operator()(const op::Iota& /*o*/) {
    return {tabulate(dtype(), shape(), [](const Index& index) { return integer(index[0]); })};
  }

  Tensors operator()(const op::Size& o) { return {scalar_tensor(integer(size(o.value)))}; }
  Tensors operator()(const op::Elementwise& o) { return {elementwise(o.op, in_)}; }
  Tensors operator()(const op::Cast& /*o*/) { return {cast(in_[0], dtype())}; }
  Tensors operator()(const op::Bitcast& o) {
    // In float64, an f32 is rounded for its bits, as an argmax reads them.
    const bool is_widened = in_[0].dtype() == DType::kF64 && size_of(o.dtype) == 4;
    const Tensor bits = is_widened ? cast(in_[0], DType::kF32) : in_[0];
    if (size_of(bits.dtype()) != size_of(o.dtype)) fail("bits have no meaning in float64");
    return {cast(Tensor::view(o.dtype, shape(), bits.data()).clone(), dtype())};
  }
  Tensors operator()(const Pointwise auto& o) {
    Operands operands{{}, [&](std::size_t i, const Index& index) { return at(in_[i], index); }};
    for (const Tensor& operand : in_) operands.shapes.push_back(operand.shape());
    return {tabulate(dtype(), shape(),
                     [&](const Index& index) { return element_of(o, operands, index, dtype()); })};
  }
  Tensors operator()(const op::Broadcast& /*o*/) { return {broadcast(in_[0], shape())}; }
  Tensors operator()(const op::Reshape& /*o*/) { return {in_[0].reshaped(shape())}; }
  Tensors operator()(const op::Transpose& o) { return {transpose(in_[0], o.permutation, shape())}; }

  Tensors operator()(const op::Slice& o) {
    return {slice(in_[0], sizes(o.starts), o.steps, shape())};
  }

  Tensors operator()(const op::Pad& o) {
    return {pad(in_[0], element(in_[1], 0), sizes(o.low), sizes(o.high), o.interior)};
  }

  Tensors operator()(const op::Concat& o) { return {concat(in_, o.axis, shape())}; }

  Tensors operator()(const op::Gather& o) {
    return {gather(in_[0], in_.subspan(1), o.axis, shape())};
  }

  Tensors operator()(const op::Scatter& o) {
    return {scatter(in_[0], in_[1], in_.subspan(2), o.axis, o.combiner)};
  }

  Tensors operator()(const op::Reduce& o) { return {reduce(in_[0], o.combiner, o.axes, shape())}; }

  Tensors operator()(const op::ReduceTuple& o) {
    Tensors results;
    for (const Type& type : results_) results.emplace_back(context_.held_as(type.dtype), shape());
    const auto operand = [&](std::size_t i, const Index& index) { return at(in_[i], index); };
    for_each_index(shape(), [&](const Index& place) {
      const std::vector<Scalar> fields = reduce_tuple_at(o, in_[0].shape(), place, operand);
      for (std::size_t i = 0; i < fields.size(); ++i) put(results[i], place, fields[i]);
    });
    return results;
  }

  Tensors operator()(const op::ReduceWindow& o) {
    return {reduce_window(in_[0], o.combiner, concrete(o.windows), shape())};
  }

  Tensors operator()(const op::Scan& o) { return {scan(in_[0], o.combiner, o.axis)}; }
  Tensors operator()(const op::Sort& o) { return sort(in_, o.descending); }

  Tensors operator()(const op::Dot& o) {
    return {dot(cast(in_[0], dtype()), cast(in_[1], dtype()), o, shape())};
  }

  Tensors operator()(op::Convolution o) {
    o.windows = concrete(o.windows);
    return {convolution(cast(in_[0], dtype()), cast(in_[1], dtype()), o, shape())};
  }

  Tensors operator()(op::MaskedConvolution o) {
    o.windows = concrete(o.windows);
    return {masked_convolution(in_[0], in_[1], in_[2], in_[3], o)};
  }

  Tensors operator()(const op::If& o) {
    const Tensors results =
        call(is_true(in_[0]) ? *o.then_region : *o.else_region, in_.subspan(1), context_);
    bind(o.varying, results);
    return results;
  }

  Tensors operator()(const op::While& o) {
    const int64_t carried = std::ssize(results_) - std::ssize(o.stacked);
    Tensors state(in_.begin() + 1, in_.end());
    std::vector<Tensors> rows(o.stacked.size());
    int64_t iterations = 0;
    bind(o.varying, state);
    for (Tensor more = in_[0]; is_true(more); ++iterations) {
      const Tensors next = call(*o.body, state, context_);
      more = next[0];
      std::copy_n(next.begin() + 1, carried, state.begin());
      for (std::size_t i = 0; i < rows.size(); ++i) rows[i].push_back(next[1 + carried + i]);
      bind(o.varying, state);
    }
    state.resize(carried);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      context_.bindings[o.stacked[i]] = iterations;
      const Type& type = results_[carried + i];
      std::byte* end = state.emplace_back(context_.held_as(type.dtype), sizes(type.shape)).data();
      for (const Tensor& row : rows[i]) end = std::copy_n(row.data(), row.bytes(), end);
    }
    return state;
  }

  Tensors operator()(const op::Append& /*o*/) { return {append(in_[0], in_[1], in_[2], shape())}; }

  Tensors operator()(const op::CustomCall& o) {
    if (const std::optional<LibraryCall> library = LibraryCall::named(o.name)) {
      std::vector<Type> types;
      for (const Tensor& x : in_)
        types.push_back({x.dtype(), {x.shape().begin(), x.shape().end()}});
      return call(meaning_of(*library, types, o.results[0].dtype), in_, context_);
    }
    if (o.name == kSuppress) {
      Tensors kept;
      for (const auto& result : o.results) kept.emplace_back(result.dtype, sizes(result.shape));
      suppress(in_, kept);
      return kept;
    }
    if (o.name != "nonzero") return call_registered(o.name);
    if (in_.size() != 1 || in_[0].dtype() != DType::kBool || results_.size() != 1) {
      fail("nonzero takes one bool tensor, and has one result");
    }
    Tensor found = nonzero(in_[0]);
    if (found.dtype() != dtype() || found.shape() != shape()) {
      fail("nonzero gives {}, not {}", describe(found.dtype(), found.shape()),
           describe(dtype(), shape()));
    }
    return {found};
  }

  Tensors operator()(const op::AssertTrue& o) {
    if (context_.options.asserts) assert_true(in_, o.message, o.only_warning);
    return {in_[0]};
  }

  Tensors operator()(const op::BindSize& o) {
    const int64_t value = element(in_[0], 0).to_int();
    if (const auto [lo, hi] = o.symbol.range(); value < lo || value > hi) {
      fail("the size '{}' must be from {} to {}, got {}", o.symbol.name(), lo, hi, value);
    }
    context_.bindings[o.symbol] = value;
    return {};
  }

  Tensors operator()(const op::Materialize& /*o*/) { return {in_[0]}; }
  Tensors operator()(const op::Fusion& o) { return call(*o.body, in_, context_); }

 private:
  static Scalar integer(int64_t value) { return Scalar::from_int(DType::kI64, value); }
  static bool is_true(const Tensor& condition) { return element(condition, 0).bits() != 0; }

  [[nodiscard]] int64_t size(const Dim& dim) const {
    return cinter::evaluate(dim, context_.bindings);
  }
  [[nodiscard]] Sizes sizes(const Shape& dims) const {
    return cinter::evaluate(dims, context_.bindings);
  }

  void bind(const std::vector<op::Varying>& varying, const Tensors& results) {
    for (const auto& [result, axis, size] : varying)
      context_.bindings[size] = results[result].shape()[axis];
  }

  [[nodiscard]] Tensors call_registered(const std::string& name) const {
    if (context_.options.float64 && name != kEntropy)
      fail("the custom op '{}' can't be computed in float64", name);
    Tensors results;
    for (const Type& type : results_) results.emplace_back(type.dtype, sizes(type.shape));
    expect_op(name)->host(in_, results);
    return results;
  }

  /// Of the first result.
  [[nodiscard]] DType dtype() const { return context_.held_as(results_[0].dtype); }
  [[nodiscard]] Sizes shape() const { return sizes(results_[0].shape); }

  [[nodiscard]] std::vector<op::Window> concrete(std::vector<op::Window> windows) const {
    for (op::Window& window : windows) {
      window.low = size(window.low);
      window.high = size(window.high);
    }
    return windows;
  }

  std::span<const Tensor> in_;
  std::span<const Type> results_;
  Context& context_;
};

Tensors evaluate_node(const Node& node, std::span<const Tensor> operands,
                      std::span<const Type> result_types, Context& context) {
  const auto evaluate = [&] {
    return std::visit(Evaluator(operands, result_types, context), node.op);
  };
  // An error inside a region already names the node at fault.
  if (node.as<op::Fusion>() || node.as<op::If>() || node.as<op::While>()) return evaluate();
  const std::string_view name = name_of(node.op);
  if (node.source.empty()) return with_context(name, evaluate);
  return with_context(fmt::format("node '{}' ({})", node.source, name), evaluate);
}

/// Enforces the guards whose symbols all have values, and leaves the others in `pending`.
void enforce_ready(std::vector<Guard>& pending, const Context& context) {
  for (Guard& guard : std::exchange(pending, {})) {
    if (is_decided(guard, context.bindings)) {
      enforce(guard, context.bindings, context.inputs);
    } else {
      pending.push_back(std::move(guard));
    }
  }
}

Tensors call(const Program& program, std::span<const Tensor> arguments, Context context) {
  checkpoint();
  Tensors values(program.values.size());
  std::vector<int> uses_left = program.use_counts();
  const auto define = [&](ValueId value, const Tensor& tensor) {
    if (uses_left[value] > 0) values[value] = tensor;
  };
  const auto use = [&](ValueId value) {
    return --uses_left[value] > 0 ? values[value] : std::exchange(values[value], {});
  };

  std::vector<Guard> pending = program.guards;
  enforce_ready(pending, context);
  for (std::size_t i = 0; i < arguments.size(); ++i) define(program.inputs[i].value, arguments[i]);
  for (const Node& node : program.nodes) {
    checkpoint();
    Tensors operands;
    std::vector<Type> types;
    for (const ValueId operand : node.operands) operands.push_back(use(operand));
    for (const ValueId result : node.results) types.push_back(program.type(result));
    const Tensors results = evaluate_node(node, operands, types, context);
    for (std::size_t i = 0; i < results.size(); ++i) define(node.results[i], results[i]);
    if (!bound_by(node.op).empty()) enforce_ready(pending, context);
  }
  ensure(pending.empty(), "a guard has a size that nothing binds");

  Tensors outputs;
  for (const Program::Named& output : program.outputs) outputs.push_back(use(output.value));
  return outputs;
}

}  // namespace

Tensors run(const Program& program, std::span<const Tensor> inputs, Options options) {
  const StandardFloatMode mode;
  const std::vector<Port> ports = program.ports(program.inputs);
  const Context context{bind_inputs(ports, inputs), options, ports};
  Tensors arguments;
  for (const Tensor& input : inputs)
    arguments.push_back(cast(input, context.held_as(input.dtype())));
  Tensors outputs = call(program, arguments, context);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    outputs[i] = cast(outputs[i], program.type(program.outputs[i].value).dtype).clone();
  }
  return outputs;
}

Tensors evaluate(const Node& node, std::span<const Tensor> operands,
                 std::span<const Type> result_types, const Bindings& bindings) {
  Context context{bindings, {}, {}};
  return evaluate_node(node, operands, result_types, context);
}

}  // namespace cinter::reference
