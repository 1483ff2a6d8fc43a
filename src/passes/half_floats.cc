#include "passes/half_floats.h"

#include <algorithm>
#include <set>

#include "base/overloaded.h"
#include "ops/ops.h"

namespace cinter::passes {
namespace {

using ops::is_half;

bool has_halves(const Program& program) {
  const auto is_one = [](const Program::ValueInfo& value) { return is_half(value.type.dtype); };
  return std::ranges::any_of(program.values, is_one) ||
         std::ranges::any_of(program.nodes, [](Node node) {
           return std::ranges::any_of(regions_of(node.op),
                                      [](const Region* region) { return has_halves(**region); });
         });
}

bool only_moves(const Node& node) {
  const OpKind kind = kind_of(node.op);
  const auto* scatter = node.as<op::Scatter>();
  return kind == OpKind::kBroadcast || kind == OpKind::kInjective || node.as<op::Append>() ||
         (scatter && !scatter->combiner);
}

/// Whether every float in the result of `node` is a copy of one in its operands.
bool only_picks(const Node& node) {
  const auto is_extreme = [](ScalarOp op) { return op == ScalarOp::kMin || op == ScalarOp::kMax; };
  return match(
      node.op,
      [&](const op::Elementwise& o) { return is_extreme(o.op) || o.op == ScalarOp::kSelect; },
      [&](const op::Reduce& o) { return is_extreme(o.combiner); },
      [&](const op::ReduceWindow& o) { return is_extreme(o.combiner); },
      [](const op::Sort&) { return true; }, [&](const auto&) { return only_moves(node); });
}

/// For each value, whether it is a cast back to 16 bits of floats that were only selected from
/// 16-bit values or constants. Model converters put such casts around Max and TopK. They are
/// lossless in the original model, so they must not round here: a maximum would no longer equal the
/// element that it came from.
std::vector<bool> find_round_trips(const Program& program) {
  // The dtypes that each value's floats were first computed in. Constants add none.
  std::vector<std::set<DType>> origins(program.values.size());
  for (const Program::Named& input : program.inputs)
    origins[input.value] = {program.type(input.value).dtype};
  std::vector<bool> round_trips(program.values.size());
  for (const Node& node : program.nodes) {
    std::set<DType> given;
    for (const ValueId x : node.operands) {
      if (is_float(program.type(x).dtype)) given.insert(origins[x].begin(), origins[x].end());
    }
    for (const ValueId result : node.results) {
      const DType dtype = program.type(result).dtype;
      const bool widens = node.as<op::Cast>() && dtype == DType::kF32 &&
                          is_half(program.type(node.operands[0]).dtype);
      round_trips[result] = node.as<op::Cast>() && is_half(dtype) && given == std::set{dtype} &&
                            program.type(node.operands[0]).dtype == DType::kF32;
      origins[result] =
          widens || only_picks(node) || node.operands.empty() ? given : std::set{dtype};
    }
  }
  return round_trips;
}

/// Rewrites one program or region. Each 16-bit value of the old program is *held* in the new one
/// either in its declared dtype or in f32.
class Promoter {
 public:
  /// `inputs` and `outputs` are the dtypes that the new program's inputs and outputs have.
  Promoter(const Program& old, const std::vector<DType>& inputs, std::vector<DType> outputs,
           bool multiplies_halves)
      : old_(old),
        outputs_(std::move(outputs)),
        multiplies_halves_(multiplies_halves),
        held_(old.values.size()),
        uses_(old.use_counts()),
        rounded_uses_(old.values.size()),
        round_trips_(find_round_trips(old)) {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const auto& [name, value] = old.inputs[i];
      held_[value] = builder_.input(name, Type{inputs[i], old.type(value).shape});
    }
    for (const Guard& guard : old.guards) builder_.require(guard);
    for (std::size_t i = 0; i < outputs_.size(); ++i)
      rounded_uses_[old.outputs[i].value] += is_half(outputs_[i]) ? 1 : 0;
  }

  Program run() && {
    for (const Node& node : old_.nodes) {
      builder_.set_source(node.source);
      const std::vector<Value> results = emit(node);
      for (std::size_t i = 0; i < results.size(); ++i) held_[node.results[i]] = results[i];
    }
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      const auto& [name, value] = old_.outputs[i];
      if (const Node* node = old_.producer(value)) builder_.set_source(node->source);
      builder_.output(name, ops::cast(held_[value], outputs_[i]));
    }
    return std::move(builder_).build();
  }

 private:
  /// Which dtype a reader wants: the one that the value is held in, its declared one, or f32.
  enum class Form : std::uint8_t { kHeld, kDeclared, kWide };

