#include "cinter/builder.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/float_mode.h"
#include "base/tensor.h"
#include "base/watch.h"
#include "graph/infer.h"
#include "graph/program.h"
#include "graph/verify.h"

namespace cinter {
namespace {

/// `min(x, limit) == x` is what a slice of a table leaves. A user would rather read `x <= limit`.
Guard in_plain_terms(Guard guard) {
  if (guard.relation != Guard::Relation::kEqual) return guard;
  for (const auto& [clamped, x] : {std::pair(guard.lhs, guard.rhs), {guard.rhs, guard.lhs}}) {
    const AtomPtr atom = clamped.as_atom();
    if (atom && atom->kind == Atom::Kind::kMin && atom->a == x && atom->b.is_constant()) {
      return {x, Guard::Relation::kAtMost, atom->b, "a size is past the model's limit",
              guard.source};
    }
  }
  return guard;
}

}  // namespace

Builder& Value::builder() const {
  if (builder_ == nullptr) fail("a value is absent");
  return *builder_;
}

std::string Value::name() const { return builder().program().value_names()[id_]; }

const Type& Value::type() const { return builder().program().type(id_); }

const Node* Value::producer() const { return builder().program().producer(id_); }

Value Value::operand(int i) const {
  const Node* node = producer();
  if (node == nullptr || i < 0 || i >= std::ssize(node->operands))
    fail("'{}' has no operand {}", name(), i);
  return {builder_, node->operands[i]};
}

Builder::Builder(Program program) : program_(std::move(program)) {
  verify(program_);
  std::vector<Program::Named>& names = program_.names;
  names.insert(names.begin(), program_.outputs.begin(), program_.outputs.end());
  program_.outputs.clear();
  for (const Program::Named& named : names) names_.insert(named.name);
  guards_.insert(program_.guards.begin(), program_.guards.end());
  for (const Program::Named& input : program_.inputs) {
    input_names_.insert(input.name);
    for (const Dim& size : program_.type(input.value).shape) {
      if (const auto symbol = as_symbol(size)) dims_.emplace(symbol->name(), *symbol);
    }
  }
}

Symbol Builder::dim(const std::string& name) { return dims_.try_emplace(name, name).first->second; }

Value Builder::input(std::string name, DType dtype, const std::vector<Size>& shape) {
  Type type{dtype, {}};
  for (const auto& [form] : shape) {
    const auto* size = std::get_if<Dim>(&form);
    type.shape.push_back(size ? *size : dim(std::get<std::string>(form)));
  }
  return input(std::move(name), std::move(type));
}

Value Builder::input(std::string name, Type type) {
  if (!name.empty() && input_names_.contains(name)) fail("input '{}' is declared twice", name);
  for (const Dim& size : type.shape) {
    if (size.is_constant() && size.value() < 0)
      fail("input '{}': {} has a negative size. Name a size that varies", name, to_string(type));
  }
  if (type.rank() > kMaxRank) {
    fail("input '{}': rank {} is past the limit of {}", name, type.rank(), kMaxRank);
  }
  const Value value = add_value(std::move(type), -1);
  input_names_.insert(name);
  program_.inputs.push_back({std::move(name), value.id()});
  return value;
}

Value Builder::constant(const Tensor& value) {
  if (value.data() == nullptr && (value.size() > 0 || value.rank() == 0))
    fail("a constant's tensor has no elements");
  return emit(op::Constant{value.to(nullptr)});
}

Value Builder::parameter(std::string name, const Tensor& value) {
  return this->name(constant(value), std::move(name));
}

Value Builder::full(Shape shape, double value, DType dtype) {
  const StandardFloatMode mode;
  return emit(op::Full{scalar_tensor(Scalar::from_double(dtype, value)), std::move(shape)});
}

void Builder::output(std::string name, Value value) {
  expect_own(value, "an output");
  program_.outputs.push_back({std::move(name), value.id()});
}

Value Builder::name(Value value, std::string name) {
  expect_own(value, "what is named");
  if (!names_.insert(name).second) fail("the name '{}' is taken", name);
  program_.names.push_back({std::move(name), value.id()});
  return value;
}

void Builder::expect_own(Value value, std::string_view role) const {
  if (!value || &value.builder() != this) fail("{} is not a value of this program", role);
}

std::vector<Value> Builder::emit_all(Op op, std::span<const Value> operands) {
  // Every importer and every pass comes through here.
  checkpoint();
  constexpr std::size_t kMaxOps = 4'000'000;
  if (program_.nodes.size() == kMaxOps) fail("the program is past the limit of {} ops", kMaxOps);
  Node node{std::move(op), {}, {}, source_};
  std::vector<const Type*> types;
  for (const Value operand : operands) {
    expect_own(operand, "an operand");
    node.operands.push_back(operand.id());
    types.push_back(&operand.type());
  }
  std::vector<Guard> guards;
  std::vector<Value> results;
  for (Type& type : infer_types(node.op, types, guards)) {
    results.push_back(add_value(std::move(type), static_cast<int>(program_.nodes.size())));
    node.results.push_back(results.back().id());
  }
  program_.nodes.push_back(std::move(node));
  for (Guard& guard : guards) require(std::move(guard));
  return results;
}

Value Builder::emit(Op op, const std::vector<Value>& operands) {
  const std::vector<Value> results = emit_all(std::move(op), operands);
  if (results.size() != 1) fail("the op has {} results, so it needs emit_all", results.size());
  return results.front();
}

void Builder::require(Guard guard) {
  if (guard.source.empty()) guard.source = source_;
  guard = in_plain_terms(std::move(guard));
  if (guards_.contains(guard)) return;
  const Verdict verdict = judge(guard);
  if (verdict == Verdict::kNever) {
    fail("{}: needs {} {} {}", guard.what, to_string(guard.lhs), name_of(guard.relation),
         to_string(guard.rhs));
  }
  guards_.insert(guard);
  if (verdict == Verdict::kSometimes) program_.guards.push_back(std::move(guard));
}

bool Builder::GuardOrder::operator()(const Guard& a, const Guard& b) const {
  if (a.relation != b.relation) return a.relation < b.relation;
  return a.lhs == b.lhs ? DimOrder()(a.rhs, b.rhs) : DimOrder()(a.lhs, b.lhs);
}

Value Builder::add_value(Type type, int node) {
  program_.values.push_back({std::move(type), node});
  return {this, static_cast<ValueId>(program_.values.size()) - 1};
}

}  // namespace cinter
