#include "api/scope.h"

#include <utility>

#include "base/error.h"
#include "base/mapping.h"
#include "base/tensor.h"
#include "graph/verify.h"

namespace cinter {

Scope::Scope(const Program& program, std::shared_ptr<Device> device) : device_(std::move(device)) {
  verify(program);
  names_ = program.value_names();
  variables_ = std::make_shared<const Variables>(Variables{program, NameTable(program)});
}

const Type& Scope::type(std::string_view name) const {
  return variables_->program.type(variables_->table.at(name));
}

bool Scope::is_set(std::string_view name) const {
  const ValueId value = variables_->table.at(name);
  const Node* node = variables_->program.producer(value);
  return tensors_.contains(value) || (node && node->as<op::Constant>());
}

Tensor Scope::get(std::string_view name) const {
  const ValueId value = variables_->table.at(name);
  if (const auto found = tensors_.find(value); found != tensors_.end()) return found->second;
  const Node* node = variables_->program.producer(value);
  if (node == nullptr) fail("input '{}' is not set", name);
  if (const auto* constant = node->as<op::Constant>()) {
    // A copy, since the program's own elements may not change.
    const Tensor copy = constant->value.clone();
    expect_unchanged(constant->value);
    return copy.to(device_);
  }
  fail("'{}' is not set: run a model that has it as an output, or keeps it", name);
}

void Scope::set(std::string_view name, const Tensor& tensor) {
  const ValueId value = variables_->table.at(name);
  if (variables_->program.producer(value)) fail("can't set '{}', which is no input", name);
  const Type& wanted = variables_->program.type(value);
  bool fits = wanted.dtype == tensor.dtype() && wanted.rank() == tensor.rank();
  for (int axis = 0; fits && axis < wanted.rank(); ++axis)
    fits = !wanted.shape[axis].is_constant() || wanted.shape[axis] == tensor.shape()[axis];
  if (!fits) {
    fail("input '{}': expected {}, got {}", name, to_string(wanted),
         describe(tensor.dtype(), tensor.shape()));
  }
  tensors_[value] = tensor.to(device_);
}

}  // namespace cinter