  [[nodiscard]] DType dtype_in(Form form, ValueId value) const {
    const DType dtype = old_.type(value).dtype;
    if (form == Form::kHeld) return held_[value].dtype();
    return form == Form::kWide && is_half(dtype) ? DType::kF32 : dtype;
  }

  /// Each reader gets a cast of its own, which then fuses with it.
  Value in(Form form, ValueId value) { return ops::cast(held_[value], dtype_in(form, value)); }

  [[nodiscard]] bool has_declared_dtype(ValueId value) const {
    return dtype_in(Form::kHeld, value) == dtype_in(Form::kDeclared, value);
  }

  [[nodiscard]] bool updates_a_cache(const Node& node) const {
    return (node.as<op::Append>() || node.as<op::Concat>() || node.as<op::Scatter>()) &&
           !old_.producer(node.operands[0]) && has_declared_dtype(node.operands[0]) &&
           rounded_uses_[node.results[0]] > 0;
  }

  [[nodiscard]] Form form_of_operands(const Node& node) const {
    if (node.as<op::Bitcast>() || node.as<op::CustomCall>() || updates_a_cache(node))
      return Form::kDeclared;
    if (node.as<op::Sort>() || node.as<op::Materialize>() || node.as<op::AssertTrue>())
      return Form::kHeld;
    const bool may_stay =
        only_moves(node) || (multiplies_halves_ && kind_of(node.op) == OpKind::kContraction);
    const auto stays = [&](ValueId x) { return has_declared_dtype(x); };
    return may_stay && std::ranges::all_of(node.operands, stays) ? Form::kDeclared : Form::kWide;
  }

  std::vector<Value> emit(const Node& node) {
    if (const auto* cast = node.as<op::Cast>()) {
      const bool rounds =
          !is_half(cast->dtype) || !(cast->implicit || round_trips_[node.results[0]]);
      return {ops::cast(held_[node.operands[0]], rounds ? cast->dtype : DType::kF32)};
    }
    if (Op op = node.op; !regions_of(op).empty()) return emit_with_regions(node);
    const Form form = form_of_operands(node);
    std::vector<Value> operands;
    for (const ValueId operand : node.operands) operands.push_back(in(form, operand));
    return builder_.emit_all(node.op, operands);
  }

  /// A loop carries its values in f32. A group of one opaque op also gets f32 operands, since its
  /// kernel can't contain casts.
  std::vector<Value> emit_with_regions(Node node) {
    const auto* loop = node.as<op::While>();
    const auto* fusion = node.as<op::Fusion>();
    const bool is_opaque =
        fusion && std::ranges::any_of(fusion->body->nodes, [](const Node& inner) {
          return kind_of(inner.op) == OpKind::kOpaque;
        });
    const std::size_t widened = loop        ? 1 + node.results.size() - loop->stacked.size()
                                : is_opaque ? node.operands.size()
                                            : 0;
    std::vector<Value> operands;
    for (const ValueId operand : node.operands)
      operands.push_back(in(operands.size() < widened ? Form::kWide : Form::kHeld, operand));

    // Except for a fusion, the first operand is a condition. A loop's body returns the next one.
    std::vector<DType> inputs;
    for (const Value x : std::span(operands).subspan(fusion ? 0 : 1)) inputs.push_back(x.dtype());
    std::vector<DType> outputs(loop ? 1 : 0, DType::kBool);
    for (const ValueId result : node.results) {
      const bool rounds = widened == 0 && rounded_uses_[result] == uses_[result];
      outputs.push_back(dtype_in(rounds ? Form::kDeclared : Form::kWide, result));
    }
    for (Region* region : regions_of(node.op)) {
      *region = std::make_shared<const Program>(
          Promoter(**region, inputs, outputs, multiplies_halves_).run());
    }
    return builder_.emit_all(node.op, operands);
  }

  const Program& old_;
  std::vector<DType> outputs_;
  bool multiplies_halves_;
  Builder builder_;
  std::vector<Value> held_;
  std::vector<int> uses_;
  std::vector<int> rounded_uses_;  ///< For each value, its uses as a 16-bit output.
  std::vector<bool> round_trips_;
};

}  // namespace

Program compute_in_f32(const Program& program, bool multiplies_halves) {
  if (!has_halves(program)) return program;
  const auto dtypes = [&](const std::vector<Program::Named>& ports) {
    std::vector<DType> list;
    for (const Program::Named& port : ports) list.push_back(program.type(port.value).dtype);
    return list;
  };
  return Promoter(program, dtypes(program.inputs), dtypes(program.outputs), multiplies_halves)
      .run();
}

}  // namespace cinter::passes
